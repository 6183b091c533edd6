//! The silhouette (Rousseeuw, 1987), exact and in linear memory.
//!
//! With `a` a row's mean distance to the rest of its cluster and `b` its least mean distance to
//! another cluster, the row scores `(b - a) / max(a, b)`. It scores 0 if it is alone in its
//! cluster, or if both means are 0. The cost is at most half of all pairs; centroids rule out most
//! of those where the metric has coordinates, and all of them for cosine and correlation.

use super::centroids::Centroids;
use super::groups::{Groups, Means};
use super::pair_sums::{Reach, Tiling, sweep};
use crate::metric::Dataset;
use crate::run::Run;
use crate::{Input, Metric, Result};

/// With fewer rows, computing all pairs directly costs less than preparing any shortcut.
const SHORTCUTS_FROM: usize = 400;
/// A search serves one row with each distance, where the sweep serves two.
const BREAK_EVEN: f64 = 0.5;

/// The options of [`silhouette`] and [`silhouette_samples`].
#[derive(Debug, Clone, Default)]
pub struct SilhouetteOptions {
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Gives each column unit variance first.
    pub standardize: bool,
}

/// The mean of [`silhouette_samples`] over the rows that are not noise.
///
/// ```
/// use fast_cluster::{ndarray::array, silhouette};
///
/// let x = array![[0.0], [0.0], [9.0], [9.0]];
/// assert_eq!(silhouette(x.view(), &[0, 0, 1, 1], &Default::default())?, 1.0);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn silhouette<'a>(
    x: impl Into<Input<'a>>,
    labels: &[i32],
    options: &SilhouetteOptions,
) -> Result<f64> {
    check_and_score(x.into(), labels, options).map(mean)
}

pub(super) fn mean(mut scores: Vec<f64>) -> f64 {
    scores.retain(|score| !score.is_nan());
    scores.iter().sum::<f64>() / scores.len() as f64
}

/// How much nearer each row is to its own cluster than to the next, from -1 to 1.
///
/// Labels are any integers, of which at least two must name clusters. A row labelled
/// [`NOISE`](crate::NOISE) is left out, and scores NaN. Takes up to O(n² d) time and O(n d) memory.
///
/// ```
/// use fast_cluster::{ndarray::array, silhouette_samples};
///
/// let x = array![[0.0], [1.0], [5.0]];
/// assert_eq!(silhouette_samples(x.view(), &[0, 0, 1], &Default::default())?, [0.8, 0.75, 0.0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn silhouette_samples<'a>(
    x: impl Into<Input<'a>>,
    labels: &[i32],
    options: &SilhouetteOptions,
) -> Result<Vec<f64>> {
    check_and_score(x.into(), labels, options)
}

fn check_and_score(x: Input, labels: &[i32], options: &SilhouetteOptions) -> Result<Vec<f64>> {
    let run = &Run::current();
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    score_rows(&dataset, &Groups::to_score(labels, dataset.len(), "the silhouette", run)?, run)
}

pub(super) fn score_rows(dataset: &Dataset, groups: &Groups, run: &Run) -> Result<Vec<f64>> {
    let Means { own_sums, nearest } = mean_distances(dataset, groups, run)?;
    let mut scores = vec![f64::NAN; dataset.len()];
    for (position, &row) in groups.rows.iter().enumerate() {
        let n_others = (groups.around(position).len() - 1) as f64;
        let (a, b) = (own_sums[position] / n_others, nearest[position]);
        scores[row as usize] = if n_others == 0.0 || a == b { 0.0 } else { (b - a) / a.max(b) };
    }
    Ok(scores)
}

fn mean_distances(dataset: &Dataset, groups: &Groups, run: &Run) -> Result<Means> {
    let space = dataset.space(run)?;
    if let Some(geometry) = space.geometry().filter(|geometry| geometry.is_quadratic()) {
        return Centroids::new(geometry, groups, run)?.closed_form(run);
    }
    let packed = &*space.pack_for_sums(&groups.rows, run)?;
    let tiling = if dataset.metric.is_precomputed() { Tiling::GIVEN } else { Tiling::COMPUTED };
    if let Some(geometry) = space.geometry().filter(|_| groups.rows.len() >= SHORTCUTS_FROM) {
        let centroids = Centroids::new(geometry, groups, run)?;
        if centroids.share_visited(packed, run)? < BREAK_EVEN {
            let mut means = sweep(packed, groups, (tiling, Reach::OwnCluster), run)?;
            centroids.find_nearest(packed, &mut means.nearest, run)?;
            return Ok(means);
        }
    }
    sweep(packed, groups, (tiling, Reach::Everywhere), run)
}
