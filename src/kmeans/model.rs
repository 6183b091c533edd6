//! What a fit keeps for new rows.

use std::borrow::Cow;

use ndarray::{Array2, CowArray, Ix2};

use super::data::Data;
use super::nearest::label_rows;
use super::sparse;
use crate::data::dense::row_major;
use crate::error::{ensure, invalid};
use crate::kernel::tile::FusedSquares;
use crate::kernel::{Panel, dispatch, norm};
use crate::run::{Run, blocks};
use crate::{Input, Metric, Result, Scaling, memory};

/// Centres that label new rows.
#[derive(Debug, Clone, PartialEq)]
pub struct KMeansModel<'a> {
    /// One centre a row, in scaled units if there is a `scaling`, and of unit length under cosine.
    pub centers: CowArray<'a, f64, Ix2>,
    /// [`Metric::Euclidean`] or [`Metric::Cosine`].
    pub metric: Metric,
    /// What the columns of new rows are divided by.
    pub scaling: Option<Scaling>,
}

/// Whether the metric asks for spherical k-means.
pub(crate) fn is_spherical(metric: &Metric) -> Result<bool> {
    match metric {
        Metric::Euclidean => Ok(false),
        Metric::Cosine => Ok(true),
        _ => Err(invalid!(
            "metric must be euclidean or cosine, but is {:?}: kmedoids takes any metric",
            metric.name()
        )),
    }
}

/// Checks stored centres. Rounding can put a mean of the largest values allowed just beyond them.
pub(super) fn check_centers(centers: &[f64]) -> Result<()> {
    let largest = crate::kernel::largest_magnitude(centers);
    ensure!(largest <= 1e120, "the model's centres must be finite, but one has {largest:e}");
    Ok(())
}

impl KMeansModel<'_> {
    /// Each row's nearest centre, with ties to the lowest.
    ///
    /// ```
    /// use fast_cluster::{KMeansModel, Metric, ndarray::array};
    ///
    /// let centers = array![[0.0], [10.0]].into();
    /// let model = KMeansModel { centers, metric: Metric::Euclidean, scaling: None };
    /// assert_eq!(model.predict(array![[9.0], [5.0]].view())?, [1, 0]);
    /// assert_eq!(model.transform(array![[9.0]].view())?, array![[9.0, 1.0]]);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        let x = x.into();
        // Plain floats are checked as they are labelled.
        let is_checked = self.scaling.is_some()
            || self.metric != Metric::Euclidean
            || !matches!(x, Input::Dense(_));
        self.with_rows(x, is_checked, |x, centers, is_spherical, run| match x {
            Input::Sparse(x) => sparse::labels(x, centers, is_spherical, run),
            x => label_rows(&Data::new(x, is_spherical, run)?, centers, is_checked, run),
        })
    }

    /// The distance from each row to each centre, in scaled units if there is a scaling.
    pub fn transform<'a>(&self, x: impl Into<Input<'a>>) -> Result<Array2<f64>> {
        self.with_rows(x.into(), true, |x, centers, is_spherical, run| match x {
            Input::Sparse(x) => sparse::distances(x, centers, is_spherical, run),
            x => distances(&Data::new(x, is_spherical, run)?, centers, is_spherical, run),
        })
    }

    /// The centres in the units of the input.
    pub fn unscaled_centers(&self) -> Array2<f64> {
        let mut centers = self.centers.to_owned();
        if let Some(Scaling { scales }) = &self.scaling {
            for mut center in centers.rows_mut() {
                center.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
            }
        }
        centers
    }

    /// The centres, row-major.
    pub(super) fn checked_centers(&self) -> Result<Cow<'_, [f64]>> {
        ensure!(!self.centers.is_empty(), "the model has no centres");
        let centers = row_major(self.centers.view());
        check_centers(&centers)?;
        Ok(centers)
    }

    /// Checks the model and new rows, and hands both to `job` in the same units.
    fn with_rows<T>(
        &self,
        x: Input,
        checks_values: bool,
        job: impl FnOnce(Input, &[f64], bool, &Run) -> Result<T>,
    ) -> Result<T> {
        let (run, centers) = (&Run::current(), &self.checked_centers()?);
        let x = x.into_features(run)?;
        x.check_columns(self.centers.ncols())?;
        if checks_values {
            x.check_values("X", run)?;
        }
        let x = Scaling::apply_any(self.scaling.as_ref(), x, run)?;
        run.phase("comparing", x.n_rows());
        job(x, centers, is_spherical(&self.metric)?, run)
    }
}

fn distances(data: &Data, centers: &[f64], is_spherical: bool, run: &Run) -> Result<Array2<f64>> {
    let (n_rows, dims) = (data.len(), data.dims());
    let k = centers.len() / dims;
    memory::require(8.0 * n_rows as f64 * k as f64, "the distance from each row to each centre")?;
    let mut panel = Panel::zeros(k, dims);
    centers.chunks_exact(dims).enumerate().for_each(|(id, center)| panel.set(id, center));
    let step = ((1 << 15) / (k + dims)).max(4).next_multiple_of(4);
    let mut values = vec![0.0; n_rows * k];
    run.for_each(values.chunks_mut(step * k).zip(blocks(n_rows, step)), |(out, part)| {
        run.advance(part.len());
        let rows = data.read(part);
        dispatch!(simd => {
            for (offset, block) in panel.cover(0..k) {
                norm::fill(simd, &FusedSquares, &rows, block, &mut out[offset..], k);
            }
            if is_spherical {
                out.iter_mut().for_each(|value| *value = (0.5 * *value).min(2.0));
            } else {
                out.iter_mut().for_each(|value| *value = value.sqrt());
            }
        })
    })?;
    data.zero_rows().for_each(|row| values[row * k..][..k].fill(1.0));
    Ok(Array2::from_shape_vec((n_rows, k), values).expect("a value for each row and centre"))
}
