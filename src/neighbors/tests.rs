//! Every strategy, precision and instruction set against all pairs of the scalar distance.

use proptest::prelude::*;

use super::index::Strategy;
use super::plan::{FORCED, Forced};
use super::{Index, Workload, knn_lists, kth_distances};
use crate::data::weights::Quorum;
use crate::graph::reachability_tree;
use crate::kernel::at_every_level;
use crate::metric::{Dataset, Space, all};
use crate::quantize::at_every_precision;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Input, Metric, Points, SparseRows};

const METRICS: [Metric; 6] = [
    Metric::Euclidean,
    Metric::Euclidean,
    Metric::Euclidean,
    Metric::Cosine,
    Metric::Manhattan,
    Metric::Hamming,
];

/// Rows on a coarse grid, so that ties and copies are common, in some shape that troubles filters.
fn draw(seed: u64, len: usize, dims: usize, shape: usize) -> Vec<f64> {
    let mut rng = Rng::new(seed);
    let mut value = |at: usize| {
        let (row, grid) = (at / dims, 0.1 * (1 + rng.below(3)) as f64);
        match shape {
            0 => grid,
            1 => grid + rng.uniform(),
            2 => 1e7 * (row % 2) as f64 + grid,
            3 if row % 3 == 0 && at.is_multiple_of(dims) => 1e30,
            4 if row % 2 == 0 => 1.0,
            _ => 1e9 + grid,
        }
    };
    (0..len * dims).map(&mut value).collect()
}

/// Runs a test on one thread, whose choices are all forced in turn.
fn in_every_way(dims: usize, filters_apply: bool, test: impl Fn(&Run) + Sync) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let with = |forced| {
        FORCED.set(Some(forced));
        test(&Run::current());
    };
    pool.install(|| {
        with(Forced::Tree);
        with(Forced::Inverted);
        with(Forced::WholeRows { filters: false });
        for pairs_once in [false, true] {
            with(Forced::Scan { filters: false, pairs_once });
        }
        if filters_apply {
            at_every_level(|| {
                at_every_precision(dims, || {
                    with(Forced::WholeRows { filters: true });
                    for pairs_once in [false, true] {
                        with(Forced::Scan { filters: true, pairs_once });
                    }
                });
            });
        }
    });
}

/// For each row, the distance to each other row with that row, ascending.
fn oracle(space: &dyn Space) -> Vec<Vec<(f64, u32)>> {
    let list = |row: usize| {
        let others = (0..space.n_rows()).filter(|&other| other != row);
        let mut list: Vec<_> =
            others.map(|other| (space.distance(row, other), other as u32)).collect();
        list.sort_by(|a, b| a.0.total_cmp(&b.0));
        list
    };
    (0..space.n_rows()).map(list).collect()
}

/// The lengths of a minimum spanning tree under mutual reachability, ascending, by Prim's method.
fn tree_lengths(lists: &[Vec<(f64, u32)>], cores: &[f64]) -> Vec<f64> {
    let (mut reach, mut lengths) = (vec![Some(f64::INFINITY); lists.len()], Vec::new());
    let mut next = Some((0, 0.0));
    while let Some((row, length)) = next {
        reach[row] = None;
        lengths.extend((row > 0).then_some(length));
        for &(distance, other) in &lists[row] {
            let length = distance.max(cores[row]).max(cores[other as usize]);
            reach[other as usize] = reach[other as usize].map(|so_far| so_far.min(length));
        }
        let open = reach.iter().enumerate().filter_map(|(row, length)| Some((row, (*length)?)));
        next = open.min_by(|a, b| a.1.total_cmp(&b.1));
    }
    lengths.sort_by(f64::total_cmp);
    lengths
}

/// Words of unequal frequency with few different values, so that ties, copies and empty rows are
/// common.
fn draw_sparse(seed: u64, len: usize, shape: usize) -> SparseRows<'static> {
    let mut rng = Rng::new(seed);
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..len as u32 {
        for _ in 0..rng.below(7) {
            rows.push(row);
            columns.push((200.0 * rng.uniform().powi(2 + shape as i32 % 2 * 4)) as u32);
            values.push(match shape {
                0 | 1 => 1.0 + rng.below(2) as f64,
                2 | 3 => 0.1 * rng.below(5) as f64 - 0.15,
                _ => rng.uniform() * 1e5f64.powi(rng.below(3) as i32),
            });
        }
    }
    SparseRows::from_coordinates(&rows, &columns, &values, (len, 1 << 20)).unwrap()
}

fn check(seed: u64, x: Input, k: usize, metric: &Metric) {
    let (len, dims, run) = (x.n_rows(), x.n_columns(), &Run::current());
    let dataset = Dataset::new(x, Some(metric), false, None, run).unwrap();
    let space = &*dataset.space(run).unwrap();
    let lists = oracle(space);
    let nearest: Vec<_> = lists.iter().flat_map(|list| &list[..k]).copied().collect();
    let kth: Vec<f64> = lists.iter().map(|list| list[k - 1].0).collect();
    let (lengths, radius) = (tree_lengths(&lists, &kth), kth[seed as usize % len]);
    let label = |row: u32| row.wrapping_mul(2_654_435_761) >> 24;
    let lowest = |row: u32| {
        let near = lists[row as usize].iter().take_while(|other| other.0 <= radius);
        near.map(|other| label(other.1)).fold(label(row), u32::min)
    };
    let is_core: Vec<bool> = kth.iter().map(|&kth| kth <= radius).collect();
    let clusters = std::sync::OnceLock::new();
    in_every_way(
        dims,
        space.sparse().is_none() && matches!(metric, Metric::Euclidean | Metric::Cosine),
        |run| {
            let way = FORCED.get();
            let (rows, distances) = knn_lists(space, k, run).unwrap();
            assert!(distances.into_iter().zip(rows).eq(nearest.iter().copied()), "{way:?}");
            assert!(kth_distances(space, k, run).unwrap() == kth, "{way:?}");
            let (tree, _) = reachability_tree(space, &Quorum::of_neighbors(k), run).unwrap();
            let edges = tree.into_edges(run).unwrap();
            assert!(edges.iter().map(|edge| &edge.length).eq(&lengths), "{way:?}");

            let index = Index::among(space, Workload::Radius(radius), run).unwrap();
            let labels: Vec<u32> = index.point_ids().iter().map(|&row| label(row)).collect();
            let labels = index.components(labels, run).unwrap();
            let limit = index.largest_key_within(radius);
            let found = index.lowest_within(&all(len), limit, &labels, run).unwrap();
            assert!(index.row_ids().iter().map(|&row| lowest(row)).eq(found), "{way:?}");
            let fit = crate::dbscan::label(
                space,
                radius,
                &Quorum::new(k as f64 + 1.0, None).unwrap(),
                run,
            )
            .unwrap();
            assert!(
                fit.is_core == is_core
                    && *clusters.get_or_init(|| fit.labels.clone()) == fit.labels,
                "{way:?}"
            );
        },
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        max_shrink_iters: 0,
        failure_persistence: None,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn every_strategy_and_precision_agrees_with_all_pairs(
        seed: u64,
        size in (64..200usize, prop::sample::select(vec![2, 5, 12, 13]), prop::sample::select(vec![1, 3, 15, 16, 40])),
        shape in 0..6usize,
        metric in prop::sample::select(&METRICS[..]),
    ) {
        let (len, dims, k) = size;
        check(seed, Points::new(draw(seed, len, dims, shape), len, dims).into(), k, &metric);
    }

    #[test]
    fn the_inverted_index_agrees_with_all_pairs(
        seed: u64,
        len in 64..150usize,
        k in prop::sample::select(vec![1, 3, 20]),
        shape in 0..6usize,
    ) {
        use Metric::*;
        for metric in [Euclidean, Cosine, Manhattan, Hamming, Jaccard] {
            check(seed, draw_sparse(seed, len, shape).into(), k, &metric);
        }
    }
}

#[test]
fn a_projection_loses_no_pair() {
    let (len, dims, run, mut rng) = (300, 96, &Run::current(), Rng::new(0));
    let plane: Vec<f64> = (0..4 * dims).map(|_| rng.uniform()).collect();
    let mut values = vec![1e6; len * dims];
    for row in values.chunks_mut(dims) {
        for axis in plane.chunks(dims) {
            let step = rng.below(14) as f64;
            row.iter_mut().zip(axis).for_each(|(value, slope)| *value += step * slope);
        }
    }
    let dataset =
        Dataset::new(Points::new(values, len, dims).into(), None, false, None, run).unwrap();
    let space = &*dataset.space(run).unwrap();
    let lists = oracle(space);
    FORCED.set(Some(Forced::Projected));
    let mut gaps: Vec<f64> = lists.iter().map(|list| list[0].0).collect();
    gaps.sort_by(f64::total_cmp);
    for radius in [gaps[30], gaps[60]] {
        let index = Index::among(space, Workload::Radius(radius), run).unwrap();
        assert!(matches!(&index.strategy, Strategy::Scan(scan) if scan.projection.is_some()));
        let (own, limit) = (index.singletons(run).unwrap(), index.largest_key_within(radius));
        let near = |row: usize| lists[row].iter().take_while(|other| other.0 <= radius);
        let lowest = (0..len).map(|row| near(row).map(|other| other.1).fold(row as u32, u32::min));
        assert!(lowest.eq(index.lowest_within(&all(len), limit, &own, run).unwrap()));
    }
}

#[test]
fn rows_without_a_direction_agree_with_all_pairs() {
    for (seed, k) in [(0, 2), (1, 5), (2, 60)] {
        let mut rng = Rng::new(seed);
        let values: Vec<f64> = (0..2 * 80).map(|_| rng.below(5) as f64 - 2.0).collect();
        check(seed, Points::new(values, 80, 2).into(), k, &Metric::Cosine);
    }
}

#[test]
fn batches_that_meet_in_rounds_agree_with_all_pairs() {
    let run = &Run::current();
    for (shape, metric) in [(2, Metric::Euclidean), (3, Metric::Euclidean), (4, Metric::Hamming)] {
        let (len, dims, k) = (1160, 12, 3);
        let rows = Points::new(draw(7, len, dims, shape), len, dims);
        let dataset = Dataset::new(rows.into(), Some(&metric), false, None, run).unwrap();
        let space = &*dataset.space(run).unwrap();
        FORCED.set(Some(Forced::Scan { filters: true, pairs_once: true }));
        let (rows, distances) = knn_lists(space, k, run).unwrap();
        let nearest = oracle(space).into_iter().flat_map(|list| list.into_iter().take(k));
        assert!(distances.into_iter().zip(rows).eq(nearest), "{metric:?} in shape {shape}");
    }
}

#[test]
fn a_radius_that_was_guessed_too_small_is_searched_again() {
    // One large value sets each row's step, so all the others round to zero and all rows look equal.
    let (len, dims, run, mut rng) = (200, 100, &Run::current(), Rng::new(3));
    let value = |at: usize| match at % dims {
        0 => (at / dims % 5) as f64 - 2.0,
        _ => 0.007 * (2.0 * rng.uniform() - 1.0),
    };
    let rows = Points::new((0..len * dims).map(value).collect::<Vec<_>>(), len, dims);
    let dataset = Dataset::new(rows.into(), None, false, None, run).unwrap();
    let space = &*dataset.space(run).unwrap();
    let third: Vec<f64> = oracle(space).iter().map(|list| list[2].0).collect();
    FORCED.set(Some(Forced::Scan { filters: true, pairs_once: false }));
    at_every_precision(dims, || assert!(kth_distances(space, 3, run).unwrap() == third));
}
