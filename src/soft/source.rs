//! The rows of a fit, and the k-means start that is found on them.

use std::f64::consts::PI;

use crate::kmeans::{Local, solve};
use crate::run::Run;
use crate::{Init, KMeansOptions, Result, Rows};

/// Rows on which k-means can find a start.
pub(crate) trait StartSource {
    fn n_columns(&self) -> usize;

    /// The centres that [`solve`] finds with no scaling, row after row.
    fn kmeans(&mut self, k: usize, options: &KMeansOptions) -> Result<Vec<f64>>;

    /// Centres to start from, which need not settle since other steps follow. Rounding can change the
    /// order in which k-means finds them, so they are sorted along a slanted line.
    fn start(&mut self, k: usize, init: Init, seed: u64) -> Result<Vec<f64>> {
        let found =
            self.kmeans(k, &KMeansOptions { init, seed, tol: 1e-3, ..Default::default() })?;
        let position = |center: &[f64]| {
            let offsets = center.iter().zip(&found).map(|(value, first)| value - first);
            offsets.enumerate().map(|(j, offset)| offset / (1.0 + PI * j as f64)).sum::<f64>()
        };
        let mut centers: Vec<_> =
            found.chunks(self.n_columns()).map(|c| (position(c), c)).collect();
        centers.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(centers.into_iter().flat_map(|(_, center)| center).copied().collect())
    }
}

/// Checked rows, with their checked weights and starting labels.
pub(crate) struct InMemory<'a> {
    pub(crate) x: Rows<'a>,
    pub(crate) weights: Option<&'a [f64]>,
    /// Empty unless the start is from labels.
    pub(crate) labels: &'a [i32],
    pub(crate) run: &'a Run,
}

impl StartSource for InMemory<'_> {
    fn n_columns(&self) -> usize {
        self.x.n_columns()
    }

    fn kmeans(&mut self, k: usize, options: &KMeansOptions) -> Result<Vec<f64>> {
        let rows = &mut Local::new(&self.x, self.weights, false, self.run)?;
        Ok(solve(rows, k, options, None, self.run)?.centers)
    }
}
