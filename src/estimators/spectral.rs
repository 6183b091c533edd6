//! Spectral clustering of given affinities, with scikit-learn's three ways to round the embedding.

use ndarray::Array2;

use super::{kernel_graph, krylov, rotation};
use crate::affinity::Affinities;
use crate::data::dense::check_k;
use crate::error::ensure;
use crate::graph::CsrGraph;
use crate::run::Run;
use crate::spectral::{Embedding, embed};
use crate::{GraphOptions, Input, KMeansOptions, Result, Rows, kmeans};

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
    /// The graph's connected components. Those of a dense matrix may count as one, unless they are
    /// more than the vectors.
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
    check_k(n_vectors, x.n_rows())?;
    let (vectors, n_pieces, converged) = match x {
        Input::Dense(x) => embed_matrix(&x, n_vectors, seed, run)?,
        x => {
            let options = GraphOptions { is_affinity: true, ..Default::default() };
            embed_graph(
                &Affinities::new(x, None, &options, seed, run)?.graph,
                n_vectors,
                seed,
                run,
            )?
        }
    };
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

/// The embedding, the number of pieces if that is above `k`, and whether it converged.
fn embed_matrix(x: &Rows, k: usize, seed: u64, run: &Run) -> Result<(Array2<f64>, usize, bool)> {
    let (degrees, is_symmetric) = kernel_graph::degrees_of(x, run)?;
    if is_symmetric
        && let Some((eigenvalues, mut vectors)) = krylov::embed(x, &degrees, k, seed, run)?
    {
        let others = |node: usize| (0..degrees.len()).filter(move |&other| other != node);
        let edges = |node| others(node).map(move |other| (other as u32, x.get(node, other)));
        mend_faint_nodes(&mut vectors, &eigenvalues, &degrees, edges, run)?;
        return Ok((vectors, 1, true));
    }
    embed_graph(&kernel_graph::graph_of(x, &degrees, run)?, k, seed, run)
}

fn embed_graph(
    graph: &CsrGraph,
    k: usize,
    seed: u64,
    run: &Run,
) -> Result<(Array2<f64>, usize, bool)> {
    ensure!(
        graph.n_entries() > 0,
        "the affinity of every two rows is 0: scale the columns, or lower gamma"
    );
    let Embedding { mut vectors, eigenvalues, degrees, n_pieces, converged, .. } =
        embed(graph, None, k, seed, run)?;
    mend_faint_nodes(&mut vectors, &eigenvalues, &degrees, |node| graph.edges(node), run)?;
    Ok((vectors, n_pieces, converged))
}

/// Places outliers by the eigenvalue equation, at the weighted mean of their neighbours over
/// `1 - eigenvalue`. Left as they are, their magnified errors would become clusters.
fn mend_faint_nodes<I: Iterator<Item = (u32, f64)>>(
    vectors: &mut Array2<f64>,
    eigenvalues: &[f64],
    degrees: &[f64],
    edges: impl Fn(usize) -> I,
    run: &Run,
) -> Result<()> {
    let least = FAINT * degrees.iter().sum::<f64>() / degrees.len() as f64;
    let mut faint: Vec<usize> = (0..degrees.len()).filter(|&node| degrees[node] < least).collect();
    faint.sort_by(|&a, &b| degrees[b].total_cmp(&degrees[a]));
    // At an eigenvalue of 1 the equation says nothing about the node itself.
    let mut sums = vec![0.0; eigenvalues.iter().take_while(|&&value| value < 0.99).count()];
    for &node in std::iter::repeat_n(&faint, MENDING_SWEEPS).flatten() {
        run.check()?;
        let degree: f64 = edges(node).map(|edge| edge.1).sum();
        sums.fill(0.0);
        for (other, weight) in edges(node).filter(|edge| edge.1 > 0.0) {
            let pairs = sums.iter_mut().zip(vectors.row(other as usize));
            pairs.for_each(|(sum, value)| *sum += weight / degree * value);
        }
        for (at, sum) in sums.iter().enumerate().filter(|_| degree > 0.0) {
            vectors[[node, at]] = sum / (1.0 - eigenvalues[at]);
        }
    }
    Ok(())
}
