//! Long rows on their first principal axes, for a search within a small radius.
//!
//! A projection on orthonormal axes shortens every difference, so rows that are far apart in it are
//! far apart. Embeddings and images keep half their variance in a sixth of the axes, which rules out
//! nearly all pairs at that share of the cost. The axes come from subspace iteration on a sample.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use crate::kernel::Norm;
use crate::metric::{Coordinates, Geometry};
use crate::quantize::{Precision, Quantizer, Tally};
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Points, Result, memory};

/// The rows that give the axes, and the rows and the points whose pairs judge them.
const SAMPLES: (usize, usize) = (1024, 256);
const MOST_AXES: usize = 128;
/// The number of axes is a multiple of this.
const STEP: usize = 16;
/// Multiplications by the covariance. More sharpen the axes only a little.
const ROUNDS: usize = 3;
/// The share of the plain filter's cost from which a projection does not repay itself.
const BREAK_EVEN: f64 = 0.6;

pub(super) struct Projection {
    pub(super) rows: Arc<Coordinates<'static>>,
    pub(super) points: Arc<Coordinates<'static>>,
    /// The most that rounding can have added to a distance.
    pub(super) error: f64,
}

impl Projection {
    /// The cheapest projection for a search up to the key `limit`, if any pays.
    pub(super) fn new(geometry: &Geometry, limit: f64, run: &Run) -> Result<Option<Self>> {
        let (dims, mut rng) = (geometry.points.dims(), Rng::new(0));
        let origin = Array1::from(Quantizer::fit(&*geometry.points, Precision::Float32).origin);
        memory::require(32.0 * (SAMPLES.0 * dims) as f64, "a sample of X")?;
        let mut sample = |source: &Coordinates, count| {
            let rows: Vec<u32> = rng.spread(source.len(), count).map(|row| row as u32).collect();
            matrix(source.gather(&rows), dims) - &origin
        };
        let (rows, points) =
            (sample(&geometry.rows, SAMPLES.1), sample(&geometry.points, SAMPLES.1));
        let is_far = |at: &usize| key(&rows, *at, &points, points.nrows() - 1 - at) > 2.0 * limit;
        let n_tried = rows.nrows().min(points.nrows());
        if (0..n_tried).filter(is_far).count() < n_tried * 9 / 10 {
            return Ok(None);
        }
        run.phase("finding principal axes", 0);
        let axes = principal_axes(&sample(&geometry.points, SAMPLES.0), run)?;
        let Some(n_axes) =
            cheapest(&rows.dot(&axes.t()), &points.dot(&axes.t()), limit, dims, run)?
        else {
            return Ok(None);
        };
        let axes = axes.slice(s![..n_axes, ..]);
        let (points, mut reach) = project(&geometry.points, &origin, axes, run)?;
        let mut rows = Arc::clone(&points);
        if !geometry.is_among_rows() {
            let own = project(&geometry.rows, &origin, axes, run)?;
            (rows, reach) = (own.0, reach.max(own.1));
        }
        // float32 rounds each row by 6e-8 of its length, within these magnitudes.
        Ok((1e-25..1e25).contains(&reach).then_some(Self { rows, points, error: 1e-6 * reach }))
    }
}

fn matrix(values: Vec<f64>, dims: usize) -> Array2<f64> {
    Array2::from_shape_vec((values.len() / dims, dims), values).expect("the rows are whole")
}

fn key(rows: &Array2<f64>, row: usize, points: &Array2<f64>, point: usize) -> f64 {
    Norm::Squared.of(rows.row(row).iter().zip(points.row(point)).map(|(a, b)| a - b))
}

/// Orthonormal or zero rows, roughly by falling variance.
fn principal_axes(sample: &Array2<f64>, run: &Run) -> Result<Array2<f64>> {
    let (n_axes, mut rng) =
        ((sample.ncols() / 3).next_multiple_of(STEP).min(MOST_AXES), Rng::new(0));
    let mut axes = Array2::from_shape_simple_fn((n_axes, sample.ncols()), || rng.uniform() - 0.5);
    let largest = sample.iter().fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
    let sample = sample / largest;
    for _ in 0..ROUNDS {
        run.for_each(axes.axis_chunks_iter_mut(Axis(0), STEP / 2), |mut some| {
            some.dot(&sample.t()).dot(&sample).assign_to(&mut some);
        })?;
        for at in 0..n_axes {
            let (earlier, mut rest) = axes.view_mut().split_at(Axis(0), at);
            let mut axis = rest.row_mut(0);
            // Gram-Schmidt twice is orthogonal to rounding, unless the second pass still cancels.
            for least in [1e-100, 0.5] {
                for other in earlier.rows() {
                    let along = axis.dot(&other);
                    axis.scaled_add(-along, &other);
                }
                let length = axis.dot(&axis).sqrt();
                axis *= if length > least { 1.0 / length } else { 0.0 };
            }
        }
    }
    Ok(axes)
}

/// The number of axes at which the filter and its false candidates cost least.
fn cheapest(
    rows: &Array2<f64>,
    points: &Array2<f64>,
    limit: f64,
    dims: usize,
    run: &Run,
) -> Result<Option<usize>> {
    let none = Array1::<usize>::zeros(rows.ncols() / STEP);
    let of_row = |row: ArrayView1<f64>| {
        let mut passed = none.clone();
        for point in points.rows() {
            let mut key = 0.0;
            for (step, passed) in passed.iter_mut().enumerate() {
                key += Norm::Squared
                    .of((step * STEP..(step + 1) * STEP).map(|at| row[at] - point[at]));
                // Quantising blurs the radius a little.
                if key > 1.1 * limit {
                    break;
                }
                *passed += usize::from(key > 0.0);
            }
        }
        passed
    };
    let passed = run.reduce(rows.outer_iter(), none.clone(), of_row, |all, own| *all += &own)?;
    let (precision, pairs) = (Precision::ladder(dims)[0], rows.nrows() * points.nrows());
    let cost = |step: usize| {
        let tally = Tally { pairs, false_candidates: passed[step] };
        precision.words((step + 1) * STEP) as f64 + tally.waste(dims)
    };
    let best = (0..passed.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b)));
    let pays = |&best: &usize| cost(best) < BREAK_EVEN * precision.words(dims) as f64;
    Ok(best.filter(pays).map(|best| (best + 1) * STEP))
}

/// The rows on the axes, and their greatest distance from the origin.
fn project(
    source: &Coordinates,
    origin: &Array1<f64>,
    axes: ArrayView2<f64>,
    run: &Run,
) -> Result<(Arc<Coordinates<'static>>, f64)> {
    const TASK: usize = 256;
    let (len, dims, n_axes) = (source.len(), source.dims(), axes.nrows());
    memory::require(4.0 * len as f64 * n_axes as f64, "a projection of X")?;
    let mut values = vec![0.0_f32; len * n_axes];
    let of_part = |(out, rows): (&mut [f32], std::ops::Range<usize>)| {
        let mut part = vec![0.0; rows.len() * dims];
        source.read(rows, &mut part);
        let part = matrix(part, dims) - origin;
        out.iter_mut().zip(&part.dot(&axes.t())).for_each(|(out, &value)| *out = value as f32);
        part.rows().into_iter().map(|row| row.dot(&row)).fold(0.0, f64::max)
    };
    let parts = values.chunks_mut(TASK * n_axes).zip(blocks(len, TASK));
    let farthest = run.reduce(parts, 0.0_f64, of_part, |most, own| *most = most.max(own))?;
    Ok((Arc::new(Coordinates::plain(Points::new(values, len, n_axes).into())), farthest.sqrt()))
}
