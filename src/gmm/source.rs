//! What EM asks of the data, and the answers of rows in memory.
//!
//! Requests and replies are plain data, and replies for separate rows add up. So a source over many
//! blocks can answer each request by building an [`InMemory`] on each block.

use serde::{Deserialize, Serialize};

use super::density::{Density, NEGLIGIBLE};
use super::kernels::{MomentSums, posterior};
use crate::Result;
use crate::kernel::strip::{Line, STRIP};
use crate::kernel::sums::add;
use crate::rng::Rng;
use crate::run::blocks;
use crate::soft::kernels::highest;
use crate::soft::{InMemory, StartSource, Strip, Tasks};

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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moments {
    /// Zero unless the responsibilities are [`Responsibilities::Posterior`].
    pub(crate) log_likelihood: f64,
    /// Of 1.
    pub(crate) masses: Vec<f64>,
    /// Of the deviations.
    pub(crate) sums: Vec<f64>,
    /// Of their squares, or if `full` of their products: the lower triangle, row by row.
    pub(crate) products: Vec<f64>,
}

impl Moments {
    pub(crate) fn zeros(k: usize, d: usize, full: bool) -> Self {
        let products = vec![0.0; k * if full { d * (d + 1) / 2 } else { d }];
        Self { log_likelihood: 0.0, masses: vec![0.0; k], sums: vec![0.0; k * d], products }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        add(&mut self.masses, &other.masses);
        add(&mut self.sums, &other.sums);
        add(&mut self.products, &other.products);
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
        let mut sample = vec![0.0; chosen.len() * self.n_columns()];
        for (out, row) in sample.chunks_mut(self.n_columns()).zip(chosen) {
            self.x.read(row..row + 1, out);
        }
        Ok(Survey { n_rows, total_weight, least_weight, sample })
    }

    fn moments(&mut self, request: &MomentRequest) -> Result<Moments> {
        let (x, d) = (&self.x, self.n_columns());
        let k = request.anchors.len() / d;
        let work = match request.responsibilities {
            Responsibilities::Posterior(density) => density.work(),
            _ => d,
        };
        let tasks = Tasks::new(k, work + if request.full { d * d / (2 * k) } else { 0 });
        self.run.try_reduce(
            blocks(x.n_rows(), tasks.size),
            Moments::zeros(k, d, request.full),
            || (Strip::new(k, d), MomentSums::new(x, request.anchors, request.full)),
            |(strip, moments), rows| {
                let (mut log_likelihood, densities) = (0.0, &mut Line::default());
                for rows in tasks.strips(rows, self.run) {
                    let rows = rows?;
                    strip.read(x, self.weights, rows.clone());
                    match request.responsibilities {
                        Responsibilities::Labels => give_whole(strip, &self.labels[rows.clone()]),
                        Responsibilities::Nearest(centers) => {
                            let labels = &mut [0; STRIP][..strip.len];
                            strip.measure(centers);
                            highest(&strip.scores, -1.0, labels);
                            give_whole(strip, labels);
                        }
                        Responsibilities::Posterior(density) => {
                            density.score(strip);
                            log_likelihood += posterior(
                                &mut strip.scores,
                                strip.len,
                                &strip.weights,
                                NEGLIGIBLE,
                                densities,
                            );
                        }
                    }
                    moments.add(&strip.columns, (rows.start, strip.len), &strip.scores);
                }
                let [masses, sums, products] = moments.take();
                Ok(Moments { log_likelihood, masses, sums, products })
            },
            Moments::add,
        )
    }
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
