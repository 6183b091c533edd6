//! k-medoids through the public API.

use fast_cluster::ndarray::array;
use fast_cluster::{Error, KMedoidsInit, KMedoidsOptions, Metric, kmedoids};
use proptest::prelude::*;

use crate::support::{euclidean, matrices, on_grid, seeded};

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn no_swap_lowers_the_cost(x in matrices(24, 3, on_grid(5)), k in 1..5usize, start in 0..3usize) {
        let init = [KMedoidsInit::Auto, KMedoidsInit::Build, KMedoidsInit::Random][start];
        let options = KMedoidsOptions { metric: Some(Metric::Euclidean), init, ..Default::default() };
        let fit = kmedoids(x.view(), k.min(x.nrows()), &options)?;
        let cost = |medoids: &[usize]| -> f64 {
            let nearest = |row| medoids.iter().map(|&to| euclidean(&x, row, to)).fold(f64::MAX, f64::min);
            (0..x.nrows()).map(nearest).sum()
        };
        prop_assert!(fit.converged && (cost(&fit.medoids) - fit.cost).abs() < 1e-9);
        prop_assert!(fit.n_clusters == k.min(x.nrows()) || fit.cost == 0.0);
        prop_assert_eq!(&fit.predict(x.view())?, &fit.labels);
        for cluster in 0..fit.n_clusters {
            for row in 0..x.nrows() {
                let mut medoids = fit.medoids.clone();
                medoids[cluster] = row;
                prop_assert!(cost(&medoids) > fit.cost - 1e-9);
            }
        }
    }
}

#[test]
fn a_given_start_orders_the_clusters_and_is_checked() {
    let x = array![[0.0f32], [1.0], [2.0], [10.0], [11.0], [12.0]];
    let from = |rows: &[usize]| {
        let options = KMedoidsOptions { init: KMedoidsInit::Rows(rows), ..Default::default() };
        kmedoids(x.view(), 2, &options).map(|fit| fit.medoids)
    };
    assert_eq!(from(&[5, 0]), Ok(vec![4, 1]));
    assert!(matches!(from(&[6, 0]), Err(Error::Invalid(_))));
}
