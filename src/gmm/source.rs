//! What EM asks of the data, and the answers of rows in memory.
//!
//! Requests and replies are plain data, and replies for separate rows add up. So a source over many
//! blocks can answer each request by building an [`InMemory`] on each block.

use serde::{Deserialize, Serialize};

use super::density::{Density, NEGLIGIBLE};
use super::kernels::{Gaps, MomentSums, Peaks, lowest, observed_scores, posterior};
use crate::kernel::strip::{Line, STRIP};
use crate::kernel::sums::add;
use crate::rng::Rng;
use crate::run::blocks;
use crate::soft::kernels::highest;
use crate::soft::{InMemory, StartSource, Strip, Tasks};
use crate::{Result, memory};

/// The rows that a mixture is fitted to.
pub(crate) trait MixtureSource: StartSource {
    /// The weights in sum, and about `count` rows. Asked once.
    fn survey(&mut self, count: usize) -> Result<Survey>;

    /// One pass over the rows.
    fn moments(&mut self, request: &MomentRequest) -> Result<Moments>;
}

/// A first look at the rows of positive weight.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Survey {
    pub(crate) n_rows: usize,
    pub(crate) total_weight: f64,
    pub(crate) least_weight: f64,
    /// Some of them, evenly spread, row after row; all of them if they are few enough.
    pub(crate) sample: Vec<f64>,
    /// For each column, the share of the weight in which it is observed. Empty if there are no gaps.
    pub(crate) shares: Vec<f64>,
}

impl Survey {
    /// The weight of one row. Weights are counts, unless they are mostly fractions or all above one.
    pub(super) fn one_row(&self) -> f64 {
        self.mean_weight().min(1.0).max(self.least_weight)
    }

    pub(super) fn has_gaps(&self) -> bool {
        !self.shares.is_empty()
    }

    pub(super) fn mean_weight(&self) -> f64 {
        self.total_weight / self.n_rows as f64
    }
}

/// How each row's weight is shared between the components.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Responsibilities<'a> {
    /// All to the component of the label that the source holds for the row.
    Labels,
    /// All to the nearest of these centres.
    Nearest(&'a [f64]),
    /// By the components' probabilities: the E-step.
    Posterior(&'a Density),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct MomentRequest<'a> {
    pub(crate) responsibilities: Responsibilities<'a>,
    /// For each component, the point from which deviations are measured.
    pub(crate) anchors: &'a [f64],
    /// Whether products of different columns are needed.
    pub(crate) full: bool,
}

/// For each component in turn, sums over the rows, weighted by their responsibilities.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moments {
    /// Zero unless the responsibilities are [`Responsibilities::Posterior`].
    pub(crate) log_likelihood: f64,
    /// With those, the lowest log density of a row with weight, and the first such row.
    pub(crate) least_likely: Option<(f64, Vec<f64>)>,
    /// Of 1.
    pub(crate) masses: Vec<f64>,
    /// Of the deviations.
    pub(crate) sums: Vec<f64>,
    /// Of their squares, or if `full` of their products: the lower triangle, row by row.
    pub(crate) products: Vec<f64>,
    /// For each column, of 1 where it is missing. Empty if there are no gaps.
    pub(crate) unobserved: Vec<f64>,
    /// If the density [pools products](Density::pools_products), those of different columns in all
    /// components together, about the first anchor, as a square matrix.
    #[serde(skip)]
    pub(super) pooled: Vec<f64>,
}

impl Moments {
    fn zeros(k: usize, d: usize, full: bool) -> Self {
        let products = vec![0.0; k * if full { d * (d + 1) / 2 } else { d }];
        Self { masses: vec![0.0; k], sums: vec![0.0; k * d], products, ..Self::default() }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        let both = self.least_likely.take().into_iter().chain(other.least_likely);
        self.least_likely = both.min_by(|a, b| a.0.total_cmp(&b.0));
        add(&mut self.masses, &other.masses);
        add(&mut self.sums, &other.sums);
        add(&mut self.products, &other.products);
        add(&mut self.unobserved, &other.unobserved);
        add(&mut self.pooled, &other.pooled);
    }
}

impl MixtureSource for InMemory<'_> {
    fn survey(&mut self, count: usize) -> Result<Survey> {
        let n = self.x.n_rows();
        let (mut n_rows, mut total_weight, mut least_weight) = (n, n as f64, 1.0);
        let mut chosen: Vec<usize>;
        if let Some(weights) = self.weights {
            let mut present = (0..n).filter(|&row| weights[row] > 0.0);
            (n_rows, total_weight) = (present.clone().count(), weights.iter().sum());
            least_weight = present.clone().map(|row| weights[row]).fold(f64::INFINITY, f64::min);
            chosen = Rng::new(0).spread(n_rows, count).collect();
            let mut passed = 0;
            for rank in &mut chosen {
                let skipped = *rank - std::mem::replace(&mut passed, *rank + 1);
                *rank = present.nth(skipped).unwrap_or(0);
            }
        } else {
            chosen = Rng::new(0).spread(n, count).collect();
        }
        memory::require(8.0 * chosen.len() as f64 * self.n_columns() as f64, "a sample of X")?;
        let mut sample = vec![0.0; chosen.len() * self.n_columns()];
        for (out, row) in sample.chunks_mut(self.n_columns()).zip(chosen) {
            self.x.read(row..row + 1, out);
        }
        Ok(Survey { n_rows, total_weight, least_weight, sample, shares: Vec::new() })
    }

    fn moments(&mut self, request: &MomentRequest) -> Result<Moments> {
        let new = || MomentSums::new(&self.x, request.anchors, request.full, self.run);
        self.pass(request, false, new)
    }
}

/// One thread's sums over strips whose scores are responsibilities.
pub(super) trait Adder {
    /// The strip starts at row `first`.
    fn add(&mut self, strip: &mut Strip, gaps: &mut Gaps, first: usize) -> Result<()>;

    /// Hands over the sums, and starts again from zero.
    fn take(&mut self) -> Result<Moments>;
}

impl Adder for MomentSums<'_> {
    fn add(&mut self, strip: &mut Strip, _: &mut Gaps, first: usize) -> Result<()> {
        self.add(&strip.columns, (first, strip.len), &strip.scores)
    }

    fn take(&mut self) -> Result<Moments> {
        let [masses, sums, products] = self.take()?;
        Ok(Moments { masses, sums, products, ..Moments::default() })
    }
}

impl InMemory<'_> {
    /// Shares out the rows, and sums them with adders that `new` makes.
    pub(super) fn pass<A: Adder>(
        &self,
        request: &MomentRequest,
        has_gaps: bool,
        new: impl Fn() -> A + Sync,
    ) -> Result<Moments> {
        let (x, d) = (&self.x, self.n_columns());
        let k = request.anchors.len() / d;
        let work = match request.responsibilities {
            Responsibilities::Posterior(density) => density.work(),
            _ => d,
        };
        let work = work + if request.full { d * d / (2 * k) } else { 0 };
        let tasks = Tasks::new(x, k, work, self.run)?;
        // Each thread has its sums twice over and a padded square, and some finished sums wait.
        let size = k as f64 * d as f64 * if request.full { (d + 8) as f64 } else { 2.0 };
        let size =
            if has_gaps { 2.0 * size + (16 * k + tasks.size) as f64 * d as f64 } else { size };
        let pools = matches!(request.responsibilities, Responsibilities::Posterior(own) if own.pools_products());
        let size = size + if pools { d as f64 * (4 * d) as f64 } else { 0.0 };
        memory::require(8.0 * size * (1 + 3 * tasks.n_busy) as f64, "a mixture of this size")?;
        let total = self.run.try_reduce(
            blocks(x.n_rows(), tasks.size),
            None,
            || (Strip::new(k, d), Gaps::default(), new()),
            |(strip, gaps, moments), rows| {
                let (mut log_likelihood, densities) = (0.0, &mut Line::default());
                let mut least = (f64::INFINITY, None);
                for rows in tasks.strips(rows, self.run) {
                    let rows = rows?;
                    strip.read(x, self.weights, rows.clone());
                    if has_gaps {
                        gaps.find(&mut strip.columns, strip.len);
                    }
                    match request.responsibilities {
                        Responsibilities::Labels => give_whole(strip, &self.labels[rows.clone()]),
                        Responsibilities::Nearest(centers) => give_to_nearest(strip, gaps, centers),
                        Responsibilities::Posterior(density) => {
                            density.score(strip, gaps, NEGLIGIBLE, self.run)?;
                            log_likelihood += posterior(
                                &mut strip.scores,
                                strip.len,
                                &strip.weights,
                                NEGLIGIBLE,
                                densities,
                            );
                            if let Some(marginals) = &density.marginals {
                                gaps.add_to_lacking(&marginals.typical, densities);
                            }
                            keep_least(&mut least, densities, &strip.weights, rows.start);
                        }
                    }
                    moments.add(strip, gaps, rows.start)?;
                }
                let least_likely =
                    least.1.map(|row| (least.0, (0..d).map(|j| x.get(row, j)).collect()));
                Ok(Moments { log_likelihood, least_likely, ..moments.take()? })
            },
            |total: &mut Option<Moments>, part| match total {
                Some(total) => total.add(part),
                None => *total = Some(part),
            },
        )?;
        Ok(total.unwrap_or_else(|| Moments::zeros(k, d, request.full)))
    }
}

/// Updates the lowest log density and its row from a strip that starts at row `first`.
fn keep_least(least: &mut (f64, Option<usize>), densities: &Line, weights: &Line, first: usize) {
    if lowest(densities) < least.0 {
        for (row, (&density, &weight)) in (first..).zip(densities.iter().zip(weights.iter())) {
            if density < least.0 && weight > 0.0 {
                *least = (density, Some(row));
            }
        }
    }
}

/// Gives each row's whole weight to the centre that is nearest in its observed cells.
fn give_to_nearest(strip: &mut Strip, gaps: &Gaps, centers: &[f64]) {
    let labels = &mut [0; STRIP][..strip.len];
    if gaps.any {
        let (columns, scores) = strip.columns_and_scores();
        let (zeros, ones) = (vec![0.0; centers.len()], vec![1.0; scores.len()]);
        let peaks = Peaks { means: centers, heights: &zeros };
        observed_scores(columns, gaps, peaks, (&ones, &zeros), true, scores);
    } else {
        strip.measure(centers);
    }
    highest(&strip.scores, if gaps.any { 1.0 } else { -1.0 }, labels);
    give_whole(strip, labels);
}

/// Gives each row's whole weight to the component of its label.
fn give_whole(strip: &mut Strip, labels: &[i32]) {
    strip.scores.iter_mut().for_each(|line| line.fill(0.0));
    for (at, &label) in labels.iter().enumerate() {
        if let Some(line) = strip.scores.get_mut(label as usize) {
            line[at] = strip.weights[at];
        }
    }
}
