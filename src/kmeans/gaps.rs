//! k-means on rows with missing values, by the cells that are there.
//!
//! It minimises the same cost as k-POD (Chi, Chi and Baraniuk, 2016), without filling any gap: a
//! centre is the mean of its rows' values, column by column. Rows without a gap get the labels that
//! the ordinary code gives them.

use ndarray::Array2;

use super::mixed::{self, MixedRows, Terms};
use super::{KMeans, KMeansModel, KMeansOptions, check_options, is_spherical, one_column};
use crate::data::column_stats::ColumnStats;
use crate::data::weights::weight_of;
use crate::error::ensure;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Metric, Points, Result, Scaling, memory};

/// Whether the options allow gaps and `x` has any.
pub(super) fn are_found(x: &Input, options: &KMeansOptions, run: &Run) -> Result<bool> {
    if !options.allow_missing {
        return Ok(false);
    }
    check_metric(&options.metric)?;
    x.has_gaps(run)
}

fn check_metric(metric: &Metric) -> Result<()> {
    ensure!(
        !is_spherical(metric)?,
        "allow_missing and impute need the euclidean metric, since a row with a gap has no \
         direction, but it is cosine"
    );
    Ok(())
}

/// The fit of checked rows and weights.
pub(super) fn fit(x: Input, k: usize, options: &KMeansOptions, run: &Run) -> Result<KMeans> {
    ensure!(
        options.min_size.is_none() && options.max_size.is_none(),
        "min_size and max_size need every value, but X has missing ones: fit without limits \
         first, and then with them on the result of impute"
    );
    check_options(k, x.n_rows(), options)?;
    let stats = ColumnStats::of_observed(&x, options.sample_weight, run)?;
    let scaling = options.standardize.then(|| Scaling::of(&stats));
    let x = scaled(scaling.as_ref(), x, run)?;
    let (n_rows, dims) = (x.n_rows(), x.n_columns());
    if one_column::applies(dims, options) {
        return fit_one_column(&x, k, options.sample_weight, scaling, run);
    }
    let terms = &Terms::euclidean(dims);
    let rows = MixedRows { read: &|rows, out| x.read(rows, out), n_rows, terms };
    let fit = mixed::fit(rows, k, options, scaling.as_ref(), run)?;
    Ok(KMeans::new(fit.solution, fit.labels, &options.metric, scaling))
}

fn scaled<'a>(scaling: Option<&Scaling>, x: Input<'a>, run: &Run) -> Result<Input<'a>> {
    if scaling.is_none() {
        return Ok(x);
    }
    Ok(Scaling::apply_with_gaps(scaling, x.into_dense(run)?, run)?.into())
}

/// In one column a row is whole or empty, so the global optimum of the whole ones can be found.
fn fit_one_column(
    x: &Input,
    k: usize,
    given: Option<&[f64]>,
    scaling: Option<Scaling>,
    run: &Run,
) -> Result<KMeans> {
    let n_rows = x.n_rows();
    memory::require(24.0 * n_rows as f64, "a copy of X")?;
    let mut values = vec![0.0; n_rows];
    x.read(0..n_rows, &mut values);
    let weight = |row: usize| if values[row].is_nan() { 0.0 } else { weight_of(given, row) };
    let weights: Vec<f64> = (0..n_rows).map(weight).collect();
    let filled: Vec<f64> = values.iter().map(|&x| if x.is_nan() { 0.0 } else { x }).collect();
    let filled = Points::new(filled, n_rows, 1).into();
    let mut fit = one_column::fit(&filled, k, Some(&weights), scaling, run)?;
    fit.labels.iter_mut().zip(values).filter(|(_, x)| x.is_nan()).for_each(|(label, _)| *label = 0);
    Ok(fit)
}

impl KMeansModel<'_> {
    /// [`Self::predict`] by the cells that are not NaN. A row with none gets label 0.
    pub fn predict_with_gaps<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.with_gaps(
            x.into(),
            |x| self.predict(x),
            |rows, centers, run| rows.labels(centers, run),
        )
    }

    /// [`Self::transform`] over the cells that are not NaN.
    pub fn transform_with_gaps<'a>(&self, x: impl Into<Input<'a>>) -> Result<Array2<f64>> {
        self.with_gaps(
            x.into(),
            |x| self.transform(x),
            |rows, centers, run| rows.distances(centers, run),
        )
    }

    /// The rows, with each NaN replaced by the value of the row's nearest centre.
    ///
    /// ```
    /// use fast_cluster::{KMeansOptions, kmeans, ndarray::array};
    ///
    /// let x = array![[0.0, 0.0], [1.0, f64::NAN], [9.0, 7.0], [f64::NAN, 8.0]];
    /// let fit = kmeans(x.view(), 2, &KMeansOptions { allow_missing: true, ..Default::default() })?;
    /// assert_eq!(fit.impute(x.view())?, array![[0.0, 0.0], [1.0, 0.0], [9.0, 7.0], [9.0, 8.0]]);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn impute<'a>(&self, x: impl Into<Input<'a>>) -> Result<Array2<f64>> {
        let (x, run) = (x.into(), &Run::current());
        ensure!(!matches!(x, Input::Sparse(_)), "impute needs dense rows, but X is sparse");
        let (labels, centers) = (self.predict_with_gaps(x.borrowed())?, self.unscaled_centers());
        let (n_rows, dims) = (x.n_rows(), x.n_columns());
        memory::require(8.0 * n_rows as f64 * dims as f64, "a filled copy of X")?;
        let (mut values, step) = (vec![0.0; n_rows * dims], rows_per_block(dims));
        run.for_each(values.chunks_mut(step * dims).zip(blocks(n_rows, step)), |(out, rows)| {
            x.read(rows.clone(), out);
            for (out, &label) in out.chunks_exact_mut(dims).zip(&labels[rows]) {
                for (value, &fill) in out.iter_mut().zip(centers.row(label as usize)) {
                    *value = if value.is_nan() { fill } else { *value };
                }
            }
        })?;
        Ok(Array2::from_shape_vec((n_rows, dims), values).expect("a value for each cell"))
    }

    /// Checks the model and new rows, and hands them to the job that suits them.
    fn with_gaps<T>(
        &self,
        x: Input,
        if_complete: impl FnOnce(Input) -> Result<T>,
        otherwise: impl FnOnce(MixedRows, &[f64], &Run) -> Result<T>,
    ) -> Result<T> {
        let (run, centers) = (&Run::current(), self.checked_centers()?);
        check_metric(&self.metric)?;
        let x = x.into_features(run)?;
        x.check_columns(self.centers.ncols())?;
        if !x.has_gaps(run)? {
            return if_complete(x);
        }
        let x = scaled(self.scaling.as_ref(), x, run)?;
        let (n_rows, terms) = (x.n_rows(), &Terms::euclidean(x.n_columns()));
        otherwise(MixedRows { read: &|rows, out| x.read(rows, out), n_rows, terms }, &centers, run)
    }
}
