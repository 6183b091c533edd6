//! k-means through the public API, against plain loops.

use fast_cluster::ndarray::{Array2, ArrayView1, Axis, array, s};
use fast_cluster::{
    Control, Error, Init, KMeansOptions, OnlineKMeans, OnlineKMeansOptions, kmeans,
};
use proptest::prelude::*;

use crate::support::{matrices, on_grid, seeded};

fn nearest(row: ArrayView1<f64>, centers: &Array2<f64>) -> (usize, f64) {
    let distances =
        centers.rows().into_iter().map(|center| (&row - &center).pow2().iter().sum::<f64>());
    distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_fit_is_a_fixed_point_of_lloyd(x in matrices(150, 7, on_grid(4)), k in 1..9usize, seed: u64) {
        let k = k.min(x.nrows());
        let fit = kmeans(x.view(), k, &KMeansOptions { seed, tol: 0.0, ..Default::default() })?;
        let (labels, costs): (Vec<_>, Vec<_>) = x.rows().into_iter().map(|row| nearest(row, &fit.centers)).unzip();
        prop_assert!(fit.converged);
        prop_assert!(labels.iter().zip(&fit.labels).all(|(&a, &b)| a == b as usize));
        prop_assert_eq!(&fit.predict(x.view())?, &fit.labels);
        prop_assert!((fit.inertia - costs.iter().sum::<f64>()).abs() < 1e-9);
        prop_assert!(fit.n_clusters == k || fit.inertia == 0.0);
        for (cluster, center) in fit.centers.rows().into_iter().enumerate() {
            let members: Vec<_> = (0..x.nrows()).filter(|&row| labels[row] == cluster).collect();
            let mean = x.select(Axis(0), &members).mean_axis(Axis(0)).unwrap();
            prop_assert!((&mean - &center).abs().sum() < 1e-9);
        }
    }

    #[test]
    fn a_stream_follows_its_rule(x in matrices(150, 7, on_grid(4)), forget in prop::option::of(0.01..1.0)) {
        let mut centers = x.slice(s![..x.nrows().min(5), ..]).to_owned();
        let mut counts = vec![0.0; centers.nrows()];
        let options = OnlineKMeansOptions { forget, init: Init::Centers(centers.view()), seed: 0 };
        let mut stream = OnlineKMeans::new(counts.len(), &options)?;
        for chunk in x.axis_chunks_iter(Axis(0), 70) {
            stream.update(chunk, None)?;
            stream = OnlineKMeans::from_state(stream.state().clone())?;
        }
        for row in x.rows() {
            let id = nearest(row, &centers).0;
            counts[id] += 1.0;
            let offset = &row - &centers.row(id);
            let step = forget.map_or(&offset / counts[id], |rate| &offset * rate);
            centers.row_mut(id).scaled_add(1.0, &step);
        }
        prop_assert_eq!(stream.centers()?, centers);
        prop_assert_eq!(stream.counts()?, counts);
    }
}

#[test]
fn bad_input_and_cancellation_are_errors() {
    let x = array![[0.0f32], [1.0], [5.0]];
    for k in [0, 4] {
        assert!(matches!(kmeans(x.view(), k, &Default::default()), Err(Error::Invalid(_))));
    }
    let control = Control::new();
    control.cancel();
    let mut stream = OnlineKMeans::new(2, &Default::default()).unwrap();
    assert_eq!(control.watch(|| stream.update(x.view(), None)), Err(Error::Cancelled));
    assert_eq!(stream.n_seen(), 0);
    assert_eq!(control.watch(|| kmeans(x.view(), 2, &Default::default())), Err(Error::Cancelled));
}
