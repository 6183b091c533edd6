//! Strips of awkward sizes, on which kernels are compared with scalar loops at every instruction set.

use super::kernels::{highest, squares_to_centers};
use crate::kernel::at_every_level;
use crate::kernel::strip::{Ahead, Columns, Line, lines, read_rows};
use crate::rng::Rng;
use crate::{Points, Rows};

/// A strip of rows, some centres, and a line for each centre.
pub(crate) struct Case {
    pub(crate) x: Rows<'static>,
    pub(crate) shape: (usize, usize, usize),
    pub(crate) columns: Vec<Line>,
    pub(crate) weights: Line,
    pub(crate) centers: Vec<f64>,
    pub(crate) out: Vec<Line>,
    rng: Rng,
}

impl Case {
    /// Fills `out` with squared distances, and returns them.
    pub(crate) fn measure(&mut self) -> Vec<Line> {
        squares_to_centers(strip(&self.columns, self.shape.0), &self.centers, &mut self.out);
        self.out.clone()
    }

    pub(crate) fn draw(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| 0.5 + self.rng.uniform()).collect()
    }

    pub(crate) fn deviation(&self, row: usize, c: usize, j: usize) -> f64 {
        self.x.get(row, j) - self.centers[c * self.shape.1 + j]
    }

    pub(crate) fn assert_lines(&self, expected: impl Fn(usize, usize) -> f64) {
        for (c, line) in self.out.iter().enumerate() {
            (0..self.shape.0).for_each(|row| assert_close(line[row], expected(row, c)));
        }
    }
}

pub(crate) fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-11 * (1.0 + expected.abs()), "{found} for {expected}");
}

pub(crate) fn strip(lines: &[Line], len: usize) -> Columns<'_> {
    Columns { lines, len, ahead: Ahead::default() }
}

pub(crate) fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

pub(crate) fn each_case(test: impl Fn(&mut Case)) {
    let shapes = [
        (1, 1, 1),
        (33, 2, 5),
        (128, 3, 4),
        (7, 4, 2),
        (127, 5, 3),
        (128, 6, 12),
        (90, 7, 3),
        (128, 8, 9),
        (70, 14, 9),
        (100, 35, 2),
    ];
    at_every_level(|| {
        for (n, d, k) in shapes {
            let mut rng = Rng::new(d as u64);
            let mut draw = |count| (0..count).map(|_| 2.0 * rng.uniform()).collect::<Vec<_>>();
            let (values, centers) = (draw(n * d), draw(k * d));
            let x: Rows = match d % 2 {
                0 => Points::new(values, n, d).into(),
                _ => Points::new(values.iter().map(|&v| v as f32).collect::<Vec<_>>(), n, d).into(),
            };
            let (mut columns, mut weights) = (lines(d), Line::default());
            read_rows(&x, 0..n, &mut columns);
            weights.set_weights(Some(&draw(n)), 0..n);
            test(&mut Case { x, shape: (n, d, k), columns, weights, centers, out: lines(k), rng });
        }
    });
}

#[test]
fn distances_and_labels_match_scalar_loops() {
    each_case(|case| {
        let ((n, d, _), squares) = (case.shape, case.measure());
        case.assert_lines(|row, c| sum(d, |j| case.deviation(row, c, j).powi(2)));
        let mut labels = vec![0; n];
        highest(&squares, -1.0, &mut labels);
        for (row, &label) in labels.iter().enumerate() {
            assert!(squares.iter().all(|line| line[row] >= squares[label as usize][row]));
        }
    });
}
