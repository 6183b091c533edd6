//! Sums of distances to clusters, with each pair computed once and for any metric.
//!
//! A strip of one cluster's rows meets all later positions. Along its rows that gives the strip's
//! sums to each later cluster. Down its columns it gives a part of the later positions' sums to the
//! strip's cluster, and the parts are added in order.

use std::ops::Range;

use super::groups::{Groups, Means};
use crate::Result;
use crate::kernel::dispatch;
use crate::kernel::sums::{add, sum};
use crate::metric::Packed;
use crate::run::{Run, blocks};

/// Rows in a task: more make adding its column sums cheaper, fewer share the work more evenly.
const STRIP: usize = 128;

/// The shape of the tiles in which distances are computed.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub(super) rows: usize,
    pub(super) points: usize,
}

impl Tiling {
    /// Stays in the cache, and reuses each packed point.
    pub(super) const COMPUTED: Self = Self { rows: 32, points: 512 };
    /// Sorted positions are scattered over a given matrix's row, so it is read all at once.
    pub(super) const GIVEN: Self = Self { rows: 1, points: 1 << 18 };
}

/// How far a strip looks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// To the end of its own cluster, which leaves [`Means::nearest`] unset.
    OwnCluster,
    Everywhere,
}

struct StripSums {
    strip: Range<usize>,
    means: Means,
    /// From the strip's first position on.
    columns: Vec<f64>,
}

/// `packed` holds the rows of `groups`, in their order.
pub(super) fn sweep(
    packed: &dyn Packed,
    groups: &Groups,
    (tiling, reach): (Tiling, Reach),
    run: &Run,
) -> Result<Means> {
    let len = groups.rows.len();
    // A strip measures its own pairs twice, which counts if there are few strips.
    let height = (len / 16).next_multiple_of(STRIP / 4).clamp(STRIP / 4, STRIP);
    let strips = groups.strips(height);
    let end_of = |strip: &Range<usize>| match reach {
        Reach::OwnCluster => groups.around(strip.start).end,
        Reach::Everywhere => len,
    };
    let n_pairs = |strip: &Range<usize>| strip.len() * (end_of(strip) - strip.start);
    run.phase("summing distances", strips.iter().map(n_pairs).sum());
    let (means, _) = run.try_reduce(
        strips.iter(),
        (Means::new(len), vec![0.0; len]),
        || vec![0.0; tiling.rows * tiling.points.min(len)],
        |tile, strip| {
            let sums = sum_strip(packed, groups, (strip.clone(), end_of(strip)), tiling, tile, run);
            run.advance(n_pairs(strip));
            sums
        },
        |(means, pending), sums| dispatch!(_ => merge(means, pending, &sums, groups)),
    )?;
    Ok(means)
}

fn sum_strip(
    packed: &dyn Packed,
    groups: &Groups,
    (strip, end): (Range<usize>, usize),
    tiling: Tiling,
    tile: &mut [f64],
    run: &Run,
) -> Result<StripSums> {
    let (mut means, mut columns) = (Means::new(strip.len()), vec![0.0; end - strip.start]);
    // Each row's sum so far to the cluster in which the last tile ended.
    let mut running = vec![0.0; strip.len()];
    for part in blocks(end, tiling.points).skip(strip.start / tiling.points) {
        let points = part.start.max(strip.start)..part.end;
        let clusters = groups.clusters[points.start]..groups.clusters[points.end - 1] + 1;
        for rows in blocks(strip.len(), tiling.rows) {
            run.check()?;
            packed.fill(&groups.rows[strip.clone()][rows.clone()], points.clone(), tile);
            dispatch!(simd => for (row, line) in rows.zip(tile.chunks_exact(points.len())) {
                add(&mut columns[points.start - strip.start..], line);
                for cluster in clusters.clone() {
                    let members = groups.members(cluster as usize);
                    let (from, to) = (members.start.max(points.start), members.end.min(points.end));
                    let part = &line[from - points.start..to - points.start];
                    let total = running[row] + sum(simd, part);
                    running[row] = if to < members.end { total } else { 0.0 };
                    if members.start <= strip.start {
                        means.own_sums[row] = total;
                    } else if to == members.end {
                        let mean = total / members.len() as f64;
                        means.nearest[row] = means.nearest[row].min(mean);
                    }
                }
            });
        }
    }
    Ok(StripSums { strip, means, columns })
}

/// `pending` holds the later positions' sums to the part of the strip's cluster seen so far.
#[inline(always)]
fn merge(means: &mut Means, pending: &mut [f64], sums: &StripSums, groups: &Groups) {
    let StripSums { strip, columns, .. } = sums;
    let (own, end) = (groups.around(strip.start), strip.start + columns.len());
    add(&mut means.own_sums[strip.clone()], &sums.means.own_sums);
    for (nearest, found) in means.nearest[strip.clone()].iter_mut().zip(&sums.means.nearest) {
        *nearest = nearest.min(*found);
    }
    let (inside, outside) = columns[strip.len()..].split_at(own.end - strip.end);
    add(&mut means.own_sums[strip.end..], inside);
    add(&mut pending[own.end..], outside);
    if strip.end == own.end {
        for (nearest, sum) in means.nearest[own.end..end].iter_mut().zip(&mut pending[own.end..]) {
            *nearest = nearest.min(std::mem::take(sum) / own.len() as f64);
        }
    }
}
