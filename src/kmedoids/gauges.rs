//! Rounded copies of the rows, centred and scaled to typical values near 1.

use super::problem::Problem;
use crate::kernel::Norm;
use crate::kernel::medoids::{Curve, Gauge};
use crate::metric::Coordinates;
use crate::quantize::{Precision, Quantizer, Terms};
use crate::run::rows_per_block;
use crate::{Metric, Result, memory};

/// In the gauges' units, what covers float32 underflow.
pub(super) const TINY: f64 = 1e-15;
/// In the gauges' units, where coordinates are clipped. That only shortens lengths.
const HUGE: f64 = 1e15;
/// Relative weights below this could underflow in float32 products.
const LEAST_WEIGHT: f64 = 1e-12;

pub(super) struct Gauges {
    pub(super) fine: Gauge,
    /// A faster first sieve.
    pub(super) coarse: Option<Gauge>,
    /// What distances are multiplied by.
    pub(super) zoom: f64,
}

impl Gauges {
    /// The problem's gauges, if it has coordinates.
    pub(super) fn new(problem: &Problem, metric: &Metric) -> Result<Option<Self>> {
        /// With fewer columns, comparing rows is too little of the work to need a first sieve.
        const MANY_DIMS: usize = 13;
        let is_safe = problem.weights.iter().all(|&weight| weight >= LEAST_WEIGHT);
        let Some(geometry) = problem.space.geometry().filter(|_| is_safe) else { return Ok(None) };
        let (source, norm) = (&*geometry.rows, geometry.norm);
        let (len, dims) = (problem.len(), source.dims());
        let sample: Vec<u32> = problem.rows.iter().step_by(len.div_ceil(63)).copied().collect();
        let frame = Quantizer::around(&source.gather(&sample), dims, Precision::fastest_fine(dims));
        let (curve, zoom) = match metric {
            Metric::Euclidean | Metric::Manhattan | Metric::Chebyshev => {
                (Curve::Straight, frame.scale)
            }
            Metric::Cosine | Metric::Correlation => {
                (Curve::Square, 2.0 * frame.scale * frame.scale)
            }
            Metric::HaversineKm => (
                Curve::Arc((0.5 / frame.scale) as f32),
                frame.scale / crate::metric::EARTH_RADIUS_KM,
            ),
            _ => return Ok(None),
        };
        memory::require(8.0 * len as f64 * (dims + 4) as f64, "rounded copies of X")?;
        let (words, slacks) = round(problem, source, dims, |row, words| {
            for ((value, center), word) in row.iter_mut().zip(&frame.origin).zip(words) {
                *value = ((*value - center) * frame.scale).clamp(-HUGE, HUGE);
                *word = (*value as f32).to_bits();
            }
            let key = norm.of(row.iter().copied());
            let length = if norm == Norm::Squared { key.sqrt() } else { key };
            (length * f64::from(f32::EPSILON) + TINY) as f32
        })?;
        let fine = Gauge { words, sketch: None, slacks, norm, curve };
        let mut coarse = None;
        if norm == Norm::Squared && dims >= MANY_DIMS {
            let width = frame.precision.words(dims);
            let (words, terms): (_, Vec<Terms>) =
                round(problem, source, width, |row, words| frame.encode(row, words))?;
            let slacks = terms.iter().map(|terms| terms.error).collect();
            coarse =
                Some(Gauge { words, sketch: Some((frame.precision, terms)), slacks, norm, curve });
        }
        Ok(Some(Self { fine, coarse, zoom }))
    }

    /// At least the length that gives a distance, both in the gauges' units.
    pub(super) fn length(&self, distance: f64) -> f64 {
        match self.fine.curve {
            Curve::Straight | Curve::Arc(_) => distance,
            Curve::Square => distance.sqrt(),
        }
    }
}

/// `width` words and one outcome for each row.
fn round<T: Default + Clone + Send>(
    problem: &Problem,
    source: &Coordinates,
    width: usize,
    round_row: impl Fn(&mut [f64], &mut [u32]) -> T + Sync,
) -> Result<(Vec<u32>, Vec<T>)> {
    let (dims, step) = (source.dims(), rows_per_block(source.dims()));
    let (mut words, mut outcomes) =
        (vec![0; problem.len() * width], vec![T::default(); problem.len()]);
    let parts = words.chunks_mut(step * width).zip(outcomes.chunks_mut(step));
    problem.run.for_each(parts.zip(problem.rows.chunks(step)), |((words, outcomes), rows)| {
        let mut values = source.gather(rows);
        for ((row, words), outcome) in
            values.chunks_mut(dims).zip(words.chunks_mut(width)).zip(outcomes)
        {
            *outcome = round_row(row, words);
        }
    })?;
    Ok((words, outcomes))
}
