//! What a fuzzy fit keeps for new rows, and the pass that writes memberships.

use ndarray::{Array2, CowArray, Ix2};

use super::check_m;
use super::kernels::memberships;
use crate::error::ensure;
use crate::kernel::largest_magnitude;
use crate::kernel::strip::{lines, write_rows};
use crate::kernel::sums::add;
use crate::run::{Run, blocks};
use crate::soft::kernels::highest;
use crate::soft::{Strip, Tasks, matrix, take};
use crate::{Result, Rows, Scaling, memory};

/// Centres that give memberships to new rows.
#[derive(Debug, Clone, PartialEq)]
pub struct FuzzyModel<'a> {
    /// One centre a row, in scaled units if there is a `scaling`.
    pub centers: CowArray<'a, f64, Ix2>,
    /// The fuzziness.
    pub m: f64,
    /// What the columns of new rows are divided by.
    pub scaling: Option<Scaling>,
}

/// What a last pass finds for some rows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Assigned {
    pub(crate) labels: Vec<i32>,
    /// Row-major.
    pub(crate) memberships: Vec<f64>,
    /// The weighted sums of the rows' objectives and of their squared memberships.
    pub(crate) totals: [f64; 2],
}

impl FuzzyModel<'_> {
    /// Each row's nearest centre, which has its highest membership; the lowest, if several tie.
    ///
    /// ```
    /// use fast_cluster::{FuzzyModel, ndarray::array};
    ///
    /// let model = FuzzyModel { centers: array![[0.0], [3.0]].into(), m: 2.0, scaling: None };
    /// assert_eq!(model.predict(array![[2.0]].view())?, [1]);
    /// assert_eq!(model.predict_proba(array![[1.0]].view())?, array![[0.8, 0.2]]);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        Ok(self.assign_new(x.into(), false)?.labels)
    }

    /// Each row's membership of each cluster.
    pub fn predict_proba<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        Ok(matrix(self.assign_new(x.into(), true)?.memberships, self.centers.nrows()))
    }

    fn assign_new(&self, x: Rows, with_memberships: bool) -> Result<Assigned> {
        let run = &Run::current();
        check_m(self.m)?;
        memory::require(8.0 * self.centers.len() as f64, "a copy of the centres")?;
        let centers: Vec<f64> = self.centers.iter().copied().collect();
        ensure!(!centers.is_empty(), "the model has no centres");
        let largest = largest_magnitude(&centers);
        ensure!(largest <= 1e120, "the model's centres must be finite, but one has {largest:e}");
        x.check_for_predict(self.centers.ncols(), run)?;
        let x = Scaling::apply_if(self.scaling.as_ref(), x, run)?;
        assign(&x, None, (&centers, self.m), with_memberships, run)
    }
}

pub(super) fn require_memberships(n_rows: usize, k: usize) -> Result<()> {
    memory::require(n_rows as f64 * (8.0 * k as f64 + 4.0), "each row's membership of each cluster")
}

/// Labels checked rows in the centres' units. Without memberships, the totals are zero.
pub(crate) fn assign(
    x: &Rows,
    weights: Option<&[f64]>,
    (centers, m): (&[f64], f64),
    with_memberships: bool,
    run: &Run,
) -> Result<Assigned> {
    let (n, d) = (x.n_rows(), x.n_columns());
    let k = centers.len() / d;
    let width = if with_memberships { k } else { 0 };
    require_memberships(n, width)?;
    let (mut labels, mut values) = (vec![0; n], vec![0.0; n * width]);
    let (mut all_labels, mut all_values, tasks) =
        (&mut labels[..], &mut values[..], Tasks::new(x, k, d, run)?);
    let totals = run.try_reduce(
        blocks(n, tasks.size).map(|rows| {
            (take(&mut all_labels, rows.len()), take(&mut all_values, rows.len() * k), rows)
        }),
        [0.0; 2],
        || (Strip::new(k, d), lines(width)),
        |(strip, spare), (mut labels, mut values, rows)| {
            let mut totals = [0.0; 2];
            for rows in tasks.strips(rows, run) {
                strip.read(x, weights, rows?);
                strip.measure(centers);
                highest(&strip.scores, -1.0, take(&mut labels, strip.len));
                if with_memberships {
                    add(
                        &mut totals,
                        &memberships(&mut strip.scores, strip.len, &strip.weights, m, spare),
                    );
                    write_rows(&strip.scores, take(&mut values, strip.len * k));
                }
            }
            Ok(totals)
        },
        |totals, more| add(totals, &more),
    )?;
    Ok(Assigned { labels, memberships: values, totals })
}
