//! EM on rows with gaps (Ghahramani and Jordan, 1994), which are taken to be missing at random.
//!
//! The E-step shares a row out by the density of its observed cells. Each component then counts the
//! row with the values that it expects in the gaps, and adds their covariance. The first M-step has
//! no mixture to expect anything from, so it uses each group's observed mean and variance.

use super::density::Outputs;
use super::kernels::{
    Conditionals, Corrections, Gaps, MomentSums, ObservedSums, TiedConditionals, Uncertainty,
};
use super::marginal::Dependence;
use super::source::{Adder, MixtureSource, MomentRequest, Moments, Responsibilities, Survey};
use crate::data::weights::weight_of;
use crate::kernel::dispatch;
use crate::kernel::strip::{Columns, STRIP};
use crate::kernel::sums::add;
use crate::kmeans::fit_checked;
use crate::run::{Run, blocks, rows_per_block};
use crate::soft::kernels::highest;
use crate::soft::{InMemory, StartSource, Strip};
use crate::{KMeansOptions, Points, Result, Rows, memory};

/// How much of some checked rows is there.
pub(super) struct Census {
    /// For each column, the share of the weight that has it.
    pub(super) shares: Vec<f64>,
    /// New weights if some rows have no cell at all. Those say nothing, so they get none.
    pub(super) weights: Option<Vec<f64>>,
}

impl Census {
    pub(super) fn new(x: &Rows, weights: Option<&[f64]>, run: &Run) -> Result<Self> {
        let (n, d) = (x.n_rows(), x.n_columns());
        let count = |rows: std::ops::Range<usize>| {
            // The weight of each column, and then of the rows.
            let (mut observed, mut blank, mut values) = (vec![0.0; d + 1], vec![], vec![0.0; d]);
            dispatch!(_ => for row in rows {
                let (weight, mut is_blank) = (weight_of(weights, row), true);
                x.read(row..row + 1, &mut values);
                for (sum, value) in observed.iter_mut().zip(&values) {
                    *sum += if value.is_nan() { 0.0 } else { weight };
                    is_blank &= value.is_nan();
                }
                if is_blank { blank.push(row) } else { observed[d] += weight }
            });
            (observed, blank)
        };
        let none = (vec![0.0; d + 1], Vec::new());
        let (observed, blank) =
            run.reduce(blocks(n, rows_per_block(d)), none, count, |total, (observed, blank)| {
                add(&mut total.0, &observed);
                total.1.extend(blank);
            })?;
        let shares = observed[..d].iter().map(|weight| weight / observed[d]).collect();
        if blank.is_empty() {
            return Ok(Self { shares, weights: None });
        }
        memory::require(8.0 * n as f64, "the weights of the rows")?;
        let mut weights = weights.map_or_else(|| vec![1.0; n], <[f64]>::to_vec);
        blank.into_iter().for_each(|row| weights[row] = 0.0);
        Ok(Self { shares, weights: Some(weights) })
    }
}

/// Rows with gaps, in which every column has some weight.
pub(super) struct Incomplete<'a> {
    pub(super) rows: InMemory<'a>,
    pub(super) shares: Vec<f64>,
}

impl StartSource for Incomplete<'_> {
    fn n_columns(&self) -> usize {
        self.rows.n_columns()
    }

    fn kmeans(&mut self, k: usize, options: &KMeansOptions) -> Result<Vec<f64>> {
        let InMemory { ref x, weights, run, .. } = self.rows;
        // A mixture's start sets only these two options.
        let (&KMeansOptions { seed, tol, .. }, sample_weight) = (options, weights);
        let options =
            KMeansOptions { seed, tol, sample_weight, allow_missing: true, ..Default::default() };
        Ok(fit_checked(x.into(), k, &options, run)?.centers.into_iter().collect())
    }
}

impl MixtureSource for Incomplete<'_> {
    fn survey(&mut self, count: usize) -> Result<Survey> {
        Ok(Survey { shares: self.shares.clone(), ..self.rows.survey(count)? })
    }

    fn moments(&mut self, request: &MomentRequest) -> Result<Moments> {
        let Responsibilities::Posterior(density) = request.responsibilities else {
            return self.first_moments(request);
        };
        let marginals = density.marginals.as_ref().expect("the survey told of gaps");
        let mut moments = match &marginals.dependence {
            Dependence::Own(conditionals) => self.completed(request, conditionals)?,
            Dependence::Tied(tied) => self.pooled(request, tied)?,
            Dependence::None => {
                let mut moments = self.observed(request)?;
                let shifts = marginals.means.iter().zip(request.anchors).map(|(a, b)| a - b);
                fill_gaps(&mut moments, shifts.zip(marginals.variances.iter().copied()));
                moments
            }
        };
        if let Some((lowest, row)) = &mut moments.least_likely {
            // The pass counted each gap as a typical value, and the mean likelihood has fewer cells.
            let columns = marginals.typical.iter().zip(&self.shares);
            *lowest -= columns.map(|(typical, share)| typical * (1.0 - share)).sum::<f64>();
            let d = row.len();
            let gapped = Points::new(row.clone(), 1, d).into();
            let outputs = Outputs { filled: row, ..Default::default() };
            density.evaluate(&gapped, None, outputs, false, self.rows.run)?;
        }
        Ok(moments)
    }
}

impl Incomplete<'_> {
    /// The moments of each column's observed cells.
    fn observed(&self, request: &MomentRequest) -> Result<Moments> {
        let (anchors, d) = (request.anchors, self.n_columns());
        let new = || Observed { anchors, sums: ObservedSums::new(anchors.len() / d, d) };
        self.rows.pass(&MomentRequest { full: false, ..*request }, true, new)
    }

    fn completed(&self, request: &MomentRequest, conditionals: &Conditionals) -> Result<Moments> {
        let InMemory { ref x, run, .. } = self.rows;
        let new = || Completed {
            conditionals,
            sums: MomentSums::new(x, request.anchors, true, run),
            uncertainty: conditionals.no_uncertainty(),
            run,
        };
        self.rows.pass(&MomentRequest { full: true, ..*request }, true, new)
    }

    fn pooled(&self, request: &MomentRequest, tied: &TiedConditionals) -> Result<Moments> {
        let (InMemory { x, run, .. }, anchors) = (&self.rows, request.anchors);
        let new = || Pooled {
            tied,
            anchors,
            sums: MomentSums::new(x, anchors, false, run),
            corrections: tied.no_corrections(),
            run,
        };
        self.rows.pass(&MomentRequest { full: false, ..*request }, true, new)
    }

    fn first_moments(&self, request: &MomentRequest) -> Result<Moments> {
        let (anchors, d) = (request.anchors, self.n_columns());
        let mut moments = self.observed(request)?;
        let spreads = observed_spreads(&moments, anchors);
        if !request.full {
            fill_gaps(&mut moments, spreads.into_iter());
            return Ok(moments);
        }
        let InMemory { ref x, run, .. } = self.rows;
        let means =
            &Vec::from_iter(anchors.iter().zip(&spreads).map(|(anchor, own)| anchor + own.0));
        let new = || Filled { means, sums: MomentSums::new(x, anchors, true, run) };
        let mut filled = self.rows.pass(request, true, new)?;
        for (at, (weight, (_, variance))) in moments.unobserved.iter().zip(spreads).enumerate() {
            let (c, j) = (at / d, at % d);
            filled.products[c * d * (d + 1) / 2 + j * (j + 3) / 2] += weight * variance;
        }
        Ok(Moments { unobserved: moments.unobserved, ..filled })
    }
}

/// For each component and column, the observed cells' mean less the anchor, and their variance.
/// A component that has none there takes the mean of all components, and the variance within them.
fn observed_spreads(moments: &Moments, anchors: &[f64]) -> Vec<(f64, f64)> {
    let (k, mut spreads) = (moments.masses.len(), vec![(0.0, 0.0); anchors.len()]);
    let d = anchors.len() / k;
    let weight = |at: usize| moments.masses[at / d] - moments.unobserved[at];
    for j in 0..d {
        let (seen, unseen): (Vec<_>, Vec<_>) =
            (j..k * d).step_by(d).partition(|&at| weight(at) > 0.0);
        let total: f64 = seen.iter().map(|&at| weight(at)).sum();
        let (origin, mut offset, mut within) =
            (seen.first().map_or(0.0, |&at| anchors[at]), 0.0, 0.0);
        for at in seen {
            let shift = moments.sums[at] / weight(at);
            spreads[at] = (shift, (moments.products[at] / weight(at) - shift * shift).max(0.0));
            offset += weight(at) / total * (anchors[at] - origin + shift);
            within += weight(at) / total * spreads[at].1;
        }
        unseen.into_iter().for_each(|at| spreads[at] = (origin - anchors[at] + offset, within));
    }
    spreads
}

/// Adds the gaps to the moments of the observed cells, given their mean less the anchor and their
/// variance for each component and column.
fn fill_gaps(moments: &mut Moments, spreads: impl Iterator<Item = (f64, f64)>) {
    for (at, (shift, variance)) in spreads.enumerate() {
        moments.sums[at] += moments.unobserved[at] * shift;
        moments.products[at] += moments.unobserved[at] * (shift * shift + variance);
    }
}

struct Observed<'a> {
    anchors: &'a [f64],
    sums: ObservedSums,
}

impl Adder for Observed<'_> {
    fn add(&mut self, strip: &mut Strip, gaps: &mut Gaps, _: usize) -> Result<()> {
        let columns = Columns { lines: &strip.columns, len: strip.len, ahead: strip.ahead };
        self.sums.add(columns, gaps, &strip.scores, self.anchors);
        Ok(())
    }

    fn take(&mut self) -> Result<Moments> {
        let k = self.sums.masses.len();
        let d = self.anchors.len() / k;
        let ObservedSums { masses, columns } =
            std::mem::replace(&mut self.sums, ObservedSums::new(k, d));
        let [mut unobserved, sums, products] =
            [0, 1, 2].map(|part| columns.iter().map(|sums| sums[part]).collect::<Vec<_>>());
        unobserved.iter_mut().enumerate().for_each(|(at, own)| *own = masses[at / d] - *own);
        Ok(Moments { masses, sums, products, unobserved, ..Moments::default() })
    }
}

struct Completed<'a> {
    conditionals: &'a Conditionals,
    sums: MomentSums<'a>,
    uncertainty: Uncertainty,
    run: &'a Run,
}

impl Adder for Completed<'_> {
    fn add(&mut self, strip: &mut Strip, gaps: &mut Gaps, first: usize) -> Result<()> {
        gaps.list();
        let totals = (&mut self.sums, &mut self.uncertainty);
        self.conditionals.complete(gaps, (first, strip.len), &strip.scores, totals, self.run)
    }

    fn take(&mut self) -> Result<Moments> {
        let [masses, sums, mut products] = self.sums.take()?;
        let unobserved = self.conditionals.take(&mut self.uncertainty, &mut products);
        Ok(Moments { masses, sums, products, unobserved, ..Moments::default() })
    }
}

struct Pooled<'a> {
    tied: &'a TiedConditionals,
    anchors: &'a [f64],
    sums: MomentSums<'a>,
    corrections: Corrections,
    run: &'a Run,
}

impl Adder for Pooled<'_> {
    fn add(&mut self, strip: &mut Strip, gaps: &mut Gaps, _: usize) -> Result<()> {
        if gaps.any {
            self.tied.complete(strip, gaps, &mut self.corrections, self.run)?;
        }
        self.tied.pool(strip, self.anchors, &mut self.corrections);
        self.sums.add_changed(&strip.columns, strip.len, &strip.scores)
    }

    fn take(&mut self) -> Result<Moments> {
        let mut moments = Adder::take(&mut self.sums)?;
        let own = (self.anchors, &mut moments.sums[..], &mut moments.products[..]);
        (moments.unobserved, moments.pooled) = self.tied.take(&mut self.corrections, own);
        Ok(moments)
    }
}

/// Takes each row, which belongs to one component, with that one's `means` in its gaps.
struct Filled<'a> {
    means: &'a [f64],
    sums: MomentSums<'a>,
}

impl Adder for Filled<'_> {
    fn add(&mut self, strip: &mut Strip, gaps: &mut Gaps, _: usize) -> Result<()> {
        let (d, mut labels) = (strip.columns.len(), [0; STRIP]);
        highest(&strip.scores, 1.0, &mut labels[..strip.len]);
        for (j, column) in strip.columns.iter_mut().enumerate() {
            gaps.rows_lacking(j)
                .for_each(|row| column[row] = self.means[labels[row] as usize * d + j]);
        }
        self.sums.add_changed(&strip.columns, strip.len, &strip.scores)
    }

    fn take(&mut self) -> Result<Moments> {
        Adder::take(&mut self.sums)
    }
}
