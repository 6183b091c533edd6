//! Leiden: connected communities of a neighbour graph, found by raising its modularity.

mod granularity;
mod moves;
mod network;
mod optimize;

use network::{Network, Pool, TASK};
use optimize::Search;

use crate::affinity::{Affinities, GraphModel, GraphOptions};
use crate::error::ensure;
use crate::graph::CsrGraph;
use crate::metric::all;
use crate::run::{Run, blocks};
use crate::{Graph, Input, Result};

/// Keeps the product of a resolution and two degrees finite.
const MOST_RESOLUTION: f64 = 1e100;

/// The options of [`leiden`].
#[derive(Debug, Clone, Default)]
pub struct LeidenOptions {
    /// Asks for exactly this many clusters.
    pub k: Option<usize>,
    /// Higher values give more clusters. `None` chooses one from the graph, or is 1 for affinities.
    pub resolution: Option<f64>,
    /// How the input becomes a graph.
    pub graph: GraphOptions,
    /// Fixes every random choice.
    pub seed: u64,
}

/// The result of [`leiden`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Leiden {
    /// Each row's cluster. Clusters are numbered by falling size, and then by their first row.
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
    /// The modularity of the weighted graph at [`Self::resolution`].
    pub modularity: f64,
    /// The resolution that was given, chosen, or found for `k`.
    pub resolution: f64,
    /// Each row's nearest rows, if the fit searched for them.
    pub graph: Option<Graph>,
    /// What [`Self::predict`] needs.
    pub model: GraphModel<'static>,
}

impl Leiden {
    /// See [`GraphModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }
}

/// Finds communities in the graph of each row's nearest rows, or in a given graph. Every cluster is
/// connected.
///
/// Beyond the search for neighbours, time and memory are about linear in the edges.
///
/// ```
/// use fast_cluster::{leiden, ndarray::array};
///
/// let x = array![[0.0], [1.0], [2.0], [20.0], [21.0], [22.0], [23.0]];
/// let fit = leiden(&x, &Default::default())?;
/// assert_eq!(fit.labels, [1, 1, 1, 0, 0, 0, 0]);
/// assert_eq!(fit.predict(&array![[3.0]])?, [1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn leiden<'a>(x: impl Into<Input<'a>>, options: &LeidenOptions) -> Result<Leiden> {
    check_and_fit(x.into(), options)
}

fn check_and_fit(x: Input, options: &LeidenOptions) -> Result<Leiden> {
    let (run, &LeidenOptions { k, resolution, seed, .. }) = (&Run::current(), options);
    ensure!(k.is_none() || resolution.is_none(), "give k or resolution, but not both");
    let mut resolution = resolution.unwrap_or(1.0);
    ensure!(
        (0.0..=MOST_RESOLUTION).contains(&resolution),
        "resolution must be non-negative and finite (at most 1e100), but is {resolution:?}"
    );
    let affinities = Affinities::new(x, k, &options.graph, seed, run)?;
    let graph = &affinities.graph;
    if let Some(k) = k {
        let n_pieces = graph.components(run)?.n_clusters;
        ensure!(
            k >= n_pieces,
            "k must be at least {n_pieces}, since the graph is in so many pieces and every cluster \
             is connected, but is {k}: raise k or n_neighbors, or use spectral"
        );
    }
    let (mut labels, mut quality) = (all(graph.n_rows()), 0.0);
    if graph.n_entries() > 0 {
        let (network, pool) = (&Network::new(graph, run)?, &Pool::new(graph.n_rows(), run));
        let mut search = Search { network, resolution, seed, pool, run };
        if k.is_none() && options.resolution.is_none() && !options.graph.is_affinity {
            run.phase("choosing the resolution", 0);
            search.resolution = granularity::choose(&search)?;
        }
        let partition;
        (partition, resolution) = match k {
            Some(k) => granularity::exactly(k, search)?,
            None => (search.optimize()?, search.resolution),
        };
        quality = modularity(graph, &partition.labels, resolution, run)?;
        labels = partition.labels;
    }
    let (model, n_clusters, graph) = affinities.into_model(&labels, run)?;
    Ok(Leiden {
        labels: model.labels.to_vec(),
        n_clusters,
        modularity: quality,
        resolution,
        graph,
        model,
    })
}

/// The share of the weight inside clusters, less `resolution` times the share expected by chance.
fn modularity(graph: &CsrGraph, labels: &[u32], resolution: f64, run: &Run) -> Result<f64> {
    let sums = |row: usize| {
        graph.edges(row).fold((0.0, 0.0), |(degree, inside), (other, weight)| {
            let is_inside = labels[other as usize] == labels[row];
            (degree + weight, inside + weight * f64::from(u8::from(is_inside)))
        })
    };
    let (volumes, inside) = run.reduce(
        blocks(labels.len(), TASK),
        (vec![0.0; labels.len()], 0.0),
        |rows| rows.map(|row| (labels[row], sums(row))).collect::<Vec<_>>(),
        |(volumes, total), rows| {
            for (label, (degree, inside)) in rows {
                volumes[label as usize] += degree;
                *total += inside;
            }
        },
    )?;
    let total: f64 = volumes.iter().sum();
    Ok(inside / total
        - resolution * volumes.iter().map(|volume| (volume / total).powi(2)).sum::<f64>())
}
