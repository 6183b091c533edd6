//! Hartigan's rule (1975): move one row if that lowers the inertia once both means have followed.
//!
//! A row pulls its own centre towards itself, so in small clusters Lloyd stops at partitions that
//! such moves still improve. A sweep costs O(n k d) in float64, and takes the rows in order.

use super::Local;
use super::lloyd::Solution;
use super::source::{Source, Statistics};
use crate::Result;
use crate::kernel::centers::squared_distance;
use crate::run::Run;

/// In larger clusters, a row's pull is too weak to matter.
const MAX_ROWS_PER_CLUSTER: usize = 64;
/// Keeps a sweep, which is neither filtered nor threaded, to about a millisecond.
const MAX_WORK: usize = 1 << 22;
const MAX_SWEEPS: usize = 10;

/// The solution's centres, improved by moving single rows if the problem is small.
pub(super) fn transfer_rows(source: &mut Local, solution: Solution, run: &Run) -> Result<Vec<f64>> {
    let (n_rows, dims) = (source.n_rows(), source.n_columns());
    let Solution { centers, statistics: Statistics { mut weights, mut means, .. }, .. } = solution;
    let is_small = n_rows <= MAX_ROWS_PER_CLUSTER * weights.len()
        && n_rows.saturating_mul(means.len()) <= MAX_WORK;
    if !is_small || source.is_spherical() || weights.contains(&0.0) {
        return Ok(centers);
    }
    let (mut labels, mut buffer) = (source.labels(&centers, run)?, vec![0.0; dims]);
    for _ in 0..MAX_SWEEPS {
        let mut is_settled = true;
        for (at, label) in labels.iter_mut().enumerate() {
            let (own, weight) = (*label as usize, source.rows.weight(at));
            if weight == 0.0 || weights[own] - weight <= 1e-3 * weights[own] {
                continue;
            }
            let row = source.rows.data.row(at, &mut buffer);
            let cost = |cluster: usize, change: f64| {
                squared_distance(row, &means[cluster * dims..][..dims])
                    * (weights[cluster] / (weights[cluster] + change))
            };
            let mut best = (cost(own, -weight) * (1.0 - 1e-9), own);
            for other in (0..weights.len()).filter(|&other| other != own) {
                let joined = (cost(other, weight), other);
                best = if joined.0 < best.0 { joined } else { best };
            }
            if best.1 == own {
                continue;
            }
            for (cluster, change) in [(own, -weight), (best.1, weight)] {
                weights[cluster] += change;
                for (mean, value) in means[cluster * dims..].iter_mut().zip(row) {
                    *mean += (value - *mean) * (change / weights[cluster]);
                }
            }
            (*label, is_settled) = (best.1 as i32, false);
        }
        if is_settled {
            break;
        }
    }
    Ok(means)
}
