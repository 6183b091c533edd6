//! The scores that judge a clustering by its rows alone.

use super::dispersion::Dispersion;
use super::groups::Groups;
use super::{dbcv, silhouette};
use crate::error::{ensure, invalid};
use crate::metric::Dataset;
use crate::run::Run;
use crate::{Input, Metric, Result};

/// The options of [`evaluate`].
#[derive(Debug, Clone, Default)]
pub struct EvaluateOptions {
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Gives each column unit variance first.
    pub standardize: bool,
    /// The dimension in DBCV's densities. `None` is the number of columns, which distances lack.
    pub n_features: Option<usize>,
}

/// The result of [`evaluate`]: checked rows and labels, with a method for each score.
pub struct Evaluation<'a> {
    dataset: Dataset<'a>,
    groups: Groups,
    n_features: Option<usize>,
}

/// Checks rows and their labels, which are any integers that name at least two clusters.
///
/// Rows labelled [`NOISE`](crate::NOISE) are left out of each score, except that DBCV counts them
/// against the clustering.
///
/// ```
/// use fast_cluster::{evaluate, ndarray::array};
///
/// let x = array![[0.0], [2.0], [10.0], [12.0]];
/// let scores = evaluate(x.view(), &[0, 0, 1, 1], &Default::default())?;
/// assert_eq!((scores.davies_bouldin()?, scores.calinski_harabasz()?), (0.2, 50.0));
/// assert!(scores.silhouette()? > 0.7 && scores.dbcv()? > 0.7);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn evaluate<'a>(
    x: impl Into<Input<'a>>,
    labels: &[i32],
    options: &EvaluateOptions,
) -> Result<Evaluation<'a>> {
    Evaluation::new(x.into(), labels, options)
}

impl<'a> Evaluation<'a> {
    fn new(x: Input<'a>, labels: &[i32], options: &EvaluateOptions) -> Result<Self> {
        let run = &Run::current();
        ensure!(options.n_features != Some(0), "n_features must be at least 1, but is 0");
        let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
        let groups = Groups::to_score(labels, dataset.len(), "a score", run)?;
        let n_columns = (!dataset.input.is_distances()).then(|| dataset.input.n_columns());
        Ok(Self { dataset, groups, n_features: options.n_features.or(n_columns) })
    }

    /// The mean [silhouette](crate::silhouette), from -1 to 1. Higher is better.
    pub fn silhouette(&self) -> Result<f64> {
        silhouette::score_rows(&self.dataset, &self.groups, &Run::current()).map(silhouette::mean)
    }

    /// The Davies-Bouldin index: the mean over clusters of the worst ratio of two clusters' radii
    /// to the distance between their centroids. Lower is better.
    pub fn davies_bouldin(&self) -> Result<f64> {
        let run = &Run::current();
        Dispersion::new(&self.dataset, &self.groups, run)?.davies_bouldin(run)
    }

    /// The Calinski-Harabasz index: the variance between clusters over the variance within them.
    /// Higher is better.
    pub fn calinski_harabasz(&self) -> Result<f64> {
        let run = &Run::current();
        Dispersion::new(&self.dataset, &self.groups, run)?.calinski_harabasz(run)
    }

    /// Density-based clustering validation, from -1 to 1, for clusters of any shape. Higher is
    /// better. It takes time quadratic in the size of each cluster.
    pub fn dbcv(&self) -> Result<f64> {
        let n_features = self.n_features.ok_or_else(|| {
            invalid!("DBCV needs the dimension of the data, which distances lack: pass n_features")
        })?;
        dbcv::score(&self.dataset, &self.groups, n_features, &Run::current())
    }
}

impl std::fmt::Debug for Evaluation<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        (out.debug_struct("Evaluation"))
            .field("n_rows", &self.dataset.len())
            .field("n_clusters", &self.groups.n_clusters())
            .finish_non_exhaustive()
    }
}
