//! An order that keeps near rows together in any number of dimensions: by their nearest of a few
//! sampled *pivots*, which are chained from each to its nearest.
//!
//! Any order is correct. A good one lets a scan meet a row's neighbours early, skip blocks that lie
//! in its own component, and quantise a tight group around its own middle.

use crate::Result;
use crate::kernel::quantized::{Bounds, candidates};
use crate::kernel::{BLOCK, dispatch};
use crate::metric::{Coordinates, all};
use crate::quantize::{Precision, QuantizedPanel, QuantizedRows, Quantizer};
use crate::rng::Rng;
use crate::run::{Run, rows_per_block};

/// The most pivots. Each costs as much as one more point in the scan.
const MOST: usize = 256;
const ROWS_PER_PIVOT: usize = 128;

pub(super) struct Pivots {
    quantizer: Quantizer,
    panel: QuantizedPanel,
    /// Each pivot's place in the chain.
    places: Vec<u32>,
}

impl Pivots {
    /// Pivots among some points, for a scan whose shorter side has `len` rows.
    pub(super) fn new(
        points: &Coordinates,
        len: usize,
        precision: Precision,
        run: &Run,
    ) -> Result<Self> {
        let count = (len / ROWS_PER_PIVOT).clamp(16, MOST);
        let ids: Vec<u32> = Rng::new(0).spread(points.len(), count).map(|id| id as u32).collect();
        let quantizer = Quantizer { clamps: true, ..Quantizer::fit(points, precision) };
        let panel = QuantizedPanel::new(&quantizer, points, &ids, run)?;
        let mut pivots = Self { quantizer, panel, places: vec![0; ids.len()] };
        let mut keys = vec![Vec::new(); ids.len()];
        pivots.compare(points, &ids, |row, _, bounds| keys[row].extend_from_slice(bounds));
        let (mut left, mut last): (Vec<usize>, _) = ((1..ids.len()).collect(), 0);
        while let Some(at) = (0..left.len())
            .min_by(|&a, &b| f32::total_cmp(&keys[last][left[a]], &keys[last][left[b]]))
        {
            last = left.swap_remove(at);
            pivots.places[last] = (ids.len() - 1 - left.len()) as u32;
        }
        Ok(pivots)
    }

    /// All rows of a source, by the place of their nearest pivot.
    pub(super) fn order(&self, source: &Coordinates, run: &Run) -> Result<Vec<u32>> {
        let (mut rows, step) =
            (all(source.len()), rows_per_block(source.dims()).next_multiple_of(BLOCK));
        // A bound's leading bits, and then its pivot.
        let mut nearest = vec![u32::MAX; rows.len()];
        run.for_each(rows.chunks(step).zip(nearest.chunks_mut(step)), |(rows, nearest)| {
            self.compare(source, rows, |row, first, bounds| {
                let code = |(at, bound): (usize, &f32)| {
                    (bound.to_bits() as i32).max(0) as u32 & !(MOST as u32 - 1) | (first + at) as u32
                };
                nearest[row] = dispatch!(_ => bounds.iter().enumerate().map(code).fold(nearest[row], u32::min));
            });
        })?;
        let place = |row: &u32| (self.places[nearest[*row as usize] as usize % MOST], *row);
        run.sort_by(&mut rows, |a, b| place(a).cmp(&place(b)))?;
        Ok(rows)
    }

    /// Calls `sink(row, first, bounds)` with a listed row's rough keys to the pivots from `first`.
    fn compare(
        &self,
        source: &Coordinates,
        rows: &[u32],
        mut sink: impl FnMut(usize, usize, &[f32]),
    ) {
        let (mut own, mut bounds) = (QuantizedRows::default(), vec![Bounds([0.0; BLOCK]); BLOCK]);
        let everywhere = &[f32::INFINITY; BLOCK];
        for (group, rows) in rows.chunks(BLOCK).enumerate() {
            own.load(&self.quantizer, source, rows);
            for block in 0..self.places.len().div_ceil(BLOCK) {
                let (points, kept) = (self.panel.block(block), Some((everywhere, &mut bounds[..])));
                candidates(
                    self.quantizer.precision,
                    (&own.words, &own.terms),
                    everywhere,
                    points,
                    kept,
                );
                for (row, bounds) in (group * BLOCK..).zip(&bounds[..rows.len()]) {
                    sink(row, block * BLOCK, &bounds.0[..points.0.width]);
                }
            }
        }
    }
}
