//! From the condensed tree to flat clusters. A cluster exactly as stable as its descendants wins.

use super::HdbscanOptions;
use super::condensed::{CondensedTree, share_of_peak};
use crate::data::weights::Quorum;
use crate::error::invalid;
use crate::{Error, NOISE, Result};

const ROOT: usize = 0;

/// Which clusters of the hierarchy [`hdbscan`](crate::hdbscan) takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Selection {
    /// Excess of mass: the disjoint clusters with the greatest total stability.
    #[default]
    Eom,
    /// The clusters that do not split further, which are more and smaller.
    Leaf,
}

impl std::str::FromStr for Selection {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "eom" => Ok(Self::Eom),
            "leaf" => Ok(Self::Leaf),
            _ => Err(invalid!("selection must be \"eom\" or \"leaf\", but is {name:?}")),
        }
    }
}

pub(super) struct Flat {
    pub(super) labels: Vec<i32>,
    pub(super) probabilities: Vec<f64>,
    pub(super) reaches: Vec<f64>,
}

/// Adds in order of size, lest the order of the rows tip a tie.
pub(super) fn sum(mut stabilities: Vec<f64>) -> f64 {
    stabilities.sort_unstable_by(f64::total_cmp);
    stabilities.iter().sum()
}

impl CondensedTree {
    pub(super) fn select(&self, options: &HdbscanOptions) -> Flat {
        let most = options.max_cluster_size.map_or(f64::INFINITY, |size| size as f64);
        let mut is_chosen = match options.selection {
            Selection::Eom if self.step.is_some() => self.beats_descendants_and_copies(most),
            Selection::Eom => self.beats_descendants(most),
            Selection::Leaf => self.clusters.iter().map(|cluster| cluster.is_leaf).collect(),
        };
        let allow_root = options.allow_single_cluster
            && Quorum::is_reached(self.min_size, self.clusters[ROOT].size);
        is_chosen[ROOT] &= allow_root;
        let owners = self.owners(&is_chosen);
        let eps = options.selection_eps;
        let stand_ins = self.stand_ins(eps, allow_root);
        for at in (1..self.clusters.len()).filter(|&at| owners[at] == Some(at)) {
            is_chosen[stand_ins[at]] |= self.clusters[at].birth < eps;
        }
        self.label(&self.owners(&is_chosen), eps)
    }

    /// Which clusters of at most some size are as stable as the best choice among their descendants.
    fn beats_descendants(&self, most: f64) -> Vec<bool> {
        let mut wins = vec![false; self.clusters.len()];
        let mut offers = vec![Vec::new(); self.clusters.len()];
        for (at, cluster) in self.clusters.iter().enumerate().rev() {
            let below = sum(std::mem::take(&mut offers[at]));
            wins[at] = cluster.stability >= below && cluster.size <= most;
            offers[cluster.parent].push(if wins[at] { cluster.stability } else { below });
        }
        wins
    }

    /// For each cluster, the highest chosen one that holds it.
    fn owners(&self, is_chosen: &[bool]) -> Vec<Option<usize>> {
        let mut owners = vec![None; self.clusters.len()];
        for (at, cluster) in self.clusters.iter().enumerate() {
            owners[at] = owners[cluster.parent].or(is_chosen[at].then_some(at));
        }
        owners
    }

    /// For each cluster, its nearest ancestor that is born above `eps`, or the highest allowed.
    fn stand_ins(&self, eps: f64, allow_root: bool) -> Vec<usize> {
        let mut stand_ins = vec![ROOT; self.clusters.len()];
        for (at, cluster) in self.clusters.iter().enumerate().skip(1) {
            stand_ins[at] = match cluster.parent {
                ROOT if !allow_root => at,
                parent if self.clusters[parent].birth > eps => parent,
                parent => stand_ins[parent],
            };
        }
        stand_ins
    }

    fn label(&self, owners: &[Option<usize>], eps: f64) -> Flat {
        // The root holds every row however remote, so it keeps only those that last.
        let step = self.step.unwrap_or(0.0);
        let root_reach =
            if eps > 0.0 { eps } else { self.clusters[ROOT].death.clamp(step, f64::MAX) };
        let (mut numbers, mut reaches) = (vec![NOISE; owners.len()], Vec::new());
        let place = |&(cluster, level): &(u32, f64)| {
            let owner =
                owners[cluster as usize].filter(|&owner| owner != ROOT || level <= root_reach);
            let Some(owner) = owner else { return (NOISE, 0.0) };
            let cluster = &self.clusters[owner];
            if numbers[owner] == NOISE {
                numbers[owner] = reaches.len() as i32;
                let reach = if owner == ROOT { root_reach } else { cluster.reach };
                reaches.push(reach.max(eps).max(step));
            }
            (numbers[owner], share_of_peak(cluster.peak, level))
        };
        let (labels, probabilities) = self.exits.iter().map(place).unzip();
        Flat { labels, probabilities, reaches }
    }
}
