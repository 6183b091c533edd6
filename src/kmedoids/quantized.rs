//! Quantised copies of the rows, centred and scaled to typical values near 1.

use super::lanes::{Curve, Filter};
use super::problem::Problem;
use crate::kernel::Norm;
use crate::metric::{EARTH_RADIUS_KM, Finish, Geometry};
use crate::quantize::{Precision, QuantizedRows, Quantizer, Terms};
use crate::run::rows_per_block;
use crate::{Result, memory};

/// In scaled units, where coordinates are clipped. That only shortens lengths.
const HUGE: f64 = 1e14;
/// In scaled units, what covers float32 underflow.
pub(super) const TINY: f64 = 1e-15;
/// With fewer columns, comparing rows is too little of the work to need a filter by inner products.
const MANY_DIMS: usize = 13;

/// How a problem's rows are quantised.
pub(super) struct Quantized<'a> {
    problem: &'a Problem<'a>,
    geometry: &'a Geometry<'a>,
    quantizer: Quantizer,
    pub(super) curve: Curve,
    /// What distances are multiplied by.
    pub(super) scale: f64,
}

impl<'a> Quantized<'a> {
    pub(super) fn new(problem: &'a Problem<'a>, geometry: &'a Geometry<'a>) -> Self {
        let precision = Precision::fastest_fine(geometry.rows.dims());
        let quantizer = Quantizer::fit(&*geometry.rows, precision);
        let unit = quantizer.scale;
        let (curve, scale) = match geometry.finish {
            Finish::Halve => (Curve::Square, 2.0 * unit * unit),
            Finish::Square => (Curve::Square, unit * unit),
            Finish::Arc => (Curve::Arc((0.5 / unit) as f32), unit / EARTH_RADIUS_KM),
            Finish::Keep | Finish::Root => (Curve::Straight, unit),
        };
        Self { problem, geometry, quantizer, curve, scale }
    }

    /// Each [kind of filter](Filter::by_products) that suits the rows, the fastest first.
    pub(super) fn kinds(&self) -> impl Iterator<Item = Option<Precision>> {
        let pays = self.geometry.norm == Norm::Squared && self.geometry.rows.dims() >= MANY_DIMS;
        pays.then_some(Some(self.quantizer.precision)).into_iter().chain([None])
    }

    pub(super) fn filter(&self, by_products: Option<Precision>) -> Result<Filter> {
        let Self { problem, geometry, curve, .. } = *self;
        let (dims, norm) = (geometry.rows.dims(), geometry.norm);
        memory::require(4.0 * problem.len() as f64 * (dims + 4) as f64, "a quantised copy of X")?;
        let precision = by_products.unwrap_or(Precision::Float32);
        let mut rows =
            encode(problem, geometry, &Quantizer { precision, ..self.quantizer.clone() })?;
        if norm == Norm::Sum {
            // The errors are Euclidean lengths.
            let stretch = (dims as f32).sqrt() * (1.0 + 4.0 * f32::EPSILON);
            rows.terms.iter_mut().for_each(|terms| terms.error *= stretch);
        }
        Ok(Filter { rows, by_products, norm, curve })
    }
}

fn encode(problem: &Problem, geometry: &Geometry, quantizer: &Quantizer) -> Result<QuantizedRows> {
    let dims = geometry.rows.dims();
    let (width, step) = (quantizer.precision.words(dims), rows_per_block(dims));
    let (len, limit) = (problem.len(), HUGE / quantizer.scale);
    let (mut words, mut terms) = (vec![0; len * width], vec![Terms::default(); len]);
    let parts = words.chunks_mut(step * width).zip(terms.chunks_mut(step));
    problem.run.for_each(parts.zip(problem.rows.chunks(step)), |((words, terms), rows)| {
        let mut values = geometry.rows.gather(rows);
        for ((row, words), terms) in values.chunks_mut(dims).zip(words.chunks_mut(width)).zip(terms)
        {
            for (value, origin) in row.iter_mut().zip(&quantizer.origin) {
                *value = value.max(origin - limit).min(origin + limit);
            }
            *terms = quantizer.encode(row, words);
        }
    })?;
    Ok(QuantizedRows { words, terms })
}
