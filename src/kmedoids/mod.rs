//! k-medoids (Kaufman and Rousseeuw, 1990), by the swaps of FasterPAM (Schubert and Rousseeuw,
//! 2021), with distances computed as they are needed unless the rows are few enough for a table.
//!
//! The cost is the weighted sum of distances from rows to their nearest medoids. The search ends
//! when no exchange of a medoid for another row lowers it; proving that takes O(n²) distances at
//! worst. A row equally near two medoids joins the lower-numbered cluster.

mod assignment;
mod descent;
mod lanes;
mod optimize;
mod problem;
mod pruned;
mod quantized;
mod sample;
mod screen;
mod search;
mod start;
mod table;
mod tabulated;

use optimize::{Optimizer, Optimum};
use problem::Problem;

use crate::data::dense::check_k;
use crate::data::weights::weight_of;
use crate::error::{ensure, ensure_unchanged, invalid};
use crate::metric::{Dataset, Space, all, rectangle};
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Error, Exemplars, Input, Metric, Result, memory};

/// Where [`kmedoids`] starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KMedoidsInit<'a> {
    /// The best of several random starts if the rows are few. Otherwise a well-spread start, and
    /// then some forced moves to leave poor local optima.
    #[default]
    Auto,
    /// PAM's greedy BUILD, which takes a few passes over all pairs.
    Build,
    /// Different rows, drawn in proportion to their weights.
    Random,
    /// These `k` different rows. Clusters keep their order.
    Rows(&'a [usize]),
}

impl std::str::FromStr for KMedoidsInit<'_> {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "build" => Ok(Self::Build),
            "random" => Ok(Self::Random),
            _ => Err(invalid!(
                "init must be \"auto\", \"build\", \"random\" or row indices, but is {name:?}"
            )),
        }
    }
}

/// The options of [`kmedoids`].
#[derive(Debug, Clone)]
pub struct KMedoidsOptions<'a> {
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// The first medoids.
    pub init: KMedoidsInit<'a>,
    /// Searches among this many seeded rows, at least `k`, and then labels all. Time and memory are
    /// then linear in the rows, and [`KMedoids::converged`] speaks of the sample.
    pub sample: Option<usize>,
    /// The number of searches, each with a sample of its own, of which the cheapest is kept. The
    /// default is 1.
    pub n_init: usize,
    /// The most passes over all possible swaps, 100 by default. With 0 the start is returned.
    pub max_iter: usize,
    /// What each row counts for. A row of weight 0 is labelled, but is never a medoid.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first; the cost is then in those units.
    pub standardize: bool,
    /// The same seed gives the same result at any thread count.
    pub seed: u64,
}

impl Default for KMedoidsOptions<'_> {
    fn default() -> Self {
        Self {
            metric: None,
            init: KMedoidsInit::Auto,
            sample: None,
            n_init: 1,
            max_iter: 100,
            sample_weight: None,
            standardize: false,
            seed: 0,
        }
    }
}

/// The result of [`kmedoids`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct KMedoids {
    /// Each row's cluster, from 0.
    pub labels: Vec<i32>,
    /// The number of clusters: `k`, unless there are fewer distinct rows.
    pub n_clusters: usize,
    /// Each cluster's central row. They ascend, unless the start was given.
    pub medoids: Vec<usize>,
    /// The weighted sum of distances from rows to their medoids.
    pub cost: f64,
    /// The number of passes over all possible swaps.
    pub n_iter: usize,
    /// Whether no single swap lowers the cost.
    pub converged: bool,
    /// What [`Self::predict`] needs.
    pub model: KMedoidsModel<'static>,
}

impl KMedoids {
    /// See [`KMedoidsModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }
}

/// The medoids of a [`KMedoids`] fit.
#[derive(Debug, Clone, PartialEq)]
pub struct KMedoidsModel<'a> {
    /// Each cluster's medoid.
    pub medoids: Exemplars<'a>,
}

impl KMedoidsModel<'_> {
    /// The cluster of each new row's nearest medoid, ties to the lowest.
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        let (run, x) = (&Run::current(), x.into());
        let space = self.medoids.space_from(x.borrowed(), run)?;
        ensure!(space.n_points() > 0, "the model has no medoids");
        Ok(label(&*space, &all(space.n_points()), None, run)?.0)
    }

    /// The distance from each new row to each medoid.
    pub fn transform<'a>(&self, x: impl Into<Input<'a>>) -> Result<ndarray::Array2<f64>> {
        let (run, x) = (&Run::current(), x.into());
        rectangle(&*self.medoids.space_from(x.borrowed(), run)?, run)
    }
}

/// Picks `k` rows as centres, so that no single swap lowers the sum of distances to them.
///
/// Works with any metric. Takes up to O(n² d) time, or linear time with a
/// [sample](KMedoidsOptions::sample), and O(n d) memory. A few thousand rows get a table of their
/// distances, of at most 270 MB; a larger given matrix is read in place.
///
/// ```
/// use fast_cluster::{kmedoids, ndarray::array};
///
/// let x = array![[0.0], [1.0], [2.0], [10.0], [11.0], [15.0]];
/// let fit = kmedoids(x.view(), 2, &Default::default())?;
/// assert_eq!((&fit.medoids[..], fit.cost), (&[1, 4][..], 7.0));
/// assert_eq!(fit.predict(array![[9.0]].view())?, [1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn kmedoids<'a>(
    x: impl Into<Input<'a>>,
    k: usize,
    options: &KMedoidsOptions,
) -> Result<KMedoids> {
    fit(x.into(), k, options)
}

fn fit(x: Input, k: usize, options: &KMedoidsOptions) -> Result<KMedoids> {
    let (run, weights) = (&Run::current(), options.sample_weight);
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, weights, run)?;
    let (space, n_rows) = (dataset.space(run)?, dataset.len());
    check_k(k, n_rows)?;
    ensure!(options.n_init > 0, "n_init must be at least 1, but is 0");
    let size = options.sample.unwrap_or(k);
    ensure!(size >= k, "sample must be at least k = {k}, but is {size}");
    memory::require(160.0 * n_rows as f64, "kmedoids")?;
    let wanted = given_rows(options.init, k, n_rows)?;
    let nearly_empty = dataset.nearly_empty_rows(weights, run)?;
    let given = if let Input::Square(entries) = &dataset.input { Some(entries) } else { None };
    let problem =
        |weights: Option<&[f64]>| Problem::new(&*space, given, weights, &nearly_empty, run);
    let sample = options.sample.filter(|&size| size < n_rows);
    let is_random = matches!(options.init, KMedoidsInit::Auto | KMedoidsInit::Random);
    let (mut optimizer, mut best) = (None, None::<(Labelled, usize, bool)>);
    let mut seeds = Rng::new(options.seed);
    for attempt in 0..if is_random || sample.is_some() { options.n_init } else { 1 } {
        let mut rng = Rng::new(if attempt == 0 { options.seed } else { seeds.next_u64() });
        let sampled = sample.map(|size| {
            optimizer = None;
            sample::weights((n_rows, weights), size, (wanted, &nearly_empty), &mut rng)
        });
        let optimizer = match &mut optimizer {
            Some(optimizer) => optimizer,
            none => none.insert(Optimizer::new(
                &dataset,
                problem(sampled.as_deref().or(weights))?,
                k,
                options,
            )?),
        };
        let Optimum { mut medoids, n_iter, converged } = optimizer.optimize(rng.clone())?;
        let labelled = |mut medoids: Vec<u32>| {
            if wanted.is_empty() {
                medoids.sort_unstable();
            }
            Labelled::new(&*space, medoids, weights, run)
        };
        let mut found = labelled(medoids)?;
        // A sample can have fewer distinct rows than the whole.
        if sample.is_some() && found.medoids.len() < k && found.cost > 0.0 {
            let whole = problem(weights)?;
            let place = |medoid: &u32| whole.rows.partition_point(|row| row < medoid) as u32;
            medoids = found.medoids.iter().map(place).collect();
            let completed = start::extend(start::given(&whole, &medoids)?, k, &mut rng)?;
            found = labelled(whole.in_space(&completed.medoids))?;
        }
        if best.as_ref().is_none_or(|best| found.cost < best.0.cost) {
            best = Some((found, n_iter, converged));
        }
    }
    let (Labelled { medoids, labels, cost }, n_iter, converged) = best.expect("n_init is positive");
    Ok(KMedoids {
        labels,
        n_clusters: medoids.len(),
        model: KMedoidsModel { medoids: dataset.keep(&medoids, run)? },
        medoids: medoids.into_iter().map(|medoid| medoid as usize).collect(),
        cost,
        n_iter,
        converged,
    })
}

/// The checked rows of a start that was given, or none.
fn given_rows(init: KMedoidsInit<'_>, k: usize, n_rows: usize) -> Result<&[usize]> {
    let KMedoidsInit::Rows(rows) = init else { return Ok(&[]) };
    ensure!(rows.len() == k, "init must hold k = {k} row indices, but has {}", rows.len());
    let mut is_taken = vec![false; n_rows];
    for &row in rows {
        ensure!(row < n_rows, "init must hold row indices below {n_rows}, but has {row}");
        let is_repeat = std::mem::replace(&mut is_taken[row], true);
        ensure!(!is_repeat, "init must hold different rows, but has {row} twice");
    }
    Ok(rows)
}

/// Medoids that each have rows, with the labels and the cost of all rows.
struct Labelled {
    medoids: Vec<u32>,
    labels: Vec<i32>,
    cost: f64,
}

impl Labelled {
    fn new(
        space: &dyn Space,
        mut medoids: Vec<u32>,
        weights: Option<&[f64]>,
        run: &Run,
    ) -> Result<Self> {
        let (mut labels, cost) = label(space, &medoids, weights, run)?;
        ensure_unchanged(cost.is_finite())?;
        let mut is_used = vec![false; medoids.len()];
        for (row, &label) in labels.iter().enumerate() {
            is_used[label as usize] |= weight_of(weights, row) > 0.0;
        }
        if is_used.contains(&false) {
            medoids =
                medoids.iter().zip(is_used).filter(|pair| pair.1).map(|pair| *pair.0).collect();
            labels = label(space, &medoids, weights, run)?.0;
        }
        Ok(Self { medoids, labels, cost })
    }
}

/// Each row's nearest medoid, and the cost.
fn label(
    space: &dyn Space,
    medoids: &[u32],
    weights: Option<&[f64]>,
    run: &Run,
) -> Result<(Vec<i32>, f64)> {
    let (packed, k) = (space.pack(medoids, run)?, medoids.len());
    let step = rows_per_block(k).min(rows_per_block(space.cost()).clamp(16, 512));
    let mut labels = vec![0; space.n_rows()];
    run.phase("labelling", labels.len());
    let cost = run.reduce(
        blocks(space.n_rows(), step).zip(labels.chunks_mut(step)),
        0.0,
        |(rows, labels)| {
            let rows: Vec<u32> = rows.map(|row| row as u32).collect();
            let (mut tile, mut cost) = (vec![0.0; rows.len() * k], 0.0);
            packed.fill(&rows, 0..k, &mut tile);
            for ((label, distances), row) in labels.iter_mut().zip(tile.chunks(k)).zip(rows) {
                let least = distances.iter().copied().fold(f64::INFINITY, f64::min);
                *label = distances.iter().position(|&to| to == least).unwrap_or(0) as i32;
                cost += weight_of(weights, row as usize) * least;
            }
            run.advance(labels.len());
            cost
        },
        |total, cost| *total += cost,
    )?;
    Ok((labels, cost))
}
