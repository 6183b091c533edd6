//! Bindings for BIRCH.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{Matrix, State, Vector, optional_slice};
use super::runner::Runner;
use super::values::Loans;
use crate::storage::Field;
use crate::{Birch, BirchOptions, BirchTree, Control, memory};

type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// A live tree, since a state would be copied whole for every chunk.
#[pyclass(module = "fast_cluster._fast_cluster")]
struct CfTree(BirchTree);

/// Checks that so many copies of a tree or of its values fit.
fn require_copies(count: f64, tree: &BirchTree) -> PyResult<()> {
    Ok(memory::require(count * tree.n_bytes(), "a copy of the BIRCH tree")?)
}

impl CfTree {
    fn clustering_work(&self, k: usize) -> f64 {
        self.0.n_subclusters() as f64 * (self.0.n_columns().unwrap_or(0) + 8) as f64 * k as f64
    }
}

#[pymethods]
impl CfTree {
    /// An empty tree, from its options and perhaps `scales`.
    #[new]
    fn new(options: State) -> PyResult<Self> {
        let loans = Loans::default();
        let scaling = Field::copy("scales", &options.entries(&loans))?;
        Ok(Self(BirchTree::with_scaling(&options.read(&loans)?, scaling)?))
    }

    #[staticmethod]
    fn from_state(state: State) -> PyResult<Self> {
        state.read(&Loans::default()).map(Self)
    }

    fn to_state<'py>(&self, py: Python<'py>) -> PyResult<State<'py>> {
        require_copies(1.0, &self.0)?;
        State::of(py, self.0.to_state())
    }

    fn copy(&self) -> PyResult<Self> {
        require_copies(1.0, &self.0)?;
        Ok(Self(self.0.clone()))
    }

    /// The tree after a chunk. A short one is inserted in place under the GIL, and a long one in a
    /// copy, so that no signal handler or fork sees half of an update.
    fn updated<'py>(
        this: Bound<'py, Self>,
        x: Matrix,
        sample_weight: Option<Vector<f64>>,
        runner: Runner,
    ) -> PyResult<Bound<'py, Self>> {
        let ((n, d), rows, weights) = (x.size(), x.rows(), optional_slice(&sample_weight)?);
        if let Some(mut tree) = this.try_borrow_mut().ok().filter(|tree| tree.0.is_short(&rows)) {
            Control::inline(|_| ()).watch(|| tree.0.update(rows, weights))?;
            return Ok(this.clone());
        }
        let tree = &this.borrow().0;
        Bound::new(
            this.py(),
            Self(runner.run(8.0 * n * (d + 4.0), || tree.updated(rows, weights))?),
        )
    }

    fn merge(&mut self, other: &Self, runner: Runner) -> PyResult<()> {
        runner.run(self.clustering_work(32), || self.0.merge(&other.0))
    }

    fn predict<'py>(&self, x: Matrix, runner: Runner<'py>) -> PyResult<Bound<'py, PyArray1<i32>>> {
        let ((n, d), rows) = (x.size(), x.rows());
        let work = n * d * self.0.n_subclusters() as f64 / 4.0;
        Ok(runner.run(work, || self.0.predict(rows))?.into_pyarray(runner.py()))
    }

    fn check_k(&self, k: usize, n_rows: usize) -> PyResult<()> {
        Ok(self.0.check_k(k, n_rows)?)
    }

    /// The state of a k-means result.
    fn cluster<'py>(&self, k: usize, seed: u64, runner: Runner<'py>) -> PyResult<State<'py>> {
        State::of(runner.py(), runner.run(self.clustering_work(k), || self.0.cluster(k, seed))?)
    }

    /// The state of a BIRCH result, with no labels.
    fn finish<'py>(
        &self,
        k: Option<usize>,
        seed: u64,
        runner: Runner<'py>,
    ) -> PyResult<State<'py>> {
        let model = runner.run(self.clustering_work(k.unwrap_or(0)), || self.0.model(k, seed))?;
        let (n_clusters, centers) = (model.centers.nrows(), model.unscaled_centers());
        let tree = self.copy()?.0;
        State::of(runner.py(), Birch { labels: Vec::new(), n_clusters, centers, tree, model })
    }

    fn threshold(&self) -> f64 {
        self.0.threshold()
    }

    fn n_seen(&self) -> u64 {
        self.0.n_seen()
    }

    fn n_subclusters(&self) -> usize {
        self.0.n_subclusters()
    }

    fn counts<'py>(&self, py: Python<'py>) -> Floats<'py> {
        self.0.counts().into_pyarray(py)
    }

    fn radii<'py>(&self, py: Python<'py>) -> Floats<'py> {
        self.0.radii().into_pyarray(py)
    }

    fn diameters<'py>(&self, py: Python<'py>) -> Floats<'py> {
        self.0.diameters().into_pyarray(py)
    }

    fn square_sums<'py>(&self, py: Python<'py>) -> PyResult<Floats<'py>> {
        require_copies(1.0, &self.0)?;
        Ok(self.0.square_sums().into_pyarray(py))
    }

    fn centers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        require_copies(2.0, &self.0)?;
        Ok(self.0.centers().into_pyarray(py))
    }

    fn linear_sums<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        require_copies(2.0, &self.0)?;
        Ok(self.0.linear_sums().into_pyarray(py))
    }
}

#[pyfunction]
fn birch<'py>(
    x: Matrix<'py>,
    k: Option<usize>,
    tree_options: State<'py>,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (tree, sample_weight) =
        (tree_options.read(&Loans::default())?, optional_slice(&sample_weight)?);
    let options = BirchOptions { tree, sample_weight, standardize, seed };
    let ((n, d), rows) = (x.size(), x.rows());
    let fit = runner.run(n * (d + 8.0) * 64.0, || crate::birch(rows, k, &options))?;
    State::of(runner.py(), fit)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CfTree>()?;
    module.add_function(wrap_pyfunction!(birch, module)?)
}
