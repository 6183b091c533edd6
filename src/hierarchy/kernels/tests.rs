use super::*;
use crate::kernel::{BLOCK, Norm, Panel, at_every_level, dispatch, first_least, first_least_sum};
use crate::quantize::{BlockTerms, Precision, Quantizer};
use crate::rng::Rng;

const NORMS: [Norm; 3] = [Norm::Squared, Norm::Sum, Norm::Largest];

/// Small whole numbers, so that sums are exact and ties are common.
fn whole_numbers(len: usize, seed: u64) -> Vec<f64> {
    let mut rng = Rng::new(seed);
    (0..len).map(|_| rng.below(40) as f64).collect()
}

fn key(norm: Norm, a: &[f64], b: &[f64]) -> f64 {
    norm.of(a.iter().zip(b).map(|(a, b)| a - b))
}

fn panel_of(points: &[f64], dims: usize) -> Panel<f64> {
    let mut panel = Panel::zeros(points.len() / dims, dims);
    points.chunks(dims).enumerate().for_each(|(lane, point)| panel.set(lane, point));
    panel
}

#[test]
fn minima_skip_hidden_values() {
    at_every_level(|| {
        for len in [2, 15, 16, 33, 257, 1000] {
            let values = whole_numbers(len, len as u64);
            let masks: Vec<f64> = (0..len).map(|at| [f64::INFINITY, 0.0, 0.0][at % 3]).collect();
            let mut shown: Vec<usize> = (0..len).filter(|at| at % 3 != 0).collect();
            shown.sort_by_key(|&at| values[at] as u32);
            assert_eq!(first_least_sum([&values, &masks]), (shown[0], values[shown[0]]));
            let first = (0..len).min_by_key(|&at| values[at] as u32).unwrap();
            assert_eq!(first_least(&values), (first, values[first]));
            assert_eq!(lowest_few(&values, &masks, 7), shown[..shown.len().min(7)]);
        }
    });
}

#[test]
fn leaf_scores_match_the_formula_and_boxes_bound_them() {
    at_every_level(|| {
        for (norm, dims) in NORMS.into_iter().flat_map(|norm| [(norm, 1), (norm, 5)]) {
            let (center, values) = (whole_numbers(dims, 1), whole_numbers((dims + 2) * LEAF, 2));
            let leaf = values.as_chunks::<LEAF>().0;
            let probe = Probe { center: &center, spread: 3.0, weight: 0.5 };
            let scores = dispatch!(simd => leaf_scores(simd, norm, probe, leaf));
            for (lane, &score) in scores.iter().enumerate() {
                let point: Vec<f64> = leaf.iter().map(|column| column[lane]).collect();
                let sum = key(norm, &center, &point) + point[dims] + 3.0;
                assert_eq!(score, sum / (point[dims + 1] + 0.5));
                let bounds = [&point[..=dims], &point[..dims], &point[dims + 1..]].concat();
                assert_eq!(probe.box_score(norm, &bounds), score);
            }
            let lowest = (0..LEAF).min_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap();
            let within = |limit| dispatch!(simd => lowest_within(simd, &scores, limit));
            assert_eq!(within(scores[lowest]), Some(lowest));
            assert_eq!(within(scores[lowest].next_down()), None);
        }
    });
}

#[test]
fn taking_the_lowest_score_ends_even_among_nans() {
    at_every_level(|| {
        for (lane, limit) in (0..LEAF).zip([f64::MAX, f64::INFINITY].into_iter().cycle()) {
            let mut scores = [f64::INFINITY; LEAF];
            (scores[lane], scores[LEAF - 1 - lane], scores[(lane + 4) % LEAF]) =
                (1.0, f64::NAN, f64::NAN);
            let found = dispatch!(simd => lowest_within(simd, &scores, limit));
            assert!(found.is_none_or(|lane| scores[lane] == 1.0));
            assert_eq!(dispatch!(simd => lowest_within(simd, &[f64::INFINITY; LEAF], limit)), None);
        }
    });
}

#[test]
fn split_keys_add_the_corrections() {
    at_every_level(|| {
        for dims in [1, 8, 21] {
            let [a, b] = [1, 2].map(|seed| whole_numbers(2 * dims, seed));
            let whole = |x: &[f64]| (0..dims).map(|k| x[k] + x[dims + k]).collect::<Vec<_>>();
            assert_eq!(split_key(&a, &b), key(Norm::Squared, &whole(&a), &whole(&b)));
        }
    });
}

#[test]
fn a_scan_stops_at_the_block_in_reach() {
    at_every_level(|| {
        for &precision in Precision::ladder(5) {
            let frame = Quantizer { precision, origin: vec![0.0; 5], scale: 1.0, clamps: false };
            let round = |x: f64| {
                let mut words = vec![0; precision.words(5)];
                (frame.encode(&mut [x, 1.0, 0.0, 0.0, 0.0], &mut words), words)
            };
            let mut panel = Panel::zeros(3 * BLOCK, precision.words(5));
            let mut blocks =
                vec![QuantizedBlock { terms: BlockTerms::ZERO, weights: [1.5; BLOCK] }; 3];
            for place in 0..3 * BLOCK {
                let (terms, words) = round(if place == 100 { 3.0 } else { 9.0 });
                let words: Vec<u32> = words.iter().map(|&word| precision.for_block(word)).collect();
                panel.set(place, &words);
                blocks[place / BLOCK].terms.set(place % BLOCK, terms);
            }
            let (terms, words) = round(1.0);
            let probes = QuantizedProbes {
                words: vec![&words],
                terms: vec![terms],
                weights: vec![0.5],
                limits: vec![2.5],
            };
            let (mut range, mut hits) = (0..3, [(0, [0.0; BLOCK])]);
            let mut next = |hits: &mut [_]| {
                next_block_in_reach(precision, &probes, (&panel, &blocks, &mut range), hits)
            };
            assert_eq!((next(&mut hits), hits[0].0), (Some(1), 1 << 36));
            assert!((hits[0].1[36] - 4.0).abs() < 0.1);
            assert_eq!(next(&mut hits), None);
        }
    });
}

#[test]
fn folds_match_scalar_loops() {
    let (dims, weights) = (3, whole_numbers(11, 3));
    let (rows, points) = (whole_numbers(11 * dims, 1), whole_numbers(37 * dims, 2));
    let panel = panel_of(&points, dims);
    let double = |keys: &mut [f64]| keys.iter_mut().for_each(|key| *key *= 2.0);
    let sums = [(Norm::Squared, Fold::SumOfRoots), (Norm::Squared, Fold::SumOfConverted)];
    let others = NORMS.map(|norm| [(norm, Fold::LargestKey), (norm, Fold::SumOfKeys)]).concat();
    at_every_level(|| {
        for &(norm, fold) in sums.iter().chain(&others) {
            let mut totals = [0.0; BLOCK];
            fold_block((norm, fold), &double, (&rows, &weights), panel.block(0), &mut totals);
            for (point, total) in points.chunks(dims).zip(totals) {
                let keys = rows.chunks(dims).map(|row| key(norm, row, point)).zip(&weights);
                let expected = keys.fold(0.0, |total: f64, (key, weight)| match fold {
                    Fold::LargestKey => total.max(key),
                    Fold::SumOfKeys => total + weight * key,
                    Fold::SumOfRoots => total + weight * key.sqrt(),
                    Fold::SumOfConverted => total + weight * 2.0 * key,
                });
                assert!((total - expected).abs() <= 1e-13 * expected);
            }
        }
    });
}

#[test]
fn min_plus_sums_equal_plain_loops() {
    for len in [1, 9, 32, 150] {
        let (row, values) = (whole_numbers(len, 1), whole_numbers(len * STRIP, 2));
        let lines = values.as_chunks::<STRIP>().0;
        let least = |values: &mut dyn Iterator<Item = f64>| values.fold(f64::INFINITY, f64::min);
        let floors: Vec<f64> = lines.iter().map(|line| least(&mut line.iter().copied())).collect();
        let expected: [f64; STRIP] = std::array::from_fn(|lane| {
            least(&mut row.iter().zip(lines).map(|(value, line)| value + line[lane]))
        });
        let column: Vec<f64> = lines.iter().map(|line| line[3]).collect();
        at_every_level(|| {
            assert_eq!(dispatch!(simd => least_sum(simd, &row, &column)), expected[3]);
            assert_eq!(dispatch!(simd => least_sums(simd, &row, (lines, &floors), &[0])), expected);
        });
    }
}
