//! An undirected weighted graph in compressed sparse rows.

use super::UnionFind;
use crate::run::{Run, blocks};
use crate::{Cut, Result, memory};

/// Rows in a task: enough to hide the scheduling where rows have few edges.
const TASK: usize = 1 << 10;

/// Each edge is listed at both of its ends with one weight, and a row's neighbours ascend.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct CsrGraph {
    /// Where each row's edges start, and then where the last row's end.
    starts: Vec<usize>,
    neighbors: Vec<u32>,
    weights: Vec<f64>,
}

impl CsrGraph {
    /// The graph of known distances. A pair given one way counts both ways, and one given twice
    /// at the smaller. Infinite distances and the diagonal make no edge.
    pub(crate) fn of_distances<I: Iterator<Item = (u32, f64)>>(
        n_rows: usize,
        arcs: impl Fn(usize) -> I + Sync,
        run: &Run,
    ) -> Result<Self> {
        let others = |row| arcs(row).filter(move |&(other, _)| other as usize != row);
        Self::symmetrized(n_rows, others, f64::INFINITY, f64::min, run)
    }

    /// From directed arcs: `arcs(row)` gives distinct rows below `n_rows` in any order, each with
    /// a weight, and the same ones at every call.
    ///
    /// An edge weighs `combine` of its two directions, the one from the lower row first. A
    /// direction that is not given weighs `absent`, and an edge that weighs `absent` is left out.
    /// An arc from a row to itself is both directions of a loop, which is listed once.
    pub(crate) fn symmetrized<I: Iterator<Item = (u32, f64)>>(
        n_rows: usize,
        arcs: impl Fn(usize) -> I + Sync,
        absent: f64,
        combine: impl Fn(f64, f64) -> f64 + Sync,
        run: &Run,
    ) -> Result<Self> {
        let arcs = |row| arcs(row).filter(|&(_, weight)| weight != absent);
        let reversed = Self::reversed(n_rows, arcs, run)?;
        let merge = |outgoing: &mut Vec<(u32, f64)>, rows: std::ops::Range<usize>| {
            let mut part = Self::with_capacity(rows.len(), 0);
            for row in rows {
                outgoing.clear();
                outgoing.extend(arcs(row));
                outgoing.sort_unstable_by_key(|&(other, _)| other);
                let (mut out, mut back) = (&outgoing[..], reversed.edges(row).peekable());
                loop {
                    let heads = [out.first(), back.peek()].map(|arc| arc.map_or(u32::MAX, |a| a.0));
                    let other = heads[0].min(heads[1]);
                    if other == u32::MAX {
                        break;
                    }
                    let to = (heads[0] == other).then(|| out.split_off_first()).flatten();
                    let to = to.map_or(absent, |arc| arc.1);
                    let from = back.next_if(|arc| arc.0 == other).map_or(absent, |arc| arc.1);
                    let weight =
                        if row < other as usize { combine(to, from) } else { combine(from, to) };
                    if weight != absent {
                        part.neighbors.push(other);
                        part.weights.push(weight);
                    }
                }
                part.starts.push(part.neighbors.len());
            }
            Ok(part)
        };
        let graph = Self::with_capacity(n_rows, 2 * reversed.n_entries());
        run.try_reduce(blocks(n_rows, TASK), graph, Vec::new, merge, Self::append)
    }

    /// For each row, the arcs that end at it. This one is not symmetric.
    fn reversed<I: Iterator<Item = (u32, f64)>>(
        n_rows: usize,
        arcs: impl Fn(usize) -> I,
        run: &Run,
    ) -> Result<Self> {
        memory::require(16.0 * n_rows as f64, "the graph")?;
        // Two places late, so that filling the rows moves each start to its own place.
        let mut starts = vec![0; n_rows + 2];
        for rows in blocks(n_rows, TASK) {
            run.check()?;
            rows.flat_map(&arcs).for_each(|(other, _)| starts[other as usize + 2] += 1);
        }
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let n_arcs = starts[n_rows + 1];
        memory::require(36.0 * n_arcs as f64 + 8.0 * n_rows as f64, "the graph")?;
        let (mut neighbors, mut weights) = (vec![0; n_arcs], vec![0.0; n_arcs]);
        for rows in blocks(n_rows, TASK) {
            run.check()?;
            for row in rows {
                for (other, weight) in arcs(row) {
                    let next = &mut starts[other as usize + 1];
                    (neighbors[*next], weights[*next]) = (row as u32, weight);
                    *next += 1;
                }
            }
        }
        starts.pop();
        Ok(Self { starts, neighbors, weights })
    }

    /// From arrays that already keep the rules of this type, as those of a contracted graph do.
    pub(crate) fn from_parts(starts: Vec<usize>, neighbors: Vec<u32>, weights: Vec<f64>) -> Self {
        debug_assert!(starts.last() == Some(&neighbors.len()) && neighbors.len() == weights.len());
        Self { starts, neighbors, weights }
    }

    fn with_capacity(n_rows: usize, n_entries: usize) -> Self {
        let mut starts = Vec::with_capacity(n_rows + 1);
        starts.push(0);
        let (neighbors, weights) = (Vec::with_capacity(n_entries), Vec::with_capacity(n_entries));
        Self { starts, neighbors, weights }
    }

    fn append(&mut self, rows: Self) {
        let offset = self.n_entries();
        self.starts.extend(rows.starts[1..].iter().map(|start| start + offset));
        self.neighbors.extend(rows.neighbors);
        self.weights.extend(rows.weights);
    }

    pub(crate) fn n_rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// Twice the number of edges, less that of loops.
    pub(crate) fn n_entries(&self) -> usize {
        self.neighbors.len()
    }

    /// A row's neighbours, and the weights of its edges to them.
    #[inline]
    pub(crate) fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let range = self.starts[row]..self.starts[row + 1];
        (&self.neighbors[range.clone()], &self.weights[range])
    }

    /// [`Self::row`] in pairs.
    #[inline]
    pub(crate) fn edges(&self, row: usize) -> impl Iterator<Item = (u32, f64)> + '_ {
        let (neighbors, weights) = self.row(row);
        neighbors.iter().copied().zip(weights.iter().copied())
    }

    /// Where each row's edges start, and then where the last row's end.
    pub(crate) fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The largest of weights that are not negative.
    pub(crate) fn heaviest(&self) -> f64 {
        crate::kernel::largest_magnitude(&self.weights)
    }

    /// Replaces each weight by a function of both ends and itself, which must be symmetric.
    pub(crate) fn reweigh(
        &mut self,
        weigh: impl Fn(usize, u32, f64) -> f64 + Sync,
        run: &Run,
    ) -> Result<()> {
        let (starts, mut rest) = (&self.starts, &mut self.weights[..]);
        let tasks = blocks(starts.len() - 1, TASK).map(|rows| {
            let weights = rest.split_off_mut(..starts[rows.end] - starts[rows.start]);
            (rows, weights.expect("the starts fit the weights"))
        });
        run.for_each(tasks, |(rows, weights)| {
            let mut weights = weights.iter_mut();
            for row in rows {
                for (&other, weight) in
                    self.neighbors[starts[row]..starts[row + 1]].iter().zip(&mut weights)
                {
                    *weight = weigh(row, other, *weight);
                }
            }
        })
    }

    /// The connected components, numbered by their first row.
    pub(crate) fn components(&self, run: &Run) -> Result<Cut> {
        let sets = UnionFind::new(self.n_rows());
        run.for_each(blocks(self.n_rows(), TASK), |rows| {
            for row in rows {
                let lower = self.row(row).0.iter().take_while(|&&other| (other as usize) < row);
                lower.for_each(|&other| _ = sets.union(row as u32, other));
            }
        })?;
        let (numbers, n_clusters) = sets.numbered();
        let labels = numbers.into_iter().map(|number| number as i32).collect();
        Ok(Cut { labels, n_clusters })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARCS: [&[(u32, f64)]; 5] =
        [&[(3, 2.0), (0, 5.0), (1, 0.0)], &[], &[(4, f64::INFINITY)], &[(0, 1.0)], &[]];

    fn lists(graph: &CsrGraph) -> Vec<Vec<(u32, f64)>> {
        (0..graph.n_rows()).map(|row| graph.edges(row).collect()).collect()
    }

    #[test]
    fn distances_count_both_ways_at_the_smaller() -> Result<()> {
        let run = &Run::current();
        let graph = CsrGraph::of_distances(5, |row| ARCS[row].iter().copied(), run)?;
        let expected = [vec![(1, 0.0), (3, 1.0)], vec![(0, 0.0)], vec![], vec![(0, 1.0)], vec![]];
        assert_eq!(lists(&graph), expected);
        assert_eq!(graph.components(run)?, Cut { labels: vec![0, 0, 1, 0, 2], n_clusters: 3 });
        Ok(())
    }

    #[test]
    fn affinities_keep_loops_and_drop_zeros() -> Result<()> {
        let arcs = |row: usize| ARCS[row].iter().copied().filter(|arc| arc.1.is_finite());
        let graph = CsrGraph::symmetrized(5, arcs, 0.0, f64::midpoint, &Run::current())?;
        let expected = [vec![(0, 5.0), (3, 1.5)], vec![], vec![], vec![(0, 1.5)], vec![]];
        assert_eq!(lists(&graph), expected);
        Ok(())
    }
}
