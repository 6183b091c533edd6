//! Squared distances from inner products, a third of the arithmetic of direct differences.
//!
//! Rows are first centred on middle values, which keeps whole numbers whole. A key that is small
//! beside its two squared norms has lost digits, and is computed again directly. The others are
//! within about 1e-12 of the direct ones, so they do not keep the promise of equal bits.

use std::ops::Range;
use std::sync::OnceLock;

use super::{Geometry, Packed};
use crate::kernel::products::{keys_from_products, strip_lanes};
use crate::kernel::sums::sum_of_squares;
use crate::kernel::{Aligned, BLOCK, Block, Norm, PADDING, Panel, dispatch, put_in_columns};
use crate::quantize::{Precision, Quantizer};
use crate::run::{Run, rows_per_block};
use crate::{Result, bits, memory};

/// From this many dimensions, the saved arithmetic outweighs the test for lost digits.
const LEAST_DIMS: usize = 12;

pub(super) struct Products<'g> {
    geometry: &'g Geometry<'g>,
    center: Vec<f64>,
}

impl<'g> Products<'g> {
    /// For the distances among some rows. `None` where products do not apply or do not pay.
    pub(super) fn new(geometry: &'g Geometry<'g>) -> Option<Self> {
        let pays = geometry.norm == Norm::Squared && geometry.rows.dims() >= LEAST_DIMS;
        (pays && geometry.is_among_rows()).then(|| Self {
            geometry,
            center: Quantizer::fit(&*geometry.rows, Precision::Float32).origin,
        })
    }

    /// Writes some rows less the centre, row-major, and their squared norms.
    fn center_rows(&self, rows: &[u32], values: &mut [f64], norms: &mut [f64]) {
        let each = values.chunks_exact_mut(self.center.len()).zip(norms).zip(rows);
        dispatch!(simd => for ((out, norm), &row) in each {
            self.geometry.rows.read_inline(row as usize..row as usize + 1, out);
            out.iter_mut().zip(&self.center).for_each(|(value, center)| *value -= center);
            *norm = sum_of_squares(simd, out);
        });
    }

    pub(super) fn pack(self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 'g>> {
        let dims = self.center.len();
        memory::require(8.0 * points.len() as f64 * dims as f64, "a centred copy of X")?;
        let lanes = strip_lanes(dims);
        let mut strips = Aligned::new(points.len().next_multiple_of(BLOCK) * dims + PADDING);
        let mut norms = vec![0.0; points.len() + BLOCK];
        let blocks = strips.chunks_exact_mut(BLOCK * dims).zip(norms.chunks_mut(BLOCK));
        let mut parts: Vec<_> = blocks.zip(points.chunks(BLOCK)).collect();
        let tasks = parts.chunks_mut(rows_per_block(BLOCK * dims));
        run.try_for_each(
            tasks,
            || vec![0.0; lanes.min(points.len()) * dims],
            |values, parts| {
                for ((block, norms), points) in parts {
                    let strips = block.chunks_mut(lanes * dims).zip(norms.chunks_mut(lanes));
                    for ((strip, norms), points) in strips.zip(points.chunks(lanes)) {
                        self.center_rows(points, values, norms);
                        put_in_columns(strip, lanes, &values[..points.len() * dims], dims);
                    }
                }
                Ok(())
            },
        )?;
        let direct = points.chunks(BLOCK).map(|_| OnceLock::new()).collect();
        Ok(Box::new(PackedProducts {
            space: self,
            points: points.to_vec(),
            strips,
            lanes,
            norms,
            direct,
        }))
    }
}

struct PackedProducts<'s> {
    space: Products<'s>,
    points: Vec<u32>,
    /// The centred points, `lanes` at a time and column by column.
    strips: Aligned<f64>,
    lanes: usize,
    norms: Vec<f64>,
    /// Each block's points as they are, once many keys there have had to be computed again.
    direct: Vec<OnceLock<Panel<f64>>>,
}

impl PackedProducts<'_> {
    /// Computes again the chosen keys from a row to some points of one block.
    fn repair(&self, row: u32, points: Range<usize>, chosen: u64, out: &mut [f64]) {
        let geometry = self.space.geometry;
        if chosen.count_ones() <= 4 {
            for lane in bits::ones(chosen) {
                let point = self.points[points.start + lane];
                out[lane] =
                    if point == row { 0.0 } else { geometry.key(row as usize, point as usize) };
            }
            return;
        }
        let first = points.start / BLOCK * BLOCK;
        let direct = self.direct[first / BLOCK].get_or_init(|| {
            let ids = &self.points[first..self.points.len().min(first + BLOCK)];
            Panel::of_block(&geometry.rows.gather(ids), geometry.rows.dims())
        });
        let block = direct.block(0).slice(points.start - first..points.end - first);
        Norm::Squared.fill(&geometry.rows.gather(&[row]), block, out, block.width);
    }
}

impl Packed for PackedProducts<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let (geometry, stride) = (self.space.geometry, points.len());
        let mut inexact = vec![0; rows.len()];
        let (width, dims) = (self.lanes, self.space.center.len());
        let (mut values, mut norms) = (vec![0.0; rows.len() * dims], vec![0.0; rows.len()]);
        self.space.center_rows(rows, &mut values, &mut norms);
        for start in (points.start / width * width..points.end).step_by(width) {
            let strip = Block { values: &self.strips[start * dims..], stride: width, width, dims };
            let first = points.start.max(start);
            let block = strip.slice(first - start..width.min(points.end - start));
            let out = &mut out[first - points.start..];
            let lanes = (block, &self.norms[first..]);
            keys_from_products((&values, &norms), lanes, (out, stride), &mut inexact);
            for (i, (&row, &chosen)) in rows.iter().zip(&inexact).enumerate() {
                if chosen != 0 {
                    self.repair(row, first..first + block.width, chosen, &mut out[i * stride..]);
                }
            }
        }
        geometry.keys_to_distances(&mut out[..rows.len() * stride]);
    }
}
