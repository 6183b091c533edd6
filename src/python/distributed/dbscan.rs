//! The steps of DBSCAN over cells. What passes between them is states.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::Metric;
use crate::distributed::{self, CellCut, CellLabels, CellRows, Cells, decode, encode};
use crate::python::arrays::{Matrix, State, Vector, optional_slice};
use crate::python::runner::Runner;

impl State<'_> {
    fn get_radius(&self) -> PyResult<(Metric, f64)> {
        Ok((self.get::<String>("metric")?.parse()?, self.get("eps")?))
    }

    fn set_cuts(self, cuts: &[CellCut]) -> PyResult<Self> {
        self.set("n_cells", cuts.len() + 1)?;
        self.set("cuts", encode(&cuts))?;
        Ok(self)
    }

    /// Runs `job` on the copies that a cell received.
    fn use_cell<T: Send>(
        &self,
        runner: &Runner,
        job: impl FnOnce(CellRows) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let (x, weights) = (self.get::<Matrix>("rows")?, self.get_optional("weights")?);
        let (ids, parts) = (self.get::<Vector<u64>>("ids")?, self.get::<Vector<u8>>("parts")?);
        let (sample_weight, ids, parts) =
            (optional_slice(&weights)?, ids.as_slice()?, parts.as_slice()?);
        let ((n, d), cell) = (x.size(), CellRows { x: x.rows(), sample_weight, ids, parts });
        runner.run(n * n * d / 4.0, || job(cell))
    }
}

/// Checks the options, and returns the cells of undivided space.
#[pyfunction]
fn single_cell<'py>(
    py: Python<'py>,
    metric: &str,
    eps: f64,
    min_pts: f64,
    standardize: bool,
) -> PyResult<State<'py>> {
    distributed::check_dbscan_options(&metric.parse()?, eps, min_pts, standardize)?;
    let state = State::new(py);
    state.set("metric", metric)?;
    state.set("eps", eps)?;
    state.set_cuts(&[])
}

/// The entries of `cells` that change when space is divided.
#[pyfunction]
fn plan_cells<'py>(
    cells: State<'py>,
    sample: Matrix<'py>,
    multiplicities: Vector<'py, f64>,
    most_rows: f64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (metric, eps) = cells.get_radius()?;
    let (rows, multiplicities) = (sample.rows(), multiplicities.as_slice()?);
    let cells = runner.run(0.0, || Cells::new(rows, multiplicities, metric, eps, most_rows))?;
    State::new(runner.py()).set_cuts(&cells.cuts)
}

#[pyfunction]
fn cell_copies<'py>(
    cells: State<'py>,
    x: Matrix<'py>,
    with_halo: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (metric, eps) = cells.get_radius()?;
    let cuts = decode(&cells.get::<PyBackedBytes>("cuts")?)?;
    let ((n, d), rows, cells) = (x.size(), x.rows(), Cells { metric, eps, cuts });
    let copies = runner.run(n * (d + 16.0), || cells.copies(rows, with_halo))?;
    let state = State::new(runner.py());
    state.set_array("rows", copies.rows)?;
    state.set_array("cells", copies.cells)?;
    state.set_array("parts", copies.parts)?;
    Ok(state)
}

/// The cell's own labels, and its report.
#[pyfunction]
fn label_cell<'py>(
    cells: State<'py>,
    cell: State<'py>,
    min_pts: f64,
    runner: Runner<'py>,
) -> PyResult<(State<'py>, Vec<u8>)> {
    let (metric, eps) = cells.get_radius()?;
    let (found, report) = cell.use_cell(&runner, |cell| cell.label(&metric, eps, min_pts))?;
    let kept = State::new(runner.py());
    kept.set_array("labels", found.labels)?;
    kept.set_array("is_core", found.is_core)?;
    Ok((kept, encode(&report)))
}

type Numbers<'py> = Bound<'py, numpy::PyArray1<i32>>;

#[pyfunction]
fn join_cells<'py>(
    reports: Vec<PyBackedBytes>,
    runner: Runner<'py>,
) -> PyResult<(Vec<Numbers<'py>>, usize)> {
    let work = reports.iter().map(|report| 2.0 * report.len() as f64).sum();
    let (numbers, n_clusters) = runner.run(work, || {
        let reports = reports.iter().map(|report| decode(report));
        distributed::join_cells(&reports.collect::<Result<Vec<_>, _>>()?)
    })?;
    Ok((
        numbers.into_iter().map(|own| numpy::PyArray1::from_vec(runner.py(), own)).collect(),
        n_clusters,
    ))
}

/// The final labels of the cell's copies, and a state for `dbscan_predict`.
#[pyfunction]
fn settle_cell<'py>(
    cells: State<'py>,
    cell: State<'py>,
    numbers: Vector<'py, i32>,
    runner: Runner<'py>,
) -> PyResult<(Numbers<'py>, State<'py>)> {
    let ((metric, eps), numbers) = (cells.get_radius()?, numbers.as_slice()?);
    let found = CellLabels { labels: cell.get_vec("labels")?, is_core: cell.get_vec("is_core")? };
    let (labels, model) =
        cell.use_cell(&runner, |cell| cell.settle(&found, numbers, &metric, eps))?;
    Ok((numpy::PyArray1::from_vec(runner.py(), labels), State::of(runner.py(), model)?))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(single_cell, module)?)?;
    module.add_function(wrap_pyfunction!(plan_cells, module)?)?;
    module.add_function(wrap_pyfunction!(cell_copies, module)?)?;
    module.add_function(wrap_pyfunction!(label_cell, module)?)?;
    module.add_function(wrap_pyfunction!(join_cells, module)?)?;
    module.add_function(wrap_pyfunction!(settle_cell, module)?)
}
