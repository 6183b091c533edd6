//! The bounds against scalar distances, on every instruction set.

use super::*;
use crate::kernel::at_every_level;
use crate::metric::all;
use crate::quantize::{Precision, Quantizer};
use crate::rng::Rng;

fn scalar_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
}

/// Checks all that an assignment claims, and returns how many rows it leaves in doubt.
fn check_block(rows: &[f64], centers: &[f64], dims: usize, is_short: bool) -> u32 {
    let mut quantizer = BlockQuantizer::new(Quantizer::around(rows, dims, Precision::Float32));
    quantizer.is_short = is_short;
    let unit = quantizer.base.scale;
    let (n_rows, ids) = (rows.len() / dims, all(centers.len() / dims));
    let mut words = vec![Lanes::default(); quantizer.width()];
    let scale = quantizer.encode_rows(rows, &all(n_rows), &mut Vec::new(), &mut words);
    let quantized = quantizer.encode_centers(centers);
    let pairs = Pairs {
        quantizer: &quantizer,
        words: &words,
        scale,
        centers: &quantized,
        ids: &ids,
        ahead: Default::default(),
    };
    let (mut estimates, mut assignment) =
        (vec![Lanes::default(); ids.len()], BlockAssignment::default());
    let mut gaps = vec![f32::INFINITY; ids.len()];
    pairs.estimate(&mut estimates);
    assignment.decide(pairs, &estimates, Some(&mut gaps));
    for (lane, row) in rows.chunks(dims).enumerate() {
        let distances: Vec<_> =
            centers.chunks(dims).map(|center| unit * scalar_distance(row, center)).collect();
        let (own, reach) =
            (distances[assignment.labels.0[lane] as usize], assignment.reaches.0[lane]);
        assert!(own <= reach.into());
        for (id, &distance) in distances.iter().enumerate() {
            let lead = f64::from(estimates[id].0[lane].sqrt() - reach);
            assert!(!(lead > 0.0 && distance - own < 0.99 * lead));
            assert!(gaps[id] == 0.0 || f64::from(gaps[id]) <= distance - own);
        }
        let n_as_near = distances.iter().filter(|&&distance| distance <= own).count();
        assert!(n_as_near == 1 || assignment.doubtful >> lane & 1 == 1);
    }
    (assignment.doubtful & crate::bits::lowest(n_rows)).count_ones()
}

fn each_shape(mut test: impl FnMut(&mut Rng, usize, usize, bool)) {
    at_every_level(|| {
        for (n_rows, dims) in [(1, 1), (64, 2), (37, 5), (64, 16), (63, 17), (64, 131)] {
            for is_short in [false, true] {
                test(&mut Rng::new(dims as u64), n_rows, dims, is_short);
            }
        }
    });
}

#[test]
fn ordinary_rows_are_nearly_all_settled() {
    each_shape(|rng, n_rows, dims, is_short| {
        let values: Vec<_> = (0..(n_rows + 9) * dims).map(|_| 1e6 + rng.uniform()).collect();
        let (centers, rows) = values.split_at(9 * dims);
        assert!(check_block(rows, centers, dims, is_short) <= 4);
    });
}

#[test]
fn bounds_hold_on_ties_and_extreme_values() {
    each_shape(|rng, n_rows, dims, is_short| {
        for far in [1.0, 1e-30, 1e3, 1e9, 1e15, 1e17, 1e90] {
            let mut values: Vec<_> =
                (0..(n_rows + 9) * dims).map(|_| rng.below(3) as f64).collect();
            for row in [2, 5, 9] {
                values[row * dims..][..dims].iter_mut().for_each(|value| *value *= far);
                let (centers, rows) = values.split_at(9 * dims);
                check_block(rows, centers, dims, is_short);
            }
        }
    });
}

#[test]
fn slices_match_scalar_loops() {
    each_shape(|rng, n_rows, dims, _| {
        let mut draw = || (0..dims).map(|_| rng.below(9) as f64).collect::<Vec<_>>();
        let (row, anchor, mut sums) = (draw(), draw(), vec![1.0; dims]);
        let squared = dispatch!(simd => add_offset(simd, &mut sums, &row, &anchor, 2.0));
        assert_eq!(squared.sqrt(), scalar_distance(&row, &anchor));
        assert_eq!(squared, squared_distance(&row, &anchor));
        assert!((0..dims).all(|at| sums[at] == 1.0 + 2.0 * (row[at] - anchor[at])));

        let mask = rng.next_u64() & crate::bits::lowest(n_rows);
        let marks: Vec<_> = (0..n_rows).map(|at| (mask >> at & 1) as u32).collect();
        assert_eq!(differing(&marks, &vec![0; n_rows]), mask);

        let (mut gaps, mut drifts, mut closed) = ([3.0; 32], [0.0; 32], Vec::new());
        (drifts[1], drifts[20], drifts[31]) = (2.0, f32::INFINITY, f32::NEG_INFINITY);
        narrow_gaps(&mut gaps, &drifts, 1.0, &mut closed);
        assert_eq!(closed, [1, 20]);
        assert!(gaps[0] > 1.999 && gaps[0] <= 2.0);
    });
}

/// Loads vectors as they are, the first of the centres being zero, and returns all distances.
fn residual_distances(rows: &[f32], centers: &[f32], dims: usize) -> Vec<f32> {
    let (n_rows, k) = (rows.len() / dims, centers.len() / dims);
    let mut residuals = residuals::Residuals::new(dims);
    let mut panel = residuals.panel(k);
    let copy = |from: &[f32], at: usize, out: &mut [f32]| {
        out[..dims].copy_from_slice(&from[at * dims..][..dims]);
    };
    residuals.load_panel(&mut panel, k, |at, out| copy(centers, at, out));
    residuals.load(n_rows, |at, out| copy(rows, at, out));
    let mut distances = vec![0.0; n_rows * k.next_multiple_of(PADDING)];
    residuals.distances(n_rows, &panel, &[], &mut distances);
    distances
}

#[test]
fn residuals_are_close_and_choose_the_cheapest_cluster() {
    each_shape(|rng, n_rows, dims, is_spherical| {
        let (k, curvature) = (37, if is_spherical { 1e-3 } else { 0.0 });
        let mut draw = |count| (0..count).map(|_| rng.uniform() as f32 - 0.3).collect::<Vec<_>>();
        let (rows, mut centers) = (draw(n_rows * dims), draw(k * dims));
        centers[..dims].fill(0.0);
        // Equal vectors make the largest products.
        centers[dims..2 * dims].copy_from_slice(&rows[..dims]);
        let inverse_masses: Vec<f32> = (0..k).map(|id| 1.0 / (1 + id % 5) as f32).collect();
        let mut candidates = transfers::Candidates::default();
        candidates.set(inverse_masses.iter().copied(), curvature);
        let distances = residual_distances(&rows, &centers, dims);
        for (row, found) in rows.chunks(dims).zip(distances.chunks(candidates.stride())) {
            for (center, found) in centers.chunks(dims).zip(found) {
                let exact: f32 = row.iter().zip(center).map(|(a, b)| (a - b) * (a - b)).sum();
                let norms: f32 = row.iter().chain(center).map(|value| value * value).sum();
                assert!((found - exact).abs() <= 0.015 * norms);
            }
            let cost = |id: usize| {
                transfers::added_cost(found[id].max(0.0), 2.0 * inverse_masses[id], curvature)
            };
            let least = (1..k).map(cost).fold(f32::INFINITY, f32::min);
            let (id, added) = dispatch!(simd => candidates.cheapest(simd, found, 2.0)).unwrap();
            assert!(id > 0 && cost(id) <= 1.0001 * least);
            assert!((added - least).abs() <= 1e-4 * least + 1e-30);
        }
    });
}

#[test]
fn distances_abreast_have_the_bits_of_single_ones() {
    at_every_level(|| {
        let mut rng = Rng::new(0);
        for dims in 1..40 {
            let [row, a, b] = [(); 3].map(|()| Vec::from_iter((0..dims).map(|_| rng.uniform())));
            let found = crate::kernel::dispatch!(simd => squared_distances(simd, &row, [&a, &b]));
            assert_eq!(found, [squared_distance(&row, &a), squared_distance(&row, &b)]);
        }
    });
}

#[test]
fn float32_rows_give_the_words_of_their_float64_copies() {
    each_shape(|rng, _, dims, is_short| {
        for unit in [1e-30, 1.0, 1e30] {
            let singles: Vec<f32> =
                (0..BLOCK * dims).map(|_| (unit * (5.0 + rng.uniform())) as f32).collect();
            let doubles: Vec<f64> = singles.iter().map(|&value| value.into()).collect();
            let mut quantizer =
                BlockQuantizer::new(Quantizer::around(&doubles, dims, Precision::Float32));
            quantizer.is_short = is_short;
            let [mut found, mut expected] =
                [(); 2].map(|()| vec![Lanes::default(); quantizer.width()]);
            quantizer.encode_rows(&singles, &all(BLOCK), &mut Vec::new(), &mut found);
            quantizer.encode_rows(&doubles, &all(BLOCK), &mut Vec::new(), &mut expected);
            assert_eq!(Lanes::flatten(&found), Lanes::flatten(&expected));
        }
    });
}
