//! Bisecting k-means (Steinbach, Karypis and Kumar, 2000): split the costliest or the largest
//! cluster by 2-means, until there are `k`.
//!
//! A step of Lloyd's algorithm sees two centres and one cluster's rows, so balanced splits take
//! O(n d log k) for each. Ties go to the lowest cluster.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::inertia::{cluster_inertias, nearest};
use super::lottery::Lottery;
use super::sparse_halves;
use crate::data::dense::check_k;
use crate::data::weights::{check_weights, weight_of};
use crate::error::ensure;
use crate::kmeans::fit_checked;
use crate::metric::all;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Init, Input, KMeans, KMeansOptions, Result, memory};

/// Tries for a second row that differs from the first, before k-means++ looks for one.
const MOST_DRAWS: usize = 8;

/// Where each 2-means fit starts.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    PlusPlus,
    Random,
    /// Gives two centres for a cluster's rows.
    Given(&'a (dyn Fn(&[u32]) -> Result<Array2<f64>> + Sync)),
}

/// See [`KMeansOptions`], whose fields of the same names these are for each split.
pub(crate) struct BisectOptions<'a> {
    pub(crate) start: Start<'a>,
    pub(crate) n_init: usize,
    pub(crate) max_iter: usize,
    pub(crate) shift_tol: f64,
    pub(crate) sample_weight: Option<&'a [f64]>,
    pub(crate) seed: u64,
    /// Splits the cluster with most rows, rather than that with most inertia.
    pub(crate) is_by_size: bool,
}

pub(crate) struct Bisection {
    pub(crate) labels: Vec<i32>,
    /// Fewer than `k` only if there are no more distinct rows with weight.
    pub(crate) centers: Array2<f64>,
    pub(crate) inertia: f64,
    /// Split `i` divides the cluster `parents[i]` into itself and the cluster `i + 1`.
    pub(crate) parents: Vec<u32>,
    /// The two centres of each split.
    pub(crate) pairs: Array2<f64>,
}

#[derive(Default)]
struct Cluster {
    rows: Vec<u32>,
    inertia: f64,
    is_indivisible: bool,
}

pub(crate) fn bisect(x: Input, k: usize, options: &BisectOptions) -> Result<Bisection> {
    let (run, all_weights) = (&Run::current(), options.sample_weight);
    let x = x.into_features(run)?;
    x.check_for_fit(run)?;
    check_weights(all_weights, x.n_rows())?;
    check_k(k, x.n_rows())?;
    let dims = x.n_columns();
    memory::require(24.0 * k as f64 * dims as f64, "holding the centres")?;
    let (mut centers, mut pairs) = (Array2::zeros((k, dims)), Array2::zeros((2 * k - 2, dims)));
    let mut clusters = vec![Cluster { rows: all(x.n_rows()), ..Default::default() }];
    let (mut parents, mut rng) = (Vec::new(), Rng::new(options.seed));
    while clusters.len() < k
        && let Some(id) = next_to_split(&clusters, options.is_by_size)
    {
        let rows = &clusters[id].rows;
        let part = part_of(&x, rows, run)?;
        let weights: Option<Vec<f64>> =
            all_weights.map(|all| rows.iter().map(|&row| all[row as usize]).collect());
        let splitter = Splitter { part: &part, weights: weights.as_deref(), options, run };
        let Some(Split { pair, labels, inertias }) = splitter.best(rows, &mut rng)? else {
            clusters[id].is_indivisible = true;
            continue;
        };
        let [kept, moved] = halves(rows, &labels);
        pairs.slice_mut(s![2 * parents.len()..2 * parents.len() + 2, ..]).assign(&pair);
        centers.row_mut(id).assign(&pair.row(0));
        centers.row_mut(clusters.len()).assign(&pair.row(1));
        parents.push(id as u32);
        clusters[id] = Cluster { rows: kept, inertia: inertias[0], is_indivisible: false };
        clusters.push(Cluster { rows: moved, inertia: inertias[1], is_indivisible: false });
    }
    if parents.is_empty() {
        let mean = KMeansOptions { sample_weight: all_weights, ..Default::default() };
        let fit = fit_checked(x.borrowed(), 1, &mean, run)?;
        centers.row_mut(0).assign(&fit.model.centers.row(0));
        clusters[0].inertia = fit.inertia;
    }
    Ok(Bisection {
        labels: labels_of(clusters.iter().map(|cluster| &cluster.rows), x.n_rows()),
        centers: centers.slice_move(s![..clusters.len(), ..]),
        inertia: clusters.iter().map(|cluster| cluster.inertia).sum(),
        pairs: pairs.slice_move(s![..2 * parents.len(), ..]),
        parents,
    })
}

/// Sends each row down the splits, to the nearer centre of each.
pub(crate) fn predict(x: Input, parents: &[u32], pairs: ArrayView2<f64>) -> Result<Vec<i32>> {
    let run = &Run::current();
    let is_tree = parents.iter().enumerate().all(|(split, &parent)| parent as usize <= split);
    ensure!(is_tree && pairs.nrows() == 2 * parents.len(), "the model's splits are not a tree");
    let x = x.into_features(run)?;
    x.check_for_predict(pairs.ncols(), run)?;
    let mut clusters = vec![all(x.n_rows())];
    for (&parent, pair) in parents.iter().zip(pairs.axis_chunks_iter(Axis(0), 2)) {
        let rows = &mut clusters[parent as usize];
        let [kept, moved] = match rows.is_empty() {
            true => Default::default(),
            false => halves(rows, &sides(&part_of(&x, rows, run)?, pair, run)?),
        };
        *rows = kept;
        clusters.push(moved);
    }
    Ok(labels_of(clusters.iter(), x.n_rows()))
}

fn next_to_split(clusters: &[Cluster], is_by_size: bool) -> Option<usize> {
    let priority = |id: usize| match is_by_size {
        true => clusters[id].rows.len() as f64,
        false => clusters[id].inertia,
    };
    (0..clusters.len())
        .filter(|&id| !clusters[id].is_indivisible && clusters[id].rows.len() > 1)
        .min_by(|&a, &b| priority(b).total_cmp(&priority(a)))
}

struct Split {
    pair: Array2<f64>,
    labels: Vec<i32>,
    inertias: Vec<f64>,
}

/// 2-means on the rows of one cluster.
struct Splitter<'a> {
    part: &'a Input<'a>,
    weights: Option<&'a [f64]>,
    options: &'a BisectOptions<'a>,
    run: &'a Run,
}

impl Splitter<'_> {
    /// The split of least inertia among the starts, if there is one with weight on both sides.
    fn best(&self, rows: &[u32], rng: &mut Rng) -> Result<Option<Split>> {
        let (mut best, cost) = (None, |split: &Split| split.inertias[0] + split.inertias[1]);
        for _ in 0..self.options.n_init {
            let start = match self.options.start {
                Start::Given(starter) => starter(rows)?,
                Start::Random if let Some(pair) = self.random_pair(rng) => pair,
                _ => {
                    let seeds = self.fit(None, 0, rng.next_u64())?.model.centers;
                    if seeds.nrows() < 2 {
                        return Ok(None);
                    }
                    seeds.into_owned()
                }
            };
            if let Some(split) = self.descend(start)?
                && best.as_ref().is_none_or(|best| cost(&split) < cost(best))
            {
                best = Some(split);
            }
        }
        Ok(best)
    }

    /// Two different rows drawn by weight, unless nearly all are equal.
    fn random_pair(&self, rng: &mut Rng) -> Option<Array2<f64>> {
        let (lottery, dims) =
            (Lottery::new(self.weights, self.part.n_rows()), self.part.n_columns());
        let mut values = vec![0.0; 2 * dims];
        let (first, second) = values.split_at_mut(dims);
        let mut draw = |out: &mut [f64]| {
            let row = lottery.draw(rng) as usize;
            self.part.read(row..row + 1, out);
        };
        draw(first);
        (0..MOST_DRAWS).find(|_| {
            draw(second);
            first != second
        })?;
        Array2::from_shape_vec((2, dims), values).ok()
    }

    fn descend(&self, start: Array2<f64>) -> Result<Option<Split>> {
        let &Self { part, weights, options, run } = self;
        crate::kmeans::Start::new(&Init::Centers(start.view()), 2, part.n_columns(), None, run)?;
        let stop = (options.max_iter, options.shift_tol);
        let (pair, labels) = if let Input::Sparse(x) = part
            && let Some(pair) = sparse_halves::lloyd(x, weights, start.clone(), stop, run)?
        {
            (pair, None)
        } else {
            let fit = self.fit(Some(&start), options.max_iter, 0)?;
            (fit.model.centers.into_owned(), matches!(part, Input::Dense(_)).then_some(fit.labels))
        };
        if pair.nrows() < 2 {
            return Ok(None);
        }
        let labels = labels.map_or_else(|| sides(part, pair.view(), run), Ok)?;
        let is_used = |side| {
            (0..labels.len()).any(|row| labels[row] == side && weight_of(weights, row) > 0.0)
        };
        if !is_used(0) || !is_used(1) {
            return Ok(None);
        }
        let inertias = cluster_inertias(part, pair.view(), &labels, weights, run)?;
        Ok(Some(Split { pair, labels, inertias }))
    }

    /// Plain k-means from `start`, or else from k-means++.
    fn fit(&self, start: Option<&Array2<f64>>, max_iter: usize, seed: u64) -> Result<KMeans> {
        let options = KMeansOptions {
            init: start.map_or(Init::KMeansPlusPlus, |start| Init::Centers(start.view())),
            refine: Some(false),
            max_iter,
            tol: 0.0,
            shift_tol: self.options.shift_tol,
            sample_weight: self.weights,
            seed,
            ..Default::default()
        };
        fit_checked(self.part.borrowed(), 2, &options, self.run)
    }
}

fn sides(part: &Input, pair: ArrayView2<f64>, run: &Run) -> Result<Vec<i32>> {
    match part {
        Input::Sparse(x) => sparse_halves::sides(x, pair, run),
        _ => nearest(part, pair),
    }
}

fn part_of<'a>(x: &'a Input, rows: &[u32], run: &Run) -> Result<Input<'a>> {
    if rows.len() == x.n_rows() { Ok(x.borrowed()) } else { x.select(rows, run) }
}

fn halves(rows: &[u32], labels: &[i32]) -> [Vec<u32>; 2] {
    let mut halves: [Vec<u32>; 2] = Default::default();
    rows.iter().zip(labels).for_each(|(&row, &label)| halves[label as usize].push(row));
    halves
}

fn labels_of<'a>(clusters: impl Iterator<Item = &'a Vec<u32>>, n_rows: usize) -> Vec<i32> {
    let mut labels = vec![0; n_rows];
    for (rows, id) in clusters.zip(0..) {
        rows.iter().for_each(|&row| labels[row as usize] = id);
    }
    labels
}
