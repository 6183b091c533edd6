//! k-means on a stream: its state, its checks and how it seeds itself.

use ndarray::Array2;

use super::data::Data;
use super::model::check_centers;
use super::sequence::Sequence;
use super::sparse::{self, SparseSequence};
use super::{Init, KMeansModel, KMeansOptions, Local, Start, solve};
use crate::data::weights::{check_chunk_weights, check_weights, weight_of};
use crate::error::ensure;
use crate::run::{Run, blocks};
use crate::{Input, Metric, Points, Result, Rows, SparseRows, memory};

/// The rows that a stream seeds itself from, at least and for each centre. More find rarer
/// clusters, and must be held until all have come.
const SEED_ROWS: usize = 1024;
const SEED_ROWS_PER_CENTER: usize = 24;
/// Sparse rows of up to this many columns are faster written out, so many values at a time.
const MAX_WRITTEN_OUT: usize = 1024;
const WRITTEN_VALUES: usize = 1 << 20;

/// The options of [`OnlineKMeans`].
#[derive(Debug, Clone, Default)]
pub struct OnlineKMeansOptions<'a> {
    /// The share of the way that a row pulls its centre, above 0 and at most 1. With `None`, each
    /// centre is the mean of the rows that it has taken.
    pub forget: Option<f64>,
    /// The first centres, or how to choose them from the first rows.
    pub init: Init<'a>,
    /// Fixes that choice.
    pub seed: u64,
}

/// All that an [`OnlineKMeans`] needs to go on bit for bit.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct OnlineKMeansState {
    /// The number of centres.
    pub k: usize,
    /// See [`OnlineKMeansOptions::forget`].
    pub forget: Option<f64>,
    /// Whether the stream seeds itself by [`Init::Random`].
    pub is_random: bool,
    /// See [`OnlineKMeansOptions::seed`].
    pub seed: u64,
    /// The rows taken in, whatever their weights.
    pub n_seen: u64,
    /// 0 until it is known.
    pub n_columns: usize,
    /// Whether `rows` are the centres yet, rather than the first rows of the stream.
    pub is_seeded: bool,
    /// Row-major.
    pub rows: Vec<f64>,
    /// The weight of each of those rows, or that each centre has taken.
    pub weights: Vec<f64>,
    /// How many of the last centres are unused, for want of distinct rows.
    pub n_spare: usize,
    /// The first rows instead of `rows`, if any of them was sparse.
    pub sparse_rows: Option<SparseRows<'static>>,
    /// Empty unless the last rows were sparse. Then for each centre: what its values in `rows` must
    /// be multiplied by, and two numbers that add up to their sum of squares.
    pub scales: Vec<[f64; 3]>,
}

/// k-means that takes each row once, in O(k d) time and constant memory.
///
/// A row of weight `w` moves its nearest centre `w / count` of the way, or `1 - (1 - forget)^w`.
/// The state depends on the order of the rows, but not on where chunks end.
///
/// ```
/// use fast_cluster::{Init, OnlineKMeans, OnlineKMeansOptions, ndarray::array};
///
/// let start = array![[0.0], [10.0]];
/// let options = OnlineKMeansOptions { init: Init::Centers(start.view()), ..Default::default() };
/// let mut stream = OnlineKMeans::new(2, &options)?;
/// stream.update(array![[1.0], [9.0], [3.0]].view(), None)?;
/// assert_eq!(stream.centers()?, array![[2.0], [9.0]]);
/// assert_eq!(stream.counts()?, [2.0, 1.0]);
/// assert_eq!(stream.predict(array![[8.0]].view())?, [1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct OnlineKMeans(pub(crate) OnlineKMeansState);

impl OnlineKMeans {
    /// A stream that has seen nothing.
    pub fn new(k: usize, options: &OnlineKMeansOptions) -> Result<Self> {
        let &OnlineKMeansOptions { forget, ref init, seed } = options;
        let is_random = *init == Init::Random;
        let mut stream = Self::from_state(OnlineKMeansState {
            k,
            forget,
            is_random,
            seed,
            ..Default::default()
        })?;
        let n_columns = if let Init::Centers(centers) = init { centers.ncols().max(1) } else { 0 };
        if let Start::Given(rows) = Start::new(init, k, n_columns, None, &Run::current())? {
            stream.0 = OnlineKMeansState {
                n_columns,
                is_seeded: true,
                rows,
                weights: vec![0.0; k],
                ..stream.0
            };
        }
        Ok(stream)
    }

    /// Checks a stored state and resumes from it.
    pub fn from_state(state: OnlineKMeansState) -> Result<Self> {
        let OnlineKMeansState {
            k,
            forget,
            n_columns,
            is_seeded,
            ref rows,
            ref weights,
            n_spare,
            ref sparse_rows,
            ref scales,
            ..
        } = state;
        ensure!(
            (1..=i32::MAX as usize).contains(&k),
            "k must be from 1 to {}, but is {k}",
            i32::MAX
        );
        if let Some(forget) = forget {
            ensure!(
                forget > 0.0 && forget <= 1.0,
                "forget must be above 0 and at most 1, but is {forget:?}"
            );
        }
        let has_rows = match sparse_rows {
            Some(x) => !is_seeded && rows.is_empty() && x.shape() == (weights.len(), n_columns),
            None => weights.len().checked_mul(n_columns) == Some(rows.len()),
        };
        let is_whole = has_rows
            && (scales.is_empty() || is_seeded && scales.len() == k)
            && (n_columns > 0 || weights.is_empty())
            && if is_seeded {
                weights.len() == k && n_spare < k
            } else {
                weights.len() < seed_rows(k) && n_spare == 0
            };
        ensure!(is_whole, "the stream's rows and weights do not match its k and its columns");
        check_centers(rows)?;
        ensure!(
            scales
                .iter()
                .all(|&[scale, high, low]| scale > 0.0 && scale <= 1.0 && (high + low).is_finite()),
            "the stream's scales must be above 0 and at most 1, with finite sums of squares"
        );
        if !is_seeded && !weights.is_empty() {
            check_weights(Some(weights), weights.len())?;
        }
        ensure!(
            weights.iter().all(|count| (0.0..1e100).contains(count)),
            "the stream's counts must be non-negative and finite"
        );
        Ok(Self(state))
    }

    /// What [`Self::from_state`] resumes from.
    pub fn state(&self) -> &OnlineKMeansState {
        &self.0
    }

    /// Takes in a chunk of any size. On an error the stream is as it was.
    pub fn update<'a>(
        &mut self,
        x: impl Into<Input<'a>>,
        sample_weight: Option<&[f64]>,
    ) -> Result<()> {
        *self = self.updated(x.into(), sample_weight)?;
        Ok(())
    }

    /// The stream as it would be after [`Self::update`].
    pub fn updated<'a>(
        &self,
        x: impl Into<Input<'a>>,
        sample_weight: Option<&[f64]>,
    ) -> Result<Self> {
        memory::require(8.0 * self.0.rows.len() as f64, "a copy of the stream")?;
        let (run, mut state) = (&Run::current(), self.0.clone());
        // Whether sparse rows are written out must not depend on where chunks end.
        let x = match x.into() {
            Input::Sparse(x) => x.canonical(|a, b| a + b, 0.0, run)?.into(),
            x => x.into_features(run)?,
        };
        if state.n_columns == 0 && x.n_rows() > 0 {
            x.check_shape()?;
            state.n_columns = x.n_columns();
        }
        check_chunk_weights(sample_weight, x.n_rows())?;
        if x.n_rows() == 0 {
            return Ok(Self(state));
        }
        x.check_for_predict(state.n_columns, run)?;
        match x.borrowed() {
            Input::Sparse(x) if x.n_columns() > MAX_WRITTEN_OUT => {
                state.take_sparse(&x, sample_weight, run)?;
            }
            Input::Sparse(x) => {
                for rows in blocks(x.n_rows(), WRITTEN_VALUES / x.n_columns()) {
                    let part =
                        x.select(&Vec::from_iter(rows.clone().map(|row| row as u32)), run)?;
                    state.take(part.into(), sample_weight.map(|weights| &weights[rows]), run)?;
                }
            }
            x => state.take(x, sample_weight, run)?,
        }
        state.n_seen = state.n_seen.saturating_add(x.n_rows() as u64);
        Ok(Self(state))
    }

    /// The rows taken in, whatever their weights.
    pub fn n_seen(&self) -> u64 {
        self.0.n_seen
    }

    /// The centres, one a row. A stream that seeds itself must have seen `k` rows with weight.
    pub fn centers(&self) -> Result<Array2<f64>> {
        Ok(self.model()?.centers.into_owned())
    }

    /// The weight that each centre has taken.
    pub fn counts(&self) -> Result<Vec<f64>> {
        Ok(self.current()?.weights.clone())
    }

    /// See [`KMeansModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model()?.predict(x.into())
    }

    /// The centres as they are now.
    pub fn model(&self) -> Result<KMeansModel<'static>> {
        let state = self.current()?;
        let mut rows = state.rows.clone();
        sparse::write_out(&mut rows, &state.scales);
        let centers = Array2::from_shape_vec((state.k, state.n_columns), rows);
        let centers = centers.expect("a seeded state has k rows").into();
        Ok(KMeansModel { centers, metric: Metric::Euclidean, scaling: None })
    }

    /// The state, seeded for the time being from the rows so far if need be.
    fn current(&self) -> Result<std::borrow::Cow<'_, OnlineKMeansState>> {
        let (k, found) = (self.0.k, self.0.weights.len());
        ensure!(
            found >= k,
            "the stream needs k={k} rows with weight before it has centres, but has seen {found}"
        );
        Ok(match self.0.is_seeded {
            true => std::borrow::Cow::Borrowed(&self.0),
            false => std::borrow::Cow::Owned(self.0.seeded(&Run::current())?),
        })
    }
}

fn seed_rows(k: usize) -> usize {
    SEED_ROWS.max(SEED_ROWS_PER_CENTER.saturating_mul(k))
}

impl OnlineKMeansState {
    /// Takes in checked rows.
    fn take(&mut self, x: Input, sample_weight: Option<&[f64]>, run: &Run) -> Result<()> {
        if self.sparse_rows.is_some() {
            let first = self.hold_sparse(&x.borrowed().into_sparse(run)?, sample_weight, run)?;
            let rest = x.select(&Vec::from_iter(first as u32..x.n_rows() as u32), run)?;
            let weights = sample_weight.map(|weights| &weights[first..]);
            return if first < x.n_rows() { self.take(rest, weights, run) } else { Ok(()) };
        }
        let (data, mut first) = (&Data::new(x.borrowed(), false, run)?, 0);
        if !self.is_seeded {
            let n_held = seed_rows(self.k).min(self.weights.len() + x.n_rows());
            memory::require(
                16.0 * n_held as f64 * (data.dims() + 1) as f64,
                "holding the first rows",
            )?;
            let mut buffer = vec![0.0; data.dims()];
            while first < data.len() && self.weights.len() < n_held {
                if let weight @ f64::MIN_POSITIVE.. = weight_of(sample_weight, first) {
                    self.rows.extend_from_slice(data.row(first, &mut buffer));
                    self.weights.push(weight);
                }
                first += 1;
            }
            if self.weights.len() == seed_rows(self.k) {
                *self = self.seeded(run)?;
            }
        }
        if self.is_seeded {
            sparse::write_out(&mut self.rows, &std::mem::take(&mut self.scales));
            run.phase("updating", data.len() - first);
            self.sequence().take(data, sample_weight, first, run)?;
        }
        Ok(())
    }

    fn take_sparse(&mut self, x: &SparseRows, weights: Option<&[f64]>, run: &Run) -> Result<()> {
        let first = if self.is_seeded { 0 } else { self.hold_sparse(x, weights, run)? };
        if self.is_seeded {
            run.phase("updating", x.n_rows() - first);
            self.sparse_sequence().take(x, weights, first, run)?;
        }
        Ok(())
    }

    /// Holds rows until there are enough to seed from. Returns how many it went through.
    fn hold_sparse(&mut self, x: &SparseRows, weights: Option<&[f64]>, run: &Run) -> Result<usize> {
        sparse::require_dense(self.k, self.n_columns)?;
        let (n_held, dense) = (self.weights.len(), std::mem::take(&mut self.rows));
        let held = match self.sparse_rows.take() {
            Some(held) => held,
            None => Input::from(Points::new(dense, n_held, self.n_columns)).into_sparse(run)?,
        };
        let rows = (0..x.n_rows()).filter(|&row| weight_of(weights, row) >= f64::MIN_POSITIVE);
        let rows: Vec<usize> = rows.take(seed_rows(self.k) - n_held).collect();
        self.weights.extend(rows.iter().map(|&row| weight_of(weights, row)));
        let n_stored =
            held.values().len() + rows.iter().map(|&row| x.span(row).len()).sum::<usize>();
        let fill = |at: usize, entries: &mut Vec<_>| match at.checked_sub(n_held) {
            Some(new) => entries.extend(x.entries(rows[new])),
            None => entries.extend(held.entries(at)),
        };
        let shape = (self.weights.len(), self.n_columns);
        self.sparse_rows = Some(SparseRows::collect(shape, n_stored, fill, run)?);
        if self.weights.len() < seed_rows(self.k) {
            return Ok(x.n_rows());
        }
        *self = self.seeded(run)?;
        Ok(rows[rows.len() - 1] + 1)
    }

    fn sparse_sequence(&mut self) -> SparseSequence<'_> {
        let Self { rows: centers, weights: counts, n_spare, forget, scales, .. } = self;
        SparseSequence { sequence: Sequence { centers, counts, n_spare, forget: *forget }, scales }
    }

    fn sequence(&mut self) -> Sequence<'_> {
        Sequence {
            centers: &mut self.rows,
            counts: &mut self.weights,
            n_spare: &mut self.n_spare,
            forget: self.forget,
        }
    }

    /// The state after a batch fit on the rows held.
    fn seeded(&self, run: &Run) -> Result<Self> {
        let (k, dims) = (self.k, self.n_columns);
        let x = match &self.sparse_rows {
            Some(x) => Input::from(x).into_features(run)?,
            None => Rows::from(Points::new(&self.rows[..], self.weights.len(), dims)).into(),
        };
        x.check_for_fit(run)?;
        let init = if self.is_random { Init::Random } else { Init::KMeansPlusPlus };
        let sample_weight = Some(&self.weights[..]);
        let options =
            KMeansOptions { init, seed: self.seed, tol: 0.0, sample_weight, ..Default::default() };
        let fit = match x.borrowed() {
            Input::Sparse(x) => sparse::fit(x, k, &options, (None, true), run)?.solution,
            x => solve(&mut Local::new(x, sample_weight, false, run)?, k, &options, None, run)?,
        };
        let (mut rows, mut weights) = (fit.statistics.means, fit.statistics.weights);
        let n_spare = k - weights.len();
        // A copy of the first centre is never the nearest.
        (0..n_spare).for_each(|_| rows.extend_from_within(..dims));
        weights.resize(k, 0.0);
        let mut state = Self {
            is_seeded: true,
            rows,
            weights,
            n_spare,
            sparse_rows: None,
            scales: Vec::new(),
            ..*self
        };
        if self.forget.is_some() {
            // The batch fit weighs old rows like new ones, so the rule goes over them again.
            state.weights.fill(0.0);
            match x {
                Input::Sparse(x) => state.sparse_sequence().take(&x, sample_weight, 0, run)?,
                x => state.sequence().take(&Data::new(x, false, run)?, sample_weight, 0, run)?,
            }
        }
        Ok(state)
    }
}
