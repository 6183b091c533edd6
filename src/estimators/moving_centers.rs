//! The centres of mini-batch k-means, in a layout for dense rows and one for sparse rows.

use ndarray::ArrayView2;

use crate::data::weights::weight_of;
use crate::kernel::centers::squared_distance;
use crate::kernel::dispatch;
use crate::kmeans::nearest_centers;
use crate::run::{Run, blocks};
use crate::{Input, Result, SparseRows};

/// Sparse rows in a task.
const TASK: usize = 128;
/// The centres whose products with a sparse row are summed in registers together.
const LANES: usize = 16;

/// What a step found, and did.
#[derive(Default)]
pub(super) struct Progress {
    /// The batch's inertia before the step.
    pub(super) inertia: f64,
    /// The sum of the centres' squared moves.
    pub(super) shift: f64,
}

pub(super) trait MovingCenters {
    /// Labels the whole batch, and then adds each row to its centre's mean and count.
    fn take(
        &mut self,
        batch: &Input,
        weights: Option<&[f64]>,
        counts: &mut [f64],
        run: &Run,
    ) -> Result<Progress>;

    fn place(&mut self, id: usize, center: &[f64]);

    /// The centres, row-major.
    fn into_values(self: Box<Self>) -> Vec<f64>;
}

pub(super) struct Dense {
    values: Vec<f64>,
    /// For each centre, the weighted sum of its rows' offsets. It is zero between steps.
    pulls: Vec<f64>,
    dims: usize,
}

impl Dense {
    pub(super) fn new(values: Vec<f64>, dims: usize) -> Self {
        Self { pulls: vec![0.0; values.len()], values, dims }
    }
}

impl MovingCenters for Dense {
    fn take(
        &mut self,
        batch: &Input,
        weights: Option<&[f64]>,
        counts: &mut [f64],
        run: &Run,
    ) -> Result<Progress> {
        let (batch, dims) = (batch.borrowed().into_dense(run)?, self.dims);
        let labels = nearest_centers(&batch, &self.values, run)?;
        let (mut progress, mut values) = (Progress::default(), vec![0.0; dims]);
        dispatch!(_ => {
            for (row, id) in labels.iter().map(|&label| label as usize).enumerate() {
                let (center, weight) = (&self.values[id * dims..][..dims], weight_of(weights, row));
                batch.read(row..row + 1, &mut values);
                progress.inertia += weight * squared_distance(&values, center);
                counts[id] += weight;
                for ((pull, value), own) in self.pulls[id * dims..].iter_mut().zip(&values).zip(center) {
                    *pull += weight * (value - own);
                }
            }
            let pairs = self.values.chunks_exact_mut(dims).zip(self.pulls.chunks_exact_mut(dims));
            for ((center, pulls), &count) in pairs.zip(&*counts).filter(|pair| *pair.1 > 0.0) {
                values.copy_from_slice(center);
                for (own, pull) in center.iter_mut().zip(pulls) {
                    *own += std::mem::take(pull) / count;
                }
                progress.shift += squared_distance(&values, center);
            }
        });
        Ok(progress)
    }

    fn place(&mut self, id: usize, center: &[f64]) {
        self.values[id * self.dims..][..self.dims].copy_from_slice(center);
    }

    fn into_values(self: Box<Self>) -> Vec<f64> {
        self.values
    }
}

/// A centre is its scale times its vector, so that a step touches only the batch's columns.
pub(super) struct Sparse {
    /// For each column, its value in every vector. [`LANES`] zeros follow, which sums may run into.
    vectors: Vec<f64>,
    scales: Vec<f64>,
    /// The vectors' squared lengths.
    squares: Vec<f64>,
}

impl Sparse {
    pub(super) fn new(values: &[f64], dims: usize) -> Self {
        let square = |center: &[f64]| center.iter().map(|value| value * value).sum();
        let squares: Vec<f64> = values.chunks_exact(dims).map(square).collect();
        Self { vectors: transposed(values, dims, LANES), scales: vec![1.0; squares.len()], squares }
    }

    fn squared_length(&self, id: usize) -> f64 {
        self.scales[id] * self.scales[id] * self.squares[id]
    }

    /// Each row's nearest centre, and its inner product with that.
    fn nearest(&self, x: &SparseRows, run: &Run) -> Result<Vec<(usize, f64)>> {
        let k = self.scales.len();
        let lengths: Vec<f64> = (0..k).map(|id| self.squared_length(id)).collect();
        let mut found = vec![(0, 0.0); x.n_rows()];
        run.for_each(found.chunks_mut(TASK).zip(blocks(x.n_rows(), TASK)), |(found, rows)| {
            run.advance(rows.len());
            let mut sums = vec![0.0; k.next_multiple_of(LANES)];
            dispatch!(_ => for (found, row) in found.iter_mut().zip(rows) {
                for (first, out) in (0..).step_by(LANES).zip(sums.chunks_exact_mut(LANES)) {
                    let mut lanes = [0.0; LANES];
                    for (column, value) in x.entries(row) {
                        let others = &self.vectors[column as usize * k + first..][..LANES];
                        (0..LANES).for_each(|lane| lanes[lane] += value * others[lane]);
                    }
                    out.copy_from_slice(&lanes);
                }
                let mut least = f64::INFINITY;
                for id in 0..k {
                    let product = self.scales[id] * sums[id];
                    if lengths[id] - 2.0 * product < least {
                        (least, *found) = (lengths[id] - 2.0 * product, (id, product));
                    }
                }
            })
        })?;
        Ok(found)
    }
}

impl MovingCenters for Sparse {
    fn take(
        &mut self,
        batch: &Input,
        weights: Option<&[f64]>,
        counts: &mut [f64],
        run: &Run,
    ) -> Result<Progress> {
        let (x, k) = (batch.borrowed().into_sparse(run)?, counts.len());
        let (found, mut progress) = (self.nearest(&x, run)?, Progress::default());
        let before: Vec<f64> = (0..k).map(|id| self.squared_length(id)).collect();
        // The inner product of each centre with the sum of all the rows that it will have taken.
        let mut overlaps: Vec<f64> = (0..k).map(|id| counts[id] * before[id]).collect();
        let mut totals = counts.to_vec();
        for (row, &(id, product)) in found.iter().enumerate() {
            let own: f64 = x.row(row).1.iter().map(|value| value * value).sum();
            let weight = weight_of(weights, row);
            progress.inertia += weight * (own + before[id] - 2.0 * product);
            overlaps[id] += weight * product;
            totals[id] += weight;
        }
        for id in (0..k).filter(|&id| totals[id] > counts[id]) {
            self.scales[id] *= counts[id] / totals[id];
            // A centre's first rows replace it, as do rows that outweigh its past beyond rounding.
            if self.scales[id] < 1e-30 {
                let scale = std::mem::replace(&mut self.scales[id], 1.0);
                self.vectors[id..].iter_mut().step_by(k).for_each(|value| *value *= scale);
                self.squares[id] *= scale * scale;
            }
        }
        for (row, &(id, _)) in found.iter().enumerate().filter(|pair| totals[pair.1.0] > 0.0) {
            let share = weight_of(weights, row) / totals[id] / self.scales[id];
            for (column, value) in x.entries(row) {
                let (own, step) = (&mut self.vectors[column as usize * k + id], share * value);
                self.squares[id] += step * (2.0 * *own + step);
                *own += step;
            }
        }
        for id in (0..k).filter(|&id| totals[id] > counts[id]) {
            let moved = self.squared_length(id) + before[id] - 2.0 * overlaps[id] / totals[id];
            progress.shift += moved.max(0.0);
        }
        counts.copy_from_slice(&totals);
        Ok(progress)
    }

    fn place(&mut self, id: usize, center: &[f64]) {
        let own = self.vectors[id..].iter_mut().step_by(self.scales.len());
        own.zip(center).for_each(|(own, value)| *own = *value);
        (self.scales[id], self.squares[id]) = (1.0, center.iter().map(|x| x * x).sum());
    }

    fn into_values(mut self: Box<Self>) -> Vec<f64> {
        for values in self.vectors.chunks_exact_mut(self.scales.len()) {
            values.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        }
        transposed(&self.vectors[..self.vectors.len() - LANES], self.scales.len(), 0)
    }
}

/// Tiles keep both sides in the cache.
fn transposed(values: &[f64], width: usize, padding: usize) -> Vec<f64> {
    let height = values.len() / width;
    let source = ArrayView2::from_shape((height, width), values).expect("the rows are whole");
    let mut out = vec![0.0; values.len() + padding];
    for rows in blocks(height, 32) {
        for column in 0..width {
            rows.clone().for_each(|row| out[column * height + row] = source[[row, column]]);
        }
    }
    out
}
