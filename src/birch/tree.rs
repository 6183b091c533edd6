//! The tree as users see it: a stream with a threshold and a budget.

use ndarray::Array2;

use super::feature::{Criterion, Features, Limit, Mass};
use super::nodes::Nodes;
use super::rebuild::merge_neighbors;
use super::regroup::regroup;
use crate::data::dense::with_points;
use crate::data::weights::{check_chunk_weights, weight_of};
use crate::error::{ensure, ensure_row};
use crate::run::Run;
use crate::{Control, Points, Result, Rows, Scaling, memory};

/// The share of the budget that a rebuild frees. More means fewer rebuilds but a coarser summary.
const FREED: f64 = 0.1;
/// The share of subclusters that one round may merge away. More takes fewer rounds but costlier pairs.
const MOST_MERGED: f64 = 0.125;
/// Regrouping at every rebuild lowers the error by a percent or two, and can double the time.
const REBUILDS_PER_REGROUPING: u64 = 3;

/// The coordinates in a chunk that is inserted within milliseconds, and gains nothing from threads.
const QUICK_WORK: usize = 1 << 17;

/// The options of a [`BirchTree`].
#[derive(Debug, Clone, PartialEq)]
pub struct BirchTreeOptions {
    /// The largest size of a subcluster. It rises when the budget is exceeded. Default 0.
    pub threshold: f64,
    /// The budget of subclusters, or `None` to keep the threshold fixed. Default 5000.
    pub max_subclusters: Option<usize>,
    /// Which size the threshold bounds.
    pub criterion: Criterion,
    /// The most entries in a node; 2 acts as 3. Multiples of 32, the default, are the fastest.
    pub branching: usize,
}

impl Default for BirchTreeOptions {
    fn default() -> Self {
        let criterion = Criterion::Diameter;
        Self { threshold: 0.0, max_subclusters: Some(5000), criterion, branching: 32 }
    }
}

/// A summary of any number of rows in a bounded number of subclusters.
///
/// Its state depends on the order of the rows, but not on where chunks end or on the threads.
///
/// ```
/// use fast_cluster::{BirchTree, BirchTreeOptions, ndarray::array};
///
/// let mut tree = BirchTree::new(&BirchTreeOptions { threshold: 2.0, ..Default::default() })?;
/// tree.update(array![[0.0], [1.0]].view(), None)?;
/// tree.update(array![[9.0]].view(), None)?;
/// assert_eq!(tree.counts(), [2.0, 1.0]);
/// assert_eq!(tree.centers(), array![[0.5], [9.0]]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct BirchTree {
    /// With the threshold as it is now.
    pub(super) options: BirchTreeOptions,
    pub(super) scaling: Option<Scaling>,
    /// Of no dimensions until the first row.
    pub(super) nodes: Nodes,
    pub(super) n_seen: u64,
    pub(super) n_rebuilds: u64,
    /// The subclusters that memory has been asked for.
    n_granted: usize,
}

impl BirchTree {
    /// An empty tree.
    pub fn new(options: &BirchTreeOptions) -> Result<Self> {
        let BirchTreeOptions { threshold, max_subclusters, branching, .. } = *options;
        ensure!(
            threshold >= 0.0 && threshold.is_finite(),
            "threshold must be a non-negative finite number, but is {threshold:?}"
        );
        ensure!(max_subclusters != Some(0), "max_subclusters must be at least 1, but is 0");
        ensure!(branching >= 2, "branching must be at least 2, but is {branching}");
        let options = BirchTreeOptions { threshold: threshold.abs(), ..options.clone() };
        Ok(Self {
            options,
            scaling: None,
            nodes: Nodes::new(0, branching),
            n_seen: 0,
            n_granted: 0,
            n_rebuilds: 0,
        })
    }

    /// An empty tree that divides each column by its scale first, if there is a scaling.
    ///
    /// Centres and linear sums come back in the original units, and all else in the scaled ones.
    pub fn with_scaling(options: &BirchTreeOptions, scaling: Option<Scaling>) -> Result<Self> {
        Ok(Self { scaling, ..Self::new(options)? })
    }

    /// Inserts a chunk of rows, of any size.
    ///
    /// A refused or cancelled chunk leaves the tree as it was. Should memory run out, the rows that
    /// [`Self::n_seen`] counts are in it.
    pub fn update<'a>(
        &mut self,
        x: impl Into<Rows<'a>>,
        sample_weight: Option<&[f64]>,
    ) -> Result<()> {
        self.update_rows(x.into(), sample_weight)
    }

    fn update_rows(&mut self, x: Rows, weights: Option<&[f64]>) -> Result<()> {
        Run::current().check()?;
        if self.is_short(&x) {
            // With no way back, it takes copies that no other thread can spoil after their check.
            let (n, d) = (x.n_rows(), x.n_columns());
            memory::require(8.0 * n as f64 * (d + 1) as f64, "a copy of X")?;
            let x = with_points!(x, x => Points::new(x.values().to_vec(), n, d).into());
            let weights = weights.map(<[f64]>::to_vec);
            return Control::inline(|_| ()).watch(|| self.take_in(x, weights.as_deref()));
        }
        *self = self.updated(x, weights)?;
        Ok(())
    }

    /// A copy to go back to costs a good part of inserting a row for each subcluster. A chunk too
    /// short to repay it is inserted in place, and runs to its end.
    pub(crate) fn is_short(&self, x: &Rows) -> bool {
        x.n_rows() * (x.n_columns() + 4) < QUICK_WORK || x.n_rows() < self.n_subclusters() / 8
    }

    /// The tree as it would be after [`Self::update`].
    pub(crate) fn updated(&self, x: Rows, weights: Option<&[f64]>) -> Result<Self> {
        let mut updated = self.copy()?;
        updated.take_in(x, weights)?;
        updated.nodes.check_finite().map(|()| updated)
    }

    fn take_in(&mut self, x: Rows, weights: Option<&[f64]>) -> Result<()> {
        let run = &Run::current();
        x.check_for_predict(self.n_columns().unwrap_or(x.n_columns()), run)?;
        check_chunk_weights(weights, x.n_rows())?;
        if x.n_rows() == 0 {
            return Ok(());
        }
        x.check_shape()?;
        let x = Scaling::apply_if(self.scaling.as_ref(), x, run)?;
        self.insert(&x, weights, run)
    }

    fn copy(&self) -> Result<Self> {
        memory::require(self.n_bytes(), "a copy of the BIRCH tree")?;
        // A copy's leaves have no spare capacity, so it must ask again before it grows.
        Ok(Self { n_granted: 0, ..self.clone() })
    }

    /// Inserts checked and scaled rows, if the criterion allows their weights.
    pub(super) fn insert(&mut self, x: &Rows, weights: Option<&[f64]>, run: &Run) -> Result<()> {
        let weights_to_check = weights.filter(|_| self.options.criterion == Criterion::Diameter);
        for (row, &weight) in weights_to_check.unwrap_or_default().iter().enumerate() {
            ensure_row!(
                weight == 0.0 || weight >= 1.0,
                (row, None),
                "sample_weight must be 0 or at least 1 with criterion=\"diameter\", but row {row} \
                 has {weight:?}: rescale the weights, or use criterion=\"radius\""
            );
        }
        if self.n_columns().is_none() {
            self.nodes = Nodes::new(x.n_columns(), self.options.branching);
        }
        run.phase("inserting rows", x.n_rows());
        let mut next = 0;
        let outcome = self.insert_from(x, weights, &mut next, run);
        self.n_seen = self.n_seen.saturating_add(next as u64);
        outcome
    }

    fn insert_from(
        &mut self,
        x: &Rows,
        weights: Option<&[f64]>,
        next: &mut usize,
        run: &Run,
    ) -> Result<()> {
        let mut row = vec![0.0; x.n_columns()];
        for stretch in 0_usize.. {
            self.enforce_budget(FREED, run)?;
            if self.nodes.n_subclusters > 0 {
                let rules = (self.limit(), self.n_granted.clamp(1, self.budget()));
                with_points!(x, x => self.nodes.insert_while_room((x, weights), next, rules, run))?;
            }
            if *next == x.n_rows() {
                break;
            }
            if stretch % 16 == 15 {
                run.check()?;
            }
            let weight = weight_of(weights, *next);
            if weight > 0.0 {
                x.read(*next..*next + 1, &mut row);
                self.insert_feature(&row, Mass::of_row(weight), self.limit())?;
            }
            *next += 1;
            run.advance(1);
        }
        Ok(())
    }

    fn insert_feature(&mut self, mean: &[f64], mass: Mass, limit: Limit) -> Result<()> {
        // Each time the tree has grown by an eighth, there must be room for its buffers to double.
        let n = self.n_subclusters();
        if n >= self.n_granted {
            memory::require(self.n_bytes(), "growing the BIRCH tree")?;
            self.n_granted = n + n / 8 + 8;
        }
        self.nodes.insert(mean, mass, limit);
        Ok(())
    }

    /// Adds another tree's subclusters, at the larger of the two thresholds or above.
    ///
    /// This tree keeps its own budget, and stays as it was after an error.
    ///
    /// ```
    /// use fast_cluster::{BirchTree, ndarray::array};
    ///
    /// let mut a = BirchTree::new(&Default::default())?;
    /// let mut b = a.clone();
    /// a.update(array![[0.0], [1.0]].view(), None)?;
    /// b.update(array![[1.0]].view(), None)?;
    /// a.merge(&b)?;
    /// assert_eq!(a.counts(), [1.0, 2.0]);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let run = &Run::current();
        let (own, found) = (self.options.criterion.name(), other.options.criterion.name());
        ensure!(own == found, "other has the criterion {found:?}, but this tree has {own:?}");
        if let Some((own, found)) = self.n_columns().zip(other.n_columns()) {
            ensure!(own == found, "other has {found} columns, but this tree has {own}");
        }
        ensure!(self.scaling == other.scaling, "other is not standardized as this tree is");
        let mut merged = self.copy()?;
        if self.n_columns().is_none() {
            merged.nodes = Nodes::new(other.nodes.dims, self.options.branching);
        }
        merged.options.threshold = self.threshold().max(other.threshold());
        merged.n_seen = self.n_seen.saturating_add(other.n_seen);
        memory::require(other.n_bytes(), "a copy of the BIRCH tree")?;
        let features = other.nodes.subclusters();
        // Absorbing all that a risen threshold admits would coarsen the dense regions. Where the
        // budget binds, merging the cheapest pairs afterwards loses less.
        let has_room = self.n_subclusters() + features.len() <= self.budget();
        let absorbs = has_room && self.n_subclusters() > 0;
        let reach = if absorbs { self.threshold().min(other.threshold()) } else { 0.0 };
        let limit = Limit::new(self.options.criterion, reach);
        run.phase("merging trees", features.len());
        for (index, &mass) in features.masses.iter().enumerate() {
            if index.is_multiple_of(256) {
                run.check()?;
            }
            merged.insert_feature(features.mean(index), mass, limit)?;
            run.advance(1);
        }
        merged.enforce_budget(0.0, run)?;
        *self = merged;
        Ok(())
    }

    /// Rebuilds a tree that is over budget, and frees about the given share of the budget.
    fn enforce_budget(&mut self, freed: f64, run: &Run) -> Result<()> {
        let (budget, criterion) = (self.budget(), self.options.criterion);
        // Each subcluster must come to cover its part of the volume of those that go.
        let mut least = self.threshold() * (1.0 + freed / self.nodes.dims.max(1) as f64);
        while self.n_subclusters() > budget {
            if self.n_rebuilds.is_multiple_of(REBUILDS_PER_REGROUPING) {
                self.nodes.check_finite()?;
                self.nodes = regroup(&self.nodes, run)?;
            }
            let most = (self.n_subclusters() as f64 * MOST_MERGED).ceil() as usize;
            let target =
                (budget - (budget as f64 * freed) as usize).max(self.n_subclusters() - most);
            least = merge_neighbors(&mut self.nodes, target, criterion, least, run)?;
            (self.options.threshold, self.n_rebuilds) = (least, self.n_rebuilds.wrapping_add(1));
        }
        Ok(())
    }

    fn budget(&self) -> usize {
        self.options.max_subclusters.unwrap_or(usize::MAX)
    }

    fn limit(&self) -> Limit {
        Limit::new(self.options.criterion, self.options.threshold)
    }

    /// The options, with the threshold as it is now.
    pub fn options(&self) -> &BirchTreeOptions {
        &self.options
    }

    /// The size that no subcluster exceeds.
    pub fn threshold(&self) -> f64 {
        self.options.threshold
    }

    /// The number of rows given, whatever their weights.
    pub fn n_seen(&self) -> u64 {
        self.n_seen
    }

    /// The number of columns, once a row has been given.
    pub fn n_columns(&self) -> Option<usize> {
        Some(self.nodes.dims).filter(|&dims| dims > 0)
    }

    /// The number of subclusters.
    pub fn n_subclusters(&self) -> usize {
        self.nodes.n_subclusters
    }

    /// About the memory that the tree takes, and so the most that a copy of it or of its values does.
    pub fn n_bytes(&self) -> f64 {
        self.nodes.bytes(self.n_subclusters())
    }

    fn each_mass(&self, value: impl Fn(Mass) -> f64) -> Vec<f64> {
        self.nodes.ordered_leaves().flat_map(|leaf| &leaf.masses).map(|&mass| value(mass)).collect()
    }

    /// Each subcluster's summed weight: BIRCH's n.
    pub fn counts(&self) -> Vec<f64> {
        self.each_mass(|mass| mass.weight)
    }

    /// Each subcluster's root mean square distance from its members to its centre.
    pub fn radii(&self) -> Vec<f64> {
        self.each_mass(|mass| Criterion::Radius.squared_size(mass).sqrt())
    }

    /// Each subcluster's root mean square distance between distinct members, or 0 if its weight
    /// is at most 1.
    pub fn diameters(&self) -> Vec<f64> {
        self.each_mass(|mass| Criterion::Diameter.squared_size(mass).sqrt())
    }

    /// Each subcluster's mean.
    pub fn centers(&self) -> Array2<f64> {
        self.in_original_units(self.nodes.subclusters(), |_| 1.0)
    }

    /// Each subcluster's weighted sum of rows: BIRCH's LS.
    pub fn linear_sums(&self) -> Array2<f64> {
        self.in_original_units(self.nodes.subclusters(), |mass| mass.weight)
    }

    /// Each subcluster's weighted sum of squared norms: BIRCH's SS.
    pub fn square_sums(&self) -> Vec<f64> {
        let features = self.nodes.subclusters();
        let square_sum = |(index, mass): (usize, &Mass)| {
            let squared_norm: f64 = features.mean(index).iter().map(|value| value * value).sum();
            mass.deviation + mass.weight * squared_norm
        };
        features.masses.iter().enumerate().map(square_sum).collect()
    }

    fn in_original_units(&self, features: Features, factor: impl Fn(Mass) -> f64) -> Array2<f64> {
        let scale = |k: usize| self.scaling.as_ref().map_or(1.0, |scaling| scaling.scales[k]);
        Array2::from_shape_fn((features.len(), features.dims), |(index, k)| {
            features.mean(index)[k] * scale(k) * factor(features.masses[index])
        })
    }
}
