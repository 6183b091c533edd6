//! The tiled scan: which pairs of a strip of rows and a block of points lie within a radius.
//!
//! Answers come in two steps, so that a caller can drop the pairs that it no longer needs in
//! between: cheap *candidates* from the coarse filter, then their exact confirmation. Metrics
//! without a filter give exact candidates.

use crate::kernel::norm::is_squared_within;
use crate::kernel::{BLOCK, Norm, Panel, at_most, list_nonzero};
use crate::metric::{Geometry, Packed, Space};
use crate::quantize::{Precision, QuantizedPanel, QuantizedRows, Quantizer, Tally};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, bits};

/// Rows in a strip: more reuse each block of points, fewer stay in the cache.
pub(crate) const STRIP: usize = 4 * BLOCK;
/// With fewer rows or points, rounding them costs more than the filter saves.
const FILTER_FROM: usize = 400;
/// Candidates in 64 by 64 pairs past which an exact tile beats checking them one by one.
const TILE_FROM: u32 = 400;

pub(crate) struct RadiusScan<'s> {
    points: &'s [u32],
    method: Method<'s>,
}

enum Method<'s> {
    Distances { packed: Box<dyn Packed + 's>, radius: f64 },
    Keys { geometry: &'s Geometry<'s>, limit: f64, panel: Panel<f64> },
    Filter { geometry: &'s Geometry<'s>, limit: f64, frame: Quantizer, panel: QuantizedPanel },
}

/// One thread's strip of rows.
pub(crate) struct Strip {
    rows: Vec<u32>,
    coordinates: Vec<f64>,
    sketches: QuantizedRows,
    radii: Vec<f32>,
    distances: Vec<f64>,
    point: Vec<f64>,
    /// For each row, a bit for each point of the last block.
    pub(crate) masks: Vec<u64>,
    /// The rows, ascending, that had any candidate in the last block.
    pub(crate) busy: Vec<usize>,
}

impl<'s> RadiusScan<'s> {
    /// Prepares to search the chosen points, block `b` being `points[64 * b..][..64]`.
    pub(crate) fn new(
        space: &'s dyn Space,
        points: &'s [u32],
        radius: f64,
        run: &Run,
    ) -> Result<Self> {
        let Some(geometry) = space.geometry() else {
            let method = Method::Distances { packed: space.pack(points, run)?, radius };
            return Ok(Self { points, method });
        };
        let limit = geometry.largest_key_within(radius);
        let method =
            if geometry.norm == Norm::Squared && points.len().min(space.n_rows()) >= FILTER_FROM {
                let frame = sharp_frame(geometry, limit, run)?;
                let panel = QuantizedPanel::new(&frame, &*geometry.points, points, run)?;
                Method::Filter { geometry, limit, frame, panel }
            } else {
                Method::Keys { geometry, limit, panel: geometry.points.panel(points, run)? }
            };
        Ok(Self { points, method })
    }

    pub(crate) fn n_blocks(&self) -> usize {
        self.points.len().div_ceil(BLOCK)
    }

    fn block_points(&self, block: usize) -> &[u32] {
        &self.points[block * BLOCK..self.points.len().min((block + 1) * BLOCK)]
    }

    /// Prepares at most [`STRIP`] rows.
    pub(crate) fn strip(&self, rows: &[u32]) -> Strip {
        let mut strip = Strip {
            rows: rows.to_vec(),
            coordinates: Vec::new(),
            sketches: QuantizedRows::default(),
            radii: Vec::new(),
            distances: Vec::new(),
            point: Vec::new(),
            busy: Vec::new(),
            masks: vec![0; rows.len().next_multiple_of(BLOCK)],
        };
        match &self.method {
            Method::Distances { .. } => strip.distances = vec![0.0; rows.len() * BLOCK],
            Method::Keys { geometry, .. } => strip.coordinates = geometry.rows.gather(rows),
            Method::Filter { geometry, limit, frame, .. } => {
                strip.sketches.load(frame, &*geometry.rows, rows);
                strip.radii = vec![frame.radius(limit.sqrt()); rows.len()];
            }
        }
        strip
    }

    /// Sets the strip's masks to a superset of the pairs within the radius.
    pub(crate) fn find_candidates(&self, strip: &mut Strip, block: usize) {
        match &self.method {
            Method::Distances { packed, radius } => {
                let (first, width) = (block * BLOCK, self.block_points(block).len());
                packed.fill(&strip.rows, first..first + width, &mut strip.distances);
                let rows = strip.distances.chunks_exact(width).take(strip.rows.len());
                strip
                    .masks
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(mask, row)| *mask = at_most(row, *radius));
            }
            Method::Keys { geometry, limit, panel } => {
                let points = panel.block(block);
                let groups = strip.coordinates.chunks(BLOCK * points.dims);
                for (masks, rows) in strip.masks.as_chunks_mut().0.iter_mut().zip(groups) {
                    let chosen = bits::lowest(rows.len() / points.dims);
                    geometry.norm.within(rows, chosen, points, *limit, masks);
                }
            }
            Method::Filter { frame, panel, .. } => {
                let rows = (&strip.sketches.words[..], &strip.sketches.terms[..]);
                let masks = &mut strip.masks;
                crate::kernel::quantized::candidates(
                    frame.precision,
                    rows,
                    &strip.radii,
                    panel.block(block),
                    masks,
                );
            }
        }
        list_nonzero(&strip.masks, &mut strip.busy);
    }

    /// Clears the bits of the strip's masks whose pairs are not within the radius.
    pub(crate) fn confirm(&self, strip: &mut Strip, block: usize) {
        let Method::Filter { geometry, limit, .. } = &self.method else { return };
        let (points, dims) = (self.block_points(block), geometry.rows.dims());
        let Strip { rows, coordinates, point, masks, busy, .. } = strip;
        let mut exact = None;
        for busy in busy.chunk_by(|a, b| a / BLOCK == b / BLOCK) {
            if coordinates.is_empty() {
                (*coordinates, *point) = (geometry.rows.gather(rows), vec![0.0; dims]);
            }
            let read = |lane: usize, point: &mut [f64]| {
                geometry.points.read(points[lane] as usize..points[lane] as usize + 1, point);
            };
            if busy.iter().map(|&row| masks[row].count_ones()).sum::<u32>() < TILE_FROM {
                for &row in busy {
                    masks[row] = bits::retain(masks[row], |lane| {
                        read(lane, point);
                        is_squared_within(&coordinates[row * dims..][..dims], point, *limit)
                    });
                }
                continue;
            }
            let panel =
                exact.get_or_insert_with(|| Panel::of_block(&geometry.points.gather(points), dims));
            let first = busy[0] / BLOCK * BLOCK;
            let chosen = bits::retain(u64::MAX, |row| masks[first + row] != 0);
            let mut within = [0; BLOCK];
            let rows = &coordinates[first * dims..];
            geometry.norm.within(rows, chosen, panel.block(0), *limit, &mut within);
            busy.iter().for_each(|&row| masks[row] &= within[row - first]);
        }
    }
}

/// The fastest frame that, on a sample, lets few pairs through in vain.
fn sharp_frame(geometry: &Geometry, limit: f64, run: &Run) -> Result<Quantizer> {
    let dims = geometry.points.dims();
    Precision::coarsest(dims, geometry.points.len()).choose(dims, |precision| {
        let frame = Quantizer::fit(&*geometry.points, precision);
        vain_share(geometry, limit, &frame, run).map(|tally| (frame, tally))
    })
}

/// The share of a sample's pairs that a frame lets through in vain.
fn vain_share(geometry: &Geometry, limit: f64, frame: &Quantizer, run: &Run) -> Result<Tally> {
    const SAMPLE: usize = 2 * BLOCK;
    let mut rng = Rng::new(0);
    let mut sample = |len| rng.spread(len, SAMPLE).map(|row| row as u32).collect::<Vec<_>>();
    let (rows, points) = (sample(geometry.rows.len()), sample(geometry.points.len()));
    let panel = QuantizedPanel::new(frame, &*geometry.points, &points, run)?;
    let method = Method::Filter { geometry, limit, frame: frame.clone(), panel };
    let trial = RadiusScan { points: &points, method };
    let count = |strip: &Strip| strip.masks.iter().map(|mask| mask.count_ones()).sum::<u32>();
    let (mut strip, mut vain) = (trial.strip(&rows), 0);
    for block in 0..trial.n_blocks() {
        trial.find_candidates(&mut strip, block);
        vain += count(&strip);
        trial.confirm(&mut strip, block);
        vain -= count(&strip);
    }
    Ok(Tally { pairs: rows.len() * points.len(), false_candidates: vain as usize })
}
