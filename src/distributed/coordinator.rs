//! The loops of the in-memory fits, over a source that passes each request on to the blocks.

use super::BlockSummary;
use super::messages::{Answer, OwnedResponsibilities, Question, Reply, Request, mismatch};
use super::wire::{decode, encode, id_of};
use crate::error::ensure;
use crate::fuzzy::iterate::{FuzzySource, WeightedSums, settle};
use crate::fuzzy::model::Assigned;
use crate::gmm::em::fit_mixture;
use crate::gmm::plan::Plan;
use crate::gmm::source::{MixtureSource, MomentRequest, Moments, Responsibilities, Survey};
use crate::kmeans::{Draw, Drawn, Source, Statistics, is_spherical, solve};
use crate::rng::Rng;
use crate::run::Run;
use crate::soft::StartSource;
use crate::{Fuzzy, FuzzyOptions, Gmm, GmmOptions, KMeans, KMeansOptions, Result, Scaling};

/// Runs iterative fits on rows that it never holds.
///
/// Results have no per-row outputs: apply their models to each block. Weights and starting labels
/// go in the blocks' [`BlockOptions`](super::BlockOptions), and `standardize` must be as it was for
/// the summary.
///
/// ```
/// use fast_cluster::distributed::{Block, BlockOptions, BlockSummary, Coordinator, merge_replies};
/// use fast_cluster::ndarray::array;
///
/// let (head, tail) = (array![[0.0], [1.0], [9.0]], array![[8.0]]);
/// let mut summary = BlockSummary::new(head.view(), None, false)?;
/// summary.merge(&BlockSummary::new(tail.view(), None, false)?)?;
/// let place = BlockOptions { n_rows_before: 3, n_present_before: 3, ..Default::default() };
/// let blocks = [Block::new(head.view(), Default::default())?, Block::new(tail.view(), place)?];
/// let ask = &mut |request: &[u8]| {
///     let replies = blocks.iter().map(|block| block.responder().answer(request));
///     merge_replies(&replies.collect::<Result<Vec<_>, _>>()?)
/// };
/// let fit = Coordinator { summary: &summary, ask }.kmeans(2, &Default::default())?;
/// assert_eq!(fit.inertia, 1.0);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub struct Coordinator<'a> {
    /// Of all blocks together.
    pub summary: &'a BlockSummary,
    /// One pass: gives the request to every block, and returns their merged replies.
    pub ask: &'a mut dyn FnMut(&[u8]) -> Result<Vec<u8>>,
}

impl<'a> Coordinator<'a> {
    /// [`kmeans`](crate::kmeans) over the blocks.
    pub fn kmeans(self, k: usize, options: &KMeansOptions) -> Result<KMeans> {
        let run = &Run::current();
        let limit = options.min_size.or(options.max_size);
        ensure!(limit.is_none(), "min_size and max_size need all rows in memory");
        let (mut source, scaling) = self.source(options.sample_weight, options.standardize, run)?;
        source.is_spherical = is_spherical(&options.metric)?;
        let solution = solve(&mut source, k, options, scaling.as_ref(), run)?;
        Ok(KMeans::new(solution, Vec::new(), &options.metric, scaling))
    }

    /// [`fuzzy_cmeans`](crate::fuzzy_cmeans) over the blocks.
    pub fn fuzzy_cmeans(self, k: usize, options: &FuzzyOptions) -> Result<Fuzzy> {
        let (run, all) = (&Run::current(), self.summary);
        let (mut source, scaling) = self.source(options.sample_weight, options.standardize, run)?;
        let settled = settle(&mut source, all.n_rows, k, options, scaling.as_ref(), run)?;
        let totals =
            source.sums(Question::Fuzziness { centers: settled.centers.clone(), m: settled.m })?;
        let assigned = Assigned { labels: Vec::new(), memberships: Vec::new(), totals };
        Ok(Fuzzy::new(settled, assigned, (all.n_columns, all.weight), scaling))
    }

    /// [`gmm`](crate::gmm) over the blocks.
    pub fn gmm(self, k: usize, options: &GmmOptions) -> Result<Gmm> {
        let (run, shape) = (&Run::current(), (self.summary.n_rows, self.summary.n_columns));
        ensure!(!options.allow_missing, "allow_missing needs all rows in memory");
        let (mut source, scaling) = self.source(options.sample_weight, options.standardize, run)?;
        let plan = Plan::new(k, shape, options, scaling.as_ref(), run)?;
        Gmm::new(fit_mixture(&mut source, &plan, run)?, scaling.as_ref(), false, run, |model| {
            let [total] =
                source.sums(Question::Likelihood { density: model.density.clone().into() })?;
            Ok((Vec::new(), total))
        })
    }

    fn source<'r>(
        self,
        sample_weight: Option<&[f64]>,
        standardize: bool,
        run: &'r Run,
    ) -> Result<(Remote<'a, 'r>, Option<Scaling>)> {
        self.summary.check_for_fit()?;
        let scaling = self.summary.scaling();
        ensure!(sample_weight.is_none(), "over blocks, sample_weight goes with each block");
        ensure!(standardize == scaling.is_some(), "standardize must be as it was for the summary");
        Ok((Remote { blocks: self, is_scaled: standardize, is_spherical: false, run }, scaling))
    }
}

struct Remote<'a, 'r> {
    blocks: Coordinator<'a>,
    is_scaled: bool,
    is_spherical: bool,
    run: &'r Run,
}

/// The contents of the answer to a question, which must be of the given variant.
macro_rules! ask {
    ($source:expr, $question:expr, $variant:ident) => {
        match $source.ask($question)? {
            Answer::$variant(contents, ..) => Ok(contents),
            _ => Err(mismatch()),
        }
    };
}

impl Remote<'_, '_> {
    fn ask(&mut self, question: Question) -> Result<Answer> {
        self.run.check()?;
        let n_columns = self.blocks.summary.n_columns;
        let request = encode(&Request { n_columns, is_scaled: self.is_scaled, question });
        let (answer, answered) = decode::<Reply>(&(self.blocks.ask)(&request)?)?;
        if answered == id_of(&request) { Ok(answer) } else { Err(mismatch()) }
    }

    fn sums<const N: usize>(&mut self, question: Question) -> Result<[f64; N]> {
        ask!(self, question, Sums)?.try_into().map_err(|_| mismatch())
    }
}

impl Source for Remote<'_, '_> {
    fn n_rows(&self) -> usize {
        self.blocks.summary.n_rows
    }

    fn n_columns(&self) -> usize {
        self.blocks.summary.n_columns
    }

    fn is_spherical(&self) -> bool {
        self.is_spherical
    }

    fn statistics(&mut self, centers: &[f64], _: &Run) -> Result<Statistics> {
        let (centers, is_spherical) = (centers.to_vec(), self.is_spherical);
        ask!(self, Question::Statistics { centers, is_spherical }, Statistics)
    }

    fn draw(&mut self, request: &Draw, _: &Run) -> Result<Drawn> {
        let (draw, is_spherical) = (request.clone(), self.is_spherical);
        ask!(self, Question::Draw { draw, is_spherical }, Drawn)
    }
}

impl StartSource for Remote<'_, '_> {
    fn n_columns(&self) -> usize {
        self.blocks.summary.n_columns
    }

    fn kmeans(&mut self, k: usize, options: &KMeansOptions) -> Result<Vec<f64>> {
        let run = self.run;
        Ok(solve(self, k, options, None, run)?.centers)
    }
}

impl FuzzySource for Remote<'_, '_> {
    fn weighted_sums(&mut self, centers: &[f64], m: f64) -> Result<WeightedSums> {
        ask!(self, Question::WeightedSums { centers: centers.to_vec(), m }, WeightedSums)
    }
}

impl MixtureSource for Remote<'_, '_> {
    /// Takes the very rows that a fit in memory does, so that both choose the same ridge.
    fn survey(&mut self, count: usize) -> Result<Survey> {
        let &BlockSummary { n_present, weight, least_weight, .. } = self.blocks.summary;
        let ranks: Vec<usize> = Rng::new(0).spread(n_present, count).collect();
        let sample =
            if ranks.is_empty() { Vec::new() } else { ask!(self, Question::Rows { ranks }, Rows)? };
        Ok(Survey {
            n_rows: n_present,
            total_weight: weight,
            least_weight,
            sample,
            shares: Vec::new(),
        })
    }

    fn moments(&mut self, request: &MomentRequest) -> Result<Moments> {
        let responsibilities = match request.responsibilities {
            Responsibilities::Labels => OwnedResponsibilities::Labels,
            Responsibilities::Nearest(centers) => OwnedResponsibilities::Nearest(centers.to_vec()),
            Responsibilities::Posterior(density) => {
                OwnedResponsibilities::Posterior(Box::new(density.clone()))
            }
        };
        let (anchors, full) = (request.anchors.to_vec(), request.full);
        ask!(self, Question::Moments { responsibilities, anchors, full }, Moments)
    }
}
