//! Quantised copies of the rows, centred and scaled to typical values near 1.

use super::lanes::{Curve, Filter};
use super::problem::Problem;
use crate::kernel::Norm;
use crate::metric::Geometry;
use crate::quantize::{Precision, QuantizedRows, Quantizer, Terms};
use crate::run::rows_per_block;
use crate::{Result, memory};

/// In scaled units, where coordinates are clipped. That only shortens lengths.
const HUGE: f64 = 1e14;
/// With fewer columns, comparing rows is too little of the work to need a filter by inner products.
const MANY_DIMS: usize = 13;

/// The filters for a problem's rows, the fastest first.
pub(super) fn filters(
    problem: &Problem,
    geometry: &Geometry,
    quantizer: &Quantizer,
    curve: Curve,
) -> Result<Vec<Filter>> {
    let (dims, norm) = (geometry.rows.dims(), geometry.norm);
    memory::require(8.0 * problem.len() as f64 * (dims + 4) as f64, "quantised copies of X")?;
    let by_products = (norm == Norm::Squared && dims >= MANY_DIMS).then_some(quantizer.precision);
    let filter = |by_products: Option<Precision>| {
        let precision = by_products.unwrap_or(Precision::Float32);
        let mut rows = encode(problem, geometry, &Quantizer { precision, ..quantizer.clone() })?;
        if norm == Norm::Sum {
            // The errors are Euclidean lengths.
            let stretch = (dims as f32).sqrt() * (1.0 + 4.0 * f32::EPSILON);
            rows.terms.iter_mut().for_each(|terms| terms.error *= stretch);
        }
        Ok(Filter { rows, by_products, norm, curve })
    };
    by_products.map(Some).into_iter().chain([None]).map(filter).collect()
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
