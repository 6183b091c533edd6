//! Spectral clustering: a small normalised cut of a neighbour graph (Shi and Malik, 2000).
//!
//! The lowest eigenvectors of the graph's Laplacian place the rows, and k-means weighted by degree
//! rounds them to clusters (Bach and Jordan, 2003). Each piece of the graph has an eigenvalue 0,
//! whose vector is known, so only the others are searched for.

mod cut;
mod eigen;
mod laplacian;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[cfg(feature = "python")]
pub(crate) use eigen::{decompose, orthonormalizer};
use laplacian::Laplacian;
use ndarray::{Array2, s};

use crate::affinity::{Affinities, GraphModel, GraphOptions};
use crate::graph::CsrGraph;
use crate::run::Run;
use crate::{Graph, Input, KMeansOptions, Result, kmeans, memory};

/// Dividing by the root of a smaller degree would magnify nothing but the eigenvectors' error.
const LEAST_DEGREE: f64 = 1e-16;

/// The options of [`spectral`].
#[derive(Debug, Clone, Default)]
pub struct SpectralOptions {
    /// How the input becomes a graph.
    pub graph: GraphOptions,
    /// Fixes every random choice.
    pub seed: u64,
}

/// The result of [`spectral`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Spectral {
    /// Each row's cluster. Clusters are numbered by falling size, and then by their first row.
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
    /// A column for each eigenvalue: its unit eigenvector, divided by the roots of the degrees. The
    /// heaviest edge counts as 1.
    pub embedding: Array2<f64>,
    /// The `k` lowest eigenvalues of the normalised Laplacian, ascending.
    pub eigenvalues: Vec<f64>,
    /// False if the eigensolver stopped before it reached its tolerance.
    pub converged: bool,
    /// Each row's nearest rows, if the fit searched for them.
    pub graph: Option<Graph>,
    /// What [`Self::predict`] needs.
    pub model: GraphModel<'static>,
}

impl Spectral {
    /// See [`GraphModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }
}

/// Cuts the graph of each row's nearest rows, or a given graph, into `k` weakly joined clusters.
///
/// Beyond the search for neighbours, it takes some hundreds of products of the graph with about `k`
/// vectors, and O(n k) memory.
///
/// ```
/// use fast_cluster::{ndarray::array, spectral};
///
/// let x = array![[0.0], [1.0], [2.0], [20.0], [21.0], [22.0], [23.0]];
/// let fit = spectral(&x, 2, &Default::default())?;
/// assert_eq!(fit.labels, [1, 1, 1, 0, 0, 0, 0]);
/// assert_eq!(fit.embedding.dim(), (7, 2));
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn spectral<'a>(
    x: impl Into<Input<'a>>,
    k: usize,
    options: &SpectralOptions,
) -> Result<Spectral> {
    check_and_fit(x.into(), k, options)
}

fn check_and_fit(x: Input, k: usize, options: &SpectralOptions) -> Result<Spectral> {
    let (run, seed) = (&Run::current(), options.seed);
    let affinities = Affinities::new(x, Some(k), &options.graph, seed, run)?;
    memory::require(24.0 * affinities.nodes.len() as f64 * k as f64, "the embedding")?;
    let Embedding {
        vectors: mut embedding,
        eigenvalues,
        degrees: weights,
        groups: mut labels,
        n_pieces,
        converged,
    } = embed(&affinities.graph, Some(&affinities), k, seed, run)?;
    if k > n_pieces {
        let options = KMeansOptions { sample_weight: Some(&weights), seed, ..Default::default() };
        labels = kmeans(embedding.view(), k, &options)?
            .labels
            .into_iter()
            .map(|label| label as u32)
            .collect();
        cut::polish(&affinities.graph, &mut labels, k, run)?;
    }
    let nodes = &affinities.nodes;
    if nodes.len() > embedding.nrows() {
        embedding = Array2::from_shape_fn((nodes.len(), k), |(row, at)| {
            embedding[[nodes[row] as usize, at]]
        });
    }
    let (model, n_clusters, graph) = affinities.into_model(&labels, run)?;
    Ok(Spectral {
        labels: model.labels.to_vec(),
        n_clusters,
        embedding,
        eigenvalues,
        converged,
        graph,
        model,
    })
}

/// A graph's nodes in its lowest eigenvectors. See [`Spectral`].
pub(crate) struct Embedding {
    pub(crate) vectors: Array2<f64>,
    pub(crate) eigenvalues: Vec<f64>,
    pub(crate) degrees: Vec<f64>,
    /// The column of each node's piece.
    groups: Vec<u32>,
    pub(crate) n_pieces: usize,
    pub(crate) converged: bool,
}

/// Embeds a graph of at least `k` nodes. `affinities` can tell which of its pieces are near.
pub(crate) fn embed(
    graph: &CsrGraph,
    affinities: Option<&Affinities>,
    k: usize,
    seed: u64,
    run: &Run,
) -> Result<Embedding> {
    memory::require(24.0 * graph.n_rows() as f64 * k as f64, "the embedding")?;
    let laplacian = Laplacian::new(graph, run)?;
    let Laplacian { order, components, degrees, null, .. } = &laplacian;
    let n_pieces = components.len();
    let groups = group_pieces(affinities, &laplacian, k, run)?;

    let (mut embedding, mut eigenvalues) =
        (Array2::zeros((order.len(), k)), vec![0.0; k.min(n_pieces)]);
    let (mut labels, mut weights, mut volumes) =
        (vec![0; order.len()], vec![0.0; order.len()], vec![0.0; k]);
    let piece_volumes =
        || components.iter().map(|piece| degrees[piece.clone()].iter().sum::<f64>());
    groups.iter().zip(piece_volumes()).for_each(|(&group, volume)| volumes[group] += volume);
    for ((piece, &group), volume) in components.iter().zip(&groups).zip(piece_volumes()) {
        for at in piece.clone() {
            let node = order[at] as usize;
            embedding[[node, group]] = null[at] * (volume / volumes[group]).sqrt();
            (labels[node], weights[node]) = (group as u32, degrees[at].max(LEAST_DEGREE));
        }
    }
    let mut converged = true;
    if k > n_pieces {
        let pairs = eigen::lowest(&laplacian, k - n_pieces, seed, run)?;
        eigenvalues.extend(pairs.values.iter().take(k - n_pieces).map(|value| value.max(0.0)));
        for (&node, row) in order.iter().zip(pairs.vectors.rows()) {
            embedding
                .slice_mut(s![node as usize, n_pieces..])
                .assign(&row.slice(s![..k - n_pieces]));
        }
        converged = pairs.converged;
    }
    drop(laplacian);
    embedding
        .rows_mut()
        .into_iter()
        .zip(&weights)
        .for_each(|(mut row, weight)| row /= weight.sqrt());
    Ok(Embedding {
        vectors: embedding,
        eigenvalues,
        degrees: weights,
        groups: labels,
        n_pieces,
        converged,
    })
}

/// Each piece's column of the embedding. With more pieces than clusters, every grouping cuts no
/// edge, so the nearest pieces go together, or without rows to measure, the sizes are evened out.
fn group_pieces(
    affinities: Option<&Affinities>,
    laplacian: &Laplacian,
    k: usize,
    run: &Run,
) -> Result<Vec<usize>> {
    let pieces = &laplacian.components;
    let mut groups: Vec<usize> = (0..pieces.len()).collect();
    if pieces.len() <= k {
        return Ok(groups);
    }
    let roots: Vec<u32> = pieces.iter().map(|piece| laplacian.order[piece.start]).collect();
    if let Some(affinities) = affinities
        && let Some(labels) = affinities.link_nodes(&roots, k, run)?
    {
        return Ok(labels.into_iter().map(|label| label as usize).collect());
    }
    let mut by_size = groups.clone();
    by_size.sort_by_key(|&piece| Reverse(pieces[piece].len()));
    let mut sizes: BinaryHeap<_> = (0..k).map(|group| Reverse((0, group))).collect();
    for piece in by_size {
        let Reverse((size, group)) = &mut *sizes.peek_mut().expect("k is at least 1");
        (*size, groups[piece]) = (*size + pieces[piece].len(), *group);
    }
    Ok(groups)
}
