//! An undirected weighted graph in compressed sparse rows.

use super::UnionFind;
use crate::run::{Run, blocks};
use crate::{Cut, Result, SparseRows};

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
        let reversed = |row| arcs(row).map(move |(other, weight)| (other, (row as u32, weight)));
        let incoming = run.group((n_rows, n_rows, None), reversed, "the graph")?;
        let merge = |row: usize, edges: &mut Vec<(u32, f64)>| {
            // The outgoing arcs wait at the front.
            edges.extend(arcs(row));
            edges.sort_unstable_by_key(|&(other, _)| other);
            let (mut out, mut back) = (0..edges.len(), incoming.of(row));
            loop {
                let heads = [edges[out.clone()].first(), back.first()];
                let heads = heads.map(|arc| arc.map_or(u32::MAX, |arc| arc.0));
                let other = heads[0].min(heads[1]);
                if other == u32::MAX {
                    break;
                }
                let to = (heads[0] == other).then(|| out.next()).flatten();
                let from = (heads[1] == other).then(|| back.split_off_first()).flatten();
                let (to, from) =
                    (to.map_or(absent, |at| edges[at].1), from.map_or(absent, |arc| arc.1));
                let weight =
                    if row < other as usize { combine(to, from) } else { combine(from, to) };
                edges.extend((weight != absent).then_some((other, weight)));
            }
            edges.drain(..out.end);
        };
        Self::collect(n_rows, 2 * incoming.values.len(), merge, run)
    }

    /// The edges that `fill` gives for each row, which must keep the rules of this type.
    #[track_caller]
    pub(crate) fn collect(
        n_rows: usize,
        most_entries: usize,
        fill: impl Fn(usize, &mut Vec<(u32, f64)>) + Sync,
        run: &Run,
    ) -> Result<Self> {
        let (starts, neighbors, weights) =
            SparseRows::collect((n_rows, n_rows), most_entries, fill, run)?.into_parts();
        Ok(Self::from_parts(starts.into(), neighbors.into(), weights.into()))
    }

    /// From arrays that already keep the rules of this type.
    pub(crate) fn from_parts(starts: Vec<usize>, neighbors: Vec<u32>, weights: Vec<f64>) -> Self {
        debug_assert!(starts.last() == Some(&neighbors.len()) && neighbors.len() == weights.len());
        Self { starts, neighbors, weights }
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
