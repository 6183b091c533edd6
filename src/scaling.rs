//! Standardising: giving each column unit variance.

use crate::error::ensure;
use crate::kernel::dispatch;
use crate::kernel::sums::add;
use crate::points::with_points;
use crate::run::{Run, blocks, rows_per_block};
use crate::weights::weight_of;
use crate::{Float, Points, Result, Rows, memory};

/// What each column was divided by: its weighted standard deviation, or 1 if it is constant.
///
/// Columns are not centred, which would change cosine distances.
#[derive(Debug, Clone, PartialEq)]
pub struct Scaling {
    /// One positive divisor for each column.
    pub scales: Vec<f64>,
}

impl Scaling {
    /// Standardises checked rows if asked to, and returns the scaling that it used.
    pub(crate) fn fit_if<'a>(
        standardize: bool,
        x: Rows<'a>,
        weights: Option<&[f64]>,
        run: &Run,
    ) -> Result<(Rows<'a>, Option<Self>)> {
        let scaling = standardize.then(|| Self::fit(&x, weights, run)).transpose()?;
        Ok((Self::apply_if(scaling.as_ref(), x, run)?, scaling))
    }

    /// Divides the columns of checked rows by their scales, if there are any.
    pub(crate) fn apply_if<'a>(scaling: Option<&Self>, x: Rows<'a>, run: &Run) -> Result<Rows<'a>> {
        let Some(Self { scales }) = scaling else { return Ok(x) };
        let (n_rows, width) = (x.n_rows(), x.n_columns());
        ensure!(
            scales.len() == width && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite()),
            "the model's scales must be {width} positive numbers"
        );
        memory::require(8.0 * n_rows as f64 * width as f64, "a standardized copy of X")?;
        let step = rows_per_block(width);
        let mut values = vec![0.0; n_rows * width];
        run.for_each(values.chunks_mut(step * width).zip(blocks(n_rows, step)), |(out, rows)| {
            dispatch!(_ => {
                x.read(rows, out);
                for row in out.chunks_exact_mut(width) {
                    row.iter_mut().zip(scales).for_each(|(value, scale)| *value /= scale);
                }
            })
        })?;
        let scaled = Rows::from(Points::new(values, n_rows, width));
        scaled.check_values("standardized X", run)?;
        Ok(scaled)
    }

    fn fit(x: &Rows, weights: Option<&[f64]>, run: &Run) -> Result<Self> {
        let total = weights.map_or(x.n_rows() as f64, |weights| weights.iter().sum());
        // Measured from a row that counts, a constant column has exactly no variance.
        let anchor = (0..x.n_rows()).find(|&row| weight_of(weights, row) > 0.0).unwrap_or(0);
        let mut means = vec![0.0; x.n_columns()];
        x.read(anchor..anchor + 1, &mut means);
        let sweep = |origin: &[f64], zooms: &[f64]| with_points!(x, x => moments(x, (weights, total), origin, zooms, run));
        let [offsets, sizes, _] = sweep(&means, &vec![1.0; means.len()])?;
        means.iter_mut().zip(offsets).for_each(|(mean, offset)| *mean += offset);
        // Squares of a column in tiny units would vanish. A power of two rounds nothing.
        let zoom = |&size: &f64| if size < 1e-100 { 2f64.powi(600) } else { 1.0 };
        let zooms: Vec<f64> = sizes.iter().map(zoom).collect();
        let [_, _, variances] = sweep(&means, &zooms)?;
        let scale = |((variance, zoom), mean): ((f64, f64), f64)| {
            let deviation = variance.sqrt() / zoom;
            // Values that differ only by rounding, as 0.1 + 0.2 and 0.3 do, are constant too.
            let varies = deviation > f64::EPSILON * mean.abs() && deviation.is_finite();
            if varies { deviation } else { 1.0 }
        };
        Ok(Self { scales: variances.into_iter().zip(zooms).zip(means).map(scale).collect() })
    }
}

/// Each column's weighted mean of the zoomed deviations from `origin`, of their magnitudes and of
/// their squares.
fn moments<T: Float>(
    x: &Points<T>,
    (weights, total): (Option<&[f64]>, f64),
    origin: &[f64],
    zooms: &[f64],
    run: &Run,
) -> Result<[Vec<f64>; 3]> {
    let width = origin.len();
    let zeros = || [(); 3].map(|()| vec![0.0; width]);
    let sums = run.reduce(
        blocks(x.n_rows(), rows_per_block(width)),
        zeros(),
        |rows| {
            let mut sums = zeros();
            let [plain, sizes, squares] = sums.each_mut().map(|sums| &mut sums[..width]);
            dispatch!(_ => for row in rows.filter(|&row| weight_of(weights, row) > 0.0) {
                let (weight, values) = (weight_of(weights, row), &x.row(row)[..width]);
                for (k, zoom) in zooms[..width].iter().enumerate() {
                    let deviation = (values[k].to_f64() - origin[k]) * zoom;
                    plain[k] += weight * deviation;
                    sizes[k] += weight * deviation.abs();
                    squares[k] += weight * deviation * deviation;
                }
            });
            sums
        },
        |totals, sums| totals.iter_mut().zip(sums).for_each(|(totals, sums)| add(totals, &sums)),
    )?;
    Ok(sums.map(|sums| sums.into_iter().map(|sum| sum / total).collect()))
}
