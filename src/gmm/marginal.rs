//! A mixture's density of the cells that a row has, and what it expects in the others.

use std::f64::consts::TAU;

use super::density::{Density, Precision};
use super::inverse::{Inverse, check_if_long};
use super::kernels::{Conditional, Conditionals, Gaps, Peaks, dot, full_scores, observed_scores};
use super::mixture::Mixture;
use super::rounding::penalty;
use crate::Result;
use crate::kernel::strip::Columns;
use crate::run::Run;
use crate::soft::Strip;

/// What a [`Density`] needs for rows with gaps. Lists have a value for each component and column.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Marginals {
    pub(super) means: Vec<f64>,
    /// Given all other columns.
    pub(super) variances: Vec<f64>,
    /// What a column takes off a score at the mean, which a gap gives back.
    refunds: Vec<f64>,
    /// For each column, what a typical value adds to a row's log density.
    pub(super) typical: Vec<f64>,
    /// Absent if a component's columns are independent.
    pub(super) conditionals: Option<Conditionals>,
}

impl Marginals {
    /// `inverses` has one entry if the covariance is tied. With `is_shared`, all components of such
    /// a mixture fill gaps with the first mean.
    pub(super) fn new(
        mixture: &Mixture,
        inverses: &[Inverse],
        is_shared: bool,
        run: &Run,
    ) -> Result<Self> {
        let ((k, d), means) = (mixture.shape(), mixture.means.clone());
        let variances: Vec<f64> =
            inverses.iter().flat_map(Inverse::conditional_variances).collect();
        let variances = variances.repeat(k / inverses.len());
        let refund = |(at, &variance): (usize, &f64)| {
            let rounding = mixture.steps.get(at % d).map_or(0.0, |&step| penalty(step, variance));
            (TAU * variance).ln() / 2.0 + rounding
        };
        let refunds: Vec<f64> = variances.iter().enumerate().map(refund).collect();
        let typical = |j| -0.5 - refunds[j..].iter().step_by(d).sum::<f64>() / k as f64;
        let deviations =
            |c: usize| variances[c * d..][..d].iter().map(|v| v.sqrt()).collect::<Vec<_>>();
        let own_slopes = |c: usize| slopes(&inverses[c].values, &deviations(c), run);
        let mut conditionals = None;
        if mixture.covariance.has_matrices() {
            let tied = (inverses.len() < k).then(|| own_slopes(0)).transpose()?;
            let component = |c: usize| {
                let slopes = tied.clone().map_or_else(|| own_slopes(c), Ok)?;
                let fill = means[if is_shared { 0 } else { c * d }..][..d].to_vec();
                let offset: Vec<f64> =
                    means[c * d..].iter().zip(&fill).map(|(a, b)| a - b).collect();
                let shifts = slopes.chunks(d).map(|row| dot(row, &offset)).collect();
                let refunds = refunds[c * d..][..d].to_vec();
                Ok(Conditional { fill, deviations: deviations(c), refunds, shifts, slopes })
            };
            conditionals = Some(Conditionals::new((k, d), is_shared, component, run)?);
        }
        Ok(Self { typical: (0..d).map(typical).collect(), means, variances, refunds, conditionals })
    }

    /// Fills the scores of a strip with gaps. It may write to the gaps if there are `conditionals`.
    pub(super) fn score(
        &self,
        density: &Density,
        (strip, gaps): (&mut Strip, &mut Gaps),
        run: &Run,
    ) -> Result<()> {
        let (d, heights) = (strip.columns.len(), &density.heights[..]);
        let factors = match &density.precision {
            Precision::Full(factors) => factors.chunks(factors.len() / heights.len()),
            Precision::Tied { factor, .. } => factor.chunks(factor.len()),
            Precision::Diag(precisions) | Precision::Spherical(precisions) => {
                let is_spherical = matches!(density.precision, Precision::Spherical(_));
                let (columns, scores) = strip.columns_and_scores();
                let (peaks, scales) =
                    (Peaks { means: &self.means, heights }, (&precisions[..], &self.refunds[..]));
                observed_scores(columns, gaps, peaks, scales, is_spherical, scores);
                return Ok(());
            }
        };
        let conditionals = self.conditionals.as_ref().expect("the covariances are matrices");
        conditionals.find_slopes(&strip.columns, gaps, run)?;
        if conditionals.is_shared {
            gaps.fill(&mut strip.columns, &self.means);
            density.score_complete(strip, f64::NEG_INFINITY);
        } else {
            for (c, (mean, factor)) in self.means.chunks(d).zip(factors.cycle()).enumerate() {
                gaps.fill(&mut strip.columns, mean);
                let (columns, scores) = strip.columns_and_scores();
                let ahead = if c == 0 { columns.ahead } else { Default::default() };
                let peak = Peaks { means: mean, heights: &heights[c..=c] };
                full_scores(Columns { ahead, ..columns }, peak, factor, &mut scores[c..=c]);
            }
        }
        conditionals.marginalize(gaps, &mut strip.scores, run)
    }

    /// Adds the expected values to the gaps of row-major `out`, given probabilities as the scores.
    pub(super) fn add_expected(
        &self,
        (strip, gaps): (&Strip, &mut Gaps),
        out: &mut [f64],
        run: &Run,
    ) -> Result<()> {
        if let Some(conditionals) = &self.conditionals {
            return conditionals.add_expected(gaps, &strip.scores, out, run);
        }
        let d = strip.columns.len();
        for j in 0..d {
            for row in gaps.rows_lacking(j) {
                let means = self.means[j..].iter().step_by(d);
                out[row * d + j] = means.zip(&strip.scores).map(|(mean, p)| mean * p[row]).sum();
            }
        }
        Ok(())
    }
}

/// The precision matrix that has this inverse Cholesky factor, with each row times its scale.
fn slopes(inverse: &[f64], scales: &[f64], run: &Run) -> Result<Vec<f64>> {
    let d = scales.len();
    let mut slopes = vec![0.0; d * d];
    for (i, factor) in inverse.chunks(d).enumerate() {
        check_if_long(i, run)?;
        for ((row, own), scale) in slopes.chunks_mut(d).zip(&factor[..=i]).zip(scales) {
            row.iter_mut().zip(&factor[..=i]).for_each(|(sum, other)| *sum += own * scale * other);
        }
    }
    Ok(slopes)
}
