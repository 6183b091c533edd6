//! Choosing the resolution: to suit the graph, or to give exactly `k` clusters.

use super::optimize::{Partition, Search};
use crate::Result;
use crate::graph::UnionFind;

/// Resolutions to try once one gives enough clusters.
const MOST_TRIALS: usize = 8;

/// The elasticity that calls for resolution 1, and the range of the choice.
const NEUTRAL_ELASTICITY: f64 = 0.45;
const CHOICES: (f64, f64) = (0.25, 2.0);

/// A resolution for a neighbour graph, from how fast the weight between clusters grows with it.
///
/// Modularity alone merges many small clusters and splits a few large ones. If finer clusters cut
/// little more weight, their borders lie in gaps, and a higher resolution is right. If they cut much
/// more, the borders pass through dense regions, and a lower one is.
pub(super) fn choose(search: &Search) -> Result<f64> {
    let log_odds = |resolution| {
        let cut = Search { resolution, ..*search }.sketch()?.clusters.cut().clamp(1e-9, 0.999);
        Ok::<_, crate::Error>((cut / (1.0 - cut)).ln())
    };
    let (coarse, fine) = search.run.join(true, || log_odds(0.5), || log_odds(2.0))?;
    let elasticity = (fine - coarse).max(0.0) / 4_f64.ln();
    // Powers of the root of 2 are as fine as the estimate, and keep noise out of the result.
    let exponent = (4.0 * (NEUTRAL_ELASTICITY / elasticity).log2()).round() / 2.0;
    Ok(exponent.exp2().clamp(CHOICES.0, CHOICES.1))
}

/// Exactly `k` connected clusters: a resolution that gives at least so many, and few more, and then
/// the merges along edges that cost the least modularity. Returns the resolution too. `k` lies
/// between the numbers of components and of nodes.
pub(super) fn exactly(k: usize, mut search: Search) -> Result<(Partition, f64)> {
    let mut enough: Option<(Partition, f64)> = None;
    let (mut few, mut many) = (None, None);
    for trial in 1.. {
        let (found, resolution) = (search.optimize()?, search.resolution);
        let count = found.clusters.len();
        *(if count < k { &mut few } else { &mut many }) = Some((resolution, count as f64));
        if count >= k && enough.as_ref().is_none_or(|(best, _)| count <= best.clusters.len()) {
            enough = Some((found, resolution));
        }
        if (k..=k + k / 32).contains(&count) || trial >= MOST_TRIALS && enough.is_some() {
            break;
        }
        search.resolution = match few.zip(many) {
            Some(((low, fewer), (high, more))) => {
                let share = (k as f64 / fewer).ln() / (more / fewer).ln();
                low * (high / low).powf(share.clamp(0.2, 0.8))
            }
            None => {
                // The count grows about as the root of the resolution, but has plateaus.
                let step = 2.0 * (k as f64 / count as f64).ln();
                let least = 0.2 * (trial * trial) as f64;
                resolution * (step.signum() * step.abs().max(least)).exp()
            }
        };
    }
    let (mut partition, resolution) = enough.expect("a high resolution leaves each node alone");
    search.resolution = resolution;
    while partition.clusters.len() > k {
        partition = merge_some(partition, k, &search)?;
    }
    Ok((partition, resolution))
}

/// Makes the best merges: a quarter of those that are needed, so that there are few rounds.
fn merge_some(partition: Partition, k: usize, search: &Search) -> Result<Partition> {
    let Partition { mut labels, clusters } = partition;
    let (len, scale) = (clusters.len(), search.resolution / clusters.volume);
    let best_merge = |node: usize| {
        let merges = clusters.edges(node).iter().map(|edge| {
            let expected = scale * clusters.degrees[node] * clusters.degrees[edge.to as usize];
            (expected - f64::from(edge.weight), node as u32, edge.to)
        });
        merges.min_by(|a, b| a.0.total_cmp(&b.0))
    };
    let mut merges: Vec<_> = (0..len).filter_map(best_merge).collect();
    merges.sort_by(|a, b| a.0.total_cmp(&b.0));
    let sets = UnionFind::new(len);
    for &(_, a, b) in merges.iter().take((len - k).div_ceil(4)) {
        sets.union(a, b);
    }
    let (numbers, count) = sets.numbered();
    labels.iter_mut().for_each(|label| *label = numbers[*label as usize]);
    Ok(Partition {
        labels,
        clusters: clusters.aggregate(&numbers, count, search.pool, search.run)?,
    })
}
