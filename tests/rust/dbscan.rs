//! DBSCAN against its definition.

use fast_cluster::ndarray::{Array2, array};
use fast_cluster::{DbscanOptions, Error, NOISE, dbscan};
use proptest::prelude::*;

use crate::support::{euclidean, matrices, on_grid, seeded};

fn naive(x: &Array2<f64>, eps: f64, min_pts: f64, weights: &[f64]) -> (Vec<i32>, Vec<bool>) {
    let near = |a| (0..x.nrows()).filter(|&b| euclidean(x, a, b) <= eps).collect::<Vec<_>>();
    let neighbors: Vec<_> = (0..x.nrows()).map(near).collect();
    let weight_near = |row: usize| neighbors[row].iter().map(|&b| weights[b]).sum::<f64>();
    let is_core: Vec<_> =
        (0..x.nrows()).map(|a| weights[a] > 0.0 && weight_near(a) >= min_pts).collect();
    let (mut labels, mut next) = (vec![NOISE; x.nrows()], 0);
    for seed in 0..x.nrows() {
        if !is_core[seed] || labels[seed] != NOISE {
            continue;
        }
        let mut open = vec![seed];
        while let Some(row) = open.pop() {
            if labels[row] == NOISE {
                labels[row] = next;
                open.extend(neighbors[row].iter().filter(|_| is_core[row]));
            }
        }
        next += 1;
    }
    (labels, is_core)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn labels_follow_the_definition(
        x in matrices(300, 8, on_grid(9)),
        squared_eps in 1..12u32,
        min_pts in 1..9u32,
        pattern in prop::collection::vec(on_grid(3), 0..5),
    ) {
        let weights: Vec<f64> = [1.0].into_iter().chain(pattern).cycle().take(x.nrows()).collect();
        let options = DbscanOptions { sample_weight: Some(&weights), ..Default::default() };
        let eps = f64::from(squared_eps).sqrt();
        let fit = dbscan(x.view(), eps, min_pts, &options)?;
        prop_assert_eq!(&fit.predict(x.mapv(|value| value as f32).view())?, &fit.labels);
        prop_assert_eq!((fit.labels, fit.is_core), naive(&x, eps, min_pts.into(), &weights));
    }
}

#[test]
fn roles_divide_the_rows() {
    let x = array![[0.0, 3.0, 6.0, 50.0], [0.0, 4.0, 8.0, 50.0]];
    let fit = dbscan(x.t(), 5.0, 3, &Default::default()).unwrap();
    assert_eq!(fit.is_core, [false, true, false, false]);
    assert_eq!(fit.is_border(), [true, false, true, false]);
    assert_eq!(fit.is_noise(), [false, false, false, true]);
}

#[test]
fn an_inconsistent_model_is_an_error() {
    let x = array![[0.0], [1.0]];
    let mut model = dbscan(x.view(), 2.0, 1, &Default::default()).unwrap().model;
    model.core_labels.to_mut().pop();
    assert!(matches!(model.predict(x.view()), Err(Error::Invalid(_))));
}
