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
fn screening_keeps_the_bits_of_the_scores_that_matter() {
    each_case(|case| {
        let (n, d, k) = case.shape;
        let (heights, mut factor, mut packed) = (case.draw(k), case.draw(d * d), Vec::new());
        (0..d).for_each(|i| factor[i * d..][i + 1..d].fill(0.0));
        (0..k).for_each(|_| pack_factor(&factor, d, &mut packed));
        let (peaks, mut all) = (Peaks { means: &case.centers, heights: &heights }, lines(k));
        full_scores(strip(&case.columns, n), peaks, &packed, &mut all);
        for floor in [-0.1, f64::NEG_INFINITY] {
            screened_scores(
                strip(&case.columns, n),
                peaks,
                (&packed, floor),
                &mut lines(d),
                &mut case.out,
            );
            for row in 0..n {
                let best = all.iter().map(|line| line[row]).fold(f64::NEG_INFINITY, f64::max);
                for (found, exact) in case.out.iter().zip(&all) {
                    assert!(found[row] == exact[row] || found[row].max(exact[row]) - best < floor);
                }
            }
        }
    });
}

/// Marginalising is checked by the chain rule: a Markov chain's observed cells are one too.
#[test]
fn gaps_leave_the_density_of_the_observed_cells() {
    use crate::{Covariance, GmmModel};
    use ndarray::{Array2, Array3};
    at_every_level(|| {
        let (n, d, k, mean) = (150, 11, 9, |c: usize| c as f64 / 4.0);
        let link = |rho: f64, i: usize, j: usize| rho.powi(i.abs_diff(j) as i32);
        let is_gap = |i: usize, j: usize| (i * i + 3 * j * i + j * j) % 13 < i % 9;
        let x = Array2::from_shape_fn((n, d), |(i, j)| {
            if is_gap(i, j) { f64::NAN } else { ((i * d + j) as f64).sin() }
        });
        let matrices = |rho| Array3::from_shape_fn((k, d, d), |(_, i, j)| link(rho, i, j));
        for (form, rho, covariances) in [
            (Covariance::Full, 0.6, matrices(0.6).into_dyn()),
            (Covariance::Tied, 0.6, matrices(0.6).index_axis_move(ndarray::Axis(0), 0).into_dyn()),
            (Covariance::Diag, 0.0, ndarray::ArrayD::ones(vec![k, d])),
            (Covariance::Spherical, 0.0, ndarray::ArrayD::ones(vec![k])),
        ] {
            let (weights, means) =
                (vec![1.0 / k as f64; k], Array2::from_shape_fn((k, d), |(c, _)| mean(c)));
            let model = GmmModel::new(form, &weights, means.view(), covariances.view()).unwrap();
            let scores = model.allow_missing().unwrap().score_samples(&x).unwrap();
            for (i, score) in scores.into_iter().enumerate() {
                let density = |c: usize| {
                    let mut before = None;
                    let factor = |j: usize| {
                        let (tie, earlier) = before
                            .replace(j)
                            .map_or((0.0, 0.0), |b| (link(rho, b, j), x[[i, b]] - mean(c)));
                        let (offset, variance) =
                            (x[[i, j]] - mean(c) - tie * earlier, 1.0 - tie * tie);
                        (-offset * offset / variance / 2.0).exp()
                            / (std::f64::consts::TAU * variance).sqrt()
                    };
                    weights[c] * (0..d).filter(|&j| !is_gap(i, j)).map(factor).product::<f64>()
                };
                assert!((score - sum(k, density).ln()).abs() < 1e-11);
            }
        }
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
