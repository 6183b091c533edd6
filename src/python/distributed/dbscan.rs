//! The steps of DBSCAN over cells. What passes between them is states.

use pyo3::prelude::*;

use crate::python::arrays::{Matrix, State, Vector, optional_slice};
use crate::python::runner::Runner;
use crate::{CellCut, CellLabels, CellReport, CellRows, Cells, Metric};

impl State<'_> {
    fn get_radius(&self) -> PyResult<(Metric, f64)> {
        Ok((self.get::<String>("metric")?.parse()?, self.get("eps")?))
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

#[pyfunction]
fn plan_cells<'py>(
    sample: Matrix<'py>,
    multiplicities: Vector<'py, f64>,
    metric: &str,
    eps: f64,
    most_rows: f64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (rows, multiplicities, metric) =
        (sample.rows(), multiplicities.as_slice()?, metric.parse()?);
    let cells = runner.run(0.0, || Cells::new(rows, multiplicities, metric, eps, most_rows))?;
    let state = State::new(runner.py());
    state.set("metric", cells.metric.name())?;
    state.set("eps", eps)?;
    state.set_array("axes", Vec::from_iter(cells.cuts.iter().map(|cut| cut.axis)))?;
    state.set_array("values", Vec::from_iter(cells.cuts.iter().map(|cut| cut.value)))?;
    state.set_array("n_below", Vec::from_iter(cells.cuts.iter().map(|cut| cut.n_below)))?;
    Ok(state)
}

#[pyfunction]
fn cell_copies<'py>(
    cells: State<'py>,
    x: Matrix<'py>,
    with_halo: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (metric, eps) = cells.get_radius()?;
    let cuts = cells.get_vec("axes")?.into_iter().zip(cells.get_vec("values")?);
    let cuts = cuts.zip(cells.get_vec("n_below")?);
    let cuts = cuts.map(|((axis, value), n_below)| CellCut { axis, value, n_below }).collect();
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
) -> PyResult<(State<'py>, State<'py>)> {
    let (metric, eps) = cells.get_radius()?;
    let (found, report) = cell.use_cell(&runner, |cell| cell.label(&metric, eps, min_pts))?;
    let (kept, sent) = (State::new(runner.py()), State::new(runner.py()));
    kept.set_array("labels", found.labels)?;
    kept.set_array("is_core", found.is_core)?;
    sent.set_array("first_rows", report.first_rows)?;
    sent.set_array("boundary_rows", report.boundary_rows)?;
    sent.set_array("boundary_labels", report.boundary_labels)?;
    Ok((kept, sent))
}

type Numbers<'py> = Bound<'py, numpy::PyArray1<i32>>;

#[pyfunction]
fn join_cells<'py>(
    reports: Vec<State<'py>>,
    runner: Runner<'py>,
) -> PyResult<(Vec<Numbers<'py>>, usize)> {
    let read = |report: &State| {
        Ok(CellReport {
            first_rows: report.get_vec("first_rows")?,
            boundary_rows: report.get_vec("boundary_rows")?,
            boundary_labels: report.get_vec("boundary_labels")?,
        })
    };
    let reports = reports.iter().map(read).collect::<PyResult<Vec<_>>>()?;
    let work = reports.iter().map(|report| 16.0 * report.boundary_rows.len() as f64).sum();
    let (numbers, n_clusters) = runner.run(work, || crate::join_cells(&reports))?;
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
    let state = State::new(runner.py());
    state.set("eps", eps)?;
    state.set_exemplars(model.cores)?;
    state.set_array("core_labels", model.core_labels.into_owned())?;
    Ok((numpy::PyArray1::from_vec(runner.py(), labels), state))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(plan_cells, module)?)?;
    module.add_function(wrap_pyfunction!(cell_copies, module)?)?;
    module.add_function(wrap_pyfunction!(label_cell, module)?)?;
    module.add_function(wrap_pyfunction!(join_cells, module)?)?;
    module.add_function(wrap_pyfunction!(settle_cell, module)?)
}
