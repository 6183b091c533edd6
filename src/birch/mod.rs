//! BIRCH (Zhang, Ramakrishnan and Livny, 1996): one pass sums the rows up in a tree of small
//! subclusters, and weighted k-means then clusters those.
//!
//! A row goes down the tree to the nearest entry of each node, the first of equals, and joins the
//! subcluster that it reaches unless that would grow past the threshold. With m subclusters and
//! branching B, that takes O(d B log m / log B), and the tree takes O(m d) memory.

mod feature;
mod insertion;
mod means;
mod nodes;
mod rebuild;
mod regroup;
mod side_by_side;
mod state;
mod tree;

pub use feature::Criterion;
use ndarray::Array2;
pub use state::BirchState;
pub use tree::{BirchTree, BirchTreeOptions};

use crate::data::dense::check_k;
use crate::data::weights::check_weights;
use crate::error::ensure;
use crate::kmeans::{fit_checked, nearest_centers};
use crate::run::Run;
use crate::{KMeans, KMeansModel, KMeansOptions, Metric, Points, Result, Rows, Scaling, memory};

/// The options of [`birch`].
#[derive(Debug, Clone, Default)]
pub struct BirchOptions<'a> {
    /// The threshold, the budget and the shape of the tree.
    pub tree: BirchTreeOptions,
    /// What each row counts for. A row of weight 0 is labelled, but is in no subcluster.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first; the threshold is then in those units.
    pub standardize: bool,
    /// Fixes the random choices of the k-means step.
    pub seed: u64,
}

/// The result of [`birch`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Birch {
    /// Each row's nearest centre.
    pub labels: Vec<i32>,
    /// `k`, or the number of subclusters if that is less or there is no `k`.
    pub n_clusters: usize,
    /// One centre a row, in the units of the input.
    pub centers: Array2<f64>,
    /// The summary of the rows.
    pub tree: BirchTree,
    /// What [`Self::predict`] needs.
    pub model: KMeansModel<'static>,
}

impl Birch {
    /// See [`KMeansModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x.into())
    }
}

/// Summarises the rows in a [`BirchTree`], and groups its subclusters into `k` clusters. Without
/// a `k`, each subcluster is a cluster.
///
/// ```
/// use fast_cluster::{birch, ndarray::array};
///
/// let x = array![[0.0, 0.0], [0.0, 1.0], [9.0, 9.0], [9.0, 8.0]];
/// let fit = birch(x.view(), 2, &Default::default())?;
/// assert_eq!(fit.centers.row(fit.labels[0] as usize), array![0.0, 0.5]);
/// assert_eq!(birch(x.view(), None, &Default::default())?.n_clusters, 4);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn birch<'a>(
    x: impl Into<Rows<'a>>,
    k: impl Into<Option<usize>>,
    options: &BirchOptions,
) -> Result<Birch> {
    fit(x.into(), k.into(), options)
}

fn fit(x: Rows, k: Option<usize>, options: &BirchOptions) -> Result<Birch> {
    let (run, weights) = (&Run::current(), options.sample_weight);
    let mut tree = BirchTree::new(&options.tree)?;
    x.check_for_fit(run)?;
    check_weights(weights, x.n_rows())?;
    k.map_or(Ok(()), |k| tree.check_k(k, x.n_rows()))?;
    let (x, scaling) = Scaling::fit_if(options.standardize, x, weights, run)?;
    tree.scaling = scaling;
    tree.insert(&x, weights, run)?;
    tree.nodes.check_finite()?;
    let model = tree.model(k, options.seed)?;
    run.phase("labelling rows", x.n_rows());
    let centers = model.centers.as_slice().expect("a fit's centres are row-major");
    let labels = nearest_centers(&x, centers, run)?;
    memory::require(8.0 * centers.len() as f64, "the centres")?;
    let (n_clusters, centers) = (model.centers.nrows(), model.unscaled_centers());
    Ok(Birch { labels, n_clusters, centers, tree, model })
}

impl BirchTree {
    /// Checks that this tree could give `k` clusters of `n_rows` rows.
    pub fn check_k(&self, k: usize, n_rows: usize) -> Result<()> {
        check_k(k, n_rows)?;
        let budget = self.options.max_subclusters.unwrap_or(k);
        ensure!(k <= budget, "k must be at most max_subclusters, {budget}, but is {k}");
        Ok(())
    }

    /// k-means on the subclusters' centres, weighted by their counts. Its labels are the
    /// subclusters'. With fewer than `k` subclusters, each is a cluster.
    ///
    /// ```
    /// use fast_cluster::{BirchTree, ndarray::array};
    ///
    /// let mut tree = BirchTree::new(&Default::default())?;
    /// tree.update(array![[0.0], [0.0], [3.0]].view(), None)?;
    /// assert_eq!(tree.cluster(1, 0)?.centers, array![[1.0]]);
    /// assert_eq!(tree.predict(array![[2.0]].view())?, [1]);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn cluster(&self, k: usize, seed: u64) -> Result<KMeans> {
        let (centers, counts) = (self.scaled_centers()?, self.counts());
        self.check_k(k, self.n_seen as usize)?;
        let options = KMeansOptions { sample_weight: Some(&counts), seed, ..Default::default() };
        let mut fit = fit_checked(centers.into(), k.min(counts.len()), &options, &Run::current())?;
        fit.model.scaling = self.scaling.clone();
        fit.centers = fit.model.unscaled_centers();
        Ok(fit)
    }

    /// The centres of [`Self::cluster`], or without a `k` those of the subclusters.
    pub fn model(&self, k: Option<usize>, seed: u64) -> Result<KMeansModel<'static>> {
        let Some(k) = k else {
            let centers = self.scaled_centers()?.into_array().into();
            let scaling = self.scaling.clone();
            return Ok(KMeansModel { centers, metric: Metric::Euclidean, scaling });
        };
        Ok(self.cluster(k, seed)?.model)
    }

    /// Each row's nearest subcluster among all, with ties to the lowest.
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        self.model(None, 0)?.predict(x.into())
    }

    fn scaled_centers(&self) -> Result<Points<'static, f64>> {
        ensure!(
            self.n_subclusters() > 0,
            "the tree is empty: update it with rows that have weight"
        );
        memory::require(self.n_bytes(), "the subclusters' centres")?;
        Ok(Points::new(self.nodes.subclusters().means, self.n_subclusters(), self.nodes.dims))
    }
}
