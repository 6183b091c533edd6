//! Equal rows, whose infinite density would let them outweigh every other cluster.
//!
//! The tree stays as it is. Where rows repeat, it is condensed again: within the
//! [step](super::resolution) of rounded data its levels come from [counts](super::cells), and equal
//! rows count once towards stability. Sets of equal rows are then clusters of their own, unless
//! they lie within a cluster of different rows.

use super::Sample;
use super::condensed::{Cluster, CondensedTree};
use super::leaves::Leaves;
use super::resolution::{is_within, resolution};
use crate::graph::{Distances, Edge};
use crate::metric::{Space, all};
use crate::neighbors::Distinct;
use crate::run::Run;
use crate::{Dendrogram, Result};

/// With fewer different rows, their closeness is no evidence of density.
pub(super) const LEAST_EVIDENCE: f64 = 3.0;
/// Where rows have this many copies on average, they distort the densities even if none is infinite.
const MANY_COPIES: f64 = 3.0;
/// A cluster of so many sets of equal rows is no accident, even without a wide gap around it.
const MANY_SETS: f64 = 50.0;
/// With fewer, the gap around it must exceed its reach by this over their number.
const GAP_BY_SETS: f64 = 30.0;

pub(super) struct Repeats<'a> {
    /// The step of rounded data, or 0.
    pub(super) step: f64,
    /// For each merge, the number of different rows beneath it.
    pub(super) n_distinct: &'a [u32],
}

/// The hierarchy that the definition gives, and what it was made from.
pub(super) struct Hierarchy<'a> {
    pub(super) sample: &'a Sample<'a>,
    pub(super) leaves: &'a Leaves<'a>,
    pub(super) distances: &'a Distances<'a>,
    pub(super) min_pts: f64,
    pub(super) cores: &'a [f64],
    pub(super) edges: &'a [Edge],
    pub(super) tree: &'a Dendrogram,
}

impl Hierarchy<'_> {
    /// The tree to select from, if `plain` would mislead.
    pub(super) fn condense_again(
        &self,
        plain: &CondensedTree,
        run: &Run,
    ) -> Result<Option<CondensedTree>> {
        let Self { sample, leaves, distances, .. } = *self;
        let resolution = resolution(sample, plain, run)?;
        let step = resolution.step;
        let are_repeated = plain.clusters.iter().skip(1).any(|cluster| cluster.death == 0.0)
            || distances.space().map_or(Ok(false), |space| has_many_copies(space, sample, run))?;
        if step == 0.0 && !are_repeated {
            return Ok(None);
        }
        let firsts = leaves.extend(first_copies(distances, self.cores, run)?);
        let condense = |tree: &Dendrogram, step, n_distinct: &[u32]| {
            CondensedTree::new(tree, leaves, Some(&Repeats { step, n_distinct }), run)
        };
        if step > 0.0 {
            let edges = self.within_step(&resolution, &firsts, run)?;
            let tree = Dendrogram::from_edges(firsts.len(), &edges, run)?;
            let n_distinct = count_distinct(&tree, &firsts);
            let rounded = condense(&tree, step, &n_distinct)?;
            if rounded.clusters.len() > 1 || is_one_rounded_group(&tree, plain, step, &n_distinct) {
                return Ok(Some(rounded));
            }
        }
        are_repeated
            .then(|| condense(self.tree, 0.0, &count_distinct(self.tree, &firsts)))
            .transpose()
    }
}

fn has_many_copies(space: &dyn Space, sample: &Sample, run: &Run) -> Result<bool> {
    let total = sample.total_weight();
    let distinct = match space.geometry().filter(|_| sample.weights.is_some()) {
        Some(_) if total < Distinct::LEAST_ROWS as f64 => None,
        Some(geometry) => Some(Distinct::new(&geometry.rows, run)?),
        None => Distinct::if_repetitive(space, run)?,
    };
    Ok(distinct.is_some_and(|distinct| MANY_COPIES * distinct.rows.len() as f64 <= total))
}

/// Whether a step that leaves no split still hides nothing: all it removes are sets of equal rows,
/// and smaller sets adjoin them, as in the tails of a density.
fn is_one_rounded_group(
    tree: &Dendrogram,
    plain: &CondensedTree,
    step: f64,
    n_distinct: &[u32],
) -> bool {
    let mut leaves = plain.clusters.iter().filter(|cluster| cluster.is_leaf);
    let n_within = tree.merges().partition_point(|merge| is_within(merge.height, step));
    let n_cells = n_distinct[..n_within].iter().max().map_or(0, |&most| most as usize);
    n_cells > leaves.clone().count() && leaves.all(|leaf| leaf.death == 0.0)
}

/// For each row, the first that is at distance 0 from it.
pub(crate) fn first_copies(distances: &Distances, cores: &[f64], run: &Run) -> Result<Vec<u32>> {
    let mut firsts = all(cores.len());
    let space = match distances {
        Distances::All(space) => space,
        Distances::Known(graph) => {
            for row in 0..firsts.len() {
                let equal =
                    graph.edges(row).find(|&(other, to)| to == 0.0 && (other as usize) < row);
                firsts[row] = equal.map_or(row as u32, |(other, _)| firsts[other as usize]);
            }
            return Ok(firsts);
        }
    };
    if let Some(geometry) = space.geometry() {
        let copies = Distinct::new(&geometry.rows, run)?.copies;
        copies.iter().for_each(|&(first, row)| firsts[row as usize] = first);
        return Ok(firsts);
    }
    // Equal rows have equal core distances.
    let (mut rows, mut tile) = (all(cores.len()), vec![0.0; cores.len()]);
    rows.sort_by(|&a, &b| cores[a as usize].total_cmp(&cores[b as usize]));
    let sets = rows.chunk_by(|&a, &b| cores[a as usize] == cores[b as usize]);
    for alike in sets.filter(|alike| alike.len() > 1) {
        let packed = space.pack(alike, run)?;
        for (at, &row) in alike[..alike.len() - 1].iter().enumerate() {
            if firsts[row as usize] == row {
                run.check()?;
                packed.fill(&[row], at + 1..alike.len(), &mut tile);
                let later = alike[at + 1..].iter().zip(&tile);
                later
                    .filter(|pair| *pair.1 == 0.0)
                    .for_each(|(&other, _)| firsts[other as usize] = row);
            }
        }
    }
    Ok(firsts)
}

fn count_distinct(tree: &Dendrogram, firsts: &[u32]) -> Vec<u32> {
    let mut counts = Vec::with_capacity(tree.merges().len());
    for merge in tree.merges() {
        let count = |node: u32| match (node as usize).checked_sub(firsts.len()) {
            Some(merge) => counts[merge],
            None => u32::from(firsts[node as usize] == node),
        };
        counts.push(if merge.height == 0.0 { 1 } else { count(merge.left) + count(merge.right) });
    }
    counts
}

/// What excess of mass knows of a cluster's subtree.
#[derive(Clone, Copy, Default)]
struct Subtree {
    /// The cluster's stability, counted on past splits that only shed copies.
    stability: f64,
    /// That of the best choice of clusters.
    best: f64,
    /// The leaves that owe their size to copies.
    n_sets: u32,
}

impl CondensedTree {
    /// Whether a cluster would be too small without its copies.
    fn is_inflated(&self, cluster: &Cluster) -> bool {
        cluster.n_distinct < self.min_size && !cluster.spans_grid
    }

    /// Excess of mass among repeated rows: which clusters beat their descendants.
    pub(super) fn beats_descendants_and_copies(&self, most: f64) -> Vec<bool> {
        let clusters = &self.clusters;
        let mut children = vec![Vec::new(); clusters.len()];
        (1..clusters.len()).for_each(|at| children[clusters[at].parent].push(at));
        let mut subtrees = vec![Subtree::default(); clusters.len()];
        let mut wins = vec![true; clusters.len()];
        for (at, cluster) in clusters.iter().enumerate().rev() {
            let parts = &mut children[at];
            let n_sets = parts.iter().map(|&part| subtrees[part].n_sets).sum::<u32>()
                + u32::from(cluster.is_leaf && self.is_inflated(cluster));
            let proper = parts.iter().copied().filter(|&part| !self.is_inflated(&clusters[part]));
            let proper: Vec<usize> = proper.collect();
            if let [main] = proper[..] {
                let is_shed = |part: usize| self.is_shed(part, main, subtrees[main].best);
                parts.retain(|&part| part == main || !is_shed(part));
            }
            let rest = if let [only] = parts[..] { subtrees[only].stability } else { 0.0 };
            let stability = cluster.stability + rest;
            let below =
                super::selection::sum(parts.iter().map(|&part| subtrees[part].best).collect());
            // Each set is worth a row at half the level of the cluster's birth. A few sets fall
            // close together by chance, so a cluster of little else must stand well apart.
            let beats_sets = stability >= f64::from(n_sets) / cluster.birth
                && (f64::from(2 * n_sets) <= cluster.n_distinct
                    || cluster.n_distinct >= MANY_SETS
                    || (cluster.birth / cluster.reach - 1.0) * cluster.n_distinct >= GAP_BY_SETS);
            wins[at] = cluster.size <= most
                && (cluster.is_leaf
                    || (!self.is_inflated(cluster) && stability >= below && beats_sets));
            subtrees[at] =
                Subtree { stability, best: if wins[at] { stability } else { below }, n_sets };
        }
        wins
    }

    /// Whether an inflated part is just some rows that leave its sibling: it splits off at a third
    /// or more of the sibling's mean density, or has no more copies than is usual there.
    fn is_shed(&self, part: usize, sibling: usize, stability: f64) -> bool {
        let (part, sibling) = (&self.clusters[part], &self.clusters[sibling]);
        let usual_copies =
            if sibling.spans_grid { 1.0 } else { (sibling.size / sibling.n_distinct).floor() };
        stability * part.birth <= 2.0 * sibling.n_distinct
            || part.size < self.min_size * usual_copies
    }
}
