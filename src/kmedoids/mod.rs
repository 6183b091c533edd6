//! k-medoids (Kaufman and Rousseeuw, 1990), by the swaps of FasterPAM (Schubert and Rousseeuw,
//! 2021), with distances computed as they are needed unless the rows are few.
//!
//! The cost is the weighted sum of distances from rows to their nearest medoids. The search ends
//! when no exchange of a medoid for another row lowers it; proving that takes O(n²) distances at
//! worst. A row equally near two medoids joins the lower-numbered cluster.

mod assignment;
mod lanes;
mod problem;
mod pruned;
mod quantized;
mod screen;
mod search;
mod start;

use problem::Problem;
use pruned::PrunedScreen;
use search::Search;

use crate::data::dense::check_k;
use crate::data::weights::weight_of;
use crate::error::{ensure, ensure_unchanged, invalid};
use crate::metric::{Dataset, Matrix, Space, all, rectangle};
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Error, Exemplars, Input, Metric, Points, Result, Rows, memory};

/// Where [`kmedoids`] starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KMedoidsInit<'a> {
    /// A well-spread start, and then some forced moves to leave poor local optima.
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
/// Works with any metric. Takes up to O(n² d) time and O(n d) memory; a given matrix is not copied.
/// Only few rows get a matrix of their own, of at most 134 MB.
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
    memory::require(160.0 * n_rows as f64, "kmedoids")?;
    let table = is_worth_a_table(&dataset).then(|| dataset.tabulate(&*space, run)).transpose()?;
    let table = table.map(|values| Rows::from(Points::new(values, n_rows, n_rows)));
    let stored = table.as_ref().map(|table| Matrix::square(table.borrowed()));
    let given = if let Input::Square(entries) = &dataset.input { Some(entries) } else { None };
    let searched = stored.as_ref().map_or(&*space, |stored| stored);
    let nearly_empty = dataset.nearly_empty_rows(weights, run)?;
    let problem = Problem::new(searched, table.as_ref().or(given), weights, &nearly_empty, run)?;
    let (mut medoids, n_iter, converged) = optimize(&problem, k, options)?;
    if !matches!(options.init, KMedoidsInit::Rows(_)) {
        medoids.sort_unstable();
    }
    let (mut labels, cost) = label(&*space, &medoids, weights, run)?;
    ensure_unchanged(cost.is_finite())?;
    let mut is_used = vec![false; medoids.len()];
    problem.rows.iter().for_each(|&row| is_used[labels[row as usize] as usize] = true);
    if is_used.contains(&false) {
        medoids = medoids.iter().zip(is_used).filter(|pair| pair.1).map(|pair| *pair.0).collect();
        labels = label(&*space, &medoids, weights, run)?.0;
    }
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

/// Whether the rows are so few, for their length, that a search would compute most distances many
/// times.
fn is_worth_a_table(dataset: &Dataset) -> bool {
    let most = (200 + 32 * dataset.cost()).min(Dataset::MOST_TABULATED);
    !dataset.metric.is_precomputed() && dataset.len() <= most
}

/// The medoids as rows of the space, the number of passes, and whether they converged.
fn optimize(
    problem: &Problem,
    k: usize,
    options: &KMedoidsOptions,
) -> Result<(Vec<u32>, usize, bool)> {
    /// Up to this many rows BUILD is cheap, and better than drawing.
    const FEW_ROWS: usize = 300;
    let (mut rng, most) = (Rng::new(options.seed), k.min(problem.eligible().len()));
    problem.run.phase("choosing a start", 0);
    let start = match options.init {
        KMedoidsInit::Auto if problem.len() > FEW_ROWS => start::spread(problem, most, &mut rng),
        KMedoidsInit::Auto | KMedoidsInit::Build => start::build(problem, most),
        KMedoidsInit::Random => start::random(problem, most, &mut rng),
        KMedoidsInit::Rows(rows) => start::given(problem, &check_start(problem, rows, k)?),
    }?;
    if options.max_iter == 0 || start.cost() == 0.0 {
        return Ok((problem.in_space(&start.medoids), 0, start.cost() == 0.0));
    }
    let mut search = Search::new(start, PrunedScreen::new(problem)?, rng);
    if options.init == KMedoidsInit::Auto {
        search.explore()?;
    }
    let (n_iter, converged) = search.finish(options.max_iter)?;
    Ok((problem.in_space(&search.assignment.medoids), n_iter, converged))
}

/// The given rows, as the problem numbers them.
fn check_start(problem: &Problem, rows: &[usize], k: usize) -> Result<Vec<u32>> {
    let (found, n_rows) = (rows.len(), problem.space.n_rows());
    ensure!(found == k, "init must hold k = {k} row indices, but has {found}");
    let mut is_taken = vec![false; n_rows];
    let number = |&row: &usize| {
        ensure!(row < n_rows, "init must hold row indices below {n_rows}, but has {row}");
        let is_repeat = std::mem::replace(&mut is_taken[row], true);
        ensure!(!is_repeat, "init must hold different rows, but has {row} twice");
        let weightless =
            |_| invalid!("init must hold rows of positive weight, but row {row} has 0");
        let at = problem.rows.binary_search(&(row as u32)).map_err(weightless)?;
        ensure!(
            problem.is_eligible[at],
            "init has row {row}, which cannot be a medoid: it has under half as many values as the \
             median row"
        );
        Ok(at as u32)
    };
    rows.iter().map(number).collect()
}

/// Each row's nearest medoid, and the cost.
fn label(
    space: &dyn Space,
    medoids: &[u32],
    weights: Option<&[f64]>,
    run: &Run,
) -> Result<(Vec<i32>, f64)> {
    let (packed, k) = (space.pack(medoids, run)?, medoids.len());
    let step = rows_per_block(k).min(512);
    let mut labels = vec![0; space.n_rows()];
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
            cost
        },
        |total, cost| *total += cost,
    )?;
    Ok((labels, cost))
}
