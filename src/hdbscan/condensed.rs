//! The condensed tree: the dendrogram seen from the top, with small branches as rows that leave.
//!
//! A *level* is a mutual reachability, and its density is the reciprocal. Nested merges at one
//! level count as one, so a cluster may split into any number of parts at once. Time is O(n).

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
}

pub(super) struct CondensedTree {
    /// Parents come before their children, and the root is first.
    pub(super) clusters: Vec<Cluster>,
    /// For each row, the last cluster that holds it and the level at which it leaves.
    pub(super) exits: Vec<(u32, f64)>,
}

fn density(level: f64) -> f64 {
    if level > 0.0 { 1.0 / level.max(LOWEST_LEVEL) } else { f64::INFINITY }
}

impl Cluster {
    fn new(parent: usize, birth: f64, reach: f64) -> Self {
        let peak = birth / 2.0;
        Self { parent, birth, reach, death: reach, peak, stability: 0.0, is_leaf: true }
    }

    /// Records that it loses some rows, or all that it has, at a level below all earlier ones.
    fn lose(&mut self, n_rows: u32, level: f64) {
        self.stability += f64::from(n_rows) * (density(level) - density(self.birth));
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
    pub(super) fn new(tree: &Dendrogram, min_cluster_size: usize, run: &Run) -> Result<Self> {
        let (n_rows, merges) = (tree.n_rows(), tree.merges());
        let is_large = |size: u32| size as usize >= min_cluster_size;
        // For each merge, the number and summed size of the large parts left without its level.
        let mut parts = vec![(0, 0); merges.len()];
        for (at, merge) in merges.iter().enumerate().filter(|(_, merge)| is_large(merge.size)) {
            for child in [merge.left, merge.right] {
                let Some(child) = (child as usize).checked_sub(n_rows) else { continue };
                let (count, size) = match merges[child] {
                    below if below.height == merge.height => parts[child],
                    below if is_large(below.size) => (1, below.size),
                    _ => (0, 0),
                };
                parts[at] = (parts[at].0 + count, parts[at].1 + size);
            }
        }
        run.check()?;

        let top = merges.last().map_or(0.0, |merge| merge.height);
        let mut clusters = vec![Cluster::new(0, f64::INFINITY, top)];
        let mut exits = vec![(0, 0.0); n_rows];
        let mut descents = vec![Descent::default(); merges.len()];
        if let Some(root) = descents.last_mut() {
            *root = Descent { cluster: 0, n_parts: 1, level: f64::INFINITY };
        }
        for (at, merge) in merges.iter().enumerate().rev() {
            let (mut descent, is_root) = (descents[at], at + 1 == merges.len());
            if descent.n_parts > 0 && merge.height < descent.level {
                if is_large(merge.size) || is_root {
                    if descent.n_parts > 1 {
                        let parent = descent.cluster as usize;
                        clusters[parent].is_leaf = false;
                        descent.cluster = clusters.len() as u32;
                        clusters.push(Cluster::new(parent, descent.level, merge.height));
                    }
                    let (n_parts, n_kept) = parts[at];
                    let n_lost = if n_parts == 1 { merge.size - n_kept } else { merge.size };
                    clusters[descent.cluster as usize].lose(n_lost, merge.height);
                    (descent.n_parts, descent.level) = (n_parts, merge.height);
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
        Ok(Self { clusters, exits })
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
    if level > peak { peak / level } else { 1.0 }
}
