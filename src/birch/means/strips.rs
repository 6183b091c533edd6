//! Short points side by side, so that one sweep measures a row against all.

use fearless_simd::{f64x8, prelude::*};

use crate::Float;

/// Centres in a strip.
const STRIP: usize = 32;
/// From this many coordinates on, skipping a strip's unused vectors repays a mispredicted branch.
const WIDE: usize = 12;
/// Fills unused lanes: farther than any row can be, and its square is still finite.
const FAR: f64 = 1e140;

/// One coordinate of a strip of centres.
#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct Line([f64; STRIP]);

/// Keeps the compiler from a loop's gathers and scatters, which are slower than single values.
#[inline(always)]
fn one_at_a_time() {
    std::hint::black_box(());
}

/// A growing list of points.
#[derive(Debug, Clone)]
pub(super) struct Strips {
    lines: Vec<Line>,
    len: usize,
    dims: usize,
}

impl Strips {
    pub(super) fn with_capacity(len: usize, dims: usize) -> Self {
        Self { lines: Vec::with_capacity(len.div_ceil(STRIP) * dims), len: 0, dims }
    }

    /// The memory that `len` points take.
    pub(super) fn bytes(len: usize, dims: usize) -> f64 {
        len.div_ceil(STRIP) as f64 * dims as f64 * size_of::<Line>() as f64
    }

    #[inline(always)]
    pub(super) fn push<T: Float>(&mut self, point: &[T]) {
        if self.len.is_multiple_of(STRIP) {
            self.lines.resize(self.lines.len() + self.dims, Line([FAR; STRIP]));
        }
        self.len += 1;
        self.set(self.len - 1, point);
    }

    #[inline(always)]
    pub(super) fn set<T: Float>(&mut self, index: usize, point: &[T]) {
        for (own, value) in self.coordinates_mut(index).zip(point) {
            *own = value.to_f64();
            one_at_a_time();
        }
    }

    /// All coordinates, with those of the unused lanes.
    pub(super) fn buffers(&self) -> impl Iterator<Item = &[f64]> {
        self.lines.iter().map(|line| &line.0[..])
    }

    pub(super) fn row_major(&self) -> Vec<f64> {
        let mut values = vec![0.0; self.len * self.dims];
        for (index, point) in values.chunks_exact_mut(self.dims).enumerate() {
            point.iter_mut().zip(self.coordinates(index)).for_each(|(out, value)| *out = value);
        }
        values
    }

    pub(super) fn swap_remove(&mut self, index: usize) {
        self.len -= 1;
        let last: Vec<f64> = self.coordinates(self.len).collect();
        self.set(index, &last);
        self.coordinates_mut(self.len).for_each(|own| *own = FAR);
        self.lines.truncate(self.len.div_ceil(STRIP) * self.dims);
    }

    #[inline(always)]
    pub(super) fn pull<T: Float>(&mut self, index: usize, target: &[T], rate: f64) {
        for (own, value) in self.coordinates_mut(index).zip(target) {
            *own += (value.to_f64() - *own) * rate;
            one_at_a_time();
        }
    }

    #[inline(always)]
    pub(super) fn coordinates(&self, index: usize) -> impl Iterator<Item = f64> {
        let lines = &self.lines[index / STRIP * self.dims..][..self.dims];
        lines.iter().map(move |line| {
            one_at_a_time();
            line.0[index % STRIP]
        })
    }

    #[inline(always)]
    fn coordinates_mut(&mut self, index: usize) -> impl Iterator<Item = &mut f64> {
        let lines = &mut self.lines[index / STRIP * self.dims..][..self.dims];
        lines.iter_mut().map(move |line| &mut line.0[index % STRIP])
    }

    /// The squared distances to one strip. Lanes past the last point hold huge values.
    #[inline(always)]
    fn sweep<S: Simd, T: Float>(&self, simd: S, strip: usize, row: &[T]) -> [f64x8<S>; 4] {
        let lines = &self.lines[strip * row.len()..][..row.len()];
        match (row.len(), self.len - strip * STRIP) {
            (2, _) => sweep::<S, T, 4>(simd, &lines[..2], &row[..2]),
            (3, _) => sweep::<S, T, 4>(simd, &lines[..3], &row[..3]),
            (WIDE.., ..=16) => sweep::<S, T, 2>(simd, lines, row),
            (WIDE.., ..=24) => sweep::<S, T, 3>(simd, lines, row),
            _ => sweep::<S, T, 4>(simd, lines, row),
        }
    }

    #[inline(always)]
    fn nearest_in<S: Simd, T: Float>(&self, simd: S, strip: usize, row: &[T]) -> (usize, f64) {
        let [a, b, c, d] = self.sweep(simd, strip, row);
        let least = a.min(b).min(c.min(d)).reduce_min();
        let hits = a.simd_eq(least).to_bitmask()
            | b.simd_eq(least).to_bitmask() << 8
            | c.simd_eq(least).to_bitmask() << 16
            | d.simd_eq(least).to_bitmask() << 24;
        (strip * STRIP + hits.trailing_zeros() as usize, least)
    }

    #[inline(always)]
    pub(super) fn nearest<S: Simd, T: Float>(&self, simd: S, row: &[T]) -> (usize, f64) {
        let mut best = self.nearest_in(simd, 0, row);
        for strip in 1..self.len.div_ceil(STRIP) {
            let rival = self.nearest_in(simd, strip, row);
            best = if rival.1 < best.1 { rival } else { best };
        }
        // A row that another thread turned into NaN after its check matches no lane.
        (best.0.min(self.len - 1), best.1)
    }

    #[inline(always)]
    pub(super) fn distances<S: Simd>(
        &self,
        simd: S,
        row: &[f64],
        count: usize,
        out: &mut Vec<f64>,
    ) {
        out.clear();
        for strip in 0..count.div_ceil(STRIP) {
            for totals in self.sweep(simd, strip, row) {
                out.extend_from_slice(totals.as_slice());
            }
        }
        out.truncate(count);
    }
}

/// Sums the first `VECTORS` vectors of each line. Even and odd coordinates have their own totals,
/// so that an addition seldom waits for the last.
#[inline(always)]
fn sweep<S: Simd, T: Float, const VECTORS: usize>(
    simd: S,
    lines: &[Line],
    row: &[T],
) -> [f64x8<S>; 4] {
    #[inline(always)]
    fn add<S: Simd>(simd: S, totals: &mut [f64x8<S>], line: &Line, value: impl Float) {
        let value = f64x8::splat(simd, value.to_f64());
        for (total, lanes) in totals.iter_mut().zip(line.0.as_chunks::<8>().0) {
            let difference = value - f64x8::from_slice(simd, lanes);
            *total = difference.mul_add(difference, *total);
        }
    }
    let mut even = [f64x8::splat(simd, 0.0); VECTORS];
    let mut odd = even;
    // Narrower instruction sets have enough additions in flight, and no registers to spare.
    let is_paired = S::f64s::LEN == 8 && row.len() >= WIDE;
    let n_paired = if is_paired { row.len() & !1 } else { 0 };
    for (lines, values) in lines[..n_paired].as_chunks::<2>().0.iter().zip(row.as_chunks::<2>().0) {
        add(simd, &mut even, &lines[0], values[0]);
        add(simd, &mut odd, &lines[1], values[1]);
    }
    for (line, &value) in lines[n_paired..].iter().zip(&row[n_paired..]) {
        add(simd, &mut even, line, value);
    }
    let mut totals = [f64x8::splat(simd, FAR * FAR); 4];
    for ((total, even), odd) in totals.iter_mut().zip(even).zip(odd) {
        *total = if is_paired { even + odd } else { even };
    }
    totals
}
