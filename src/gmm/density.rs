//! A mixture in the form that the kernels evaluate: covariances inverted and constants folded.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::inverse::{Inverse, batch_len, check_if_long};
use super::kernels::{
    Gaps, Peaks, SCREENED_FROM, diagonal_scores, dot, full_scores, pack_factor, posterior,
    screened_scores, spherical_scores, whiten,
};
use super::marginal::{Dependence, Marginals};
use super::mixture::{Covariance, Mixture};
use super::rounding::penalty;
use crate::kernel::exp::LEAST_EXPONENT;
use crate::kernel::strip::{Columns, Line, write_rows};
use crate::run::{Run, blocks};
use crate::soft::kernels::highest;
use crate::soft::{Strip, Tasks, take};
use crate::{Result, Rows, memory};

/// A probability below the exponential of this, relative to the row's best, is lost in rounding.
pub(super) const NEGLIGIBLE: f64 = -36.0;
/// Whitening a row once for all tied components loses digits in step with the means' distance from
/// each other, in deviations. Past this, each component whitens for itself.
const FAR_APART: f64 = 1e5;
/// Filling a row's gaps once for them loses digits in step with the square of that distance.
const NEAR: f64 = 300.0;

/// What scales the deviations from each mean.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Precision {
    /// Each component's packed inverse Cholesky factor.
    Full(Vec<f64>),
    /// One such factor. The means have been measured from `origin` and multiplied by it.
    Tied { factor: Vec<f64>, origin: Vec<f64> },
    /// The reciprocal variance for each component and column.
    Diag(Vec<f64>),
    /// The reciprocal variance for each component.
    Spherical(Vec<f64>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Density {
    /// The logarithm of each component's weight times its density at its mean.
    pub(crate) heights: Vec<f64>,
    pub(crate) means: Vec<f64>,
    pub(crate) precision: Precision,
    /// Present if rows may have gaps, which those of a fit over blocks may not.
    #[serde(skip)]
    pub(super) marginals: Option<Marginals>,
}

impl Density {
    /// The density, or the components whose covariance is singular by the given `tolerance`.
    pub(crate) fn new(
        mixture: &Mixture,
        tolerance: f64,
        allows_gaps: bool,
        run: &Run,
    ) -> Result<Result<Self, Vec<usize>>> {
        let ((k, d), form) = (mixture.shape(), mixture.covariance);
        let size = mixture.covariances.len() / if form == Covariance::Tied { 1 } else { k };
        let invert = |covariance| {
            let Some(inverse) = Inverse::new(covariance, form, d, tolerance, run)? else {
                return Ok(None);
            };
            let mut offset = inverse.half_log;
            if !mixture.steps.is_empty() {
                let columns = mixture.steps.iter().zip(inverse.conditional_variances());
                offset += columns.map(|(&step, variance)| penalty(step, variance)).sum::<f64>();
            }
            Ok(Some((inverse, offset)))
        };
        let batches = mixture.covariances.chunks(batch_len(size));
        let batches =
            run.map(batches, |batch| batch.chunks(size).map(invert).collect::<Vec<_>>())?;
        let inverses = batches.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let singular: Vec<usize> = (0..inverses.len()).filter(|&c| inverses[c].is_none()).collect();
        if !singular.is_empty() {
            return Ok(Err(singular));
        }
        let (inverses, offsets): (Vec<_>, Vec<_>) = inverses.into_iter().flatten().unzip();
        let heights = (mixture.weights.iter().zip(offsets.iter().cycle()))
            .map(|(weight, offset)| weight.ln() - offset - d as f64 / 2.0 * TAU.ln())
            .collect();
        let packed = |count: usize| {
            let mut packed = Vec::with_capacity(count * d * (d + 8) / 2);
            for inverse in inverses.iter().cycle().take(count) {
                check_if_long(d, run)?;
                pack_factor(&inverse.values, d, &mut packed);
            }
            Result::<_>::Ok(packed)
        };
        let reciprocals = || inverses.iter().flat_map(|inverse| &inverse.values).copied().collect();
        let mut means = mixture.means.clone();
        let white =
            (form == Covariance::Tied).then(|| whitened_means(mixture, &inverses[0].values));
        let precision = match (form, white.flatten()) {
            (Covariance::Diag, _) => Precision::Diag(reciprocals()),
            (Covariance::Spherical, _) => Precision::Spherical(reciprocals()),
            (_, Some(white)) => {
                let origin = std::mem::replace(&mut means, white)[..d].to_vec();
                Precision::Tied { factor: packed(1)?, origin }
            }
            _ => {
                memory::require(8.0 * k as f64 * size as f64, "the mixture's factors")?;
                Precision::Full(packed(k)?)
            }
        };
        let is_near = matches!(precision, Precision::Tied { .. })
            && means.iter().all(|white| white.abs() <= NEAR);
        let marginals =
            allows_gaps.then(|| Marginals::new(mixture, &inverses, is_near, run)).transpose()?;
        Ok(Ok(Self { heights, means, precision, marginals }))
    }

    /// Whether a pass over rows with gaps gives the products of all rows in place of each component's.
    pub(super) fn pools_products(&self) -> bool {
        self.marginals.as_ref().is_some_and(|own| matches!(own.dependence, Dependence::Tied(_)))
    }

    /// About how many multiplications one component takes for a row.
    pub(super) fn work(&self) -> usize {
        let k = self.heights.len();
        match &self.precision {
            Precision::Full(factors) => factors.len() / k,
            Precision::Tied { factor, .. } => (factor.len() + self.means.len()) / k,
            _ => self.means.len() / k,
        }
    }

    /// Fills the strip's scores from its columns, whose `gaps` have been found if it may have any.
    pub(super) fn score(
        &self,
        strip: &mut Strip,
        gaps: &mut Gaps,
        floor: f64,
        run: &Run,
    ) -> Result<()> {
        match &self.marginals {
            Some(marginals) if gaps.any => marginals.score(self, (strip, gaps), run)?,
            _ => self.score_complete(strip, floor),
        }
        Ok(())
    }

    /// Scores more than `-floor` below a row's best need only stay that far below.
    pub(super) fn score_complete(&self, strip: &mut Strip, floor: f64) {
        let Strip { len, ahead, ref columns, spare: ref mut white, ref mut scores, .. } = *strip;
        let columns = Columns { lines: columns, len, ahead };
        let peaks = Peaks { means: &self.means, heights: &self.heights };
        match &self.precision {
            Precision::Full(factors)
                if columns.lines.len() >= SCREENED_FROM && scores.len() > 2 =>
            {
                white.resize_with(columns.lines.len(), Line::default);
                screened_scores(columns, peaks, (factors, floor), white, scores);
            }
            Precision::Full(factors) => full_scores(columns, peaks, factors, scores),
            Precision::Diag(precisions) => diagonal_scores(columns, peaks, precisions, scores),
            Precision::Spherical(precisions) => {
                spherical_scores(columns, peaks, precisions, scores)
            }
            Precision::Tied { factor, origin } => {
                white.resize_with(columns.lines.len(), Line::default);
                whiten(columns, origin, factor, white);
                spherical_scores(Columns { lines: white, ..columns }, peaks, &[], scores);
            }
        }
    }

    /// Fills those `outputs` that are not empty. Returns the rows' log-likelihood, unless only
    /// labels are wanted and `needs_likelihood` is false.
    pub(crate) fn evaluate(
        &self,
        x: &Rows,
        weights: Option<&[f64]>,
        mut outputs: Outputs,
        needs_likelihood: bool,
        run: &Run,
    ) -> Result<f64> {
        let (k, d) = (self.heights.len(), x.n_columns());
        let tasks = Tasks::new(x, k, self.work(), run)?;
        let floor = if outputs.probabilities.is_empty() { NEGLIGIBLE } else { LEAST_EXPONENT };
        let labels_suffice = !needs_likelihood && !outputs.labels.is_empty();
        run.try_reduce(
            blocks(x.n_rows(), tasks.size).map(|rows| (outputs.take(rows.len(), (k, d)), rows)),
            0.0,
            || (Strip::new(k, d), Gaps::default(), Line::default()),
            |(strip, gaps, densities), (mut outputs, rows)| {
                let mut likelihood = 0.0;
                for rows in tasks.strips(rows, run) {
                    strip.read(x, weights, rows?);
                    let out = outputs.take(strip.len, (k, d));
                    if self.marginals.is_some() {
                        gaps.find(&mut strip.columns, strip.len);
                    }
                    write_rows(&strip.columns, out.filled);
                    self.score(strip, gaps, floor, run)?;
                    highest(&strip.scores, 1.0, out.labels);
                    if !labels_suffice {
                        likelihood += posterior(
                            &mut strip.scores,
                            strip.len,
                            &strip.weights,
                            floor,
                            densities,
                        );
                        out.densities.copy_from_slice(&densities[..out.densities.len()]);
                        write_rows(&strip.scores, out.probabilities);
                    }
                    if let Some(marginals) = &self.marginals
                        && gaps.any
                        && !out.filled.is_empty()
                    {
                        marginals.add_expected((strip, gaps), out.filled, run)?;
                    }
                }
                Ok(likelihood)
            },
            |total, likelihood| *total += likelihood,
        )
    }
}

/// The means less the first, times a tied inverse factor, unless they are too far apart.
fn whitened_means(mixture: &Mixture, inverse: &[f64]) -> Option<Vec<f64>> {
    let (_, d) = mixture.shape();
    let mut white = Vec::new();
    for mean in mixture.means.chunks(d) {
        let offset: Vec<f64> = mean.iter().zip(&mixture.means).map(|(a, b)| a - b).collect();
        white.extend(inverse.chunks(d).map(|row| dot(row, &offset)));
    }
    white.iter().all(|value| value.abs() <= FAR_APART).then_some(white)
}

/// Where [`Density::evaluate`] writes for each row.
#[derive(Default)]
pub(crate) struct Outputs<'a> {
    pub(crate) labels: &'a mut [i32],
    pub(crate) densities: &'a mut [f64],
    pub(crate) probabilities: &'a mut [f64],
    /// The row, with its expected values in its gaps.
    pub(crate) filled: &'a mut [f64],
}

impl Outputs<'_> {
    fn take(&mut self, n_rows: usize, (k, d): (usize, usize)) -> Self {
        Self {
            labels: take(&mut self.labels, n_rows),
            densities: take(&mut self.densities, n_rows),
            probabilities: take(&mut self.probabilities, n_rows * k),
            filled: take(&mut self.filled, n_rows * d),
        }
    }
}
