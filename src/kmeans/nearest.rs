//! Each row's nearest centre: filtered on quantised copies, and decided in float64.
//!
//! The answer is that of comparing [`squared_distance`] to every centre, with ties to the lowest.
//! It costs O(n k d), nearly all of it in 16-bit integers or float32.

use fearless_simd::Simd;

use super::blocks::{QuantizedBlock, Window};
use super::data::Data;
use crate::data::dense::is_allowed;
use crate::kernel::centers::{
    BlockAssignment, BlockQuantizer, Lanes, Pairs, QuantizedCenters, Span, squared_distance,
    squared_distances,
};
use crate::kernel::{BLOCK, dispatch};
use crate::metric::all;
use crate::run::{Run, blocks};
use crate::{Result, Rows, bits, memory};

/// Fewer rows than this do not repay quantising the centres.
pub(super) const MIN_FILTERED_ROWS: usize = 24;

/// More rows than this repay trying 16 bits on one block first.
const MIN_TRIAL_ROWS: usize = 64 * BLOCK;
/// An exact distance, with fetching its row, costs as much as floats add to this many estimates.
const RECHECK_COST: usize = 40;

/// Whether the exact distances that a filter left cost more than a finer filter would.
pub(super) fn is_too_coarse(n_rechecks: usize, n_rows: usize, n_pairs: usize) -> bool {
    4 * n_rechecks > n_rows && RECHECK_COST * n_rechecks > n_pairs
}

/// Centres, quantised around each origin.
pub(super) struct Centers<'a> {
    quantizers: &'a [BlockQuantizer],
    quantized: Vec<QuantizedCenters>,
    ids: Vec<u32>,
}

impl<'a> Centers<'a> {
    pub(super) fn new(values: &[f64], quantizers: &'a [BlockQuantizer]) -> Self {
        let quantized =
            quantizers.iter().map(|quantizer| quantizer.encode_centers(values)).collect();
        Self { quantizers, quantized, ids: all(values.len() / quantizers[0].dims()) }
    }

    pub(super) fn set(&mut self, id: usize, center: &[f64]) {
        for (quantizer, quantized) in self.quantizers.iter().zip(&mut self.quantized) {
            quantizer.encode_center(center, id, quantized);
        }
    }

    /// Pairs a block with every centre.
    pub(super) fn against<'s>(&'s self, block: QuantizedBlock<'s>) -> Pairs<'s> {
        Pairs {
            quantizer: &self.quantizers[block.origin],
            words: block.words,
            scale: block.scale,
            centers: &self.quantized[block.origin],
            ids: &self.ids,
            ahead: Span::default(),
        }
    }
}

/// One thread's scratch for searching blocks.
#[derive(Default)]
pub(super) struct Assigner {
    estimates: Vec<Lanes<f32>>,
    assignment: BlockAssignment,
    contenders: Vec<(u32, u64)>,
    buffer: Vec<f64>,
    /// How many exact distances the filter has left to compute.
    pub(super) n_rechecks: usize,
}

impl Assigner {
    /// See [`Pairs::estimate`].
    pub(super) fn estimate(&mut self, pairs: Pairs) -> &[Lanes<f32>] {
        let count = pairs.ids.len();
        if self.estimates.len() < count {
            self.estimates.resize(count, Lanes::default());
        }
        pairs.estimate(&mut self.estimates[..count]);
        &self.estimates[..count]
    }

    /// The estimates, and what they prove. See [`BlockAssignment::decide`].
    pub(super) fn decide(
        &mut self,
        pairs: Pairs,
        gaps: Option<&mut [f32]>,
    ) -> (&[Lanes<f32>], &BlockAssignment) {
        self.estimate(pairs);
        let estimates = &self.estimates[..pairs.ids.len()];
        self.assignment.decide(pairs, estimates, gaps);
        (estimates, &self.assignment)
    }

    /// An assignment whose labels are the nearest of the paired centres to each of the block's
    /// `rows`.
    pub(super) fn nearest(
        &mut self,
        (data, rows): (&Data, &[u32]),
        centers: &[f64],
        pairs: Pairs,
        gaps: Option<&mut [f32]>,
    ) -> &BlockAssignment {
        self.decide(pairs, gaps);
        self.assignment.doubtful &= bits::lowest(rows.len());
        if self.assignment.doubtful != 0 {
            self.recheck(data, rows, centers, pairs.ids);
        }
        &self.assignment
    }

    fn recheck(&mut self, data: &Data, rows: &[u32], centers: &[f64], ids: &[u32]) {
        let (Self { estimates, assignment, contenders, buffer, n_rechecks }, dims) =
            (self, data.dims());
        bits::ones(assignment.doubtful).for_each(|lane| data.prefetch(rows[lane] as usize));
        buffer.resize(dims, 0.0);
        dispatch!(simd => {
            assignment.contenders(simd, ids, estimates, contenders);
            for lane in bits::ones(assignment.doubtful) {
                let row = data.row(rows[lane] as usize, buffer);
                let mut least = f64::INFINITY;
                for &(id, mask) in &*contenders {
                    if mask >> lane & 1 == 0 {
                        continue;
                    }
                    let distance = squared_distance(row, &centers[id as usize * dims..][..dims]);
                    *n_rechecks += 1;
                    if distance < least {
                        (least, assignment.labels.0[lane]) = (distance, id);
                    }
                }
            }
        })
    }
}

/// The nearest centre to one row, and its squared distance.
#[inline(always)]
pub(super) fn nearest_to<S: Simd>(simd: S, row: &[f64], centers: &[f64]) -> (usize, f64) {
    let (dims, mut id, mut best) = (row.len(), 0, (0, f64::INFINITY));
    let mut offer = |distance| {
        best = if distance < best.1 { (id, distance) } else { best };
        id += 1;
    };
    let fours = centers.chunks_exact(4 * dims);
    let twos = fours.remainder().chunks(2 * dims);
    for four in fours {
        let points = [four, &four[dims..], &four[2 * dims..], &four[3 * dims..]];
        squared_distances(simd, row, points).into_iter().for_each(&mut offer);
    }
    for two in twos {
        // A lone centre is measured twice, and wins the tie with itself.
        let points = [two, &two[two.len() - dims..]];
        squared_distances(simd, row, points).into_iter().for_each(&mut offer);
    }
    best
}

/// Each checked row's nearest centre, exactly, with ties to the lowest. There must be at least one
/// centre; they are row-major, and within the magnitudes that rows may have.
pub(crate) fn nearest_centers(x: &Rows, centers: &[f64], run: &Run) -> Result<Vec<i32>> {
    label_rows(&Data::new(x, false, run)?, centers, true, run)
}

/// [`nearest_centers`], quantising one block at a time. Unless `is_checked`, it checks the values
/// as it goes, which saves reading them from memory twice.
pub(super) fn label_rows(
    data: &Data,
    centers: &[f64],
    is_checked: bool,
    run: &Run,
) -> Result<Vec<i32>> {
    let (n_rows, dims) = (data.len(), data.dims());
    memory::require(4.0 * n_rows as f64, "a label for each row")?;
    let mut labels = vec![0; n_rows];
    let check = |rows| if is_checked { Ok(()) } else { data.check(rows, run) };
    if n_rows < MIN_FILTERED_ROWS {
        check(0..n_rows)?;
        run.for_each(labels.iter_mut().enumerate(), |(row, label)| {
            let mut buffer = vec![0.0; dims];
            *label =
                dispatch!(simd => nearest_to(simd, data.row(row, &mut buffer), centers).0 as i32);
        })?;
        data.zero_rows().for_each(|row| labels[row] = 0);
        return Ok(labels);
    }
    let quantizer = &mut BlockQuantizer::new(data.quantizer());
    if quantizer.is_short && n_rows >= MIN_TRIAL_ROWS {
        check(0..BLOCK)?;
        let (mut assigner, mut window) = <(Assigner, Window)>::default();
        let quantized = Centers::new(centers, std::slice::from_ref(quantizer));
        let block = window.load(data, quantizer, 0..BLOCK);
        assigner.nearest((data, block.rows), centers, quantized.against(block), None);
        quantizer.is_short =
            !is_too_coarse(assigner.n_rechecks, BLOCK, BLOCK * quantized.ids.len());
    }
    let quantizer = &*quantizer;
    let step = BLOCK * ((1 << 17) / (centers.len() + 16 * dims)).clamp(1, 128);
    let quantized = Centers::new(centers, std::slice::from_ref(quantizer));
    run.try_for_each(
        labels.chunks_mut(step).zip(blocks(n_rows, step)),
        <(Assigner, Window)>::default,
        |(assigner, window), (labels, part)| {
            for (labels, first) in labels.chunks_mut(BLOCK).zip(part.clone().step_by(BLOCK)) {
                let block = window.load(data, quantizer, first..first + labels.len());
                if !is_allowed(2.0 * quantizer.bound(block.scale)) {
                    check(first..first + labels.len())?;
                }
                let ahead = data.block_ahead(first + BLOCK);
                let pairs = Pairs { ahead, ..quantized.against(block) };
                let found = assigner.nearest((data, block.rows), centers, pairs, None);
                labels
                    .iter_mut()
                    .zip(found.labels.0)
                    .for_each(|(label, found)| *label = found as i32);
            }
            run.advance(part.len());
            Ok(())
        },
    )?;
    data.zero_rows().for_each(|row| labels[row] = 0);
    Ok(labels)
}
