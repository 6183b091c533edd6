//! Agglomerative trees against the definitions of the methods.

use fast_cluster::ndarray::{Array1, Array2, array};
use fast_cluster::{Dendrogram, Error, LinkageMethod, LinkageOptions, Metric, linkage};
use proptest::prelude::*;

use crate::support::{euclidean, matrices, on_grid, seeded};

/// A cluster's rows, each with its share of the centre.
type Cluster = Vec<(usize, f64)>;

fn distance(x: &Array2<f64>, method: LinkageMethod, a: &Cluster, b: &Cluster) -> f64 {
    let pairs = a.iter().flat_map(|a| b.iter().map(|b| (euclidean(x, a.0, b.0), a.1 * b.1)));
    let center = |cluster: &Cluster| {
        let zeros = Array1::<f64>::zeros(x.ncols());
        cluster.iter().fold(zeros, |sum, &(row, share)| sum + &x.row(row) * share)
    };
    let apart = (center(a) - center(b)).pow2().sum().sqrt();
    let (m, n) = (a.len() as f64, b.len() as f64);
    match method {
        LinkageMethod::Single => pairs.map(|pair| pair.0).fold(f64::INFINITY, f64::min),
        LinkageMethod::Complete => pairs.map(|pair| pair.0).fold(0.0, f64::max),
        LinkageMethod::Average | LinkageMethod::Weighted => pairs.map(|(d, share)| d * share).sum(),
        LinkageMethod::Centroid | LinkageMethod::Median => apart,
        LinkageMethod::Ward => apart * (2.0 * m * n / (m + n)).sqrt(),
    }
}

fn assert_each_merge_is_closest(x: &Array2<f64>, method: LinkageMethod, tree: &Dendrogram) {
    let mut clusters: Vec<Cluster> = (0..x.nrows()).map(|row| vec![(row, 1.0)]).collect();
    for merge in tree.merges() {
        let living: Vec<_> = clusters.iter().filter(|cluster| !cluster.is_empty()).collect();
        let pairs = (0..living.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let least = pairs.map(|(a, b)| distance(x, method, living[a], living[b]));
        assert!((least.fold(f64::INFINITY, f64::min) - merge.height).abs() < 1e-7);
        let halves = [merge.left, merge.right].map(|at| std::mem::take(&mut clusters[at as usize]));
        assert!((distance(x, method, &halves[0], &halves[1]) - merge.height).abs() < 1e-7);
        let ignores_sizes = matches!(method, LinkageMethod::Weighted | LinkageMethod::Median);
        let share = |old: f64| if ignores_sizes { old / 2.0 } else { 1.0 / f64::from(merge.size) };
        clusters.push(halves.concat().into_iter().map(|(row, old)| (row, share(old))).collect());
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn each_merge_joins_a_closest_pair(x in matrices(14, 4, on_grid(4))) {
        let given = Array2::from_shape_fn((x.nrows(), x.nrows()), |(a, b)| euclidean(&x, a, b));
        for method in LinkageMethod::ALL {
            for (input, metric) in [(&x, Metric::Euclidean), (&given, Metric::Precomputed)] {
                let options = LinkageOptions { metric: Some(metric), ..Default::default() };
                let tree = linkage(input.view(), method, &options).unwrap();
                assert_each_merge_is_closest(&x, method, &tree);
                prop_assert_eq!(Dendrogram::from_matrix(tree.to_matrix().view()).unwrap(), tree);
            }
        }
    }
}

#[test]
fn ward_refuses_other_metrics() {
    let options = LinkageOptions { metric: Some(Metric::Manhattan), ..Default::default() };
    let outcome = linkage(array![[0.0_f32], [1.0]].view(), LinkageMethod::Ward, &options);
    assert!(matches!(outcome, Err(Error::Invalid(message)) if message.contains("Euclidean")));
}
