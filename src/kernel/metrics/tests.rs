use super::fields::Fields;
use super::gower::{self, Term};
use super::{arc, mirror};
use crate::Float;
use crate::kernel::{Panel, at_every_level};

/// Scrambled bits that depend only on `index`.
fn noise(index: usize) -> u64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(31)
}

fn panel_of<T: Copy + Default>(values: &[T], dims: usize) -> Panel<T> {
    let mut panel = Panel::zeros(values.len() / dims, dims);
    values.chunks(dims).enumerate().for_each(|(point, values)| panel.set(point, values));
    panel
}

#[test]
fn half_angle_is_accurate_and_never_falls() {
    for step in 0..=40_000 {
        let key = f64::from(step) / 10_000.0;
        let expected = (0.5 * key.sqrt()).asin();
        assert!((arc::half_angle(key) - expected).abs() <= 1e-15 * expected, "{key}");
    }
    for start in [1e-9, 0.3, 1.0 - 1e-13, 2.5, 4.0 - 1e-13] {
        let keys = std::iter::successors(Some(start), |key: &f64| Some(key.next_up()));
        assert!(keys.take(5000).map(arc::half_angle).is_sorted(), "{start}");
    }
}

#[test]
fn fields_count_the_columns_that_differ() {
    for width in [1, 2, 3, 7, 21, 64] {
        let (fields, dims, n) = (Fields::new(width), 3, 45);
        let words: Vec<u64> =
            (0..n * dims).map(|at| noise(at) & noise(at + 999) & noise(at % 2)).collect();
        let field = |word: u64, field: usize| word >> (field * width) << (64 - width);
        let differing = |(&a, &b): (&u64, &u64)| {
            (0..fields.per_word()).filter(|&at| field(a, at) != field(b, at)).count() as f64
        };
        at_every_level(|| {
            let mut out = vec![0.0; n * n];
            fields.fill(&words, panel_of(&words, dims).block(0), &mut out, n);
            for (at, &count) in out.iter().enumerate() {
                let [a, b] = [at / n, at % n].map(|row| &words[row * dims..][..dims]);
                assert_eq!(count, a.iter().zip(b).map(differing).sum::<f64>());
                assert_eq!(count, fields.count(a, b));
            }
        });
    }
}

#[test]
fn gower_tiles_equal_the_scalar_distance() {
    for (has_gaps, n) in [(false, 61), (true, 61), (true, 3), (false, 33)] {
        let floor = f64::NEG_INFINITY;
        let terms = [
            Term { slope: 0.13, weight: 0.3, floor },
            Term { slope: f64::MAX, weight: 1.0, floor },
            Term { slope: 0.7, weight: 0.7, floor: if has_gaps { 0.0 } else { floor } },
        ];
        let cell = |at| match noise(at) % 5 {
            4 if has_gaps => f64::NAN,
            value => value as f64,
        };
        let rows: Vec<f64> = (0..3 * n).map(cell).collect();
        at_every_level(|| {
            let mut out = vec![0.0; n * n];
            gower::fill(&terms, has_gaps, &rows, panel_of(&rows, 3).block(0), &mut out, n);
            for (at, &found) in out.iter().enumerate() {
                let pairs = (0..3).map(|k| (rows[at / n * 3 + k], rows[at % n * 3 + k]));
                assert_eq!(found, gower::distance(&terms, pairs));
            }
        });
    }
}

#[test]
fn mirror_sees_a_fault_in_any_cell() {
    fn check<T: Float>() {
        let n = 51;
        let entry = |i: usize, j: usize| (noise(i.min(j) * n + i.max(j)) % 999) as f64;
        let mut values: Vec<T> = (0..n * n).map(|at| T::from_f64(entry(at / n, at % n))).collect();
        let tolerance = mirror::Tolerance { relative: 1e-5, absolute: 0.0, least: 0.0, most: 1e30 };
        let mut spare = vec![T::default(); 16 * 32];
        let mut agrees = |x: &[T]| mirror::agrees((x, n), [0..16, 16..48], tolerance, &mut spare);
        assert!(agrees(&values));
        for (i, j) in (0..16).flat_map(|i| (16..48).map(move |j| (i, j))) {
            let (at, good) = ([i * n + j, j * n + i][j % 2], entry(i, j));
            for bad in [good + 1.0, f64::NAN, f64::INFINITY, -1.0] {
                values[at] = T::from_f64(bad);
                assert!(!agrees(&values));
            }
            values[at] = T::from_f64(good);
        }
    }
    at_every_level(check::<f32>);
    at_every_level(check::<f64>);
}
