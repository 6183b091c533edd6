//! Distances from rows with categories or gaps to centres, with the rows in the lanes.

use fearless_simd::prelude::*;

use crate::kernel::tile::load;

/// The rows in a strip: four of the widest vectors.
pub(crate) const STRIP: usize = 32;

/// A value for each row of a strip.
pub(crate) type Cells = [f64; STRIP];

/// How rows are compared. Their numbers come first, and then their categories.
///
/// The distance adds up the cells that are there. With factors of 1 and no gap, it has the bits of
/// [`squared_distance`](super::squared_distance).
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Terms {
    /// What each number's difference is multiplied by, before it is squared.
    pub(crate) factors: Vec<f64>,
    /// What each category costs if it differs.
    pub(crate) costs: Vec<f64>,
}

impl Terms {
    /// Plain squared distances.
    pub(crate) fn euclidean(dims: usize) -> Self {
        Self { factors: vec![1.0; dims], costs: Vec::new() }
    }

    pub(crate) fn dims(&self) -> usize {
        self.factors.len() + self.costs.len()
    }

    /// One pair's distance, up to rounding.
    pub(crate) fn between(&self, a: &[f64], b: &[f64]) -> f64 {
        let mut differences = a.iter().zip(b).map(|(a, b)| a - b);
        let numbers = self.factors.iter().zip(&mut differences);
        let squares: f64 = numbers.map(|(factor, by)| (by * factor).powi(2).max(0.0)).sum();
        let differing = self.costs.iter().zip(differences).filter(|(_, by)| by.abs() > 0.0);
        differing.fold(squares, |total, (cost, _)| total + cost)
    }

    /// The distance from each row of a strip, which is given column by column, to one centre.
    #[inline(always)]
    pub(crate) fn to_center<S: Simd>(&self, simd: S, strip: &[Cells], center: &[f64]) -> Cells {
        let (n_numbers, len) = (self.factors.len(), S::f64s::LEN);
        let (whole, zero) = (n_numbers / 8 * 8, S::f64s::splat(simd, 0.0));
        let mut distances = [0.0; STRIP];
        for first in (0..STRIP).step_by(4 * len) {
            let part = Part { simd, strip, first, center, factors: &self.factors };
            let mut totals = [zero; 4];
            if whole > 0 {
                for parity in 0..2 {
                    let halves = [part.two_lanes(parity, whole), part.two_lanes(parity + 2, whole)];
                    totals = add::<S>(totals, add::<S>(halves[0], halves[1]));
                }
            }
            for column in whole..n_numbers {
                totals = add::<S>(totals, part.squares(column));
            }
            for (column, &cost) in (n_numbers..).zip(&self.costs) {
                let (cost, own) = (S::f64s::splat(simd, cost), center[column]);
                for (total, cells) in totals.iter_mut().zip(part.cells(column)) {
                    *total += (cells.simd_lt(own) | cells.simd_gt(own)).select(cost, zero);
                }
            }
            for (vector, total) in totals.into_iter().enumerate() {
                total.store_slice(&mut distances[first + vector * len..][..len]);
            }
        }
        distances
    }

    /// The two nearest of the row-major `centers` to each row of a strip.
    #[inline(always)]
    pub(crate) fn nearest<S: Simd>(&self, simd: S, strip: &[Cells], centers: &[f64]) -> Nearest {
        let (far, len) = ([f64::INFINITY; STRIP], S::f64s::LEN);
        let (mut ids, mut least, mut second) = ([0.0; STRIP], far, far);
        for (id, center) in centers.chunks_exact(strip.len()).enumerate() {
            let distances = self.to_center(simd, strip, center);
            for at in (0..STRIP).step_by(len) {
                let new: S::f64s = load(simd, &distances[at..]);
                let old: S::f64s = load(simd, &least[at..]);
                let own = S::f64s::splat(simd, f64::from(id as u32));
                let nearest = new.simd_lt(old).select(own, load(simd, &ids[at..]));
                let next = new.max(old).min(load::<S, S::f64s>(simd, &second[at..]));
                nearest.store_slice(&mut ids[at..at + len]);
                next.store_slice(&mut second[at..at + len]);
                new.min(old).store_slice(&mut least[at..at + len]);
            }
        }
        let mut labels = [0; STRIP];
        labels.iter_mut().zip(ids).for_each(|(label, id)| *label = id as i32);
        Nearest { labels, least, second }
    }
}

/// Each row's nearest centre, with ties to the lowest, and its distances to that and the next.
pub(crate) struct Nearest {
    pub(crate) labels: [i32; STRIP],
    pub(crate) least: Cells,
    pub(crate) second: Cells,
}

/// Four vectors of a strip's rows, and a centre.
struct Part<'a, S> {
    simd: S,
    strip: &'a [Cells],
    first: usize,
    center: &'a [f64],
    factors: &'a [f64],
}

impl<S: Simd> Part<'_, S> {
    #[inline(always)]
    fn cells(&self, column: usize) -> [S::f64s; 4] {
        let (simd, len) = (self.simd, S::f64s::LEN);
        let cells = &self.strip[column][self.first..][..4 * len];
        [
            load(simd, cells),
            load(simd, &cells[len..]),
            load(simd, &cells[2 * len..]),
            load(simd, &cells[3 * len..]),
        ]
    }

    /// A missing value, which is NaN, fails the comparison and gives 0.
    #[inline(always)]
    fn squares(&self, column: usize) -> [S::f64s; 4] {
        let (zero, mut squares) = (S::f64s::splat(self.simd, 0.0), self.cells(column));
        for value in &mut squares {
            let difference = (*value - self.center[column]) * self.factors[column];
            let square = difference * difference;
            *value = square.simd_gt(zero).select(square, zero);
        }
        squares
    }

    /// The sum over every eighth column from `lane`, plus that from `lane + 4`.
    #[inline(always)]
    fn two_lanes(&self, lane: usize, end: usize) -> [S::f64s; 4] {
        let (mut low, mut high) = (self.squares(lane), self.squares(lane + 4));
        for column in (lane + 8..end).step_by(8) {
            low = add::<S>(low, self.squares(column));
            high = add::<S>(high, self.squares(column + 4));
        }
        add::<S>(low, high)
    }
}

#[inline(always)]
fn add<S: Simd>(a: [S::f64s; 4], b: [S::f64s; 4]) -> [S::f64s; 4] {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::centers::squared_distance;
    use crate::kernel::{at_every_level, dispatch};
    use crate::rng::Rng;

    #[test]
    fn strips_have_the_bits_of_single_rows() {
        let rng = &mut Rng::new(0);
        for (n_numbers, n_categories) in [(0, 3), (5, 2), (8, 0), (27, 1)] {
            let terms = Terms { costs: vec![0.5; n_categories], ..Terms::euclidean(n_numbers) };
            let mut value = |at| if at < n_numbers { rng.uniform() } else { rng.below(3) as f64 };
            let center: Vec<f64> = (0..terms.dims()).map(&mut value).collect();
            let mut cell = |at, row| if (at + row) % 5 == 0 { f64::NAN } else { value(at) };
            let strip: Vec<Cells> =
                (0..terms.dims()).map(|at| std::array::from_fn(|row| cell(at, row))).collect();
            let expected: Cells = std::array::from_fn(|row| {
                let filled = |at: usize| Some(strip[at][row]).filter(|value| !value.is_nan());
                let row =
                    Vec::from_iter((0..terms.dims()).map(|at| filled(at).unwrap_or(center[at])));
                let differing = (n_numbers..terms.dims()).filter(|&at| row[at] != center[at]);
                let squares = squared_distance(&row[..n_numbers], &center[..n_numbers]);
                differing.fold(squares, |total, _| total + 0.5)
            });
            at_every_level(|| {
                assert_eq!(dispatch!(simd => terms.to_center(simd, &strip, &center)), expected);
            });
        }
    }
}
