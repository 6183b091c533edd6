//! The condensed tree: the dendrogram seen from the top, with small branches as rows that leave.
//!
//! A *level* is a mutual reachability, and its density is the reciprocal. Nested merges at one
//! level count as one, so a cluster may split into any number of parts at once. Time is O(n).

use super::leaves::Leaves;
use super::repeats::{LEAST_EVIDENCE, Repeats};
use crate::data::weights::Quorum;
use crate::run::Run;
use crate::{Dendrogram, Result};

/// Keeps densities, and their sums over all rows, finite at every level but zero.
const LOWEST_LEVEL: f64 = 1e-290;

/// A cluster from the level where its parent splits down to where it splits or dissolves.
pub(super) struct Cluster {
    pub(super) parent: usize,
    /// The level at which its parent splits.
    pub(super) birth: f64,
    /// The level at which it first loses a row, or splits.
    pub(super) reach: f64,
    /// The lowest level at which it holds rows.
    pub(super) death: f64,
    /// `death`, made positive. Duplicates have infinite density, beside which all other rows would
    /// score alike, so they count as lying at half the last level above them.
    pub(super) peak: f64,
    /// The sum over its rows of the density range for which it holds them.
    pub(super) stability: f64,
    pub(super) is_leaf: bool,
    /// The weight of its rows at birth, and how many of them differ.
    pub(super) size: f64,
    pub(super) n_distinct: f64,
    /// Whether it holds several neighbouring cells of rounded data.
    pub(super) spans_grid: bool,
    /// The highest density that has counted towards its stability.
    density: f64,
}

pub(super) struct CondensedTree {
    /// Parents come before their children, and the root is first.
    pub(super) clusters: Vec<Cluster>,
    /// For each row, the last cluster that holds it and the level at which it leaves.
    pub(super) exits: Vec<(u32, f64)>,
    pub(super) min_size: f64,
    /// If equal rows count once towards stability, the step of rounded data or 0.
    pub(super) step: Option<f64>,
}

fn density(level: f64) -> f64 {
    if level > 0.0 { 1.0 / level.max(LOWEST_LEVEL) } else { f64::INFINITY }
}

impl Cluster {
    fn new(parent: usize, (birth, reach): (f64, f64), (size, n_distinct): (f64, f64)) -> Self {
        Self {
            parent,
            birth,
            reach,
            death: reach,
            peak: birth / 2.0,
            stability: 0.0,
            is_leaf: true,
            size,
            n_distinct,
            spans_grid: false,
            density: density(birth),
        }
    }

    /// Records that it loses some rows, or all that it has, at a level below all earlier ones.
    fn lose(&mut self, weight: f64, level: f64, is_evidence: bool) {
        if is_evidence {
            self.density = density(level);
        }
        if weight > 0.0 {
            self.stability += weight * (self.density - density(self.birth));
        }
        if level > 0.0 {
            self.peak = level;
        } else if self.death > 0.0 {
            self.peak /= 2.0;
        }
        self.death = level;
    }
}

/// What a merge hands down to a child.
#[derive(Clone, Copy, Default)]
struct Descent {
    cluster: u32,
    /// The number of large parts at the parent's level; 0 once the rows have left.
    n_parts: u32,
    level: f64,
}

impl CondensedTree {
    pub(super) fn new(
        tree: &Dendrogram,
        leaves: &Leaves,
        repeats: Option<&Repeats>,
        run: &Run,
    ) -> Result<Self> {
        let (n_rows, merges) = (tree.n_rows(), tree.merges());
        let (min_size, sizes) = (leaves.min_size, leaves.weigh(tree));
        let size = |at: usize| sizes.as_ref().map_or(merges[at].size.into(), |sizes| sizes[at]);
        let is_large = |at: usize| Quorum::is_reached(min_size, size(at));
        let step = repeats.map_or(0.0, |repeats| repeats.step);
        // Without a grid, the rows around a set of equal ones owe their core distances to it.
        let least_evidence =
            LEAST_EVIDENCE.max(if step > 0.0 { 0.0 } else { (min_size / 2.0).floor().min(8.0) });
        let level = |at: usize| merges[at].height;
        let weight = |at: usize| repeats.map_or(size(at), |repeats| repeats.n_distinct[at].into());
        // For each merge, the number and summed weight of the large parts left without its level.
        let mut parts = vec![(0, 0.0); merges.len()];
        for (at, merge) in merges.iter().enumerate().filter(|&(at, _)| is_large(at)) {
            for child in [merge.left, merge.right] {
                let Some(child) = (child as usize).checked_sub(n_rows) else { continue };
                let (count, kept) = match is_large(child) {
                    true if level(child) == level(at) => parts[child],
                    true => (1, weight(child)),
                    false => (0, 0.0),
                };
                parts[at] = (parts[at].0 + count, parts[at].1 + kept);
            }
        }
        run.check()?;

        let root = merges.len().checked_sub(1);
        let (top, sizes_of_all) =
            root.map_or((0.0, (leaves.weight(0), 1.0)), |at| (level(at), (size(at), weight(at))));
        let mut clusters = vec![Cluster::new(0, (f64::INFINITY, top), sizes_of_all)];
        let mut exits = vec![(0, 0.0); n_rows];
        let mut descents = vec![Descent::default(); merges.len()];
        if let Some(root) = descents.last_mut() {
            *root = Descent { cluster: 0, n_parts: 1, level: f64::INFINITY };
        }
        for (at, merge) in merges.iter().enumerate().rev() {
            let (mut descent, is_root) = (descents[at], at + 1 == merges.len());
            if descent.n_parts > 0 && (level(at) < descent.level || is_root) {
                if is_large(at) || is_root {
                    if descent.n_parts > 1 {
                        let parent = descent.cluster as usize;
                        clusters[parent].is_leaf = false;
                        descent.cluster = clusters.len() as u32;
                        clusters.push(Cluster::new(
                            parent,
                            (descent.level, level(at)),
                            (size(at), weight(at)),
                        ));
                    }
                    let (n_parts, n_kept) = parts[at];
                    let n_lost = if n_parts == 1 { weight(at) - n_kept } else { weight(at) };
                    let is_evidence = repeats.is_none() || weight(at) >= least_evidence;
                    let cluster = &mut clusters[descent.cluster as usize];
                    cluster.lose(n_lost, level(at), is_evidence);
                    cluster.spans_grid |= step > 0.0 && level(at) <= step && is_evidence;
                    (descent.n_parts, descent.level) = (n_parts, level(at));
                } else {
                    descent.n_parts = 0;
                }
            }
            for child in [merge.left as usize, merge.right as usize] {
                match child.checked_sub(n_rows) {
                    Some(child) => descents[child] = descent,
                    None => exits[child] = (descent.cluster, descent.level),
                }
            }
        }
        run.check()?;
        exits.truncate(leaves.n_rows());
        for at in (1..clusters.len()).rev() {
            let (parent, spans_grid) = (clusters[at].parent, clusters[at].spans_grid);
            clusters[parent].spans_grid |= spans_grid;
        }
        Ok(Self { clusters, exits, min_size, step: repeats.map(|_| step) })
    }

    /// GLOSH: how far each row's density falls short of the highest beneath its last cluster.
    pub(super) fn outlier_scores(&self) -> Vec<f64> {
        let mut peaks: Vec<f64> = self.clusters.iter().map(|cluster| cluster.peak).collect();
        for (at, cluster) in self.clusters.iter().enumerate().rev() {
            peaks[cluster.parent] = peaks[cluster.parent].min(peaks[at]);
        }
        let score =
            |&(cluster, level): &(u32, f64)| 1.0 - share_of_peak(peaks[cluster as usize], level);
        self.exits.iter().map(score).collect()
    }
}

/// The density at a level as a share of that at a peak, and at most 1.
pub(super) fn share_of_peak(peak: f64, level: f64) -> f64 {
    if level > peak { peak / level } else { f64::from(level < f64::INFINITY) }
}
