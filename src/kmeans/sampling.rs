//! Weighted samples, on which seeding and refinement make their many passes.
//!
//! One takes two passes to draw. A plain sample gives rough centres; the final one then favours
//! small clusters and rows far from those centres, so that it misses no small, distant group.

use super::source::{Draw, Sample, Source};
use crate::error::ensure_unchanged;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Points, Result};

/// About `size` rows for finding `k` centres: half go to rough clusters in equal parts, and half
/// by cost.
pub(super) fn sample(
    source: &mut dyn Source,
    k: usize,
    size: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Sample> {
    let request = Draw { count: size / 8, seed: Some(rng.next_u64()), ..Draw::default() };
    let mut plain = draw(source, request, run)?;
    let centers = plain.plus_plus(k, rng, run)?;
    let statistics = plain.statistics(&centers, run)?;
    let (weight, inertia) = (statistics.weights.iter().sum::<f64>(), statistics.inertia());
    let floor = |own: &f64| (inertia / (k as f64 * own.max(1e-9 * weight))).max(1e-250);
    let base_scores = statistics.weights.iter().map(floor).collect();
    draw(source, Draw { count: size, centers, base_scores, seed: Some(rng.next_u64()) }, run)
}

/// All rows with weight.
pub(super) fn whole(source: &mut dyn Source, run: &Run) -> Result<Sample> {
    let request = Draw { count: source.n_rows(), ..Draw::default() };
    draw(source, request, run)
}

fn draw(source: &mut dyn Source, mut request: Draw, run: &Run) -> Result<Sample> {
    let size = request.count;
    request.count += 1;
    let mut drawn = source.draw(&request, run)?;
    // A row was drawn if its priority beat that of the first row left out.
    let cutoff = drawn.picks.get(size).map_or(0.0, |pick| pick.priority);
    drawn.picks.truncate(size);
    drawn.values.truncate(size * source.n_columns());
    let weights: Vec<f64> =
        drawn.picks.iter().map(|pick| pick.weight.max(cutoff / pick.score)).collect();
    ensure_unchanged(!weights.is_empty())?;
    source.of_sample(Points::new(drawn.values, weights.len(), source.n_columns()), weights, run)
}
