//! The centres of one node of a CF-tree, laid out for their length.

mod stack;
mod strips;

use std::borrow::Cow;

use fearless_simd::Simd;
use stack::Stack;
use strips::Strips;

use crate::Float;
use crate::kernel::largest_magnitude;

/// From this many coordinates on, moving a centre that is spread over strips costs more than
/// strips save in a search.
const LONG: usize = 40;

/// A growing list of points.
#[derive(Debug, Clone)]
pub(crate) struct Means {
    layout: Layout,
    dims: usize,
}

#[derive(Debug, Clone)]
enum Layout {
    Short(Strips),
    Long(Stack),
}

macro_rules! either {
    ($layout:expr, $points:ident => $body:expr) => {
        match $layout {
            Layout::Short($points) => $body,
            Layout::Long($points) => $body,
        }
    };
}

impl Means {
    pub(crate) fn with_capacity(len: usize, dims: usize) -> Self {
        let layout = if dims < LONG {
            Layout::Short(Strips::with_capacity(len, dims))
        } else {
            Layout::Long(Stack::with_capacity(len, dims))
        };
        Self { layout, dims }
    }

    /// The most memory that `len` points take.
    pub(crate) fn bytes(len: usize, dims: usize) -> f64 {
        if dims < LONG { Strips::bytes(len, dims) } else { 16.0 * len as f64 * dims as f64 }
    }

    /// Whether no coordinate is NaN or too large to square.
    pub(crate) fn are_finite(&self) -> bool {
        either!(&self.layout, points => points.buffers().all(|part| largest_magnitude(part) <= 1e150))
    }

    pub(crate) fn dims(&self) -> usize {
        self.dims
    }

    #[inline(always)]
    pub(crate) fn push<T: Float>(&mut self, point: &[T]) {
        either!(&mut self.layout, points => points.push(point));
    }

    pub(crate) fn set(&mut self, index: usize, point: &[f64]) {
        either!(&mut self.layout, points => points.set(index, point));
    }

    /// Replaces a point by the last.
    pub(crate) fn swap_remove(&mut self, index: usize) {
        either!(&mut self.layout, points => points.swap_remove(index));
    }

    /// Moves a point the share `rate` of the way to `target`.
    #[inline(always)]
    pub(crate) fn pull<T: Float>(&mut self, index: usize, target: &[T], rate: f64) {
        either!(&mut self.layout, points => points.pull(index, target, rate));
    }

    /// All points, one after another.
    pub(crate) fn row_major(&self) -> Cow<'_, [f64]> {
        match &self.layout {
            Layout::Short(points) => points.row_major().into(),
            Layout::Long(points) => points.values().into(),
        }
    }

    /// Appends a point's coordinates to `out`.
    pub(crate) fn append_to(&self, index: usize, out: &mut Vec<f64>) {
        match &self.layout {
            Layout::Short(points) => out.extend(points.coordinates(index)),
            Layout::Long(points) => out.extend_from_slice(points.point(index)),
        }
    }

    /// The first of the nearest points, of which there must be one, and its squared distance.
    #[inline(always)]
    pub(crate) fn nearest<S: Simd, T: Float>(&self, simd: S, row: &[T]) -> (usize, f64) {
        match &self.layout {
            Layout::Short(points) => points.nearest(simd, row),
            Layout::Long(points) => points.nearest(simd, [row])[0],
        }
    }

    /// Whether reading the points takes longer than measuring them, so that rows should share it.
    pub(crate) fn are_long(&self) -> bool {
        self.dims >= LONG
    }

    /// Replaces each index of a row by that of its nearest point.
    #[inline(always)]
    pub(crate) fn nearest_to_each<S: Simd, T: Float>(
        &self,
        simd: S,
        values: &[T],
        mut indices: &mut [usize],
    ) {
        let row = |index: usize| &values[index * self.dims..][..self.dims];
        if let Layout::Long(points) = &self.layout {
            let threes;
            (threes, indices) = indices.as_chunks_mut::<3>();
            for three in threes {
                let found = points.nearest(simd, [row(three[0]), row(three[1]), row(three[2])]);
                *three = [found[0].0, found[1].0, found[2].0];
            }
        }
        for index in indices {
            *index = self.nearest(simd, row(*index)).0;
        }
    }

    /// Makes `out` the squared distances from `row` to the first `count` points.
    #[inline(always)]
    pub(crate) fn distances<S: Simd>(
        &self,
        simd: S,
        row: &[f64],
        count: usize,
        out: &mut Vec<f64>,
    ) {
        either!(&self.layout, points => points.distances(simd, row, count, out));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{at_every_level, dispatch};
    use crate::rng::Rng;

    #[test]
    fn sweeps_match_a_scalar_loop() {
        at_every_level(|| {
            let mut rng = Rng::new(0);
            for (len, dims) in
                [(1, 1), (7, 2), (32, 3), (33, 1), (70, 17), (20, 12), (30, 13), (1, 40), (10, 43)]
            {
                // Small whole numbers round nothing, and tie often.
                let mut draw = || (0..dims).map(|_| rng.below(5) as f64).collect::<Vec<_>>();
                let points: Vec<_> = (0..len).map(|_| draw()).collect();
                let (row, mut means, mut found) =
                    (draw(), Means::with_capacity(1, dims), Vec::new());
                points.iter().for_each(|point| means.push(point));
                assert_eq!(means.row_major(), points.concat());
                let squared = |p: &Vec<f64>| p.iter().zip(&row).map(|(a, b)| (a - b).powi(2)).sum();
                let expected: Vec<f64> = points.iter().map(squared).collect();
                dispatch!(simd => means.distances(simd, &row, len, &mut found));
                assert_eq!(found, expected);
                let nearest = expected.into_iter().enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
                assert_eq!(Some(dispatch!(simd => means.nearest(simd, &row))), nearest);
                let (values, mut indices) = (points.concat(), Vec::from_iter(0..len));
                dispatch!(simd => means.nearest_to_each(simd, &values, &mut indices));
                for (point, index) in points.iter().zip(indices) {
                    assert_eq!(points.iter().position(|other| other == point), Some(index));
                }
            }
        });
    }
}
