//! The indices of Davies and Bouldin (1979) and of Caliński and Harabasz (1974).
//!
//! Both compare the rows' distances to their centroids with the distances among the centroids. Under
//! a metric that is Euclidean on some coordinates, such as cosine on unit vectors, that takes two
//! passes over the rows. Under any other it takes all pairs. Degenerate cases score as they do in
//! scikit-learn.

mod coordinates;
mod pairs;

use super::groups::Groups;
use crate::data::column_stats::ColumnStats;
use crate::error::ensure;
use crate::kernel::{Norm, dispatch, larger};
use crate::metric::{Coordinates, Dataset, Formula, Space, Transform, all, measure};
use crate::run::{Run, blocks};
use crate::{Input, Metric, Result};

/// The centroids whose distances to others one task computes, and how many others at a time.
const TILE: (usize, usize) = (16, 512);

pub(super) struct Dispersion<'a> {
    groups: &'a Groups,
    spreads: Vec<Spread>,
    centroids: Centroids<'a>,
}

/// Sums over a cluster's rows of their distances to its centroid.
#[derive(Clone, Copy, Default)]
struct Spread {
    squares: f64,
    distances: f64,
}

impl Spread {
    #[inline(always)]
    fn add(&mut self, square: f64) {
        self.squares += square;
        self.distances += larger(square, 0.0).sqrt();
    }
}

enum Centroids<'a> {
    Explicit(Input<'static>),
    /// Known only through the distances among the rows.
    Implicit(Box<dyn Space + 'a>),
}

impl<'a> Dispersion<'a> {
    pub(super) fn new(dataset: &'a Dataset, groups: &'a Groups, run: &Run) -> Result<Self> {
        ensure!(
            groups.n_clusters() < groups.rows.len(),
            "this score needs a cluster of at least 2 rows, but labels has one for each row"
        );
        let (input, metric) = (&dataset.input, &dataset.metric);
        let (centroids, spreads) = match (input, metric.formula()) {
            (Input::Sparse(x), Ok(Formula::Geometric(Transform::Identity, Norm::Squared, _))) => {
                coordinates::of_sparse(x, false, groups, run)?
            }
            (Input::Sparse(x), _) if *metric == Metric::Cosine => {
                coordinates::of_sparse(x, true, groups, run)?
            }
            (_, Ok(Formula::Geometric(_, Norm::Squared, _))) => coordinates::of_dense(
                &Coordinates::new(input.borrowed(), metric, run)?,
                groups,
                run,
            )?,
            _ => {
                let space = dataset.space(run)?;
                let spreads = pairs::spreads(&*space, groups, run)?;
                return Ok(Self { groups, spreads, centroids: Centroids::Implicit(space) });
            }
        };
        Ok(Self { groups, spreads, centroids: Centroids::Explicit(centroids) })
    }

    pub(super) fn calinski_harabasz(&self, run: &Run) -> Result<f64> {
        let (n, k) = (self.groups.rows.len() as f64, self.groups.n_clusters() as f64);
        let within: f64 = self.spreads.iter().map(|spread| spread.squares).sum();
        let between = match &self.centroids {
            Centroids::Explicit(centroids) => {
                let sizes = self.per_cluster(|_, size| size);
                let stats = match centroids {
                    Input::Sparse(x) => ColumnStats::of_sparse(x, Some(&sizes))?,
                    x => ColumnStats::of(&x.borrowed().into_dense(run)?, Some(&sizes), run)?,
                };
                n * stats.columns.iter().map(|column| column.deviation.powi(2)).sum::<f64>()
            }
            Centroids::Implicit(space) => {
                let total = pairs::spreads(&**space, &self.groups.merged(), run)?;
                (total[0].squares - within).max(0.0)
            }
        };
        Ok(if within == 0.0 { 1.0 } else { between * (n - k) / (within * (k - 1.0)) })
    }

    pub(super) fn davies_bouldin(&self, run: &Run) -> Result<f64> {
        let radii = self.per_cluster(|spread, size| spread.distances / size);
        let worst = match &self.centroids {
            Centroids::Explicit(centroids) => worst_ratios(centroids, &radii, run)?,
            Centroids::Implicit(space) => {
                let variances = self.per_cluster(|spread, size| spread.squares / size);
                let worst = |own: usize, gaps: &[f64]| worst_ratio(radii[own], &radii, gaps);
                pairs::map_centroid_distances(&**space, self.groups, &variances, worst, run)?
            }
        };
        Ok(worst.iter().sum::<f64>() / worst.len() as f64)
    }

    fn per_cluster(&self, of_spread_and_size: impl Fn(&Spread, f64) -> f64) -> Vec<f64> {
        let sizes = (0..).map(|cluster| self.groups.members(cluster).len() as f64);
        self.spreads
            .iter()
            .zip(sizes)
            .map(|(spread, size)| of_spread_and_size(spread, size))
            .collect()
    }
}

fn worst_ratios(centroids: &Input, radii: &[f64], run: &Run) -> Result<Vec<f64>> {
    let space = measure(centroids.borrowed(), None, &Metric::Euclidean, run)?;
    let (clusters, mut worst) = (all(radii.len()), vec![0.0_f64; radii.len()]);
    let packed = space.pack(&clusters, run)?;
    run.phase("comparing centroids", radii.len());
    run.try_for_each(
        clusters.chunks(TILE.0).zip(worst.chunks_mut(TILE.0)),
        || vec![0.0; TILE.0 * TILE.1],
        |tile, (clusters, worst)| {
            for others in blocks(radii.len(), TILE.1) {
                run.check()?;
                packed.fill(clusters, others.clone(), tile);
                let lines = clusters.iter().zip(tile.chunks_exact(others.len()));
                for (worst, (&own, gaps)) in worst.iter_mut().zip(lines) {
                    *worst =
                        worst.max(worst_ratio(radii[own as usize], &radii[others.clone()], gaps));
                }
            }
            run.advance(clusters.len());
            Ok(())
        },
    )?;
    Ok(worst)
}

/// Centroids that coincide, as a cluster's does with itself, are not compared.
fn worst_ratio(radius: f64, radii: &[f64], gaps: &[f64]) -> f64 {
    let ratio = |(other, &gap): (&f64, &f64)| if gap > 0.0 { (radius + other) / gap } else { 0.0 };
    dispatch!(_ => radii.iter().zip(gaps).map(ratio).fold(0.0, larger))
}
