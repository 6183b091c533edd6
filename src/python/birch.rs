//! Bindings for BIRCH.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{Matrix, State, Vector, optional_slice};
use super::runner::Runner;
use crate::{BirchOptions, BirchState, BirchTree, BirchTreeOptions, Control, KMeansModel, memory};

type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// A live tree, since a state would be copied whole for every chunk.
#[pyclass(module = "fast_cluster._fast_cluster")]
struct CfTree(BirchTree);

/// Checks that so many copies of a tree or of its values fit.
fn require_copies(count: f64, tree: &BirchTree) -> PyResult<()> {
    Ok(memory::require(count * tree.n_bytes(), "a copy of the BIRCH tree")?)
}

impl<'py> State<'py> {
    fn get_tree_options(&self) -> PyResult<BirchTreeOptions> {
        Ok(BirchTreeOptions {
            threshold: self.get("threshold")?,
            max_subclusters: self.get("max_subclusters")?,
            criterion: self.get::<String>("criterion")?.parse()?,
            branching: self.get("branching")?,
        })
    }

    fn of_birch(py: Python<'py>, tree: &BirchTree, model: KMeansModel) -> PyResult<Self> {
        let state = Self::new(py);
        state.set("n_clusters", model.centers.nrows())?;
        require_copies(1.0, tree)?;
        state.set_kmeans_model(model)?;
        state.set_tree(tree)?;
        Ok(state)
    }

    fn set_tree(&self, tree: &BirchTree) -> PyResult<()> {
        require_copies(1.0, tree)?;
        let state = tree.to_state();
        self.set("threshold", state.options.threshold)?;
        self.set("max_subclusters", state.options.max_subclusters)?;
        self.set("criterion", state.options.criterion.name())?;
        self.set("branching", state.options.branching)?;
        self.set_scaling(state.scaling)?;
        self.set("n_seen", state.n_seen)?;
        self.set("n_rebuilds", state.n_rebuilds)?;
        self.set("tree_columns", state.n_columns)?;
        self.set_array("node_sizes", state.node_sizes)?;
        self.set_array("entry_means", state.means)?;
        self.set_array("entry_weights", state.weights)?;
        self.set_array("entry_deviations", state.deviations)
    }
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
        Ok(Self(BirchTree::with_scaling(&options.get_tree_options()?, options.get_scaling()?)?))
    }

    #[staticmethod]
    fn from_state(state: State) -> PyResult<Self> {
        Ok(Self(BirchTree::from_state(&BirchState {
            options: state.get_tree_options()?,
            scaling: state.get_scaling()?,
            n_seen: state.get("n_seen")?,
            n_rebuilds: state.get("n_rebuilds")?,
            n_columns: state.get("tree_columns")?,
            node_sizes: state.get_vec("node_sizes")?,
            means: state.get_vec("entry_means")?,
            weights: state.get_vec("entry_weights")?,
            deviations: state.get_vec("entry_deviations")?,
        })?))
    }

    fn to_state<'py>(&self, py: Python<'py>) -> PyResult<State<'py>> {
        let state = State::new(py);
        state.set_tree(&self.0)?;
        Ok(state)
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
        let state = State::new(runner.py());
        state.set_kmeans(runner.run(self.clustering_work(k), || self.0.cluster(k, seed))?)?;
        Ok(state)
    }

    /// The state of a BIRCH result, but for the labels.
    fn finish<'py>(
        &self,
        k: Option<usize>,
        seed: u64,
        runner: Runner<'py>,
    ) -> PyResult<State<'py>> {
        let model = runner.run(self.clustering_work(k.unwrap_or(0)), || self.0.model(k, seed))?;
        State::of_birch(runner.py(), &self.0, model)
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
    let (tree, sample_weight) = (tree_options.get_tree_options()?, optional_slice(&sample_weight)?);
    let options = BirchOptions { tree, sample_weight, standardize, seed };
    let ((n, d), rows) = (x.size(), x.rows());
    let fit = runner.run(n * (d + 8.0) * 64.0, || crate::birch(rows, k, &options))?;
    let state = State::of_birch(runner.py(), &fit.tree, fit.model)?;
    state.set_array("labels", fit.labels)?;
    Ok(state)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CfTree>()?;
    module.add_function(wrap_pyfunction!(birch, module)?)
}
