//! Rows quantised in blocks, for the filter: one block at a time, or as a stored copy.
//!
//! Blocks usually share one origin. Tight groups far from it would lose every digit that tells
//! their rows apart, so once rows are sorted by cluster, each such group can have its own.

use std::ops::Range;

use super::data::Data;
use super::nearest::nearest_to;
use crate::data::dense::with_points;
use crate::kernel::centers::{BlockQuantizer, BlockScale, Lanes, Span, squared_distance};
use crate::kernel::{Aligned, BLOCK, PADDING, dispatch};
use crate::metric::all;
use crate::quantize::Quantizer;
use crate::rng::Rng;
use crate::run::{Run, rows_per_block};
use crate::{Input, Result, memory};

/// Every centre is quantised once for each origin, in every pass.
const MAX_ORIGINS: usize = 64;
/// The rows among which origins are chosen.
const ORIGIN_SAMPLE: usize = 4 * MAX_ORIGINS;
/// A row needs an origin within this many times the distance to its nearest in that sample.
const ORIGIN_REACH: f64 = 100.0;
/// Around their own origins, tight groups could be too small for float32 to square. This larger
/// scale gives up as much range for far rows, which have plenty.
const MAGNIFICATION: f64 = 1e6;
/// Comparing a block with this many centres takes about as long as fetching one.
const MIN_HIDING_CENTERS: usize = 16;

/// Up to a block of rows, with their quantised copies.
#[derive(Clone, Copy)]
pub(super) struct QuantizedBlock<'a> {
    pub(super) rows: &'a [u32],
    pub(super) words: &'a [Lanes<i32>],
    pub(super) scale: BlockScale,
    /// Which of the quantisers made them.
    pub(super) origin: usize,
}

fn consecutive(first: usize) -> [u32; BLOCK] {
    std::array::from_fn(|lane| (first + lane) as u32)
}

/// One thread's scratch for quantising.
#[derive(Default)]
struct Buffers {
    columns: Vec<Lanes<i32>>,
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl Buffers {
    /// Quantises the first block of `rows`, and starts fetching the next.
    fn quantize(
        &mut self,
        data: &Data,
        quantizer: &BlockQuantizer,
        rows: &[u32],
        words: &mut [Lanes<i32>],
    ) -> BlockScale {
        let (dims, lanes) = (data.dims(), &consecutive(0)[..rows.len().min(BLOCK)]);
        let fetch = |lane: usize| rows.get(lane + 4).inspect(|&&row| data.prefetch(row as usize));
        match data.stored() {
            Input::Dense(x) if !data.is_spherical() => {
                with_points!(x, points => quantizer.encode_rows(points.values(), rows, &mut self.columns, words))
            }
            Input::Narrow(x) if !data.is_spherical() => {
                self.singles.resize(lanes.len() * dims, 0.0);
                for (lane, (out, &row)) in self.singles.chunks_exact_mut(dims).zip(rows).enumerate()
                {
                    fetch(lane);
                    x.read(row as usize..row as usize + 1, out);
                }
                quantizer.encode_rows(&self.singles, lanes, &mut self.columns, words)
            }
            _ => {
                self.doubles.resize(lanes.len() * dims, 0.0);
                for (lane, (out, &row)) in self.doubles.chunks_exact_mut(dims).zip(rows).enumerate()
                {
                    fetch(lane);
                    data.coordinates.read(row as usize..row as usize + 1, out);
                }
                quantizer.encode_rows(&self.doubles, lanes, &mut self.columns, words)
            }
        }
    }
}

/// Room for one quantised block.
#[derive(Default)]
pub(super) struct Window {
    rows: Lanes<u32>,
    len: usize,
    scale: BlockScale,
    words: Vec<Lanes<i32>>,
    buffers: Buffers,
}

impl Window {
    /// Quantises up to a block of consecutive rows.
    pub(super) fn load(
        &mut self,
        data: &Data,
        quantizer: &BlockQuantizer,
        rows: Range<usize>,
    ) -> QuantizedBlock<'_> {
        // The rows that follow a whole block are fetched for the next call.
        let listed: [u32; BLOCK + PADDING] = std::array::from_fn(|at| (rows.start + at) as u32);
        let len = if rows.len() == BLOCK {
            listed.len().min(data.len() - rows.start)
        } else {
            rows.len()
        };
        self.fill(data, quantizer, &listed[..len]);
        self.loaded()
    }

    /// Quantises the first block of `rows`.
    fn fill(&mut self, data: &Data, quantizer: &BlockQuantizer, rows: &[u32]) {
        self.len = rows.len().min(BLOCK);
        self.rows.0[..self.len].copy_from_slice(&rows[..self.len]);
        self.words.resize(quantizer.width(), Lanes::default());
        self.scale = self.buffers.quantize(data, quantizer, rows, &mut self.words);
    }

    pub(super) fn loaded(&self) -> QuantizedBlock<'_> {
        QuantizedBlock {
            rows: &self.rows.0[..self.len],
            words: &self.words,
            scale: self.scale,
            origin: 0,
        }
    }
}

/// All rows in blocks, in any order. They are quantised as they are asked for, unless stored.
pub(super) struct Blocks {
    /// One for each origin, and otherwise alike.
    pub(super) quantizers: Vec<BlockQuantizer>,
    /// The row at each position.
    order: Vec<u32>,
    stored: Option<Stored>,
}

struct Stored {
    words: Aligned<i32>,
    /// Each block's scale and origin.
    terms: Vec<(BlockScale, u32)>,
    /// Whether the order or the quantisers have changed since.
    is_stale: bool,
}

impl Blocks {
    pub(super) fn new(data: &Data) -> Result<Self> {
        memory::require(32.0 * data.len() as f64, "kmeans")?;
        Ok(Self {
            quantizers: vec![BlockQuantizer::new(data.quantizer())],
            order: all(data.len()),
            stored: None,
        })
    }

    /// What all quantisers share: the scale and the precision.
    pub(super) fn quantizer(&self) -> &BlockQuantizer {
        &self.quantizers[0]
    }

    pub(super) fn order(&self) -> &[u32] {
        &self.order
    }

    pub(super) fn reorder(&mut self, order: Vec<u32>) {
        self.order = order;
        self.stored.iter_mut().for_each(|stored| stored.is_stale = true);
    }

    /// Changes from 16-bit integers to float32.
    pub(super) fn use_floats(&mut self) {
        self.quantizers.iter_mut().for_each(|quantizer| quantizer.is_short = false);
        self.stored = None;
    }

    /// Gives tight groups of rows origins of their own, up to `most`. Returns whether it found any.
    /// The rows must then be reordered, so that a block keeps to one group.
    pub(super) fn spread_origins(&mut self, data: &Data, most: usize) -> bool {
        let rows: Vec<u32> =
            Rng::new(0).spread(data.len(), ORIGIN_SAMPLE).map(|row| row as u32).collect();
        let (sample, dims, quantizer) = (data.gather(&rows), data.dims(), data.quantizer());
        let mut origins = quantizer.origin.clone();
        dispatch!(simd => for row in sample.chunks_exact(dims) {
            let reach = nearest_to(simd, row, &origins).1 / ORIGIN_REACH.powi(2);
            // A few columns rule out nearly all rows.
            let may_be_near = |other: &&[f64]| {
                row.chunks(32).zip(other.chunks(32)).all(|(a, b)| squared_distance(a, b) < reach)
            };
            let others = sample.chunks_exact(dims).filter(may_be_near);
            let mut distances = others.map(|other| squared_distance(row, other));
            if origins.len() < most.min(MAX_ORIGINS) * dims && distances.any(|d| d > 0.0 && d < reach) {
                origins.extend_from_slice(row);
            }
        });
        if origins.len() == dims {
            return false;
        }
        let scale = quantizer.scale * MAGNIFICATION;
        let at = |origin: &[f64]| {
            BlockQuantizer::new(Quantizer { origin: origin.to_vec(), scale, ..quantizer })
        };
        self.quantizers = origins.chunks_exact(dims).map(at).collect();
        true
    }

    /// The bytes that a stored copy takes.
    pub(super) fn size(&self) -> usize {
        4 * self.n_blocks() * BLOCK * self.quantizer().width()
    }

    /// Keeps a quantised copy, unless there is one.
    pub(super) fn store(&mut self, data: &Data, run: &Run) -> Result<()> {
        let mut stored = match self.stored.take() {
            Some(stored) => stored,
            None => {
                memory::require((self.size() + 28 * data.len()) as f64, "a quantised copy of X")?;
                let terms = vec![Default::default(); self.n_blocks()];
                Stored { words: Aligned::new(self.size() / 4), terms, is_stale: true }
            }
        };
        if std::mem::take(&mut stored.is_stale) {
            let (step, width) =
                (rows_per_block(BLOCK * data.dims()).max(4), self.quantizer().width());
            let words = Lanes::columns_mut(&mut stored.words).chunks_mut(step * width);
            run.try_for_each(
                words.zip(stored.terms.chunks_mut(step)).zip(self.order.chunks(step * BLOCK)),
                Buffers::default,
                |buffers, ((words, terms), rows)| {
                    for (block, (words, terms)) in words.chunks_mut(width).zip(terms).enumerate() {
                        let rows = &rows[block * BLOCK..];
                        let origin = self.origin_for(data, rows[0]);
                        *terms = (
                            buffers.quantize(data, &self.quantizers[origin], rows, words),
                            origin as u32,
                        );
                    }
                    Ok(())
                },
            )?;
        }
        self.stored = Some(stored);
        Ok(())
    }

    fn origin_for(&self, data: &Data, row: u32) -> usize {
        if self.quantizers.len() == 1 {
            return 0;
        }
        let row = data.gather(&[row]);
        let distances =
            self.quantizers.iter().map(|quantizer| squared_distance(&row, quantizer.origin()));
        distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |nearest| nearest.0)
    }

    pub(super) fn n_blocks(&self) -> usize {
        self.order.len().div_ceil(BLOCK)
    }

    /// A block of the stored copy.
    #[inline]
    pub(super) fn stored(&self, block: usize) -> Option<QuantizedBlock<'_>> {
        let stored = self.stored.as_ref().filter(|stored| !stored.is_stale)?;
        let (width, &(scale, origin)) = (self.quantizer().width(), stored.terms.get(block)?);
        let words = &Lanes::columns(&stored.words)[block * width..][..width];
        Some(QuantizedBlock { rows: self.rows(block), words, scale, origin: origin as usize })
    }

    /// What to fetch of a stored block while the one before meets `n_centers`: nothing if that
    /// takes too short a time to hide it.
    #[inline]
    pub(super) fn span(&self, block: usize, n_centers: usize) -> Span {
        let stored = self.stored(block).filter(|_| n_centers >= MIN_HIDING_CENTERS);
        stored.map_or(Span::default(), |block| Span::of(block.words))
    }

    /// A block, quantised in `window` if need be.
    #[inline]
    pub(super) fn block<'s>(
        &'s self,
        block: usize,
        data: &Data,
        window: &'s mut Window,
    ) -> QuantizedBlock<'s> {
        self.stored(block).unwrap_or_else(|| {
            let rows = &self.order[block * BLOCK..];
            let origin = self.origin_for(data, rows[0]);
            window.fill(data, &self.quantizers[origin], rows);
            QuantizedBlock { origin, ..window.loaded() }
        })
    }

    /// The rows in a block.
    #[inline]
    pub(super) fn rows(&self, block: usize) -> &[u32] {
        &self.order[block * BLOCK..self.order.len().min((block + 1) * BLOCK)]
    }
}
