//! What Python's `choose_k` returns.

use crate::Result;
use crate::storage::field::record;
use crate::storage::{Field, Saved, Source, State, Value, saved};

/// The outcome of Python's `choose_k`, as [`load`](crate::load) gives it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Choice {
    /// The winning number of clusters.
    pub k: usize,
    /// The fit with that `k`.
    pub best: Saved,
    /// The name of the function that made the fits.
    pub method: String,
    /// The name of the score, unless it is the method's default.
    pub criterion: Option<String>,
    /// The numbers of clusters that were tried.
    pub ks: Vec<usize>,
    /// The score of each.
    pub scores: Vec<f64>,
    /// The method's own objective at each.
    pub objectives: Vec<f64>,
}

record!(Choice { k, best, method, criterion, ks, scores, objectives });

impl Field<'static> for Saved {
    fn put(self, name: &str, state: &mut State<'static>) -> Result<()> {
        self.into_value()?.put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'static>) -> Result<Self> {
        Self::from_value(Value::take(name, source)?).map_err(|fault| saved::explain(fault, None))
    }
}
