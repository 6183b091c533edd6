//! Building a tree from the top down over given subclusters, by a few steps of k-means a node.
//!
//! Splits only ever look at one node, so close subclusters drift into different leaves, where
//! rows miss them and they cannot merge. Regrouping m subclusters takes O(m B d log m / log B).

use super::feature::Features;
use super::means::Means;
use super::nodes::{Node, Nodes};
use crate::kernel::dispatch;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, memory};

/// How full nodes start. Fuller ones make a smaller tree, but split sooner.
const FILL: f64 = 0.65;
/// Updates of a node's centres. More barely lower the quantisation error.
const STEPS: usize = 2;
/// The coordinates of subclusters in a task: enough to repay waking a thread.
const TASK_WORK: usize = 1 << 14;

/// A new tree over the same subclusters. Some leaf has two of them, if there are two.
pub(super) fn regroup(old: &Nodes, run: &Run) -> Result<Nodes> {
    memory::require(2.0 * old.bytes(old.n_subclusters), "rebuilding the BIRCH tree")?;
    let (features, capacity) = (&old.subclusters(), old.capacity);
    let chosen = &Vec::from_iter(0..features.len());
    let fill = (capacity as f64 * FILL).max(2.5);
    let n_leaves = chosen.len() as f64 / fill;
    let height =
        if chosen.len() <= capacity { 0 } else { n_leaves.log(fill).ceil().max(1.0) as usize };
    let nodes = Nodes { n_subclusters: chosen.len(), ..Nodes::new(features.dims, capacity) };
    let mut builder = Builder { features, nodes, fill, rng: Rng::new(0), run };
    let tops = builder.build(chosen, height)?;
    builder.nodes.crown(height, tops);
    Ok(builder.nodes)
}

struct Builder<'a> {
    features: &'a Features,
    nodes: Nodes,
    /// The entries that a node should start with.
    fill: f64,
    rng: Rng,
    run: &'a Run,
}

impl Builder<'_> {
    /// Nodes of the given level that hold the members.
    fn build(&mut self, members: &[usize], level: usize) -> Result<Vec<u32>> {
        let node = if level == 0 {
            let room = self.nodes.capacity.clamp(members.len(), 2 * members.len());
            let mut leaf = Node::with_capacity(room, self.features.dims);
            for &member in members {
                leaf.push(self.features.mean(member), self.features.masses[member]);
            }
            leaf
        } else {
            let n_leaves = members.len() as f64 / self.fill;
            let fan = n_leaves.powf(1.0 / level as f64).round().max(1.0) as usize;
            let mut children = Vec::new();
            for group in self.group(members, fan.min(self.nodes.capacity))? {
                children.extend(self.build(&group, level - 1)?);
            }
            self.nodes.branch_over(level - 1, children)
        };
        Ok(self.nodes.store(level, node))
    }

    /// At most `k` groups, none empty.
    fn group(&mut self, members: &[usize], k: usize) -> Result<Vec<Vec<usize>>> {
        let features @ Features { dims, masses, .. } = self.features;
        let (mut centers, mut labels) = (Means::with_capacity(k, *dims), vec![0; members.len()]);
        // Members come in the old tree's order, so evenly spaced ones cover the region.
        for seed in self.rng.spread(members.len(), k) {
            centers.push(self.features.mean(members[seed]));
        }
        for step in 0..=STEPS {
            let (mut sums, mut weights) = (vec![0.0; k * dims], vec![0.0; k]);
            let per_task = (TASK_WORK / (dims * k.div_ceil(32))).max(1).next_multiple_of(3);
            self.run.for_each(
                labels.chunks_mut(per_task).zip(members.chunks(per_task)),
                |(labels, members)| {
                    labels.copy_from_slice(members);
                    dispatch!(simd => centers.nearest_to_each(simd, &features.means, labels));
                },
            )?;
            if step == STEPS {
                break;
            }
            dispatch!(_ => for (&label, &member) in labels.iter().zip(members) {
                let (weight, sums) = (masses[member].weight, &mut sums[label * dims..][..*dims]);
                weights[label] += weight;
                for (sum, value) in sums.iter_mut().zip(self.features.mean(member)) {
                    *sum += weight * value;
                }
            });
            for (label, (sums, weight)) in sums.chunks_mut(*dims).zip(weights).enumerate() {
                if weight > 0.0 {
                    sums.iter_mut().for_each(|sum| *sum /= weight);
                    centers.set(label, sums);
                }
            }
        }
        let mut groups = vec![Vec::new(); k];
        labels.into_iter().zip(members).for_each(|(label, &member)| groups[label].push(member));
        groups.retain(|group| !group.is_empty());
        Ok(groups)
    }
}
