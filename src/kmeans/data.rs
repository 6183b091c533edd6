//! Rows as k-means reads them: in float64 one at a time, or rounded in blocks for the filter.

use std::ops::Range;

use crate::kernel::centers::{BlockScale, Grid, Lanes, prefetch};
use crate::kernel::{Aligned, BLOCK, largest_magnitude};
use crate::metric::{Coordinates, SPHERE_RESOLUTION, all};
use crate::points::{is_allowed, with_points};
use crate::quantize::{Precision, Quantizer};
use crate::run::{Run, rows_per_block};
use crate::{Metric, Result, Rows, memory};

/// The squared distance up to which two rows count as one.
pub(super) fn resolution(is_spherical: bool) -> f64 {
    if is_spherical { SPHERE_RESOLUTION } else { 0.0 }
}

/// Checked rows, scaled to unit length on the fly for spherical k-means.
pub(super) struct Data<'a> {
    pub(super) rows: &'a Rows<'a>,
    coordinates: Coordinates<'a>,
    is_spherical: bool,
}

impl<'a> Data<'a> {
    pub(super) fn new(x: &'a Rows, is_spherical: bool, run: &Run) -> Result<Self> {
        let metric = if is_spherical { Metric::Cosine } else { Metric::Euclidean };
        let coordinates = Coordinates::new(x.borrowed(), &metric, run)?;
        Ok(Self { rows: x, coordinates, is_spherical })
    }

    pub(super) fn len(&self) -> usize {
        self.rows.n_rows()
    }

    pub(super) fn dims(&self) -> usize {
        self.rows.n_columns()
    }

    pub(super) fn bytes_per_row(&self) -> usize {
        with_points!(self.rows, points => size_of_val(points.row(0)))
    }

    /// One row, converted in `buffer` (of one row's length) if need be.
    #[inline(always)]
    pub(super) fn row<'s>(&'s self, row: usize, buffer: &'s mut [f64]) -> &'s [f64] {
        match self.rows {
            _ if self.is_spherical => self.coordinates.read(row..row + 1, buffer),
            Rows::F64(points) => return points.row(row),
            Rows::F32(points) => {
                let (chunks, rest) = points.row(row).as_chunks::<8>();
                let (out_chunks, out_rest) = buffer.as_chunks_mut::<8>();
                out_chunks
                    .iter_mut()
                    .zip(chunks)
                    .for_each(|(out, chunk)| *out = chunk.map(f64::from));
                out_rest.iter_mut().zip(rest).for_each(|(out, &value)| *out = value.into());
            }
        }
        buffer
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, row: usize) {
        with_points!(self.rows, points => prefetch(points.row(row)));
    }

    /// Refuses all rows if some of these have a value that is not allowed.
    pub(super) fn check(&self, rows: Range<usize>, run: &Run) -> Result<()> {
        let is_sound =
            with_points!(self.rows, points => is_allowed(largest_magnitude(points.rows(rows))));
        if is_sound { Ok(()) } else { self.rows.check_values("X", run).map(drop) }
    }

    /// Consecutive rows, row-major.
    pub(super) fn read(&self, rows: Range<usize>) -> Vec<f64> {
        let mut values = vec![0.0; rows.len() * self.dims()];
        self.coordinates.read(rows, &mut values);
        values
    }

    /// The chosen rows, row-major.
    pub(super) fn gather(&self, rows: &[u32]) -> Vec<f64> {
        self.coordinates.gather(rows)
    }

    /// A grid that suits these rows, of which there must be some.
    pub(super) fn grid(&self) -> Grid {
        Grid::new(Quantizer::fit(&self.coordinates, Precision::Float32))
    }

    fn round(
        &self,
        grid: &Grid,
        rows: &[u32],
        scratch: &mut Vec<Lanes<i32>>,
        words: &mut [Lanes<i32>],
    ) -> BlockScale {
        if self.is_spherical {
            let rows = &rows[..rows.len().min(BLOCK)];
            return grid.round_rows(
                &self.gather(rows),
                &consecutive(0)[..rows.len()],
                scratch,
                words,
            );
        }
        with_points!(self.rows, points => grid.round_rows(points.values(), rows, scratch, words))
    }
}

fn consecutive(first: usize) -> [u32; BLOCK] {
    std::array::from_fn(|lane| (first + lane) as u32)
}

/// Up to a block of rows, with their rounded copies.
#[derive(Clone, Copy)]
pub(super) struct RoundedRows<'a> {
    pub(super) rows: &'a [u32],
    pub(super) words: &'a [Lanes<i32>],
    pub(super) scale: BlockScale,
}

/// Room for rounding one block at a time.
#[derive(Default)]
pub(super) struct Window {
    rows: Lanes<u32>,
    len: usize,
    scale: BlockScale,
    words: Vec<Lanes<i32>>,
    scratch: Vec<Lanes<i32>>,
}

impl Window {
    /// Rounds up to a block of consecutive rows.
    pub(super) fn load(&mut self, data: &Data, grid: &Grid, rows: Range<usize>) -> RoundedRows<'_> {
        self.rows.0 = consecutive(rows.start);
        self.words.resize(grid.width(), Lanes::default());
        let rows = &self.rows.0[..rows.len()];
        (self.len, self.scale) =
            (rows.len(), data.round(grid, rows, &mut self.scratch, &mut self.words));
        // Short rows of the next block arrive while this one is searched.
        if data.bytes_per_row() <= 256 {
            let next = rows[0] as usize + BLOCK..data.len().min(rows[0] as usize + 2 * BLOCK);
            next.step_by((128 / data.bytes_per_row()).max(1)).for_each(|row| data.prefetch(row));
        }
        self.loaded()
    }

    pub(super) fn loaded(&self) -> RoundedRows<'_> {
        RoundedRows { rows: &self.rows.0[..self.len], words: &self.words, scale: self.scale }
    }
}

/// A rounded copy of all rows, in blocks, in any order.
pub(super) struct Packed {
    pub(super) grid: Grid,
    /// The row at each position.
    pub(super) order: Vec<u32>,
    words: Aligned<i32>,
    scales: Vec<BlockScale>,
}

impl Packed {
    pub(super) fn new(data: &Data, run: &Run) -> Result<Self> {
        memory::require(32.0 * data.len() as f64, "kmeans")?;
        let scales = vec![BlockScale::default(); data.len().div_ceil(BLOCK)];
        let mut packed =
            Self { grid: data.grid(), order: all(data.len()), words: Aligned::new(0), scales };
        packed.refill(data, run)?;
        Ok(packed)
    }

    /// Rounds the rows again, after `order` or `grid` has changed.
    pub(super) fn refill(&mut self, data: &Data, run: &Run) -> Result<()> {
        let (step, width) = (rows_per_block(BLOCK * data.dims()).max(4), self.grid.width());
        let len = self.n_blocks() * BLOCK * width;
        if self.words.len() != len {
            self.words = Aligned::new(0);
            memory::require(4.0 * len as f64 + 28.0 * data.len() as f64, "a rounded copy of X")?;
            self.words = Aligned::new(len);
        }
        let tasks = Lanes::columns_mut(&mut self.words)
            .chunks_mut(step * width)
            .zip(self.scales.chunks_mut(step));
        run.try_for_each(
            tasks.zip(self.order.chunks(step * BLOCK)),
            Vec::new,
            |scratch, ((words, scales), rows)| {
                for (block, (words, scale)) in words.chunks_mut(width).zip(scales).enumerate() {
                    *scale = data.round(&self.grid, &rows[block * BLOCK..], scratch, words);
                }
                Ok(())
            },
        )
    }

    pub(super) fn n_blocks(&self) -> usize {
        self.scales.len()
    }

    #[inline]
    pub(super) fn block(&self, block: usize) -> RoundedRows<'_> {
        let width = self.grid.width();
        let words = &Lanes::columns(&self.words)[block * width..][..width];
        RoundedRows { rows: self.rows(block), words, scale: self.scales[block] }
    }

    /// The rows in a block.
    #[inline]
    pub(super) fn rows(&self, block: usize) -> &[u32] {
        &self.order[block * BLOCK..self.order.len().min((block + 1) * BLOCK)]
    }
}
