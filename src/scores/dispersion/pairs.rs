//! Distances to centroids from the distances among the rows alone (Gower, 1966; Anderson, 2006).
//!
//! The mean squared distance between two sets of rows is the sum of their variances and the squared
//! distance between their centroids. Euclidean distances therefore give the usual indices. Others can
//! give a negative square, whose root counts as 0.

use std::ops::Range;

use super::Spread;
use crate::Result;
use crate::kernel::dispatch;
use crate::kernel::sums::{add, sum};
use crate::metric::{Packed, Space};
use crate::run::{Run, blocks};
use crate::scores::groups::Groups;
use crate::scores::pair_sums::{Reach, Tiling, sweep};

const TILE: Tiling = Tiling::COMPUTED;
/// A squared distance between centroids that is this small beside its terms is their rounding.
const ROUNDING: f64 = 1e-12;

struct Squared<'s>(Box<dyn Packed + 's>);

impl Packed for Squared<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let out = &mut out[..rows.len() * points.len()];
        self.0.fill(rows, points, out);
        dispatch!(_ => out.iter_mut().for_each(|distance| *distance *= *distance));
    }
}

/// Each cluster's spread around its centroid.
pub(super) fn spreads(space: &dyn Space, groups: &Groups, run: &Run) -> Result<Vec<Spread>> {
    let packed = Squared(space.pack_for_sums(&groups.rows, run)?);
    let sums = sweep(&packed, groups, (TILE, Reach::OwnCluster), run)?.own_sums;
    let spread_of = |cluster| {
        let (sums, mut spread) = (&sums[groups.members(cluster)], Spread::default());
        let size = sums.len() as f64;
        let variance = sums.iter().sum::<f64>() / (2.0 * size * size);
        sums.iter().for_each(|sum| spread.add(sum / size - variance));
        spread
    };
    Ok((0..groups.n_clusters()).map(spread_of).collect())
}

/// What `score` makes of each cluster and the distances from its centroid to all centroids.
pub(super) fn map_centroid_distances(
    space: &dyn Space,
    groups: &Groups,
    variances: &[f64],
    score: impl Fn(usize, &[f64]) -> f64 + Sync,
    run: &Run,
) -> Result<Vec<f64>> {
    let (len, k) = (groups.rows.len(), groups.n_clusters());
    let packed = Squared(space.pack_for_sums(&groups.rows, run)?);
    run.phase("comparing centroids", len);
    let sums_to_clusters = |tile: &mut Vec<f64>, strip: Range<usize>| {
        let mut sums = vec![0.0; k];
        for points in blocks(len, TILE.points) {
            run.check()?;
            packed.fill(&groups.rows[strip.clone()], points.clone(), tile);
            let (totals, rest) = tile[..strip.len() * points.len()].split_at_mut(points.len());
            dispatch!(simd => {
                for line in rest.chunks_exact(points.len()) {
                    add(totals, line);
                }
                let mut totals = &totals[..];
                for equal in groups.clusters[points].chunk_by(PartialEq::eq) {
                    sums[equal[0] as usize] += sum(simd, &totals[..equal.len()]);
                    totals = &totals[equal.len()..];
                }
            });
        }
        run.advance(strip.len());
        Ok((strip, sums))
    };
    let finish = |(scores, totals): &mut (Vec<f64>, Vec<f64>),
                  (strip, sums): (Range<usize>, Vec<f64>)| {
        add(totals, &sums);
        let (own, members) = (scores.len(), groups.around(strip.start));
        if strip.end == members.end {
            for (other, total) in totals.iter_mut().enumerate() {
                let mean = *total / (members.len() as f64 * groups.members(other).len() as f64);
                let square = mean - variances[own] - variances[other];
                *total = if other != own && square > ROUNDING * mean { square.sqrt() } else { 0.0 };
            }
            scores.push(score(own, totals));
            totals.fill(0.0);
        }
    };
    let (strips, start) = (groups.strips(TILE.rows).into_iter(), (Vec::new(), vec![0.0; k]));
    let tile = || vec![0.0; TILE.rows * TILE.points];
    Ok(run.try_reduce(strips, start, tile, sums_to_clusters, finish)?.0)
}
