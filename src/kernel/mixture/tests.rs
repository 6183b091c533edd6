//! The kernels against scalar loops, at every instruction set and at awkward sizes.

use super::*;
use crate::kernel::{at_every_level, fuzzy};
use crate::rng::Rng;
use crate::{Points, Rows};

/// A strip of rows, some centres, and a line for each centre.
struct Case {
    x: Rows<'static>,
    shape: (usize, usize, usize),
    columns: Vec<Line>,
    weights: Line,
    centers: Vec<f64>,
    out: Vec<Line>,
    rng: Rng,
}

impl Case {
    fn draw(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| 0.5 + self.rng.uniform()).collect()
    }

    fn deviation(&self, row: usize, c: usize, j: usize) -> f64 {
        self.x.get(row, j) - self.centers[c * self.shape.1 + j]
    }

    fn assert_lines(&self, expected: impl Fn(usize, usize) -> f64) {
        for (c, line) in self.out.iter().enumerate() {
            (0..self.shape.0).for_each(|row| assert_close(line[row], expected(row, c)));
        }
    }
}

fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-11 * (1.0 + expected.abs()), "{found} for {expected}");
}

fn strip(lines: &[Line], len: usize) -> Columns<'_> {
    Columns { lines, len, ahead: Ahead::default() }
}

fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

fn each_case(test: impl Fn(&mut Case)) {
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
fn scores_match_scalar_loops() {
    each_case(|case| {
        let (n, d, k) = case.shape;
        let (heights, scales, mut factor) = (case.draw(k), case.draw(k * d), case.draw(d * d));
        let peaks = Peaks { means: &case.centers, heights: &heights };
        diagonal_scores(strip(&case.columns, n), peaks, &scales, &mut case.out);
        case.assert_lines(|row, c| {
            heights[c] - sum(d, |j| case.deviation(row, c, j).powi(2) * scales[c * d + j]) / 2.0
        });
        spherical_scores(strip(&case.columns, n), peaks, &scales[..k], &mut case.out);
        case.assert_lines(|row, c| {
            heights[c] - sum(d, |j| case.deviation(row, c, j).powi(2) * scales[c]) / 2.0
        });

        (0..d).for_each(|i| factor[i * d..][i + 1..d].fill(0.0));
        let (mut packed, mut white) = (Vec::new(), lines(d));
        (0..k).for_each(|_| pack_factor(&factor, d, &mut packed));
        full_scores(strip(&case.columns, n), peaks, &packed, &mut case.out);
        let product = |row, c, i| sum(d, |j| factor[i * d + j] * case.deviation(row, c, j));
        case.assert_lines(|row, c| heights[c] - sum(d, |i| product(row, c, i).powi(2)) / 2.0);
        whiten(strip(&case.columns, n), &case.centers[..d], &packed, &mut white);
        (0..d).for_each(|i| assert_close(white[i][n - 1], product(n - 1, 0, i)));
    });
}

#[test]
fn posteriors_and_memberships_match_scalar_loops() {
    each_case(|case| {
        let (n, d, k) = case.shape;
        fuzzy::squares_to_centers(strip(&case.columns, n), &case.centers, &mut case.out);
        case.assert_lines(|row, c| sum(d, |j| case.deviation(row, c, j).powi(2)));
        let (squares, weights) = (case.out.clone(), case.weights.clone());
        let mut labels = vec![0; n];
        highest(&squares, -1.0, &mut labels);
        for (row, &label) in labels.iter().enumerate() {
            assert!(squares.iter().all(|line| line[row] >= squares[label as usize][row]));
        }

        let total = |row: usize| sum(k, |c| squares[c][row].exp());
        let likelihood = posterior(&mut case.out, n, &weights, -700.0, &mut Line::default());
        case.assert_lines(|row, c| weights[row] * squares[c][row].exp() / total(row));
        assert_close(likelihood, sum(n, |row| weights[row] * total(row).ln()));

        for m in [1.3, 2.0] {
            let closeness = |row: usize, c: usize| squares[c][row].powf(1.0 / (1.0 - m));
            let membership = |row, c| closeness(row, c) / sum(k, |c| closeness(row, c));
            let pull = |row: usize, c| weights[row] * membership(row, c).powf(m);
            let cost = |c: usize| sum(n, |row| pull(row, c) * squares[c][row]);
            case.out = squares.clone();
            assert_close(
                fuzzy::memberships(&mut case.out, n, &weights, m, &mut lines(k))[0],
                sum(k, cost),
            );
            case.assert_lines(membership);
            case.out = squares.clone();
            let mut totals = vec![[[0.0; 8]; 2]; k];
            fuzzy::pulls(&mut case.out, n, &weights, m, &mut lines(k), &mut totals);
            case.assert_lines(pull);
            assert_close(totals[0][0].iter().sum(), sum(n, |row| pull(row, 0)));
            assert_close(totals[0][1].iter().sum(), cost(0));
        }
    });
}

#[test]
fn moments_match_scalar_loops() {
    each_case(|case| {
        let (n, d, k) = case.shape;
        // Components alternate between nearly all rows and a few, to take both ways through a tally.
        for c in 0..k {
            let least = if c % 2 == 0 { 0.6 } else { 1.45 };
            let shares: Vec<f64> = case.draw(n).iter().map(|v| (v - least).max(0.0)).collect();
            case.out[c].set_weights(Some(&shares), 0..n);
        }
        let weighted = |row: usize, c: usize, i| case.out[c][row] * case.deviation(row, c, i);
        let mut plain = vec![0.0; k * d];
        add_deviations(&case.columns, n, &case.out, &case.centers, &mut plain);
        for full in [false, true] {
            let mut tally = Tally::new(&case.x, &case.centers, full);
            tally.add(&case.columns, (0, n), &case.out);
            let [masses, deviations, products] = tally.take();
            assert!(tally.take().concat().iter().all(|&sum| sum == 0.0));
            let mut products = products.into_iter();
            for (c, i) in (0..k * d).map(|at| (at / d, at % d)) {
                assert_close(masses[c], case.out[c].iter().sum());
                assert_close(deviations[c * d + i], sum(n, |row| weighted(row, c, i)));
                assert_close(plain[c * d + i], deviations[c * d + i]);
                for j in if full { 0 } else { i }..=i {
                    let product = sum(n, |row| weighted(row, c, i) * case.deviation(row, c, j));
                    assert_close(products.next().unwrap(), product);
                }
            }
        }
    });
}

#[test]
fn factors_multiply_back() {
    at_every_level(|| {
        let d = 19;
        let entry = |i: usize, j: usize| 0.8f64.powi(i.abs_diff(j) as i32);
        let (mut lower, mut inverse) = (vec![0.0; d * d], vec![0.0; d * d]);
        for i in 0..d {
            assert!(
                cholesky_row(&(0..d).map(|j| entry(i, j)).collect::<Vec<_>>(), i, &mut lower) > 0.0
            );
            inverse_row(&lower[i * d..][..d], i, &mut inverse);
        }
        for (i, j) in (0..d * d).map(|at| (at / d, at % d)) {
            assert_close(sum(d, |l| lower[i * d + l] * lower[j * d + l]), entry(i, j));
            assert_close(sum(d, |l| inverse[i * d + l] * lower[l * d + j]), f64::from(i == j));
        }
    });
}
