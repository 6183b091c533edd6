//! Online k-means (MacQueen, 1967): each row in turn pulls its nearest centre towards itself.
//!
//! A row costs O(k d), and ties go to the lowest centre. Rows are filtered a block at a time,
//! against the centres as they were last quantised. A row's label holds if its lead exceeds what
//! the centres have drifted since; otherwise the centres that may have caught up are compared
//! exactly. Long rows that meet few centres are not filtered.

use fearless_simd::Simd;

use super::blocks::{QuantizedBlock, Window};
use super::data::Data;
use super::nearest::{Assigner, Centers, MIN_FILTERED_ROWS, nearest_to};
use crate::Result;
use crate::data::weights::weight_of;
use crate::kernel::centers::{BlockQuantizer, Pairs, squared_distance};
use crate::kernel::{Aligned, BLOCK, dispatch};
use crate::run::{Run, rows_per_block};

/// The drift, as a share of a row's distance, at which a centre is quantised again. Less does so
/// more often, and rechecks fewer rows.
const MAX_DRIFT: f32 = 0.01;
/// With more columns the distances to all centres draw together, and the drift must shrink in step.
const DRIFT_DIMS: usize = 32;

/// From this many columns, it pays to quantise the next block on another thread.
const LONG_DIMS: usize = 128;
/// Measuring such long rows against up to this many centres is faster than quantising them.
const FEW_CENTERS: usize = 8;

/// Whether a stream of `k` centres has any use for a second thread.
pub(crate) fn uses_threads(k: usize, dims: usize) -> bool {
    dims >= LONG_DIMS && k > FEW_CENTERS
}

/// The centres as they were last quantised, and scratch.
struct Filter<'a> {
    assigner: Assigner,
    quantized: Centers<'a>,
    /// Overstated by 2%, which covers their own rounding and what reaches allow.
    drifts: Vec<f32>,
    buffer: Vec<f64>,
}

/// The share of the way that a row of this weight pulls its centre.
#[inline(always)]
pub(super) fn forgetting_rate(forget: f64, weight: f64) -> f64 {
    if weight == 1.0 { forget } else { -(weight * (-forget).ln_1p()).exp_m1() }
}

/// The centres of a stream, and the rule that moves them.
pub(super) struct Sequence<'a> {
    pub(super) centers: &'a mut [f64],
    pub(super) counts: &'a mut [f64],
    /// How many of the last centres still wait for a row that lies on no other.
    pub(super) n_spare: &'a mut usize,
    pub(super) forget: Option<f64>,
}

impl Sequence<'_> {
    /// Takes in the rows from `first` on.
    pub(super) fn take(
        mut self,
        data: &Data,
        weights: Option<&[f64]>,
        first: usize,
        run: &Run,
    ) -> Result<()> {
        let is_short = data.len() - first < MIN_FILTERED_ROWS;
        if is_short || data.dims() < LONG_DIMS || uses_threads(self.counts.len(), data.dims()) {
            return self.take_rows((data, weights), first, is_short, run);
        }
        let mut aligned = Aligned::new(self.centers.len());
        aligned.copy_from_slice(self.centers);
        Sequence { centers: &mut aligned, ..self }.take_rows((data, weights), first, true, run)?;
        self.centers.copy_from_slice(&aligned);
        Ok(())
    }

    /// Measures each row against all centres if `is_direct`, or else only while some are spare.
    fn take_rows(
        &mut self,
        (data, weights): (&Data, Option<&[f64]>),
        mut first: usize,
        is_direct: bool,
        run: &Run,
    ) -> Result<()> {
        let mut buffer = Aligned::new(data.dims());
        while first < data.len() && (*self.n_spare > 0 || is_direct) {
            run.check()?;
            let rows = first..data.len().min(first + rows_per_block(self.centers.len()));
            first = rows.end;
            run.advance(rows.len());
            dispatch!(simd => for at in rows.filter(|&at| weight_of(weights, at) != 0.0) {
                data.prefetch((at + 1).min(data.len() - 1));
                self.take_row(simd, data.row(at, &mut buffer), weight_of(weights, at));
            });
        }
        if first < data.len() { self.take_filtered(data, weights, first, run) } else { Ok(()) }
    }

    #[inline(always)]
    fn take_row<S: Simd>(&mut self, simd: S, row: &[f64], weight: f64) {
        let (placed, dims) = (self.counts.len() - *self.n_spare, row.len());
        let (mut id, squared) = nearest_to(simd, row, &self.centers[..placed * dims]);
        if *self.n_spare > 0 && squared > 0.0 {
            (id, *self.n_spare) = (placed, *self.n_spare - 1);
            self.centers[id * dims..][..dims].copy_from_slice(row);
        }
        self.pull(id, row, weight);
    }

    /// Moves a centre towards a row, and returns the share of the way that it went.
    #[inline(always)]
    fn pull(&mut self, id: usize, row: &[f64], weight: f64) -> f64 {
        #[inline(always)]
        fn shift(center: &mut [f64], row: &[f64], step: impl Fn(f64) -> f64) {
            center.iter_mut().zip(row).for_each(|(value, x)| *value += step(x - *value));
        }
        self.counts[id] += weight;
        let center = &mut self.centers[id * row.len()..][..row.len()];
        let Some(forget) = self.forget else {
            let divisor = if weight == 1.0 { self.counts[id] } else { self.counts[id] / weight };
            shift(center, row, |offset| offset / divisor);
            return divisor.recip();
        };
        let rate = forgetting_rate(forget, weight);
        shift(center, row, |offset| rate * offset);
        rate
    }

    fn take_filtered(
        &mut self,
        data: &Data,
        weights: Option<&[f64]>,
        first: usize,
        run: &Run,
    ) -> Result<()> {
        let quantizer = &BlockQuantizer::new(data.quantizer());
        let mut filter = Filter {
            assigner: Assigner::default(),
            quantized: Centers::new(self.centers, std::slice::from_ref(quantizer)),
            drifts: vec![0.0; self.counts.len()],
            buffer: vec![0.0; data.dims()],
        };
        let (mut window, mut next) = (Window::default(), Window::default());
        let block_from = |start: usize| start..data.len().min(start + BLOCK);
        window.load(data, quantizer, block_from(first));
        for start in (first..data.len()).step_by(BLOCK) {
            run.check()?;
            run.advance(block_from(start).len());
            let take = || {
                self.take_block((data, weights), window.loaded(), &mut filter);
                Ok(())
            };
            let prepare = || {
                (start + BLOCK < data.len())
                    .then(|| next.load(data, quantizer, block_from(start + BLOCK)));
                Ok(())
            };
            run.join(data.dims() >= LONG_DIMS, take, prepare)?;
            std::mem::swap(&mut window, &mut next);
        }
        Ok(())
    }

    fn take_block(
        &mut self,
        (data, weights): (&Data, Option<&[f64]>),
        block: QuantizedBlock,
        filter: &mut Filter,
    ) {
        let (Filter { assigner, quantized, drifts, buffer }, dims) = (filter, data.dims());
        let ahead = data.block_ahead(block.rows[0] as usize + BLOCK);
        let (estimates, assignment) =
            assigner.decide(Pairs { ahead, ..quantized.against(block) }, None);
        let mut most = drifts.iter().copied().fold(0.0, f32::max);
        dispatch!(_ => for (lane, &at) in block.rows.iter().enumerate() {
            let weight = weight_of(weights, at as usize);
            if weight == 0.0 {
                continue;
            }
            let row = data.row(at as usize, buffer);
            let mut id = assignment.labels.0[lane % BLOCK] as usize;
            let reach = assignment.reaches.0[lane % BLOCK] + drifts[id];
            if assignment.second.0[lane % BLOCK] <= (reach + most).powi(2) {
                let mut least = f64::INFINITY;
                for (other, (estimates, drift)) in estimates.iter().zip(&*drifts).enumerate() {
                    if estimates.0[lane % BLOCK] <= (reach + drift).powi(2) {
                        let distance = squared_distance(row, &self.centers[other * dims..][..dims]);
                        (least, id) = if distance < least { (distance, other) } else { (least, id) };
                    }
                }
            }
            // Rounding to the nearest float at most doubles a step.
            let rate = (2.04 * self.pull(id, row, weight)) as f32;
            drifts[id] = (drifts[id] + rate.max(1e-20) * reach) * (1.0 + 2.0 * f32::EPSILON);
            most = if drifts[id] > most { drifts[id] } else { most };
        });
        let share = MAX_DRIFT * DRIFT_DIMS as f32 / dims.max(DRIFT_DIMS) as f32;
        let limit = share * assignment.reaches.0.iter().sum::<f32>() / BLOCK as f32;
        for (id, drift) in drifts.iter_mut().enumerate().filter(|(_, drift)| **drift >= limit) {
            quantized.set(id, &self.centers[id * dims..][..dims]);
            *drift = 0.0;
        }
    }
}
