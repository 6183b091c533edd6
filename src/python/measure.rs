//! The measuring mode's switch, for `benches/scaling`.

use pyo3::prelude::*;

use crate::run::measure::{self, Event};

#[pyfunction]
fn start_measuring() {
    measure::start();
}

/// The log: each event's kind, its place or phase, and its time in seconds.
#[pyfunction]
fn finish_measuring() -> Vec<(&'static str, String, f64)> {
    let describe = |(event, time)| match event {
        Event::Fork(place) => ("fork", format!("{}:{}", place.file(), place.line()), time),
        Event::Setup => ("setup", String::new(), time),
        Event::Task => ("task", String::new(), time),
        Event::Ordered => ("ordered", String::new(), time),
        Event::Join => ("join", String::new(), time),
        Event::Phase(name) => ("phase", name.to_owned(), time),
    };
    measure::finish().into_iter().map(describe).collect()
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(start_measuring, module)?)?;
    module.add_function(wrap_pyfunction!(finish_measuring, module)?)
}
