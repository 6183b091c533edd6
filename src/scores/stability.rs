//! How well each cluster comes back when a method is run again on subsamples (Hennig, 2007).
//!
//! In each refit a cluster scores the largest Jaccard similarity between its drawn rows and any one
//! new cluster. Rows are drawn without replacement, since copies would look like dense spots. The
//! cost is that of the refits.

use super::Contingency;
use crate::data::dense::MAX_ROWS;
use crate::error::ensure;
use crate::rng::Rng;
use crate::run::Run;
use crate::{NOISE, Result, memory};

/// The options of [`stability`].
#[derive(Debug, Clone)]
pub struct StabilityOptions {
    /// The number of refits. The default is 20.
    pub n_resamples: usize,
    /// The share of the rows in each refit. The default is Hennig's, a half. A method whose
    /// arguments set a density, such as DBSCAN, needs more, since a subsample is sparser.
    pub fraction: f64,
    /// Decides the subsamples.
    pub seed: u64,
}

impl Default for StabilityOptions {
    fn default() -> Self {
        Self { n_resamples: 20, fraction: 0.5, seed: 0 }
    }
}

/// The result of [`stability`], with one entry for each cluster of the fit on all rows.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Stability {
    /// The clusters' labels, ascending and without noise.
    pub clusters: Vec<i32>,
    /// Their numbers of rows.
    pub sizes: Vec<usize>,
    /// The mean similarity over the refits that drew any of its rows, or NaN if none did. A cluster
    /// is stable from about 0.75, and has dissolved at 0.5.
    pub jaccard: Vec<f64>,
}

/// Scores each cluster from 0 to 1 by how well it comes back in refits on subsamples.
///
/// `method` gets ascending indices below `n_rows`, and returns a label for each. It first gets all
/// of them. Since it selects the rows itself, it can also select their weights or their distances.
///
/// ```
/// use fast_cluster::ndarray::{Array2, Axis};
/// use fast_cluster::{kmeans, stability};
///
/// let x = Array2::from_shape_fn((40, 1), |(row, _)| (row / 20 * 1000 + row) as f64);
/// let method = |rows: &[usize]| {
///     Ok(kmeans(x.select(Axis(0), rows).view(), 2, &Default::default())?.labels)
/// };
/// assert_eq!(stability(x.nrows(), method, &Default::default())?.jaccard, [1.0, 1.0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn stability(
    n_rows: usize,
    mut method: impl FnMut(&[usize]) -> Result<Vec<i32>>,
    options: &StabilityOptions,
) -> Result<Stability> {
    options.check(n_rows)?;
    let labels = method(&Vec::from_iter(0..n_rows))?;
    check_labels(labels.len(), n_rows)?;
    stability_of::<crate::Error>(&labels, method, options)
}

impl StabilityOptions {
    fn check(&self, n_rows: usize) -> Result<()> {
        let fraction = self.fraction;
        ensure!(self.n_resamples > 0, "n_resamples must be at least 1, but is 0");
        ensure!(
            fraction > 0.0 && fraction < 1.0,
            "fraction must be above 0 and below 1, but is {fraction:?}"
        );
        ensure!(
            (2..=MAX_ROWS).contains(&n_rows),
            "stability needs from 2 to {MAX_ROWS} rows, but has {n_rows}"
        );
        memory::require(32.0 * n_rows as f64, "the subsamples")
    }
}

fn check_labels(found: usize, n_rows: usize) -> Result<()> {
    ensure!(
        found == n_rows,
        "method must label each row, but gave {found} labels for {n_rows} rows"
    );
    Ok(())
}

/// The stability of labels that `method` has already given all rows.
pub(crate) fn stability_of<E: From<crate::Error>>(
    labels: &[i32],
    mut method: impl FnMut(&[usize]) -> Result<Vec<i32>, E>,
    options: &StabilityOptions,
) -> Result<Stability, E> {
    let (run, n_rows) = (&Run::current(), labels.len());
    options.check(n_rows)?;
    let whole = Contingency::of(labels, labels, run)?;
    let (clusters, sizes): (Vec<i32>, Vec<usize>) = (whole.between_clusters())
        .map(|cell| (whole.labels_a[cell.a as usize], cell.count as usize))
        .unzip();
    let n_drawn = ((options.fraction * n_rows as f64).round() as usize).clamp(1, n_rows - 1);
    let (mut rng, mut tallies) = (Rng::new(options.seed), vec![(0.0, 0.0); clusters.len()]);
    for _ in 0..options.n_resamples {
        let rows = draw(n_rows, n_drawn, &mut rng);
        let found = method(&rows)?;
        check_labels(found.len(), n_drawn)?;
        let drawn: Vec<i32> = rows.iter().map(|&row| labels[row]).collect();
        for (label, similarity) in best_similarities(&Contingency::of(&drawn, &found, run)?) {
            if let Ok(at) = clusters.binary_search(&label) {
                tallies[at] = (tallies[at].0 + similarity, tallies[at].1 + 1.0);
            }
        }
    }
    let jaccard = tallies.iter().map(|(total, count)| total / count).collect();
    Ok(Stability { clusters, sizes, jaccard })
}

/// `count` of the indices below `len`, ascending, by selection sampling (Knuth's Algorithm S).
fn draw(len: usize, count: usize, rng: &mut Rng) -> Vec<usize> {
    let (mut rows, mut n_drawn) = (vec![0; count + 1], 0);
    for row in 0..len {
        rows[n_drawn] = row;
        n_drawn += usize::from(rng.below(len - row) < count - n_drawn);
    }
    rows.truncate(count);
    rows
}

/// Each cluster of `a`, and its largest Jaccard similarity to a cluster of `b`.
fn best_similarities(table: &Contingency) -> impl Iterator<Item = (i32, f64)> {
    let (sizes_a, sizes_b) = table.sizes();
    let mut best = vec![0.0_f64; sizes_a.len()];
    for cell in table.between_clusters() {
        let union = sizes_a[cell.a as usize] - cell.count + sizes_b[cell.b as usize];
        let own = &mut best[cell.a as usize];
        *own = own.max(f64::from(cell.count) / f64::from(union));
    }
    table.labels_a.iter().copied().zip(best).filter(|&(label, _)| label != NOISE)
}
