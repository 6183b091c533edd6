//! Rounded columns, such as ratings, counts and flags.
//!
//! A component on one value of such a column would have a density without bound. So in a component
//! narrower than the column's step, a value counts as spread evenly over its cell (dequantisation;
//! Theis, van den Oord and Bethge, 2016). That adds `step² / 12` to the variance, and lowers the log
//! density so that no cell holds more than all of the probability. Both fade out as the deviation
//! reaches the step: wider components are plain maximum likelihood.

/// The variance of a value spread over a cell, in squared steps.
const CELL_VARIANCE: f64 = 1.0 / 12.0;
/// A component with less variance than this, in squared steps, holds a single value.
const SINGLE_VALUE: f64 = 1e-6;
/// The variance of such a component. It is the most at which the next value's responsibility is
/// negligible, so that a rare value keeps its own component.
const SINGLE_VALUE_VARIANCE: f64 = 1.0 / 75.0;
/// With fewer rows for each distinct value, repeats may be chance.
const ROWS_PER_VALUE: f64 = 3.0;
/// Values this close, relative to their size, differ by arithmetic noise, as 0.1 + 0.2 and 0.3 do.
const NOISE: f64 = 1e-13;

/// The step between the distinct, ascending `values` of `n_rows` rows, or 0 if they seldom repeat.
pub(super) fn step_of(values: &[f64], n_rows: f64) -> f64 {
    let mut values = values.to_vec();
    values.dedup_by(|next, kept| *next - *kept <= NOISE * kept.abs());
    if n_rows < ROWS_PER_VALUE * values.len() as f64 {
        return 0.0;
    }
    let mut gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_by(f64::total_cmp);
    let is_near = |a: f64, b: f64| (a - b).abs() <= 0.01 * b;
    match gaps[..] {
        // One value between two steps, as a mean that was filled in for missing ones.
        [a, b, step, next, ..] if is_near(a + b, step) && is_near(next, step) && !is_near(a, b) => {
            step
        }
        _ => gaps.first().copied().unwrap_or(0.0),
    }
}

/// The step of a column that leaves its usual value too seldom for a sample to show it, from the
/// mean and variance of the offsets from that value. It is exact for a flag.
pub(super) fn step_of_rare(mean: f64, variance: f64, n_rows: f64) -> f64 {
    let square = variance + mean * mean;
    // Offsets of both signs can cancel in the mean, but none is larger than all of them together.
    (square / mean.abs()).min((square * n_rows).sqrt())
}

/// What rounding adds to a component's variance in a column. `conditional` is what is left of that
/// `variance` given the other columns.
pub(super) fn added_variance(step: f64, variance: f64, conditional: f64) -> f64 {
    let square = step * step;
    if variance < SINGLE_VALUE * square {
        return SINGLE_VALUE_VARIANCE * square;
    }
    (square - conditional).clamp(0.0, CELL_VARIANCE * square)
}

/// What a column takes off a component's log density, given the squared step over the conditional
/// variance. A component narrower than a cell gains nothing by it.
pub(super) fn penalty(step: f64, conditional: f64) -> f64 {
    let ratio = (step * step / conditional).min(1e300) * CELL_VARIANCE;
    ((ratio.min(1.0) - CELL_VARIANCE).max(0.0) + ratio.max(1.0).ln()) / 2.0
}
