//! Every algorithm stops, with no other outcome, when it is cancelled in any of its phases.

use std::sync::{Arc, Mutex};

use fast_cluster::ndarray::{Array2, ArrayView2, s};
use fast_cluster::*;

type Call<'a> = &'a dyn Fn() -> Result<()>;

/// Ten loose groups, scattered by a multiplicative hash.
fn rows(n: usize, d: usize) -> Array2<f64> {
    let noise =
        |at: usize| ((at * at) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64 / 2f64.powi(64);
    Array2::from_shape_fn((n, d), |(i, j)| 4.0 * noise(i % 10 * d + j + 7) + noise(i * d + j + 99))
}

/// The outcome of a call that is cancelled at some look for a signal, and each look's phase.
fn cancelled_at(look: usize, call: Call) -> (Result<()>, Vec<&'static str>) {
    let phases = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&phases);
    let control = Control::inline(move |control| {
        let mut seen = seen.lock().unwrap();
        if seen.len() == look {
            control.cancel();
        }
        seen.push(control.progress().phase);
    });
    (control.watch(call), phases.lock().unwrap().clone())
}

/// Cancels at the start and in the middle of each phase.
fn assert_stops(name: &str, call: Call) {
    let (outcome, phases) = cancelled_at(usize::MAX, call);
    assert_eq!(outcome, Ok(()), "{name}");
    let mut names = phases.clone();
    names.sort_unstable();
    names.dedup();
    assert!(names.len() > 1, "{name} never looks for a signal after its checks");
    for phase in names {
        let looks: Vec<usize> = (0..phases.len()).filter(|&look| phases[look] == phase).collect();
        for look in [looks[0], looks[looks.len() / 2]] {
            assert_eq!(cancelled_at(look, call).0, Err(Error::Cancelled), "{name} while {phase}");
        }
    }
}

fn pairwise_methods(x: ArrayView2<f64>) {
    let labels: Vec<i32> = (0..x.nrows() as i32).map(|row| row % 10).collect();
    let eps = 0.2 * (x.ncols() as f64).sqrt();
    assert_stops("dbscan", &|| dbscan(x, eps, 5, &Default::default()).map(drop));
    assert_stops("hdbscan", &|| hdbscan(x, 5, &Default::default()).map(drop));
    assert_stops("optics", &|| optics(x, 5, &Default::default()).map(drop));
    assert_stops("k_distances", &|| k_distances(x, 5, &Default::default()).map(drop));
    assert_stops("knn_graph", &|| knn_graph(x, 5, &Default::default()).map(drop));
    assert_stops("leiden", &|| leiden(x, &Default::default()).map(drop));
    assert_stops("spectral", &|| spectral(x, 12, &Default::default()).map(drop));
    let scores = || evaluate(x, &labels, &Default::default());
    assert_stops("davies_bouldin", &|| scores()?.davies_bouldin().map(drop));
    assert_stops("dbcv", &|| scores()?.dbcv().map(drop));
    let bands: Vec<i32> = (0..x.nrows() as i32).map(|row| row / 7).collect();
    assert_stops("compare", &|| compare(&labels, &bands).map(drop));
    assert_stops("silhouette", &|| silhouette(x, &labels, &Default::default()).map(drop));
    for method in [
        LinkageMethod::Single,
        LinkageMethod::Ward,
        LinkageMethod::Centroid,
        LinkageMethod::Average,
    ] {
        assert_stops(method.name(), &|| linkage(x, method, &Default::default()).map(drop));
    }
    let graph = knn_graph(x, 5, &Default::default()).unwrap();
    let connected = LinkageOptions { connectivity: Some((&graph).into()), ..Default::default() };
    for method in [LinkageMethod::Ward, LinkageMethod::Average] {
        assert_stops("connected linkage", &|| linkage(x, method, &connected).map(drop));
    }
    let x = x.slice(s![..x.nrows().min(300), ..]);
    let tree = linkage(x, LinkageMethod::Ward, &Default::default()).unwrap();
    assert_stops("reordered", &|| tree.reordered(x, &Default::default()).map(drop));
    assert_stops("scan_eps", &|| scan_eps(x, &[eps, 2.0 * eps], 5, &Default::default()).map(drop));
    assert_stops("kmedoids", &|| kmedoids(x, 2, &Default::default()).map(drop));
    assert_stops("diana", &|| diana(x, &Default::default()).map(drop));
    assert_stops("distances", &|| distances(x, &Default::default()).map(drop));
}

#[test]
fn a_control_reaches_into_a_pool() {
    let (x, control) = (rows(50, 2), Control::new());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    control.cancel();
    let fit = || dbscan(x.view(), 1.0, 5, &Default::default()).map(drop);
    assert_eq!(control.watch_in(&pool, fit), Err(Error::Cancelled));
    assert_eq!(pool.install(fit), Ok(()));
}

#[test]
fn methods_on_pairs_of_narrow_rows() {
    pairwise_methods(rows(1100, 2).view());
}

#[test]
fn methods_on_pairs_of_wide_rows() {
    pairwise_methods(rows(700, 17).view());
}

#[test]
fn an_approximate_graph() {
    let (x, options) = (rows(6400, 12), KnnGraphOptions { recall: 0.5, ..Default::default() });
    assert_stops("knn_graph", &|| knn_graph(&x, 1, &options).map(drop));
}

#[test]
fn methods_on_pairs_of_few_rows() {
    let x = rows(300, 6);
    assert_stops("linkage", &|| {
        linkage(x.view(), LinkageMethod::Ward, &Default::default()).map(drop)
    });
    assert_stops("hdbscan", &|| hdbscan(x.view(), 5, &Default::default()).map(drop));
}

#[test]
fn methods_that_take_k() {
    let x = rows(4200, 2);
    let (x, few) = (x.view(), x.slice(s![..500, ..]));
    assert_stops("kmeans", &|| kmeans(x, 2, &Default::default()).map(drop));
    assert_stops("kprototypes", &|| kprototypes(x, 2, &Default::default()).map(drop));
    assert_stops("fuzzy_cmeans", &|| fuzzy_cmeans(few, 3, &Default::default()).map(drop));
    assert_stops("gmm", &|| gmm(few, 3, &Default::default()).map(drop));
    let (mut gapped, prior) = (few.slice(s![..100, ..]).to_owned(), Some(Default::default()));
    gapped.slice_mut(s![..;7, 0]).fill(f64::NAN);
    let options = GmmOptions { allow_missing: true, prior, tol: 0.05, ..Default::default() };
    assert_stops("gmm with gaps and a prior", &|| gmm(&gapped, 3, &options).map(drop));
    assert_stops("mean_shift", &|| mean_shift(x, Some(1.0), &Default::default()).map(drop));
    assert_stops("birch", &|| birch(few, Some(3), &Default::default()).map(drop));
    let bits = rows(500, 9).mapv(|value| value > 2.5);
    assert_stops("monothetic", &|| monothetic(bits.view(), None, &Default::default()).map(drop));
}
