//! k-prototypes (Huang, 1998): k-means for tables of numbers and categories, with gaps.
//!
//! A row's distance to a prototype adds the squared differences of its scaled numbers and a cost
//! for each category that differs, over the cells that are there. On categories alone that is
//! k-modes. The search is that of [`kmeans`](crate::kmeans), and a step costs O(n k d). Ties go to
//! the lowest cluster and the lowest category.

mod balance;
mod columns;
mod limits;
mod model;

pub use model::KPrototypesModel;
use ndarray::Array2;

use crate::data::dense::check_k;
use crate::data::weights::check_weights;
use crate::error::ensure;
use crate::kmeans::mixed::{self, MixedRows};
use crate::run::Run;
use crate::{ColumnType, Gower, Input, KMeansOptions, Result};

/// Up to this many rows, steps are cheap enough to go on until no label changes.
const MAX_SETTLED_ROWS: usize = 1 << 15;

/// The options of [`kprototypes`].
#[derive(Debug, Clone)]
pub struct KPrototypesOptions<'a> {
    /// Each column's type. `None` makes them all numeric. Ordered levels count as numbers, and
    /// asymmetric binary values as categories.
    pub types: Option<Vec<ColumnType>>,
    /// What each column's part of the distance is multiplied by. `None` makes them all 1.
    pub weights: Option<Vec<f64>>,
    /// How many starts to run; the best is kept.
    pub n_init: usize,
    /// The most updates of the prototypes in the final run.
    pub max_iter: usize,
    /// What each row counts for. A row of weight 0 is labelled, but shapes nothing.
    pub sample_weight: Option<&'a [f64]>,
    /// Fixes every random choice.
    pub seed: u64,
}

impl Default for KPrototypesOptions<'_> {
    fn default() -> Self {
        Self { types: None, weights: None, n_init: 1, max_iter: 300, sample_weight: None, seed: 0 }
    }
}

/// The result of [`kprototypes`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct KPrototypes {
    /// Each row's nearest prototype.
    pub labels: Vec<i32>,
    /// `k`, or fewer if that many prototypes already match every row.
    pub n_clusters: usize,
    /// Each cluster's means and commonest categories, in the units of the input; NaN where it has
    /// no value.
    pub prototypes: Array2<f64>,
    /// The weighted sum of the rows' distances to their prototypes.
    pub cost: f64,
    /// The squared difference, in variances of a number, that costs as much as another category.
    pub balance: f64,
    /// The updates of the prototypes in the final run.
    pub n_iter: usize,
    /// False if that run stopped at `max_iter`.
    pub converged: bool,
    /// What [`Self::predict`] needs.
    pub model: KPrototypesModel,
}

impl KPrototypes {
    /// See [`KPrototypesModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }
}

/// Splits rows of numbers and category codes into `k` clusters. A missing value is NaN.
///
/// Numbers are scaled, after the few that lie far beyond all others have been capped. A step takes
/// O(n k d) time, and a fit needs a float64 copy of the input.
///
/// ```
/// use fast_cluster::ColumnType::{Nominal, Numeric};
/// use fast_cluster::{KPrototypesOptions, kprototypes, ndarray::array};
///
/// let x = array![[20.0, 0.0], [22.0, 0.0], [f64::NAN, 0.0], [60.0, 1.0], [64.0, f64::NAN]];
/// let options = KPrototypesOptions { types: Some(vec![Numeric, Nominal]), ..Default::default() };
/// let fit = kprototypes(x.view(), 2, &options)?;
/// assert_eq!(fit.prototypes, array![[21.0, 0.0], [62.0, 1.0]]);
/// assert_eq!(fit.predict(array![[f64::NAN, 1.0]].view())?, [1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn kprototypes<'a>(
    x: impl Into<Input<'a>>,
    k: usize,
    options: &KPrototypesOptions,
) -> Result<KPrototypes> {
    fit(x.into(), k, options)
}

fn fit(x: Input, k: usize, options: &KPrototypesOptions) -> Result<KPrototypes> {
    let &KPrototypesOptions { n_init, max_iter, sample_weight, seed, .. } = options;
    let (run, n_rows) = (&Run::current(), x.n_rows());
    x.check_shape()?;
    let gower =
        Gower { types: options.types.clone(), weights: options.weights.clone(), ranges: None };
    check_rows(&x, &gower, run)?;
    check_weights(sample_weight, n_rows)?;
    check_k(k, n_rows)?;
    let mut model = columns::measure(&x, &gower, sample_weight, true, run)?;
    let balance = balance::choose(&x, &model, sample_weight, run)?;
    model.scales.iter_mut().for_each(|scale| *scale *= balance.sqrt());
    let layout = model.layout();
    let mut options = KMeansOptions { n_init, max_iter, sample_weight, seed, ..Default::default() };
    if n_rows <= MAX_SETTLED_ROWS {
        options.tol = 0.0;
    }
    let read = &|rows, out: &mut [f64]| layout.read(&x, rows, out);
    let mixed::Fit { solution, labels, typical } =
        mixed::fit(MixedRows { read, n_rows, terms: &layout.terms }, k, &options, None, run)?;
    model.centers = layout.in_given_order(&solution.centers);
    Ok(KPrototypes {
        labels,
        n_clusters: model.centers.nrows(),
        prototypes: layout.in_given_order(&typical),
        cost: solution.inertia(),
        balance,
        n_iter: solution.n_iter,
        converged: solution.converged,
        model,
    })
}

fn check_rows(x: &Input, gower: &Gower, run: &Run) -> Result<()> {
    ensure!(
        matches!(x, Input::Dense(_) | Input::Narrow(_)),
        "kprototypes needs dense rows of features, but X is sparse or holds distances"
    );
    x.claim_headroom(run)?;
    gower.check(x, "X", run)
}
