//! Seeded settings and inputs for property tests.

use fast_cluster::ndarray::Array2;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

/// Matrices whose cells come from `cell`.
pub fn matrices(
    max_rows: usize,
    max_columns: usize,
    cell: impl Strategy<Value = f64> + Clone,
) -> impl Strategy<Value = Array2<f64>> {
    (1..=max_rows, 1..=max_columns).prop_flat_map(move |shape| {
        prop::collection::vec(cell.clone(), shape.0 * shape.1)
            .prop_map(move |cells| Array2::from_shape_vec(shape, cells).unwrap())
    })
}

/// Cells from a few whole numbers, which makes ties and duplicates common.
pub fn on_grid(side: u32) -> impl Strategy<Value = f64> + Clone {
    (0..side).prop_map(f64::from)
}

pub fn euclidean(x: &Array2<f64>, a: usize, b: usize) -> f64 {
    x.row(a).iter().zip(x.row(b)).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
}
