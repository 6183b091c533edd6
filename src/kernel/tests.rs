//! The shared kernels against scalar loops, at every level and at awkward sizes.

use super::norm::is_squared_within;
use super::products::keys_from_products;
use super::slices::partition_column;
use super::{BLOCK, Bounds, Norm, PADDING, Panel, at_every_level, dispatch, extent};
use super::{largest_magnitude, mark_below, sums};
use crate::bits;
use crate::quantize::{BlockTerms, Precision, Quantizer};
use crate::rng::Rng;

const NORMS: [Norm; 3] = [Norm::Squared, Norm::Sum, Norm::Largest];
/// Rows, points and coordinates.
const SHAPES: [(usize, usize, usize); 7] =
    [(1, 1, 1), (3, 7, 2), (4, 9, 3), (5, 17, 5), (9, 33, 17), (13, 63, 70), (64, 64, 8)];

fn random(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| 4.0 * rng.uniform() - 2.0).collect()
}

fn pack<T: Copy + Default>(points: &[T], dims: usize) -> Panel<T> {
    let mut panel = Panel::zeros(points.len() / dims, dims);
    points.chunks(dims).enumerate().for_each(|(at, point)| panel.set(at, point));
    panel
}

fn scalar_key(norm: Norm, a: &[f64], b: &[f64]) -> f64 {
    let mut key = 0.0;
    for (a, b) in a.iter().zip(b) {
        key = match norm {
            Norm::Squared => key + (a - b) * (a - b),
            Norm::Sum => key + (a - b).abs(),
            Norm::Largest => (a - b).abs().max(key),
        };
    }
    key
}

#[test]
fn tiles_equal_the_scalar_key_bit_for_bit() {
    at_every_level(|| {
        let rng = &mut Rng::new(1);
        for (norm, (n_rows, width, dims)) in NORMS.into_iter().flat_map(|n| SHAPES.map(|s| (n, s)))
        {
            let (rows, points) = (random(rng, n_rows * dims), random(rng, width * dims));
            let panel = pack(&points, dims);
            let key = |i: usize, j: usize| {
                scalar_key(norm, &rows[i * dims..][..dims], &points[j * dims..])
            };
            let (mut keys, mut masks) = (vec![-1.0; n_rows * width], [0; BLOCK]);
            let (chosen, limit) = (rng.next_u64() & bits::lowest(n_rows) | 1, key(0, 0));
            norm.fill(&rows, panel.block(0), &mut keys, width);
            norm.within(&rows, chosen, panel.block(0), limit, &mut masks);
            assert!((0..keys.len()).all(|at| keys[at] == key(at / width, at % width)));
            for i in bits::ones(chosen) {
                assert_eq!(masks[i], bits::retain(bits::lowest(width), |j| key(i, j) <= limit));
            }
        }
    });
}

#[test]
fn box_tests_measure_to_the_nearest_spot_and_the_farthest_corner() {
    at_every_level(|| {
        let rng = &mut Rng::new(2);
        for (norm, (_, width, dims)) in NORMS.into_iter().flat_map(|n| SHAPES.map(|s| (n, s))) {
            let (points, low) = (random(rng, width * dims), random(rng, dims));
            let high: Vec<f64> = low.iter().map(|low| low + rng.uniform()).collect();
            let key_to = |j: usize, pick: fn(f64, f64, f64) -> f64| {
                let point = &points[j * dims..][..dims];
                let spot: Vec<f64> = (0..dims).map(|k| pick(point[k], low[k], high[k])).collect();
                scalar_key(norm, point, &spot)
            };
            let near = |j| key_to(j, f64::clamp);
            let far = |j| key_to(j, |x, low, high| if x - low > high - x { low } else { high });
            let (panel, all) = (pack(&points, dims), bits::lowest(width));
            let (block, bounds) = (panel.block(0), Bounds { low: &low, high: &high });
            assert_eq!(
                norm.reaching(block, bounds, near(0)),
                bits::retain(all, |j| near(j) <= near(0))
            );
            assert_eq!(
                norm.covering(block, bounds, far(0)),
                bits::retain(all, |j| far(j) <= far(0))
            );
        }
    });
}

#[test]
fn a_close_call_is_settled_by_the_scalar_key() {
    at_every_level(|| {
        let rng = &mut Rng::new(3);
        for dims in 1..100 {
            let (a, b) = (random(rng, dims), random(rng, dims));
            let key = scalar_key(Norm::Squared, &a, &b);
            assert!(is_squared_within(&a, &b, key) && !is_squared_within(&a, &b, key.next_down()));
        }
    });
}

/// Each row's candidates within its own distance to point `i % width`, and the true answers.
fn filter(precision: Precision, rows: &[f64], points: &[f64], dims: usize) -> Vec<(u64, u64)> {
    let (quantizer, n_words) = (Quantizer::around(points, dims, precision), precision.words(dims));
    let round = |values: &[f64]| {
        let mut words = vec![0; values.len() / dims * n_words];
        let rounded = values.chunks(dims).zip(words.chunks_mut(n_words));
        let terms: Vec<_> =
            rounded.map(|(row, words)| quantizer.encode(&mut row.to_vec(), words)).collect();
        (words, terms)
    };
    let ((row_words, row_terms), (words, terms)) = (round(rows), round(points));
    let words: Vec<u32> = words.into_iter().map(|word| precision.for_block(word)).collect();
    let (panel, mut block_terms, width) = (pack(&words, n_words), BlockTerms::ZERO, terms.len());
    terms.into_iter().enumerate().for_each(|(lane, terms)| block_terms.set(lane, terms));
    let key = |i: usize, j: usize| {
        scalar_key(Norm::Squared, &rows[i * dims..][..dims], &points[j * dims..])
    };
    let radii: Vec<f64> = (0..row_terms.len()).map(|i| key(i, i % width).sqrt()).collect();
    let mut masks = Vec::new();
    for ((words, terms), radii) in
        row_words.chunks(BLOCK * n_words).zip(row_terms.chunks(BLOCK)).zip(radii.chunks(BLOCK))
    {
        let block = (panel.block(0), &block_terms);
        let found = super::quantized::candidates(
            precision,
            (words, terms),
            &quantizer.radii(radii),
            block,
            None,
        );
        masks.extend(&found[..terms.len()]);
    }
    let truth = |i| bits::retain(bits::lowest(width), |j| key(i, j) <= key(i, i % width));
    masks.into_iter().enumerate().map(|(i, mask)| (mask, truth(i))).collect()
}

#[test]
fn the_filter_never_loses_a_pair() {
    let distortions: [fn(usize, f64) -> f64; 6] = [
        |_, x| x,
        |_, x| 1.7e9 + x,
        |_, x| 1e-90 * x,
        |_, x| x.round(),
        |at, x| if at % 53 == 0 { 1e60 * x } else { x },
        |at, x| (at % 3) as f64 * 1e4 + 1e-4 * x,
    ];
    at_every_level(|| {
        let rng = &mut Rng::new(4);
        for ((n_rows, width, dims), distort) in
            SHAPES.into_iter().flat_map(|s| distortions.map(|d| (s, d)))
        {
            let mut draw = |len| -> Vec<f64> {
                random(rng, len * dims)
                    .into_iter()
                    .enumerate()
                    .map(|(at, x)| distort(at, x))
                    .collect()
            };
            let (rows, points) = (draw(n_rows), draw(width));
            for &precision in Precision::ladder(dims) {
                assert!(
                    filter(precision, &rows, &points, dims)
                        .iter()
                        .all(|(found, truth)| truth & !found == 0)
                );
            }
        }
    });
}

#[test]
fn the_filter_rules_out_most_far_pairs() {
    at_every_level(|| {
        let rng = &mut Rng::new(5);
        let (rows, points) = (random(rng, 70 * 24), random(rng, 64 * 24));
        for &precision in Precision::ladder(24) {
            let masks = filter(precision, &rows, &points, 24);
            let vain: u32 = masks.iter().map(|(found, truth)| (found & !truth).count_ones()).sum();
            assert!(vain < 70 * 64 / 20, "{precision:?} let {vain} pairs through in vain");
        }
    });
}

#[test]
fn sweeps_agree_with_iterators() {
    at_every_level(|| {
        let rng = &mut Rng::new(6);
        for len in [1, 2, 7, 8, 9, 63, 64, 65, 200] {
            let mut values = random(rng, len);
            let fold = |pick| values.iter().copied().reduce(pick).unwrap();
            let (low, high) = (fold(f64::min as fn(f64, f64) -> f64), fold(f64::max));
            assert_eq!(dispatch!(simd => extent(simd, &values)), (low, high));
            assert_eq!(largest_magnitude(&values), high.max(-low));

            let (mut marks, pivot) = (vec![0; len.div_ceil(BLOCK)], values[0]);
            let (below, rest): (Vec<f64>, _) = values.iter().partition(|&&value| value < pivot);
            assert_eq!(
                dispatch!(simd => mark_below(simd, &values, pivot, &mut marks)),
                below.len()
            );
            partition_column(&mut values, &marks, &mut vec![0.0; rest.len() + PADDING]);
            assert_eq!(values, [below, rest].concat());

            values[len / 2] = -f64::NAN;
            assert!(largest_magnitude(&values).is_nan());
        }
    });
}

#[test]
fn products_give_keys_and_mark_the_small_ones() {
    let (dims, width) = (801, 37);
    let points: Vec<f64> =
        random(&mut Rng::new(7), width * dims).iter().map(|x| (9.0 * x).round()).collect();
    let (rows, panel) = (&points[..5 * dims], pack(&points, dims));
    let key = |a, b| scalar_key(Norm::Squared, a, b);
    let mut norms: Vec<f64> = points.chunks(dims).map(|point| key(point, &[0.0; 801])).collect();
    norms.resize(BLOCK, 0.0);
    at_every_level(|| {
        let (mut keys, mut inexact) = (vec![0.0; 5 * width], [0; 5]);
        let lanes = (panel.block(0), &norms[..]);
        keys_from_products((rows, &norms[..5]), lanes, (&mut keys, width), &mut inexact);
        let pairs = rows.chunks(dims).flat_map(|row| points.chunks(dims).map(move |p| (row, p)));
        assert!(pairs.map(|(row, point)| key(row, point)).eq(keys));
        assert_eq!(inexact, [1, 2, 4, 8, 16]);
    });
}

#[test]
fn sums_cover_every_length() {
    let values: Vec<f64> = (0..70).map(f64::from).collect();
    at_every_level(|| {
        for values in (0..=70).map(|len| &values[..len]) {
            assert_eq!(dispatch!(simd => sums::sum(simd, values)), values.iter().sum::<f64>());
            let squares: f64 = values.iter().map(|value| value * value).sum();
            assert_eq!(dispatch!(simd => sums::sum_of_squares(simd, values)), squares);
        }
    });
}

#[test]
fn integer_sums_hold_the_longest_rows_that_align() {
    at_every_level(|| {
        for dims in [12, 13, 64, 383, 2048] {
            // Each pattern, its opposite, and a crowd that keeps the quantizer's centre at the origin.
            let patterns: [fn(usize) -> f64; 3] =
                [|_| 1.0, |k| f64::from(k % 4 < 2), |k| 1.0 + (k % 7) as f64];
            let mut rows = vec![0.0; 21 * dims];
            for (pattern, sign) in patterns.into_iter().flat_map(|p| [(p, 1.0), (p, -1.0)]) {
                rows.extend((0..dims).map(|k| sign * pattern(k)));
            }
            for &precision in Precision::ladder(dims) {
                let masks = filter(precision, &rows, &rows, dims);
                assert!(
                    masks.iter().all(|(found, truth)| found == truth),
                    "{precision:?} in {dims}"
                );
            }
        }
    });
}
