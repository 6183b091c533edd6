//! The scale of the ridge: each column's variance within groups.
//!
//! The overall variance would swamp tight groups that lie far apart. The fitted components'
//! variances shrink as `k` grows, and with a collinear column the ridge alone sets the density in
//! one direction, so BIC would then reward every added component. The scale is therefore read from
//! the spacing of a column's distinct values, which neither the gaps between groups, outliers nor `k`
//! affect, and it stays fixed for the whole fit.

use super::estimate::Estimate;

/// Rows whose spacing is measured. More would steady the scale, which needs only its magnitude.
pub(super) const SAMPLE_ROWS: usize = 2048;
/// For `n` Gaussian values, the deviation is about this times `n` times the first decile of the gaps.
const DEVIATIONS_PER_GAP: f64 = 2.7;
/// The spacing overstates the deviation by about the number of separate groups. When they are many,
/// this multiple of the variance within the first components caps the scale.
const MOST_TIMES_WITHIN: f64 = 100.0;
/// A smaller variance is as good as none: a ridge on it would underflow.
const LEAST_SCALE: f64 = 1e-270;

/// For each column, a positive variance and the least ridge that covers the rounding of its values.
pub(super) fn column_scales(sample: &[f64], first: &Estimate) -> (Vec<f64>, Vec<f64>) {
    let (d, within, overall) = (first.d, first.within(), first.overall());
    let real = |variance: f64| (variance > LEAST_SCALE).then_some(variance);
    let (scales, floors): (Vec<_>, Vec<_>) = (first
        .variances(&within)
        .zip(first.variances(&overall)))
    .enumerate()
    .map(|(j, (within, overall))| {
        let values = distinct_ascending(sample.iter().skip(j).step_by(d));
        let cap = real(within).map_or(f64::INFINITY, |within| MOST_TIMES_WITHIN * within);
        let scale = real(variance_from_spacing(&values)).or(real(overall));
        let least = values.iter().fold(f64::INFINITY, |least, value| value.abs().min(least));
        (scale.map(|scale| scale.min(cap)), (f64::EPSILON * least).powi(2))
    })
    .unzip();
    // A constant column has no scale of its own. Borrowing one keeps the fit free of units.
    let borrowed = scales.iter().flatten().copied().reduce(f64::min).unwrap_or(1.0);
    let floors =
        floors.iter().zip(&scales).map(|(&floor, scale)| scale.map_or(0.0, |_| floor)).collect();
    (scales.into_iter().map(|scale| scale.unwrap_or(borrowed)).collect(), floors)
}

fn distinct_ascending<'a>(values: impl Iterator<Item = &'a f64>) -> Vec<f64> {
    // Integers sort faster. This map keeps the order, and is its own inverse.
    let flip = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let mut keys: Vec<i64> = values.map(|value| flip((value + 0.0).to_bits() as i64)).collect();
    keys.sort_unstable();
    keys.dedup();
    keys.into_iter().map(|key| f64::from_bits(flip(key) as u64)).collect()
}

/// Never more than the variance of the `values`, which are distinct and ascending.
fn variance_from_spacing(values: &[f64]) -> f64 {
    let mut gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    if gaps.is_empty() {
        return 0.0;
    }
    let (count, decile) = (values.len() as f64, gaps.len() / 10);
    let gap = *gaps.select_nth_unstable_by_key(decile, |gap| gap.to_bits()).1;
    let offsets = values.iter().map(|value| value - values[0]);
    let mean = offsets.clone().sum::<f64>() / count;
    let variance = offsets.map(|offset| (offset - mean).powi(2)).sum::<f64>() / count;
    variance.min((DEVIATIONS_PER_GAP * count * gap).powi(2))
}
