//! Distance matrices and the silhouette, against their definitions.

use fast_cluster::ndarray::{Array2, array};
use fast_cluster::{
    ColumnType, DbscanOptions, DistanceOptions, Error, Gower, Metric, NOISE, SilhouetteOptions,
    condensed_distances, dbscan, distances, distances_between, silhouette_samples,
};
use proptest::prelude::*;

use crate::support::{euclidean, matrices, on_grid, seeded};

fn naive_silhouette(x: &Array2<f64>, labels: &[i32], row: usize) -> f64 {
    let mean_to = |cluster: i32| {
        let others = (0..labels.len()).filter(|&other| other != row && labels[other] == cluster);
        let found: Vec<f64> = others.map(|other| euclidean(x, row, other)).collect();
        found.iter().sum::<f64>() / found.len() as f64
    };
    let a = mean_to(labels[row]);
    let b = (0..3).filter(|&other| other != labels[row]).map(mean_to).fold(f64::MAX, f64::min);
    if a.is_nan() || a == b { 0.0 } else { (b - a) / a.max(b) }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_layout_holds_the_scalar_distance(x in matrices(80, 30, on_grid(9))) {
        let (n, options) = (x.nrows(), DistanceOptions::default());
        let expected = Array2::from_shape_fn((n, n), |(a, b)| euclidean(&x, a, b));
        prop_assert_eq!(&distances(x.view(), &options)?, &expected);
        prop_assert_eq!(&distances_between(x.view(), x.view(), &options)?, &expected);
        let upper = expected.indexed_iter().filter(|((a, b), _)| a < b).map(|(_, &value)| value);
        prop_assert_eq!(condensed_distances(x.view(), &options)?, upper.collect::<Vec<_>>());
    }

    #[test]
    fn silhouette_equals_its_definition(x in matrices(60, 4, on_grid(3))) {
        prop_assume!(x.nrows() >= 2);
        let labels: Vec<i32> = (0..x.nrows()).map(|row| [0, 1, NOISE, 2, 1][row % 5]).collect();
        let options = SilhouetteOptions { metric: Some(Metric::Euclidean), ..Default::default() };
        for (row, found) in silhouette_samples(x.view(), &labels, &options)?.into_iter().enumerate() {
            if labels[row] == NOISE {
                prop_assert!(found.is_nan());
            } else {
                prop_assert!((found - naive_silhouette(&x, &labels, row)).abs() < 1e-12);
            }
        }
    }
}

#[test]
fn a_model_keeps_gowers_ranges() -> Result<(), Error> {
    let x = array![[0.0, 1.0], [1.0, 1.0], [9.0, 2.0], [10.0, f64::NAN]];
    let types = Some(vec![ColumnType::Numeric, ColumnType::Nominal]);
    let metric = Some(Metric::Gower(Gower { types, ..Default::default() }));
    let mut fit = dbscan(x.view(), 0.2, 2, &DbscanOptions { metric, ..Default::default() })?;
    assert_eq!(fit.labels, [0, 0, 1, 1]);
    assert_eq!(fit.predict(array![[4.0, 1.0], [1e6, 1.0], [0.0, 7.0]].view())?, [0, -1, -1]);
    fit.model.cores.metric = Metric::Gower(Gower { ranges: Some(vec![1.0]), ..Default::default() });
    assert!(matches!(fit.predict(x.view()), Err(Error::Invalid(_))));
    Ok(())
}
