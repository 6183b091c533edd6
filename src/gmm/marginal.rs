//! A mixture's density of the cells that a row has, and what it expects in the others.

use std::f64::consts::TAU;

use super::density::{Density, Precision};
use super::inverse::{Inverse, check_if_long};
use super::kernels::{
    Conditional, Conditionals, Gaps, Peaks, TiedConditionals, filled_scores, observed_scores,
};
use super::mixture::Mixture;
use super::rounding::penalty;
use crate::Result;
use crate::kernel::strip::{Columns, write_rows};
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
    pub(super) dependence: Dependence,
}

/// How a component's missing cells depend on its observed ones.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Dependence {
    None,
    Own(Conditionals),
    Tied(TiedConditionals),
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
        let dependence = if !mixture.covariance.has_matrices() {
            Dependence::None
        } else if is_shared {
            let (tied, own) =
                ((&means[..], &inverses[0].values[..]), (&refunds[..d], &own_slopes(0)?[..]));
            Dependence::Tied(TiedConditionals::new(tied, deviations(0), own)?)
        } else {
            let tied = (inverses.len() < k).then(|| own_slopes(0)).transpose()?;
            let component = |c: usize| {
                let slopes = tied.clone().map_or_else(|| own_slopes(c), Ok)?;
                let [fill, refunds] = [&means, &refunds].map(|all| all[c * d..][..d].to_vec());
                Ok(Conditional { fill, deviations: deviations(c), refunds, slopes })
            };
            Dependence::Own(Conditionals::new((k, d), component, run)?)
        };
        Ok(Self { typical: (0..d).map(typical).collect(), means, variances, refunds, dependence })
    }

    /// Fills the scores of a strip with gaps. It may write to the gaps if the covariance is tied.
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
        let conditionals = match &self.dependence {
            Dependence::None => unreachable!("the covariances are matrices"),
            Dependence::Own(conditionals) => conditionals,
            Dependence::Tied(tied) => {
                gaps.list();
                gaps.fill(&mut strip.columns, &tied.origin);
                density.score_complete(strip, f64::NEG_INFINITY);
                return tied.marginalize(strip, gaps, run);
            }
        };
        conditionals.find_slopes(&strip.columns, gaps, run)?;
        for (c, (mean, factor)) in self.means.chunks(d).zip(factors.cycle()).enumerate() {
            let (columns, scores) = strip.columns_and_scores();
            let ahead = if c == 0 { columns.ahead } else { Default::default() };
            let peak = Peaks { means: mean, heights: &heights[c..=c] };
            filled_scores(
                (Columns { ahead, ..columns }, &gaps.present),
                peak,
                factor,
                &mut scores[c..=c],
            );
        }
        conditionals.marginalize(gaps, &mut strip.scores, run)
    }

    /// Adds the expected values to the gaps of row-major `out`, given probabilities as the scores.
    pub(super) fn add_expected(
        &self,
        (strip, gaps): (&mut Strip, &mut Gaps),
        out: &mut [f64],
        run: &Run,
    ) -> Result<()> {
        let d = strip.columns.len();
        match &self.dependence {
            Dependence::Own(own) => own.add_expected(gaps, &strip.scores, out, run)?,
            Dependence::Tied(tied) => {
                tied.complete(strip, gaps, &mut tied.no_corrections(), run)?;
                write_rows(&strip.columns, out);
            }
            Dependence::None => {
                for (j, row) in (0..d).flat_map(|j| gaps.rows_lacking(j).map(move |row| (j, row))) {
                    let means = self.means[j..].iter().step_by(d);
                    out[row * d + j] =
                        means.zip(&strip.scores).map(|(mean, p)| mean * p[row]).sum();
                }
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
