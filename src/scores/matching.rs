//! The one-to-one matching of clusters that puts the most rows in matched pairs.
//!
//! This is the Hungarian method by shortest augmenting paths (Jonker and Volgenant, 1987), on the
//! cells that hold rows. Each cluster of `a` enters in turn, and its search ends at the first free
//! cluster of `b`, or at a cluster of `a` that gives its partner up. That is usually a few steps, and
//! at worst every cell. Ties go to the lower label.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Overlap;
use crate::Result;
use crate::run::Run;

/// Edges to scan between looks for a signal.
const CHECK_EVERY: usize = 1 << 16;

/// Where an augmenting path ends.
#[derive(Clone, Copy)]
enum End {
    FreeColumn(u32),
    UnmatchedRow(u32),
}

/// Rows are the clusters of `a`, and columns those of `b`. A row's profit and a column's price add
/// up to at least their overlap, and to just that if they are matched.
struct Matching<'a> {
    edges: Vec<&'a [Overlap]>,
    profits: Vec<i64>,
    prices: Vec<i64>,
    partners: Vec<Option<u32>>,
    owners: Vec<Option<u32>>,
    /// For each column, the length of the shortest known path to it and the row before it.
    paths: Vec<(i64, u32)>,
    n_scanned: usize,
}

/// The partner of each of `n_a` clusters. `edges` are ordered by `a`.
pub(super) fn best_matching(
    edges: &[Overlap],
    n_a: usize,
    n_b: usize,
    run: &Run,
) -> Result<Vec<Option<u32>>> {
    let mut matching = Matching {
        edges: vec![&[]; n_a],
        profits: vec![0; n_a],
        prices: vec![0; n_b],
        partners: vec![None; n_a],
        owners: vec![None; n_b],
        paths: vec![(i64::MAX, 0); n_b],
        n_scanned: 0,
    };
    run.phase("matching clusters", edges.len());
    for own in edges.chunk_by(|first, second| first.a == second.a) {
        matching.edges[own[0].a as usize] = own;
        matching.insert(own[0].a, run)?;
        run.advance(own.len());
    }
    Ok(matching.partners)
}

impl Matching<'_> {
    fn insert(&mut self, start: u32, run: &Run) -> Result<()> {
        let gain = |edge: &Overlap| i64::from(edge.count) - self.prices[edge.b as usize];
        self.profits[start as usize] =
            self.edges[start as usize].iter().map(gain).fold(0, i64::max);
        let (mut queue, mut reached) = (BinaryHeap::new(), Vec::new());
        let (mut shortest, mut end) = (i64::MAX, End::UnmatchedRow(start));
        let mut next = Some((0, start));
        while let Some((so_far, row)) = next {
            let (base, edges) = (so_far + self.profits[row as usize], self.edges[row as usize]);
            if base < shortest {
                (shortest, end) = (base, End::UnmatchedRow(row));
            }
            for &Overlap { b, count, .. } in edges {
                let length = base + self.prices[b as usize] - i64::from(count);
                if length < shortest.min(self.paths[b as usize].0) {
                    if std::mem::replace(&mut self.paths[b as usize], (length, row)).0 == i64::MAX {
                        reached.push(b);
                    }
                    match self.owners[b as usize] {
                        None => (shortest, end) = (length, End::FreeColumn(b)),
                        // Equal paths are followed breadth first, which finds a free column soonest.
                        Some(owner) => queue.push(Reverse((length, reached.len(), b, owner))),
                    }
                }
            }
            self.n_scanned += edges.len();
            if self.n_scanned >= CHECK_EVERY {
                self.n_scanned = 0;
                run.check()?;
            }
            next = std::iter::from_fn(|| queue.pop())
                .find(|&Reverse((length, _, b, _))| length == self.paths[b as usize].0)
                .map(|Reverse((length, _, _, owner))| (length, owner))
                .filter(|&(length, _)| length < shortest);
        }
        self.profits[start as usize] -= shortest;
        for &column in &reached {
            let length = std::mem::replace(&mut self.paths[column as usize].0, i64::MAX);
            if let Some(owner) = self.owners[column as usize].filter(|_| length < shortest) {
                self.prices[column as usize] += shortest - length;
                self.profits[owner as usize] -= shortest - length;
            }
        }
        self.augment(end);
        Ok(())
    }

    fn augment(&mut self, end: End) {
        let mut freed = match end {
            End::FreeColumn(column) => Some(column),
            End::UnmatchedRow(row) => self.partners[row as usize].take(),
        };
        while let Some(column) = freed {
            let row = self.paths[column as usize].1;
            self.owners[column as usize] = Some(row);
            freed = self.partners[row as usize].replace(column);
        }
    }
}
