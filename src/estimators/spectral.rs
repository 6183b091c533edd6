//! Spectral clustering of given affinities, with scikit-learn's three ways to round the embedding.

use ndarray::Array2;

use super::{kernel_graph, rotation};
use crate::affinity::Affinities;
use crate::data::dense::check_k;
use crate::error::ensure;
use crate::graph::CsrGraph;
use crate::run::Run;
use crate::spectral::{Embedding, embed};
use crate::{GraphOptions, Input, KMeansOptions, Result, kmeans};

/// A node below this share of the mean degree has more of the eigensolver's error than of signal.
const FAINT: f64 = 1e-3;
const MENDING_SWEEPS: usize = 3;

/// How an embedding becomes clusters. The rotations give at most one for each of its columns.
pub(crate) enum Rounding {
    KMeans { k: usize, n_init: usize },
    Discretize,
    Pivots,
}

pub(crate) struct Partition {
    pub(crate) labels: Vec<i32>,
    /// The graph's connected components.
    pub(crate) n_pieces: usize,
    pub(crate) converged: bool,
}

/// Embeds a square matrix of affinities in `n_vectors` eigenvectors, and rounds those.
pub(crate) fn partition(
    x: Input,
    n_vectors: usize,
    rounding: Rounding,
    seed: u64,
) -> Result<Partition> {
    let run = &Run::current();
    let graph = match x {
        Input::Dense(x) => kernel_graph::graph_of(&x, run)?,
        x => {
            let options = GraphOptions { is_affinity: true, ..Default::default() };
            Affinities::new(x, None, &options, seed, run)?.graph
        }
    };
    ensure!(
        graph.n_entries() > 0,
        "the affinity of every two rows is 0: scale the columns, or lower gamma"
    );
    check_k(n_vectors, graph.n_rows())?;
    let Embedding { mut vectors, eigenvalues, degrees, n_pieces, converged, .. } =
        embed(&graph, None, n_vectors, seed, run)?;
    mend_faint_nodes(&mut vectors, &eigenvalues, &degrees, &graph, run)?;
    drop(graph);
    let labels = match rounding {
        Rounding::KMeans { k, n_init } => {
            let options = KMeansOptions { n_init, refine: Some(false), seed, ..Default::default() };
            kmeans(vectors.view(), k, &options)?.labels
        }
        Rounding::Discretize => rotation::discretize(vectors, seed, run)?,
        Rounding::Pivots => rotation::by_pivots(&vectors, run)?,
    };
    Ok(Partition { labels, n_pieces, converged })
}

/// Places outliers by the eigenvalue equation, at the weighted mean of their neighbours over
/// `1 - eigenvalue`. Left as they are, their magnified errors would become clusters.
fn mend_faint_nodes(
    vectors: &mut Array2<f64>,
    eigenvalues: &[f64],
    degrees: &[f64],
    graph: &CsrGraph,
    run: &Run,
) -> Result<()> {
    let least = FAINT * degrees.iter().sum::<f64>() / degrees.len() as f64;
    let mut faint: Vec<usize> = (0..degrees.len()).filter(|&node| degrees[node] < least).collect();
    faint.sort_by(|&a, &b| degrees[b].total_cmp(&degrees[a]));
    // Higher eigenvalues would magnify the neighbours' errors in turn.
    let mut sums = vec![0.0; eigenvalues.iter().take_while(|&&value| value < 0.5).count()];
    for &node in std::iter::repeat_n(&faint, MENDING_SWEEPS).flatten() {
        run.check()?;
        let degree: f64 = graph.edges(node).map(|edge| edge.1).sum();
        sums.fill(0.0);
        for (other, weight) in graph.edges(node).filter(|edge| edge.1 > 0.0) {
            let pairs = sums.iter_mut().zip(vectors.row(other as usize));
            pairs.for_each(|(sum, value)| *sum += weight / degree * value);
        }
        for (at, sum) in sums.iter().enumerate().filter(|_| degree > 0.0) {
            vectors[[node, at]] = sum / (1.0 - eigenvalues[at]);
        }
    }
    Ok(())
}
