//! Points stored column by column, so that one vector holds one coordinate of many points.

use std::ops::Range;

/// Points in a block of a [`Panel`], and so bits in a mask of points.
pub(crate) const BLOCK: usize = 64;
/// Lanes in the widest vector. Column storage must be readable this far past its last point.
pub(crate) const PADDING: usize = 16;

/// A view of `width` points: coordinate `k` of point `j` is `values[k * stride + j]`.
/// Kernels read whole vectors, so lanes past `width` hold other data and must be ignored.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) stride: usize,
    pub(crate) width: usize,
    pub(crate) dims: usize,
}

impl<T: Copy> Block<'_, T> {
    /// Some of the points.
    #[inline(always)]
    pub(crate) fn slice(self, points: Range<usize>) -> Self {
        Self { values: &self.values[points.start..], width: points.len(), ..self }
    }

    /// Writes one point's coordinates to `out`.
    #[inline(always)]
    pub(crate) fn read(self, point: usize, out: &mut [T]) {
        for (k, out) in out.iter_mut().enumerate() {
            *out = self.values[k * self.stride + point];
        }
    }
}

/// A zeroed buffer that starts on a cache line, since a vector that straddles two loads slowly.
#[derive(Debug, Default)]
pub(crate) struct Aligned<T> {
    buffer: Vec<T>,
    used: Range<usize>,
}

impl<T: Copy + Default> Aligned<T> {
    pub(crate) fn new(len: usize) -> Self {
        let spare = 64 / size_of::<T>();
        let buffer = vec![T::default(); len + spare];
        let start = buffer.as_ptr().align_offset(64).min(spare);
        Self { buffer, used: start..start + len }
    }

    /// Keeps the first values. Those that it adds are left over from earlier, or the default.
    pub(crate) fn resize(&mut self, len: usize) {
        if self.used.start + len > self.buffer.len() {
            let mut larger = Self::new(len.max(2 * self.len()));
            larger[..self.len()].copy_from_slice(self);
            *self = larger;
        }
        self.used.end = self.used.start + len;
    }
}

impl<T: Copy + Default> Clone for Aligned<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.len());
        copy.copy_from_slice(self);
        copy
    }
}

impl<T: PartialEq> PartialEq for Aligned<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T> std::ops::Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.buffer[self.used.clone()]
    }
}

impl<T> std::ops::DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer[self.used.clone()]
    }
}

/// Points packed for the tile, in contiguous blocks of [`BLOCK`].
pub(crate) struct Panel<T> {
    values: Aligned<T>,
    len: usize,
    dims: usize,
}

impl<T: Copy + Default> Panel<T> {
    /// `len` points at the origin.
    pub(crate) fn zeros(len: usize, dims: usize) -> Self {
        Self { values: Aligned::new(len.next_multiple_of(BLOCK) * dims + PADDING), len, dims }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Each block's storage, to be filled through [`put_all`], perhaps on several threads.
    pub(crate) fn blocks_mut(&mut self) -> std::slice::ChunksExactMut<'_, T> {
        self.values.chunks_exact_mut(BLOCK * self.dims)
    }

    /// At most one block of row-major points.
    pub(crate) fn of_block(points: &[T], dims: usize) -> Self {
        let mut panel = Self::zeros(points.len() / dims, dims);
        put_all(&mut panel.values, points, dims);
        panel
    }

    /// Overwrites one point.
    #[inline(always)]
    pub(crate) fn set(&mut self, point: usize, coordinates: &[T]) {
        put(&mut self.values[point / BLOCK * BLOCK * self.dims..], point % BLOCK, coordinates);
    }

    #[inline(always)]
    pub(crate) fn block(&self, block: usize) -> Block<'_, T> {
        Block {
            values: &self.values[block * BLOCK * self.dims..],
            stride: BLOCK,
            width: BLOCK.min(self.len - block * BLOCK),
            dims: self.dims,
        }
    }

    /// The blocks that hold a range of points, trimmed to it, each with its offset in the range.
    #[inline(always)]
    pub(crate) fn cover(
        &self,
        points: Range<usize>,
    ) -> impl Iterator<Item = (usize, Block<'_, T>)> {
        (points.start / BLOCK..points.end.div_ceil(BLOCK)).map(move |block| {
            let first = block * BLOCK;
            let (start, end) = (points.start.max(first), points.end.min(first + BLOCK));
            (start - points.start, self.block(block).slice(start - first..end - first))
        })
    }
}

/// Writes a point into one lane of a block's storage.
#[inline(always)]
pub(crate) fn put<T: Copy>(block: &mut [T], lane: usize, coordinates: &[T]) {
    put_in_lane(block, BLOCK, lane, coordinates);
}

#[inline(always)]
fn put_in_lane<T: Copy>(columns: &mut [T], stride: usize, lane: usize, coordinates: &[T]) {
    for (column, &value) in columns.chunks_exact_mut(stride).zip(coordinates) {
        column[lane] = value;
    }
}

/// Writes row-major points into the first lanes of a block's storage.
pub(crate) fn put_all<T: Copy>(block: &mut [T], points: &[T], dims: usize) {
    put_in_columns(block, BLOCK, points, dims);
}

/// Writes row-major points into the first lanes of columns that are `stride` apart. It goes a cache
/// line of lanes at a time, since many long points do not fit the cache.
pub(crate) fn put_in_columns<T: Copy>(columns: &mut [T], stride: usize, points: &[T], dims: usize) {
    const LANES: usize = 8;
    for (first, points) in (0..).step_by(LANES).zip(points.chunks(LANES * dims)) {
        if points.len() < LANES * dims {
            for (lane, point) in (first..).zip(points.chunks_exact(dims)) {
                put_in_lane(columns, stride, lane, point);
            }
            return;
        }
        let points: [&[T]; LANES] = std::array::from_fn(|lane| &points[lane * dims..][..dims]);
        for (k, column) in (0..dims).zip(columns.chunks_exact_mut(stride)) {
            column[first..first + LANES].copy_from_slice(&points.map(|point| point[k]));
        }
    }
}
