//! Gaussian mixtures through the public API.

use fast_cluster::ndarray::{Axis, array};
use fast_cluster::{Covariance, GmmInit, GmmOptions, Ridge, gmm};
use proptest::prelude::*;

use crate::support::{matrices, on_grid, seeded};

const FORMS: [Covariance; 4] =
    [Covariance::Full, Covariance::Tied, Covariance::Diag, Covariance::Spherical];

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_fit_agrees_with_its_model(x in matrices(60, 7, on_grid(4)), k in 1..5usize, form in 0..4usize) {
        let options = GmmOptions { covariance: FORMS[form], ..Default::default() };
        let fit = gmm(x.view(), k.min(x.nrows()), &options)?;
        prop_assert_eq!(&fit.predict(x.view())?, &fit.labels);
        let total: f64 = fit.score_samples(x.view())?.iter().sum();
        prop_assert!((total - fit.log_likelihood).abs() < 1e-8);
        for sum in fit.predict_proba(x.view())?.sum_axis(Axis(1)) {
            prop_assert!((sum - 1.0).abs() < 1e-12);
        }
        prop_assert_eq!(fit.bic.is_finite(), fit.collapsed.is_empty());
        prop_assert!(fit.sample(5, 0)?.iter().all(|value| value.is_finite()));
    }
}

#[test]
fn labels_give_the_groups_own_moments() {
    let x = array![[10.0f32], [14.0], [0.0], [2.0]];
    let init = GmmInit::Labels(&[0, 0, 1, 1]);
    let options = GmmOptions { init, reg: Ridge::Absolute(0.5), max_iter: 0, ..Default::default() };
    let fit = gmm(x.view(), 2, &options).unwrap();
    assert_eq!(fit.means, array![[12.0], [1.0]]);
    assert_eq!(fit.covariances, array![[[4.5]], [[1.5]]].into_dyn());
}

#[test]
fn a_singular_covariance_names_its_component() {
    let x = array![[10.0], [14.0], [1.0], [1.0]];
    let init = GmmInit::Labels(&[0, 0, 1, 1]);
    let options = GmmOptions { init, reg: Ridge::Relative(0.0), ..Default::default() };
    assert!(gmm(x.view(), 2, &options).unwrap_err().to_string().contains("component 1"));
}
