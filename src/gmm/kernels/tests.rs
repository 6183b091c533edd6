//! The kernels against scalar loops, at every instruction set and at awkward sizes.

use super::*;
use crate::kernel::at_every_level;
use crate::kernel::strip::{Line, lines};
use crate::run::Run;
use crate::soft::tests::{assert_close, each_case, strip, sum};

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
fn posteriors_match_scalar_loops() {
    each_case(|case| {
        let ((n, _, k), squares, weights) = (case.shape, case.measure(), case.weights.clone());
        let total = |row: usize| sum(k, |c| squares[c][row].exp());
        assert_eq!(lowest(&squares[0]), squares[0].iter().copied().fold(f64::INFINITY, f64::min));
        let likelihood = posterior(&mut case.out, n, &weights, -700.0, &mut Line::default());
        case.assert_lines(|row, c| weights[row] * squares[c][row].exp() / total(row));
        assert_close(likelihood, sum(n, |row| weights[row] * total(row).ln()));
    });
}

#[test]
fn moments_match_scalar_loops() {
    each_case(|case| {
        let (n, d, k) = case.shape;
        // Components alternate between nearly all rows and a few, to take both ways through the sums.
        for c in 0..k {
            let least = if c % 2 == 0 { 0.6 } else { 1.45 };
            let weights: Vec<f64> = case.draw(n).iter().map(|v| (v - least).max(0.0)).collect();
            case.out[c].set_weights(Some(&weights), 0..n);
        }
        let weighted = |row: usize, c: usize, i| case.out[c][row] * case.deviation(row, c, i);
        let run = &Run::current();
        for full in [false, true] {
            let mut moments = MomentSums::new(&case.x, &case.centers, full, run);
            moments.add(&case.columns, (0, n), &case.out).unwrap();
            let [masses, deviations, products] = moments.take().unwrap();
            assert!(moments.take().unwrap().concat().iter().all(|&sum| sum == 0.0));
            let mut products = products.into_iter();
            for (c, i) in (0..k * d).map(|at| (at / d, at % d)) {
                assert_close(masses[c], case.out[c].iter().sum());
                assert_close(deviations[c * d + i], sum(n, |row| weighted(row, c, i)));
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
