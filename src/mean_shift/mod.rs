//! Mean shift with a flat kernel (Fukunaga and Hostetler, 1975; Comaniciu and Meer, 2002).
//!
//! A seed moves to the mean of the rows within the *bandwidth* until it rests at a *mode* of the
//! density. Of modes within a bandwidth of each other the heaviest stays, and each row joins its
//! nearest mode: the lowest, if they tie. A step of one seed takes about O(n^(1 - 1/d)) time in few
//! dimensions and O(n d) in many. Equal rows are one row of greater weight.

mod balls;
mod bandwidth;
mod modes;
mod seeds;

use ndarray::{Array2, CowArray, Ix2};

use self::balls::Balls;
use self::modes::{Modes, limit_of};
pub use self::seeds::Seeds;
use crate::data::weights::{check_weights, weight_of};
use crate::error::ensure;
use crate::kernel::Norm;
use crate::metric::{Coordinates, all};
use crate::neighbors::Distinct;
use crate::run::{Run, blocks, rows_per_block};
use crate::{KMeansModel, Metric, NOISE, Result, Rows, Scaling, memory};

/// The options of [`mean_shift`].
#[derive(Debug, Clone)]
pub struct MeanShiftOptions<'a> {
    /// Without a bandwidth, takes the mean radius that holds this share of the rows, as
    /// scikit-learn does. `None` takes the widest that shows all clear modes.
    pub quantile: Option<f64>,
    /// Where to start.
    pub seeds: Seeds<'a>,
    /// The fewest rows that make a bin a seed. The default is 1.
    pub min_bin_size: usize,
    /// If false, rows farther than the bandwidth from every mode are noise. The default is true.
    pub cluster_all: bool,
    /// The most steps of a seed after its first. The default is 300.
    pub max_iter: usize,
    /// What each row counts for.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first; the bandwidth is then in those units.
    pub standardize: bool,
}

impl Default for MeanShiftOptions<'_> {
    fn default() -> Self {
        Self {
            quantile: None,
            seeds: Seeds::Auto,
            min_bin_size: 1,
            cluster_all: true,
            max_iter: 300,
            sample_weight: None,
            standardize: false,
        }
    }
}

/// The result of [`mean_shift`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MeanShift {
    /// Each row's nearest mode, or [`NOISE`].
    pub labels: Vec<i32>,
    /// The number of modes.
    pub n_clusters: usize,
    /// One mode a row, in the units of the input, by falling weight within the bandwidth.
    pub centers: Array2<f64>,
    /// The most steps that a seed took after its first.
    pub n_iter: usize,
    /// Whether every seed came to rest.
    pub converged: bool,
    /// What [`Self::predict`] needs, and the bandwidth.
    pub model: MeanShiftModel<'static>,
}

impl MeanShift {
    /// See [`MeanShiftModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }
}

/// Modes that label new rows.
#[derive(Debug, Clone, PartialEq)]
pub struct MeanShiftModel<'a> {
    /// One mode a row, in scaled units if there is a `scaling`.
    pub centers: CowArray<'a, f64, Ix2>,
    /// The radius of the fit, in the same units.
    pub bandwidth: f64,
    /// Whether rows beyond the bandwidth also join their nearest mode.
    pub cluster_all: bool,
    /// What the columns of new rows are divided by.
    pub scaling: Option<Scaling>,
}

impl MeanShiftModel<'_> {
    /// Each row's nearest mode, with ties to the lowest, or [`NOISE`].
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        let (run, x) = (&Run::current(), x.into());
        x.check_for_predict(self.centers.ncols(), run)?;
        self.label(&Scaling::apply_if(self.scaling.as_ref(), x, run)?, run)
    }

    /// For checked rows in the units of the modes.
    fn label(&self, x: &Rows, run: &Run) -> Result<Vec<i32>> {
        let centers = self.centers.view().into();
        let mut labels =
            KMeansModel { centers, metric: Metric::Euclidean, scaling: None }.predict(x)?;
        if self.cluster_all {
            return Ok(labels);
        }
        let (dims, limit) = (x.n_columns(), limit_of(self.bandwidth));
        let step = rows_per_block(dims);
        run.for_each(labels.chunks_mut(step).zip(blocks(x.n_rows(), step)), |(labels, rows)| {
            let mut values = vec![0.0; rows.len() * dims];
            x.read(rows, &mut values);
            for (label, row) in labels.iter_mut().zip(values.chunks(dims)) {
                let center = self.centers.row(*label as usize);
                if Norm::Squared.of(row.iter().zip(center).map(|(a, b)| a - b)) > limit {
                    *label = NOISE;
                }
            }
        })?;
        Ok(labels)
    }
}

/// Finds the peaks of the rows' density, however many there are, and gives each row its nearest.
///
/// Without a `bandwidth`, one is chosen from a sample of at most 2,048 rows. Takes about
/// O(n log n) time in few dimensions, and O(n d) memory.
///
/// ```
/// use fast_cluster::{mean_shift, ndarray::array};
///
/// let x = array![[0.0], [1.0], [2.0], [10.0], [11.0]];
/// let fit = mean_shift(x.view(), Some(3.0), &Default::default())?;
/// assert_eq!(fit.centers, array![[1.0], [10.5]]);
/// assert_eq!(fit.predict(array![[8.0]].view())?, [1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn mean_shift<'a>(
    x: impl Into<Rows<'a>>,
    bandwidth: Option<f64>,
    options: &MeanShiftOptions,
) -> Result<MeanShift> {
    fit(x.into(), bandwidth, options)
}

fn fit(x: Rows, bandwidth: Option<f64>, options: &MeanShiftOptions) -> Result<MeanShift> {
    let (run, weights) = (&Run::current(), options.sample_weight);
    if let Some(bandwidth) = bandwidth {
        ensure!(
            (0.0..=1e150).contains(&bandwidth),
            "bandwidth must be a number from 0 to 1e150, but is {bandwidth:?}"
        );
        ensure!(options.quantile.is_none(), "give a bandwidth or a quantile, but not both");
    }
    if let Some(share) = options.quantile {
        ensure!((0.0..=1.0).contains(&share), "quantile must be from 0 to 1, but is {share:?}");
    }
    x.check_for_fit(run)?;
    check_weights(weights, x.n_rows())?;
    memory::require(64.0 * x.n_rows() as f64, "mean shift")?;
    let (x, scaling) = Scaling::fit_if(options.standardize, x, weights, run)?;
    let n_weighted = (0..x.n_rows()).filter(|&row| weight_of(weights, row) > 0.0).count();
    let (rows, weights) = distinct_rows(&x, weights, run)?;
    let sample = || bandwidth::Sample::new(&rows, &weights, n_weighted, run);
    let bandwidth = match (bandwidth, options.quantile) {
        (Some(bandwidth), _) => bandwidth,
        (None, Some(share)) => sample()?.at_quantile(share, 1.0, run)?,
        (None, None) => sample()?.choose(run)?,
    };
    run.phase("building a tree", 0);
    let balls = Balls::new(&rows, &weights, run)?;
    let sizes = (bandwidth, options.min_bin_size as f64);
    let seeds = options.seeds.place((&rows, &balls, x.n_rows()), sizes, scaling.as_ref(), run)?;
    let Modes { centers, weights, n_iter, converged } =
        modes::find(&balls, seeds, bandwidth, options.max_iter, run)?;
    ensure!(
        !weights.is_empty(),
        "no row is within bandwidth={bandwidth} of any seed: use other seeds or a wider bandwidth"
    );
    let scaled = Array2::from_shape_vec((weights.len(), x.n_columns()), centers);
    let scaled = scaled.expect("a value for each mode and column");
    let centers = match &scaling {
        Some(Scaling { scales }) => &scaled * &ndarray::aview1(scales),
        None => scaled.clone(),
    };
    let cluster_all = options.cluster_all;
    let model = MeanShiftModel { centers: scaled.into(), bandwidth, cluster_all, scaling };
    let labels = model.label(&x, run)?;
    Ok(MeanShift { labels, n_clusters: weights.len(), centers, n_iter, converged, model })
}

/// The different rows that have weight, and the total weight of each.
fn distinct_rows<'a>(
    x: &'a Rows,
    weights: Option<&[f64]>,
    run: &Run,
) -> Result<(Coordinates<'a>, Vec<f64>)> {
    let whole = Coordinates::plain(x.borrowed());
    let copies = Distinct::new(&whole, run)?.copies;
    let mut totals: Vec<f64> = (0..x.n_rows()).map(|row| weight_of(weights, row)).collect();
    for (first, row) in copies {
        totals[first as usize] += std::mem::take(&mut totals[row as usize]);
    }
    if !totals.contains(&0.0) {
        return Ok((whole, totals));
    }
    let mut rows = all(x.n_rows());
    rows.retain(|&row| totals[row as usize] > 0.0);
    totals.retain(|&total| total > 0.0);
    Ok((Coordinates::plain(x.select(&rows, run)?), totals))
}
