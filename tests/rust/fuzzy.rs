//! Fuzzy c-means through the public API.

use fast_cluster::ndarray::array;
use fast_cluster::{FuzzyOptions, Init, fuzzy_cmeans};
use proptest::prelude::*;

use crate::support::{matrices, on_grid, seeded};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_objective_is_as_defined(x in matrices(60, 9, on_grid(4)), k in 1..5usize, m in 1.01..4.0) {
        let options = FuzzyOptions { m, max_iter: 20, ..Default::default() };
        let fit = fuzzy_cmeans(x.view(), k.min(x.nrows()), &options)?;
        let mut objective = 0.0;
        for ((row, c), membership) in fit.memberships.indexed_iter() {
            objective += membership.powf(m) * (&x.row(row) - &fit.centers.row(c)).pow2().sum();
        }
        prop_assert!((objective - fit.objective).abs() < 1e-9);
        prop_assert_eq!(&fit.predict(x.view())?, &fit.labels);
        prop_assert_eq!(fit.predict_proba(x.view())?, fit.memberships);
    }
}

#[test]
fn clusters_follow_the_given_centres() {
    let (x, start) = (array![[0.0f32], [1.0], [9.0], [10.0]], array![[8.0], [2.0]]);
    let options = FuzzyOptions { init: Init::Centers(start.view()), ..Default::default() };
    assert_eq!(fuzzy_cmeans(x.view(), 2, &options).unwrap().labels, [1, 1, 0, 0]);
    assert!(fuzzy_cmeans(x.view(), 2, &FuzzyOptions { m: 1.0, ..options }).is_err());
}
