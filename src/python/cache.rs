//! The index that a result keeps between calls of `predict`.

use pyo3::prelude::*;

/// Rows that a kept index labels sooner than a pool of threads would wake.
const FEW_ROWS: f64 = 64.0;

#[pyclass(frozen, module = "fast_cluster._fast_cluster")]
#[derive(Default)]
pub(super) struct PredictCache(pub(super) crate::PredictCache);

#[pymethods]
impl PredictCache {
    #[new]
    fn new() -> Self {
        Self::default()
    }
}

/// Roughly how many coordinates `predict` compares, for rows of this size.
pub(super) fn work(cache: Option<&crate::PredictCache>, (n, d): (f64, f64), n_kept: usize) -> f64 {
    let is_quick = n < FEW_ROWS && cache.is_some_and(crate::PredictCache::is_filled);
    if is_quick { 0.0 } else { (n + 8.0) * d * n_kept as f64 }
}
