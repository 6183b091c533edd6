//! Online k-means on sparse rows, in O(k) time for each stored value.
//!
//! A pull shrinks a whole centre and adds to a few of its columns. So a centre is kept as a scale
//! times a vector (Bottou, 2012), with the vector's squared length. Ties go to the lowest centre.

use super::centers::Squares;
use crate::data::weights::weight_of;
use crate::kmeans::sequence::{Sequence, forgetting_rate};
use crate::run::Run;
use crate::{Result, SparseRows};

/// A smaller scale is multiplied into the vector, whose squares could otherwise overflow.
const LEAST_SCALE: f64 = 1e-15;

/// What a stream of sparse rows keeps beside each centre's vector: the scale that makes it the
/// centre, and two numbers that add up to its squared length.
type ScaledCenter = [f64; 3];

/// Multiplies the scales, if there are any, into the row-major vectors.
pub(in crate::kmeans) fn write_out(vectors: &mut [f64], scales: &[ScaledCenter]) {
    let dims = vectors.len() / scales.len().max(1);
    for (vector, &[scale, ..]) in vectors.chunks_exact_mut(dims.max(1)).zip(scales) {
        vector.iter_mut().for_each(|value| *value *= scale);
    }
}

fn unscaled(vector: &[f64]) -> ScaledCenter {
    let Squares { high, low } = Squares::of(vector.iter().copied().filter(|&value| value != 0.0));
    [1.0, high, low]
}

pub(in crate::kmeans) struct SparseSequence<'a> {
    /// Its centres are the vectors.
    pub(in crate::kmeans) sequence: Sequence<'a>,
    /// Empty until the first sparse row.
    pub(in crate::kmeans) scales: &'a mut Vec<ScaledCenter>,
}

impl SparseSequence<'_> {
    /// Takes in the canonical rows from `first` on.
    pub(in crate::kmeans) fn take(
        &mut self,
        x: &SparseRows,
        weights: Option<&[f64]>,
        first: usize,
        run: &Run,
    ) -> Result<()> {
        let (k, dims) = (self.sequence.counts.len(), x.n_columns());
        let mut bounds = Vec::with_capacity(k);
        for row in first..x.n_rows() {
            run.check()?;
            run.advance(1);
            let weight = weight_of(weights, row);
            if weight == 0.0 {
                continue;
            }
            if self.scales.is_empty() {
                *self.scales = run.map(self.sequence.centers.chunks_exact(dims), unscaled)?;
            }
            let placed = k - *self.sequence.n_spare;
            let (mut id, squared) = self.nearest(x, row, placed, &mut bounds);
            // What the squared length has lost to rounding must not count as a distance.
            let [scale, high, _] = self.scales[id];
            let is_apart = squared > 1e-29 * scale * scale * high;
            let is_new = placed < k && is_apart;
            if is_new {
                (id, *self.sequence.n_spare) = (placed, k - placed - 1);
            }
            self.sequence.counts[id] += weight;
            let rate = match self.sequence.forget {
                _ if is_new => 1.0,
                Some(forget) => forgetting_rate(forget, weight),
                None => weight / self.sequence.counts[id],
            };
            if is_apart {
                self.pull(id, x, row, rate);
            }
        }
        Ok(())
    }

    /// The nearest of the first `count` centres, and its squared distance.
    fn nearest(
        &self,
        x: &SparseRows,
        row: usize,
        count: usize,
        lower_bounds: &mut Vec<f64>,
    ) -> (usize, f64) {
        let vectors = self.sequence.centers.chunks_exact(x.n_columns());
        let centers = vectors.zip(&self.scales[..count]);
        let norm: f64 = x.row(row).1.iter().map(|value| value * value).sum();
        let (rounding, mut limit) = (1e-15 * (x.span(row).len() + 4) as f64, f64::INFINITY);
        lower_bounds.clear();
        lower_bounds.extend(centers.clone().map(|(vector, &[scale, high, low])| {
            let product: f64 = x.entries(row).map(|(at, value)| value * vector[at as usize]).sum();
            let lengths = norm + scale * scale * (high + low);
            let distance = lengths - 2.0 * scale * product;
            limit = limit.min(distance + rounding * lengths);
            distance - rounding * lengths
        }));
        let mut best = (0, f64::INFINITY);
        for (id, (vector, &[scale, high, low])) in centers.enumerate() {
            if lower_bounds[id] <= limit {
                let pairs = x.entries(row).map(|(at, value)| (value, vector[at as usize]));
                let distance = Squares { high, low }.distance(scale, pairs);
                best = if distance < best.1 { (id, distance) } else { best };
            }
        }
        best
    }

    /// Moves a centre `rate` of the way to a row.
    fn pull(&mut self, id: usize, x: &SparseRows, row: usize, rate: f64) {
        let vector = &mut self.sequence.centers[id * x.n_columns()..][..x.n_columns()];
        let own = &mut self.scales[id];
        own[0] *= 1.0 - rate;
        if own[0] < LEAST_SCALE {
            write_out(vector, &[*own]);
            *own = unscaled(vector);
        }
        let (step, mut squares) = (rate / own[0], Squares { high: own[1], low: own[2] });
        for (column, value) in x.entries(row) {
            let old = vector[column as usize];
            let new = old + step * value;
            vector[column as usize] = new;
            squares = squares.plus(new * new).plus(-(old * old));
        }
        let Squares { high, low } = Squares { high: squares.high, low: 0.0 }.plus(squares.low);
        (own[1], own[2]) = (high, low);
    }
}
