use super::fields::Fields;
use super::gower::{self, Term};
use super::ratios::{self, Exponent};
use super::{arc, dtw, mirror, power};
use crate::Float;
use crate::kernel::{BLOCK, Panel, at_every_level};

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
fn powers_are_accurate() {
    for (at, exponent) in (0..2000).zip([0.01, 0.5, 1.0 / 3.0, 2.5, 17.0].into_iter().cycle()) {
        let base = (noise(at) >> 40) as f64 / f64::from(1 << 22);
        let expected = base.powf(exponent);
        assert!((power::power(base, exponent) - expected).abs() <= 1e-13 * expected, "{base}");
    }
    assert_eq!((power::power(0.0, 0.01), power::power(1.0, 1e300)), (0.0, 1.0));
}

#[test]
fn pairwise_kernels_have_the_bits_of_plain_loops() {
    let (dims, n, p) = (7, 37, Exponent(2.5));
    let values: Vec<f64> = (0..n * dims).map(|at| (noise(at) % 19) as f64 / 3.0 - 3.0).collect();
    let (panel, rows) = (panel_of(&values, dims), &values[..5 * dims]);
    let check = |fill: &dyn Fn(&mut [f64]), plain: &dyn Fn(&[f64], &[f64]) -> f64| {
        let pairs = rows.chunks(dims).flat_map(|a| values.chunks(dims).map(move |b| (a, b)));
        let expected: Vec<f64> = pairs.map(|(a, b)| plain(a, b)).collect();
        at_every_level(|| {
            let mut found = vec![-1.0; expected.len()];
            fill(&mut found);
            assert_eq!(found, expected);
        });
    };
    check(&|out| ratios::fill_canberra(rows, panel.block(0), out, n), &|a, b| {
        a.iter().zip(b).map(|(&a, &b)| ratios::canberra_term(a, b)).sum()
    });
    check(&|out| p.fill(rows, panel.block(0), out, n), &|a, b| {
        let differences = a.iter().zip(b).map(|(a, b)| (a - b).abs());
        let largest = differences.clone().fold(0.0, f64::max);
        p.distance(differences.map(|difference| p.term(difference, largest)).sum(), largest)
    });
    check(&|out| dtw::fill(2, rows, panel.block(0), (out, n), &|| true), &|a, b| {
        let mut table = vec![vec![f64::INFINITY; dims + 1]; dims + 1];
        table[0][0] = 0.0;
        let cells = (0..dims * dims).map(|at| (at / dims, at % dims));
        for (i, j) in cells.filter(|&(i, j)| i.abs_diff(j) <= 2) {
            let before = table[i][j].min(table[i + 1][j]).min(table[i][j + 1]);
            table[i + 1][j + 1] = (a[i] - b[j]) * (a[i] - b[j]) + before;
        }
        table[dims][dims].sqrt()
    });
}

#[test]
fn a_tile_is_transposed() {
    let tile = |value: fn(usize, usize) -> usize| -> [[f32; BLOCK]; BLOCK] {
        std::array::from_fn(|i| std::array::from_fn(|j| value(i, j) as f32))
    };
    at_every_level(|| {
        let mut found = tile(|_, _| 0);
        mirror::transpose_tile(&tile(|i, j| 100 * i + j), &mut found);
        assert_eq!(found, tile(|i, j| 100 * j + i));
    });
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
