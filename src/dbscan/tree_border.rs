//! The border rule on the tree, for training rows and new ones: the lowest label of a core row
//! within reach. Nodes that hold no lower label than a row already has are skipped.

use super::tree_cores::Role;
use super::{TreeSearch, numbering};
use crate::kernel::BLOCK;
use crate::metric::Coordinates;
use crate::neighbors::{KdTree, Packet};
use crate::run::Run;
use crate::{NOISE, Result, bits};

impl TreeSearch {
    /// Each position's label, given the labels of the cores.
    pub(super) fn label_borders(
        &self,
        roles: &[Role],
        cores: &[i32],
        run: &Run,
    ) -> Result<Vec<i32>> {
        let known = |position| (roles[position] != Role::Sparse).then_some(cores[position]);
        run.phase("labelling border rows", cores.len());
        self.assign(cores, &self.tree, known, run)
    }

    /// Labels new rows, when the tree holds the cores alone.
    pub(super) fn predict(
        &self,
        core_labels: &[i32],
        rows: &Coordinates,
        run: &Run,
    ) -> Result<Vec<i32>> {
        let cores: Vec<i32> = self.tree.ids.iter().map(|&id| core_labels[id as usize]).collect();
        let queries = KdTree::build(rows, BLOCK, run)?;
        run.phase("labelling rows", rows.len());
        let labels = self.assign(&cores, &queries, |_| None, run)?;
        Ok(numbering::to_row_order(&queries.ids, &labels, |_| false, run)?.0)
    }

    /// Labels the positions of `queries` that are not `known`. Labels compare as unsigned, so that
    /// noise is the highest.
    fn assign(
        &self,
        cores: &[i32],
        queries: &KdTree,
        known: impl Fn(usize) -> Option<i32> + Sync,
        run: &Run,
    ) -> Result<Vec<i32>> {
        let mut labels = vec![0; queries.len()];
        let Self { tree, norm, limit } = self;
        let lowest_in = |leaf| {
            cores[tree.positions(leaf)].iter().fold(u32::MAX, |low, &label| low.min(label as u32))
        };
        let lowest = tree.fold_up_on_threads(lowest_in, u32::min, run)?;
        run.try_for_each(
            queries.tasks(&mut labels),
            Packet::new,
            |packet, (leaves, first, labels)| {
                for &leaf in leaves {
                    let positions = queries.positions(leaf as usize);
                    let mut wanted = 0;
                    for (row, position) in positions.clone().enumerate() {
                        labels[position - first] = known(position).unwrap_or(NOISE);
                        wanted |= u64::from(known(position).is_none()) << row;
                    }
                    if wanted == 0 {
                        continue;
                    }
                    let own = queries.block(positions.clone());
                    let mut best = [NOISE as u32; BLOCK];
                    packet.load(queries, leaf as usize);
                    let Packet { rows: coordinates, masks, stack, .. } = packet;
                    stack.push((KdTree::ROOT as u32, wanted));
                    tree.walk(stack, |node, rows| {
                        if lowest[node] == NOISE as u32 {
                            return 0;
                        }
                        let rows = rows & norm.reaching(own, tree.bounds(node), *limit);
                        let rows = bits::retain(rows, |row| lowest[node] < best[row]);
                        if rows != 0 && tree.children(node).is_none() {
                            let cores = &cores[tree.positions(node)];
                            norm.within(
                                coordinates,
                                rows,
                                tree.block(tree.positions(node)),
                                *limit,
                                masks,
                            );
                            for row in bits::ones(rows) {
                                let near = bits::ones(masks[row]).map(|point| cores[point] as u32);
                                best[row] = near.fold(best[row], u32::min);
                            }
                        }
                        rows
                    });
                    for row in bits::ones(wanted) {
                        labels[positions.start - first + row] = best[row] as i32;
                    }
                }
                run.advance(labels.len());
                Ok(())
            },
        )?;
        Ok(labels)
    }
}
