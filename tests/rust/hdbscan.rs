//! HDBSCAN and the choice of eps, against their definitions.

use fast_cluster::ndarray::{Array2, array};
use fast_cluster::{Error, HdbscanOptions, NOISE, dbscan, hdbscan, k_distances, scan_eps};
use proptest::prelude::*;

use crate::support::{euclidean, matrices, on_grid, seeded};

fn core_distances(x: &Array2<f64>, min_pts: usize) -> Vec<f64> {
    let core = |a| {
        let mut distances: Vec<f64> = (0..x.nrows()).map(|b| euclidean(x, a, b)).collect();
        *distances.select_nth_unstable_by(min_pts - 1, f64::total_cmp).1
    };
    (0..x.nrows()).map(core).collect()
}

/// The sorted edges of a minimum spanning tree under mutual reachability.
fn tree_lengths(x: &Array2<f64>, cores: &[f64]) -> Vec<f64> {
    let mut outside: Vec<(f64, usize)> = (1..x.nrows()).map(|row| (f64::INFINITY, row)).collect();
    let (mut lengths, mut newest) = (Vec::new(), 0);
    while !outside.is_empty() {
        for (length, row) in &mut outside {
            *length = length.min(euclidean(x, newest, *row).max(cores[newest]).max(cores[*row]));
        }
        outside.select_nth_unstable_by(0, |a, b| a.0.total_cmp(&b.0));
        let (length, row) = outside.swap_remove(0);
        lengths.push(length);
        newest = row;
    }
    lengths.sort_by(f64::total_cmp);
    lengths
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn the_tree_is_minimal(x in matrices(700, 6, on_grid(12)), min_pts in 1..24usize) {
        let min_pts = min_pts.min(x.nrows());
        let cores = core_distances(&x, min_pts);
        prop_assert_eq!(&k_distances(x.view(), min_pts as f64, &Default::default())?, &cores);
        let options = HdbscanOptions { min_pts: Some(min_pts as f64), ..Default::default() };
        let fit = hdbscan(x.view(), 4, &options)?;
        let heights: Vec<f64> = fit.tree.merges().iter().map(|merge| merge.height).collect();
        prop_assert_eq!(heights, tree_lengths(&x, &cores));
        prop_assert_eq!(fit.predict(x.view())?, fit.labels);
    }

    #[test]
    fn the_scan_agrees_with_dbscan(x in matrices(200, 3, on_grid(20)), min_pts in 1..8u32) {
        for summary in scan_eps(x.view(), &[3.0, 1.0, 2.0], min_pts, &Default::default())? {
            let fit = dbscan(x.view(), summary.eps, min_pts, &Default::default())?;
            let size = |label| fit.labels.iter().filter(|&&other| other == label).count();
            prop_assert_eq!((summary.n_clusters, summary.n_noise), (fit.n_clusters, size(NOISE)));
            prop_assert_eq!(summary.largest, (0..fit.n_clusters as i32).map(size).max().unwrap_or(0));
        }
    }
}

#[test]
fn a_damaged_model_is_refused() {
    let x = array![[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]];
    let mut model = hdbscan(x.view(), 3, &Default::default()).unwrap().model;
    model.reaches.to_mut().pop();
    assert!(matches!(model.predict(x.view()), Err(Error::Invalid(_))));
    assert!(matches!(hdbscan(x.view(), 1, &Default::default()), Err(Error::Invalid(_))));
}
