//! Joining core rows on the tree, bottom-up: each half of a node, then across the two. Nodes whose
//! cores are known to be one set are skipped in pairs, so dense regions cost little.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::TreeSearch;
use super::tree_cores::Role;
use crate::graph::UnionFind;
use crate::neighbors::{KdTree, Packet};
use crate::run::Run;
use crate::{Result, bits};

/// A node's tag is one of its cores if all of them are known to be joined, or else one of these.
const NO_CORES: u32 = u32::MAX;
const MIXED: u32 = u32::MAX - 1;
/// Rows in a node that is worth a task of its own.
const TASK_ROWS: usize = 1024;

impl TreeSearch<'_> {
    /// The sets of connected core positions.
    pub(super) fn join_cores(&self, roles: &[Role], run: &Run) -> Result<UnionFind> {
        let tree = &self.tree;
        let tags = (0..tree.n_nodes()).map(|_| AtomicU32::new(MIXED)).collect();
        let joiner = Joiner { search: self, roles, tags, forest: UnionFind::new(tree.len()), run };
        let sizes = (0..tree.n_nodes()).map(|node| tree.positions(node).len());
        run.phase("joining core rows", sizes.filter(|&size| size > TASK_ROWS).sum());
        joiner.join_within(KdTree::ROOT, &mut Packet::new())?;
        Ok(joiner.forest)
    }
}

struct Joiner<'a> {
    search: &'a TreeSearch<'a>,
    roles: &'a [Role],
    tags: Vec<AtomicU32>,
    forest: UnionFind,
    run: &'a Run,
}

impl Joiner<'_> {
    fn tag(&self, node: usize) -> u32 {
        self.tags[node].load(Relaxed)
    }

    fn cores(&self, leaf: usize) -> u64 {
        let roles = &self.roles[self.search.tree.positions(leaf)];
        let (chunks, rest) = roles.as_chunks::<8>();
        // The product gathers the lowest bit of each byte into the top byte.
        let eight = |roles: &[Role; 8]| {
            let flags = u64::from_le_bytes(roles.map(|role| u8::from(role == Role::Core)));
            flags.wrapping_mul(0x0102_0408_1020_4080) >> 56
        };
        let last = rest.iter().rfold(0, |mask, &role| mask << 1 | u64::from(role == Role::Core));
        chunks.iter().rfold(last, |mask, roles| mask << 8 | eight(roles))
    }

    /// Whether two nodes with these tags have no edge left to find.
    fn is_settled(&self, a: u32, b: u32) -> bool {
        a.max(b) == NO_CORES || (a.max(b) != MIXED && self.forest.find(a) == self.forest.find(b))
    }

    /// Calls `job` on both children, as separate tasks if they are large.
    fn on_children(
        &self,
        node: usize,
        (left, right): (usize, usize),
        packet: &mut Packet,
        job: impl Fn(usize, &mut Packet) -> Result<()> + Sync,
    ) -> Result<()> {
        if self.search.tree.positions(node).len() <= TASK_ROWS {
            return job(left, packet).and_then(|()| job(right, packet));
        }
        self.run.join(true, || job(left, packet), || job(right, &mut Packet::new())).map(drop)
    }

    fn join_within(&self, node: usize, packet: &mut Packet) -> Result<()> {
        let TreeSearch { tree, norm, limit } = self.search;
        let is_clique = norm.diagonal(tree.bounds(node)) <= *limit;
        let Some((left, right)) = tree.children(node) else {
            self.tags[node].store(self.join_leaf(node, is_clique, packet), Relaxed);
            return Ok(());
        };
        self.on_children(node, (left, right), packet, |child, packet| {
            self.join_within(child, packet)
        })?;
        if is_clique && self.tag(left).max(self.tag(right)) < MIXED {
            self.forest.union(self.tag(left), self.tag(right));
        } else {
            self.join_across(left, right, packet)?;
        }
        self.refresh_tag(node);
        if tree.positions(node).len() > TASK_ROWS {
            self.run.advance(tree.positions(node).len());
        }
        Ok(())
    }

    /// Joins a leaf's cores by flooding bit masks, and returns its tag.
    fn join_leaf(&self, leaf: usize, is_clique: bool, packet: &mut Packet) -> u32 {
        let TreeSearch { tree, norm, limit } = self.search;
        let (positions, mut unseen, mut tag) = (tree.positions(leaf), self.cores(leaf), NO_CORES);
        let position = |row: usize| (positions.start + row) as u32;
        while unseen != 0 {
            let first = unseen.trailing_zeros() as usize;
            let mut reached = if is_clique { unseen } else { 1 << first };
            let mut frontier = reached;
            while frontier != 0 && unseen & !reached != 0 {
                packet.load(tree, leaf);
                let block = tree.block(positions.clone());
                norm.within(&packet.rows, frontier, block, *limit, &mut packet.masks);
                let near = bits::ones(frontier).fold(0, |near, row| near | packet.masks[row]);
                frontier = near & unseen & !reached;
                reached |= frontier;
            }
            bits::ones(reached).for_each(|row| self.forest.attach(position(row), position(first)));
            unseen &= !reached;
            tag = if tag == NO_CORES { position(first) } else { MIXED };
        }
        tag
    }

    fn join_across(&self, node: usize, other: usize, packet: &mut Packet) -> Result<()> {
        let TreeSearch { tree, norm, limit } = self.search;
        if self.is_settled(self.tag(node), self.tag(other))
            || norm.gap(tree.bounds(node), tree.bounds(other)) > *limit
        {
            return Ok(());
        }
        if let Some(children) = tree.children(node) {
            return self.on_children(node, children, packet, |child, packet| {
                self.join_across(child, other, packet)
            });
        }
        self.join_leaf_to(node, other, packet);
        if tree.positions(other).len() > 64 * TASK_ROWS { self.run.check() } else { Ok(()) }
    }

    fn join_leaf_to(&self, leaf: usize, other: usize, packet: &mut Packet) {
        let TreeSearch { tree, norm, limit } = self.search;
        let (first, own_tag) = (tree.positions(leaf).start, self.tag(leaf));
        let own = tree.block(tree.positions(leaf));
        let mut stack = std::mem::take(&mut packet.stack);
        stack.push((other as u32, self.cores(leaf)));
        tree.walk(&mut stack, |node, rows| {
            let tag = self.tag(node);
            if self.is_settled(own_tag, tag) {
                return 0;
            }
            let rows = rows & norm.reaching(own, tree.bounds(node), *limit);
            if rows == 0 || tree.children(node).is_some() {
                return rows;
            }
            let (positions, cores) = (tree.positions(node), self.cores(node));
            packet.load(tree, leaf);
            norm.within(
                &packet.rows,
                rows,
                tree.block(positions.clone()),
                *limit,
                &mut packet.masks,
            );
            for row in bits::ones(rows) {
                for point in bits::ones(packet.masks[row] & cores) {
                    self.forest.union((first + row) as u32, (positions.start + point) as u32);
                    match (own_tag, tag) {
                        (_, MIXED) => {}
                        (MIXED, _) => break,
                        _ => return 0,
                    }
                }
            }
            0
        });
        packet.stack = stack;
    }

    /// Re-examines the mixed nodes of a subtree, whose cores may since have been joined.
    fn refresh_tag(&self, node: usize) -> u32 {
        if self.tag(node) != MIXED {
            return self.tag(node);
        }
        let tree = &self.search.tree;
        let merge = |a: u32, b: u32| if self.is_settled(a, b) { a.min(b) } else { MIXED };
        let tag = match tree.children(node) {
            Some((left, right)) => merge(self.refresh_tag(left), self.refresh_tag(right)),
            None => {
                let first = tree.positions(node).start;
                let mut roots =
                    bits::ones(self.cores(node)).map(|row| self.forest.find((first + row) as u32));
                roots.next().filter(|&root| roots.all(|other| other == root)).unwrap_or(MIXED)
            }
        };
        self.tags[node].store(tag, Relaxed);
        tag
    }
}
