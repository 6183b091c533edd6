//! A strip of rows, stored as one [`Line`] for each column or cluster, so that a vector holds one
//! value of several rows, always in double precision.

use std::ops::{Deref, DerefMut, Range};

use fearless_simd::prelude::*;

use crate::data::dense::with_points;
use crate::kernel::dispatch;
use crate::kernel::exp::each;
use crate::kernel::tile::load;
use crate::{Float, Rows};

/// Rows in a strip. More would spread each cluster's fixed costs, but overflow the nearest cache.
pub(crate) const STRIP: usize = 128;
/// Rows in the widest group of vectors.
const GROUP: usize = 32;

/// One value for each row of a strip. The spare cache line keeps lines out of each other's sets.
#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Line([f64; STRIP], [f64; 8]);

impl Default for Line {
    fn default() -> Self {
        Self([0.0; STRIP], [0.0; 8])
    }
}

impl Deref for Line {
    type Target = [f64; STRIP];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Line {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Line {
    /// Holds the weights of some rows, followed by zeros, so that padding counts for nothing.
    pub(crate) fn set_weights(&mut self, weights: Option<&[f64]>, rows: Range<usize>) {
        let (used, rest) = self.split_at_mut(rows.len());
        match weights {
            Some(weights) => used.copy_from_slice(&weights[rows]),
            None => used.fill(1.0),
        }
        rest.fill(0.0);
    }
}

pub(crate) fn lines(count: usize) -> Vec<Line> {
    vec![Line::default(); count]
}

/// How many rows the kernels work through for a strip of `len`. The rest hold stale, finite values.
#[inline(always)]
pub(crate) fn padded(len: usize) -> usize {
    len.next_multiple_of(GROUP).min(STRIP)
}

/// Calls `kernel::<S, N>(simd, arguments)`, with `N` the number of vectors in a group of rows that
/// the instruction set has registers for.
macro_rules! by_groups {
    ($kernel:ident($($argument:expr),*)) => {
        $crate::kernel::dispatch!(simd => {
            #[inline(always)]
            fn has_room<S: fearless_simd::Simd>(_: S) -> bool {
                size_of::<S::f64s>() == 64 || cfg!(target_arch = "aarch64")
            }
            if has_room(simd) {
                $kernel::<_, 4>(simd, $($argument),*)
            } else {
                $kernel::<_, 2>(simd, $($argument),*)
            }
        })
    };
}
pub(crate) use by_groups;

/// Calls `kernel::<_, L>(simd, arguments)`, with `L` the float64 lanes of a vector.
macro_rules! by_lanes {
    ($kernel:ident $(::<$($types:tt),*>)? ($simd:ident, $($argument:expr),*)) => {
        match $crate::kernel::strip::lanes_of($simd) {
            8 => $kernel::<_, $($($types,)*)? 8>($simd, $($argument),*),
            4 => $kernel::<_, $($($types,)*)? 4>($simd, $($argument),*),
            _ => $kernel::<_, $($($types,)*)? 2>($simd, $($argument),*),
        }
    };
}
pub(crate) use by_lanes;

#[inline(always)]
pub(crate) fn lanes_of<S: Simd>(_: S) -> usize {
    S::f64s::LEN
}

#[inline(always)]
pub(crate) fn load_group<S: Simd, const N: usize>(simd: S, line: &Line, at: usize) -> [S::f64s; N] {
    let values = &line[at..][..N * S::f64s::LEN];
    each!([S::f64s::splat(simd, 0.0); N], i => load(simd, &values[i * S::f64s::LEN..]))
}

#[inline(always)]
pub(crate) fn store_group<S: Simd, const N: usize>(
    group: [S::f64s; N],
    line: &mut Line,
    at: usize,
) {
    let values = &mut line[at..][..N * S::f64s::LEN];
    for (vector, out) in group.iter().zip(values.chunks_exact_mut(S::f64s::LEN)) {
        vector.store_slice(out);
    }
}

/// `N` vectors in double precision, which start `step` apart from `start`, with zeros past the end.
#[inline(always)]
pub(crate) fn widened<S: Simd, T: Float, const N: usize>(
    simd: S,
    values: &[T],
    start: usize,
    step: usize,
) -> [S::f64s; N] {
    #[cold]
    fn near_the_end<T: Float>(values: &[T], start: usize) -> [f64; 8] {
        std::array::from_fn(|i| values.get(start + i).map_or(0.0, |value| value.to_f64()))
    }
    let (lanes, zeros) = (S::f64s::LEN, [S::f64s::splat(simd, 0.0); N]);
    let reach = step.saturating_mul(N - 1).saturating_add(lanes - 1);
    if start >= values.len().saturating_sub(reach) {
        return each!(zeros, v => load(simd, &near_the_end(values, start + v * step)));
    }
    each!(zeros, v => {
        // SAFETY: the last vector's last value is at `start + reach`, which is within `values`.
        let values = unsafe { values.get_unchecked(start + v * step..start + v * step + lanes) };
        S::f64s::from_fn(simd, #[inline(always)] |i| values[i].to_f64())
    })
}

/// The columns of a strip of `len` rows.
#[derive(Clone, Copy)]
pub(crate) struct Columns<'a> {
    pub(crate) lines: &'a [Line],
    pub(crate) len: usize,
    pub(crate) ahead: Ahead,
}

/// The memory of the next strip. Reading a strip in one burst waits on every cache line, so the
/// kernel that follows asks for the next one a little at a time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ahead {
    address: usize,
    cache_lines: usize,
}

impl Ahead {
    /// The share of one of `k` clusters and one group of `N` vectors.
    #[inline(always)]
    pub(crate) fn in_parts<S: Simd, const N: usize>(self, k: usize) -> Self {
        Self { cache_lines: self.cache_lines.div_ceil(k * STRIP / (N * S::f64s::LEN)), ..self }
    }

    #[inline(always)]
    pub(crate) fn fetch_part(&mut self) {
        let end = self.address.wrapping_add(64 * self.cache_lines);
        while self.address < end {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
            unsafe {
                use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
                _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(self.address));
            }
            self.address = self.address.wrapping_add(64);
        }
    }
}

/// Fills one line for each column with at most [`STRIP`] rows.
pub(crate) fn read_rows(x: &Rows, rows: Range<usize>, columns: &mut [Line]) -> Ahead {
    with_points!(x, x => {
        let values = x.rows(rows);
        dispatch!(simd => match columns.len() {
            1 => read_narrow::<_, 1>(values, columns),
            2 => read_narrow::<_, 2>(values, columns),
            3 => read_narrow::<_, 3>(values, columns),
            _ => by_lanes!(read_squares::<_>(simd, values, columns)),
        });
        let has_more = values.len() == STRIP * columns.len();
        let cache_lines = if has_more { size_of_val(values) / 64 } else { 0 };
        Ahead { address: values.as_ptr_range().end.addr(), cache_lines }
    })
}

#[inline(always)]
fn read_narrow<T: Float, const D: usize>(values: &[T], columns: &mut [Line]) {
    let columns = &mut columns[..D];
    for (row, at) in values.as_chunks::<D>().0.iter().zip(0..STRIP) {
        for (column, value) in columns.iter_mut().zip(row) {
            column[at] = value.to_f64();
        }
    }
}

/// Transposes squares of side `L`, the number of lanes.
#[inline(always)]
fn read_squares<S: Simd, T: Float, const L: usize>(simd: S, values: &[T], columns: &mut [Line]) {
    let width = columns.len();
    for at in (0..STRIP.min(values.len() / width)).step_by(L) {
        for (part, columns) in columns.chunks_mut(L).enumerate() {
            let square = widened::<S, T, L>(simd, values, at * width + part * L, width);
            for (i, vector) in transposed::<S, L>(square).iter().enumerate() {
                if let Some(column) = columns.get_mut(i) {
                    vector.store_slice(&mut column[at..][..L]);
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn transposed<S: Simd, const L: usize>(mut square: [S::f64s; L]) -> [S::f64s; L] {
    for _ in 0..L.ilog2() {
        let before = square;
        for i in 0..L / 2 {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + L / 2]);
        }
    }
    square
}

/// Writes a strip of `len` rows, `stride` apart and padded with zeros. It writes whole vectors for
/// whole squares of rows, so `out` needs room for those.
pub(crate) fn write_squares(lines: &[Line], len: usize, stride: usize, out: &mut [f64]) {
    #[inline(always)]
    fn kernel<S: Simd, const L: usize>(
        simd: S,
        (lines, len): (&[Line], usize),
        (out, stride): (&mut [f64], usize),
    ) {
        let zeros = [S::f64s::splat(simd, 0.0); L];
        for at in (0..len.min(STRIP)).step_by(L) {
            // What the last part writes into the next row, the first part then overwrites.
            for (part, lines) in lines.chunks(L).enumerate().rev() {
                let square = each!(zeros, i => if i < lines.len() { load(simd, &lines[i][at..]) } else { zeros[0] });
                for (i, vector) in transposed::<S, L>(square).iter().enumerate() {
                    vector.store_slice(&mut out[(at + i) * stride + part * L..][..L]);
                }
            }
        }
    }
    dispatch!(simd => by_lanes!(kernel(simd, (lines, len), (out, stride))))
}

/// Adds a strip of `len` rows to lines. The rows are `stride` apart, which is whole vectors.
pub(crate) fn add_squares(rows: &[f64], (len, stride): (usize, usize), lines: &mut [Line]) {
    #[inline(always)]
    fn kernel<S: Simd, const L: usize>(
        simd: S,
        (rows, len, stride): (&[f64], usize, usize),
        lines: &mut [Line],
    ) {
        for at in (0..len.min(STRIP)).step_by(L) {
            for (part, lines) in lines.chunks_mut(L).enumerate() {
                let rows = &rows[at * stride + part * L..];
                let square =
                    each!([S::f64s::splat(simd, 0.0); L], i => load(simd, &rows[i * stride..]));
                for (i, &vector) in transposed::<S, L>(square).iter().enumerate() {
                    if let Some(line) = lines.get_mut(i) {
                        (vector + load::<S, S::f64s>(simd, &line[at..]))
                            .store_slice(&mut line[at..][..L]);
                    }
                }
            }
        }
    }
    dispatch!(simd => by_lanes!(kernel(simd, (rows, len, stride), lines)))
}

/// Writes the strip row after row, until `out` is full.
pub(crate) fn write_rows(lines: &[Line], out: &mut [f64]) {
    for (row, at) in out.chunks_exact_mut(lines.len()).zip(0..STRIP) {
        for (out, line) in row.iter_mut().zip(lines) {
            *out = line[at];
        }
    }
}

/// Where a row starts among all values, and its weight in a component.
#[derive(Clone, Copy)]
pub(crate) struct ListedRow {
    pub(crate) start: usize,
    pub(crate) weight: f64,
}

/// Lists the rows in `mask` with their weights in `line`. The strip starts at row `first`.
#[inline(always)]
pub(crate) fn append_rows(
    list: &mut Vec<ListedRow>,
    mask: u128,
    line: &Line,
    (first, d): (usize, usize),
) {
    for (offset, mut mask) in [(0, mask as u64), (64, (mask >> 64) as u64)] {
        let count = mask.count_ones() as usize;
        list.reserve(count + 4);
        // Whole batches make the loop's end easier to predict. What they overrun is not kept.
        for batch in list
            .spare_capacity_mut()
            .as_chunks_mut::<4>()
            .0
            .iter_mut()
            .take(count.div_ceil(4).max(1))
        {
            for slot in batch {
                let at = offset + mask.trailing_zeros() as usize % 64;
                slot.write(ListedRow { start: (first + at) * d, weight: line[at] });
                mask &= mask.wrapping_sub(1);
            }
        }
        // SAFETY: there was room for the batches, which wrote at least `count` entries.
        unsafe { list.set_len(list.len() + count) };
    }
}
