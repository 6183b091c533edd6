//! A worker's side of the iterative fits: the in-memory sources, each over one block.

use super::messages::{Answer, OwnedResponsibilities, Question, Request};
use super::summary::check_block;
use super::wire::{decode, encode, id_of};
use crate::data::dense::with_points;
use crate::data::weights::weight_of;
use crate::error::ensure;
use crate::fuzzy::iterate::FuzzySource;
use crate::fuzzy::model::assign;
use crate::gmm::check_labels;
use crate::gmm::density::Outputs;
use crate::gmm::source::{MixtureSource, MomentRequest, Responsibilities};
use crate::kernel::sums::add;
use crate::kmeans::{Local, Source};
use crate::run::{Run, blocks, rows_per_block};
use crate::soft::InMemory;
use crate::{Points, Result, Rows, Scaling};

/// What goes with a [`Block`]'s rows.
#[derive(Debug, Clone, Default)]
pub struct BlockOptions<'a> {
    /// What each row counts for.
    pub sample_weight: Option<&'a [f64]>,
    /// This block's part of [`GmmInit::Labels`](crate::GmmInit::Labels).
    pub labels: &'a [i32],
    /// The [`scaling`](super::BlockSummary::scaling) of all blocks together.
    pub scaling: Option<Scaling>,
    /// The [`n_rows`](super::BlockSummary::n_rows) of all earlier blocks together.
    pub n_rows_before: usize,
    /// The [`n_present`](super::BlockSummary::n_present) of all earlier blocks together.
    pub n_present_before: usize,
}

/// Consecutive rows of a larger whole, checked. There may be none.
///
/// See [`Coordinator`](super::Coordinator) for an example.
#[derive(Debug)]
pub struct Block<'a> {
    x: Rows<'a>,
    scaled: Option<Rows<'a>>,
    options: BlockOptions<'a>,
}

impl<'a> Block<'a> {
    /// Checks the rows, and makes a scaled copy of them if there is a scaling.
    pub fn new(x: impl Into<Rows<'a>>, options: BlockOptions<'a>) -> Result<Self> {
        let (run, x) = (&Run::current(), x.into());
        check_block(&x, options.sample_weight, run)?;
        let scale = |scaling| Scaling::apply_if(Some(scaling), x.clone(), run);
        Ok(Self { scaled: options.scaling.as_ref().map(scale).transpose()?, x, options })
    }

    /// Something that answers requests about these rows.
    pub fn responder(&self) -> Responder<'_> {
        Responder { block: self, kmeans: None }
    }

    fn rows(&self) -> &Rows<'a> {
        self.scaled.as_ref().unwrap_or(&self.x)
    }

    /// The totals come with the memberships, of which only a part is held at a time.
    fn fuzziness(&self, centers: &[f64], m: f64, run: &Run) -> Result<Vec<f64>> {
        let (d, mut totals) = (self.x.n_columns(), vec![0.0; 2]);
        for rows in blocks(self.x.n_rows(), 8 * rows_per_block(centers.len() / d)) {
            let weights = self.options.sample_weight.map(|weights| &weights[rows.clone()]);
            let part = with_points!(self.rows(), x => Points::new(x.rows(rows.clone()), rows.len(), d).into());
            add(&mut totals, &assign(&part, weights, (centers, m), true, run)?.totals);
        }
        Ok(totals)
    }

    /// Those of the rows with weight at the given places that lie in this block.
    fn rows_at(&self, ranks: &[usize]) -> Vec<f64> {
        let (x, first) = (self.rows(), self.options.n_present_before);
        let present =
            (0..x.n_rows()).filter(|&row| weight_of(self.options.sample_weight, row) > 0.0);
        let mut wanted = ranks[ranks.partition_point(|&rank| rank < first)..].iter().peekable();
        let chosen = present.zip(first..).filter(|(_, rank)| wanted.next_if_eq(&rank).is_some());
        chosen.flat_map(|(row, _)| (0..x.n_columns()).map(move |k| x.get(row, k))).collect()
    }
}

/// Answers a [`Coordinator`](super::Coordinator)'s requests for one [`Block`].
///
/// A new one may be made for each request. One that is kept remembers the bounds of k-means, which
/// makes later steps several times faster, and changes its sums by rounding.
pub struct Responder<'a> {
    block: &'a Block<'a>,
    kmeans: Option<Local<'a>>,
}

impl<'a> Responder<'a> {
    /// This block's reply to a request.
    pub fn answer(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        let Request { n_columns, is_scaled, question } = decode(request)?;
        self.block.x.check_columns(n_columns)?;
        ensure!(
            is_scaled == self.block.scaled.is_some(),
            "a block needs a scaling if the fit is standardized, and none otherwise"
        );
        let answer = self.work_out(question, &Run::current());
        if answer.is_err() {
            self.kmeans = None;
        }
        Ok(encode(&(answer?, id_of(request))))
    }

    /// Whether the last bits of the next reply may depend on the requests so far.
    pub fn remembers(&self) -> bool {
        self.kmeans.is_some()
    }

    fn kmeans(&mut self, is_spherical: bool, run: &Run) -> Result<&mut Local<'a>> {
        let Block { options, .. } = self.block;
        let source = match self.kmeans.take().filter(|kept| kept.is_spherical() == is_spherical) {
            Some(kept) => kept,
            None => Local::new(self.block.rows(), options.sample_weight, is_spherical, run)?
                .starting_at(options.n_rows_before as u64),
        };
        Ok(self.kmeans.insert(source))
    }

    fn work_out(&mut self, question: Question, run: &Run) -> Result<Answer> {
        let block = self.block;
        let (x, weights, labels) =
            (block.rows(), block.options.sample_weight, block.options.labels);
        let mut source = InMemory { x: x.borrowed(), weights, labels, run };
        if !matches!(question, Question::Statistics { .. } | Question::Draw { .. }) {
            self.kmeans = None;
        }
        Ok(match question {
            Question::Statistics { centers, is_spherical } => {
                Answer::Statistics(self.kmeans(is_spherical, run)?.statistics(&centers, run)?)
            }
            Question::Draw { draw, is_spherical } => {
                Answer::Drawn(self.kmeans(is_spherical, run)?.draw(&draw, run)?, draw.count)
            }
            Question::WeightedSums { centers, m } => {
                Answer::WeightedSums(source.weighted_sums(&centers, m)?)
            }
            Question::Fuzziness { centers, m } => Answer::Sums(block.fuzziness(&centers, m, run)?),
            Question::Rows { ranks } => Answer::Rows(block.rows_at(&ranks)),
            Question::Moments { responsibilities, anchors, full } => {
                let responsibilities = match &responsibilities {
                    OwnedResponsibilities::Labels => {
                        check_labels(labels, x.n_rows(), anchors.len() / x.n_columns())?;
                        Responsibilities::Labels
                    }
                    OwnedResponsibilities::Nearest(centers) => Responsibilities::Nearest(centers),
                    OwnedResponsibilities::Posterior(density) => {
                        Responsibilities::Posterior(density)
                    }
                };
                Answer::Moments(source.moments(&MomentRequest {
                    responsibilities,
                    anchors: &anchors,
                    full,
                })?)
            }
            Question::Likelihood { density } => Answer::Sums(vec![density.evaluate(
                &block.x,
                weights,
                Outputs::default(),
                true,
                run,
            )?]),
        })
    }
}
