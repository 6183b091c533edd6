//! Finding core rows on the tree. A leaf searches outward as one packet; a row leaves the packet
//! once it has enough weight, and a node wholly within reach adds its weight unopened.

use super::TreeSearch;
use crate::data::weights::Quorum;
use crate::kernel::BLOCK;
use crate::neighbors::Packet;
use crate::run::Run;
use crate::{Result, bits};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Has no neighbour of any weight, and so is noise.
    Alone,
    /// Border or noise.
    Sparse,
    Core,
}

impl TreeSearch<'_> {
    /// Each position's role. The quorum is in tree order.
    pub(super) fn find_cores(&self, quorum: &Quorum, run: &Run) -> Result<Vec<Role>> {
        let tree = self.tree;
        let leaf_weight = |leaf| {
            let positions = tree.positions(leaf);
            quorum.sum(positions.start, bits::lowest(positions.len()))
        };
        let weights = tree.fold_up(leaf_weight, u64::saturating_add, run)?;
        let mut roles = vec![Role::Alone; tree.len()];
        run.phase("finding core rows", tree.len());
        run.try_for_each(tree.tasks(&mut roles), Packet::new, |packet, (leaves, first, roles)| {
            for &leaf in leaves {
                let positions = tree.positions(leaf as usize);
                let totals = self.weigh_neighbors(leaf as usize, quorum, &weights, packet);
                for (position, total) in positions.zip(totals) {
                    let own = quorum.share(position);
                    roles[position - first] = match own {
                        1.. if total >= quorum.needed => Role::Core,
                        1.. if total == own => Role::Alone,
                        _ => Role::Sparse,
                    };
                }
            }
            run.advance(roles.len());
            Ok(())
        })?;
        Ok(roles)
    }

    /// The weight within reach of each row of a leaf, counted only as far as the quorum.
    fn weigh_neighbors(
        &self,
        leaf: usize,
        quorum: &Quorum,
        weights: &[u64],
        packet: &mut Packet,
    ) -> [u64; BLOCK] {
        let Self { tree, norm, limit } = self;
        if weights[leaf] >= quorum.needed && norm.diagonal(tree.bounds(leaf)) <= *limit {
            return [weights[leaf]; BLOCK];
        }
        let own = tree.block(tree.positions(leaf));
        let (mut totals, mut open) = ([0u64; BLOCK], bits::lowest(own.width));
        packet.load(tree, leaf);
        let Packet { rows: coordinates, masks, stack, .. } = packet;
        tree.push_outward(leaf, stack, |node| (node as u32, open));
        tree.walk(stack, |node, rows| {
            let (mut rows, bounds) = (rows & open, tree.bounds(node));
            if rows != 0 && node != leaf {
                rows &= norm.reaching(own, bounds, *limit);
            }
            if rows == 0 {
                return 0;
            }
            let mut add = |row: usize, weight: u64| {
                totals[row] = totals[row].saturating_add(weight);
                open &= !(u64::from(totals[row] >= quorum.needed) << row);
            };
            let positions = tree.positions(node);
            if tree.children(node).is_none() {
                norm.within(coordinates, rows, tree.block(positions.clone()), *limit, masks);
                bits::ones(rows).for_each(|row| add(row, quorum.sum(positions.start, masks[row])));
            } else if norm.diagonal(bounds) <= 4.0 * limit {
                // Only a node no wider than twice eps can lie within a row's reach.
                let covered = rows & norm.covering(own, bounds, *limit);
                bits::ones(covered).for_each(|row| add(row, weights[node]));
                rows &= !covered;
            }
            rows
        });
        totals
    }
}
