//! The weighted graph that `leiden` and `spectral` cluster, from any kind of input.
//!
//! Rows become their neighbour graph, and distances become [`weights`]. Rows at distance 0 are one
//! node, so that copies never part.

mod fingerprint;
mod vote;
mod weights;

use std::cmp::Reverse;

pub use vote::GraphModel;

use crate::data::dense::check_k;
use crate::error::ensure;
use crate::graph::{CsrGraph, UnionFind};
use crate::metric::{Dataset, all};
use crate::run::{Groups, Run, blocks};
use crate::{
    Exemplars, Graph, Input, KnnGraphOptions, LinkageMethod, LinkageOptions, Metric, Points,
    Result, knn_graph, linkage,
};

/// The share of the true neighbours to ask for. Less saves little time, and cuts more true edges.
const RECALL: f64 = 0.98;

/// How [`leiden`](crate::leiden) and [`spectral`](crate::spectral) turn their input into a graph.
#[derive(Debug, Clone)]
pub struct GraphOptions {
    /// How many nearest rows each row is joined to, and how many vote on a new row. Where only some
    /// distances are known, each of those is an edge.
    pub n_neighbors: usize,
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Reads the input as a square matrix of non-negative edge weights. A pair weighs the mean of
    /// its two entries, and the diagonal is ignored.
    pub is_affinity: bool,
    /// Gives each column unit variance first.
    pub standardize: bool,
}

impl Default for GraphOptions {
    fn default() -> Self {
        Self { n_neighbors: 15, metric: None, is_affinity: false, standardize: false }
    }
}

/// Checked input with its graph.
pub(crate) struct Affinities<'a> {
    /// It has positive weights and no loops.
    pub(crate) graph: CsrGraph,
    /// Each row's node. Nodes are numbered by their first rows.
    pub(crate) nodes: Vec<u32>,
    /// Absent for a matrix of affinities.
    dataset: Option<Dataset<'a>>,
    neighbors: Option<Graph>,
    /// Each row's hash with the row, ascending. A whole matrix of distances needs none.
    fingerprints: Vec<(u64, u32)>,
    n_neighbors: usize,
}

impl<'a> Affinities<'a> {
    /// Also checks that there are `k` nodes.
    pub(crate) fn new(
        x: Input<'a>,
        k: Option<usize>,
        options: &GraphOptions,
        seed: u64,
        run: &Run,
    ) -> Result<Self> {
        ensure!(options.n_neighbors > 0, "n_neighbors must be at least 1, but is 0");
        let k = k.unwrap_or(1);
        let this = match options.is_affinity {
            true => Self::of_matrix(x, options, run)?,
            false => Self::of_distances(x, k, options, seed, run)?,
        };
        check_k(k, this.nodes.len())?;
        let n_nodes = this.graph.n_rows();
        ensure!(
            k <= n_nodes,
            "k must be at most the number of distinct rows, {n_nodes}, but is {k}"
        );
        Ok(this)
    }

    fn of_matrix(x: Input, options: &GraphOptions, run: &Run) -> Result<Self> {
        let &GraphOptions { n_neighbors, ref metric, standardize, .. } = options;
        ensure!(metric.is_none(), "a matrix of affinities takes no metric");
        ensure!(!standardize, "standardize has no meaning with the affinity metric");
        x.check_shape()?;
        x.claim_headroom(run)?;
        let (n_rows, n_columns) = (x.n_rows(), x.n_columns());
        ensure!(
            n_rows == n_columns,
            "a matrix of affinities must be square, but X is {n_rows} by {n_columns}"
        );
        run.phase("reading the graph", 0);
        let matrix = weights::checked(x, run)?;
        let graph = weights::from_affinities(&matrix, run)?;
        check_edges(&graph)?;
        let fingerprints = sorted(fingerprint::of_entries(&matrix, run)?, run)?;
        Ok(Self {
            graph,
            nodes: all(n_rows),
            dataset: None,
            neighbors: None,
            fingerprints,
            n_neighbors,
        })
    }

    fn of_distances(
        x: Input<'a>,
        k: usize,
        options: &GraphOptions,
        seed: u64,
        run: &Run,
    ) -> Result<Self> {
        let &GraphOptions { n_neighbors, ref metric, standardize, .. } = options;
        let is_features = !x.is_distances() && !metric.as_ref().is_some_and(Metric::is_precomputed);
        let x = if is_features { x.into_features(run)? } else { x };
        x.check_shape()?;
        x.claim_headroom(run)?;
        let mut hashes = if is_features { fingerprint::of_features(&x, run)? } else { Vec::new() };
        let dataset = Dataset::new(x, metric.as_ref(), standardize, None, run)?;
        let n_rows = dataset.len();
        check_k(k, n_rows)?;
        let search = |x: Input, n_rows: usize| {
            let metric = Some(dataset.metric.clone());
            let options = KnnGraphOptions { metric, recall: RECALL, seed, ..Default::default() };
            let found = (n_rows > 1)
                .then(|| knn_graph(x, n_neighbors.min(n_rows - 1), &options))
                .transpose()?;
            Ok::<_, crate::Error>((undirected(found.as_ref(), run)?, found))
        };
        let (mut graph, neighbors) = match dataset.graph() {
            Some(known) => {
                run.phase("reading the graph", 0);
                hashes = fingerprint::of_entries(known, run)?;
                let graph = CsrGraph::of_distances(n_rows, |row| known.entries(row), run)?;
                check_edges(&graph)?;
                (graph, None)
            }
            None => search(dataset.input.borrowed(), n_rows)?,
        };
        let fingerprints = sorted(hashes, run)?;
        let (nodes, n_nodes) = copies(&graph, if is_features { &fingerprints } else { &[] }, run)?;
        if is_features && neighbors.as_ref().is_some_and(is_crowded) {
            graph = search(dataset.input.select(&first_rows(&nodes), run)?, n_nodes)?.0;
        } else if n_nodes < n_rows {
            graph = contracted(&graph, &nodes, n_nodes, run)?;
        }
        let graph = weights::from_distances(graph, run)?;
        Ok(Self { graph, nodes, dataset: Some(dataset), neighbors, fingerprints, n_neighbors })
    }

    /// `k` groups of some nodes by single linkage, if there are rows to measure.
    pub(crate) fn link_nodes(
        &self,
        nodes: &[u32],
        k: usize,
        run: &Run,
    ) -> Result<Option<Vec<i32>>> {
        let Some(dataset) = self.dataset.as_ref().filter(|dataset| !dataset.input.is_distances())
        else {
            return Ok(None);
        };
        let firsts = first_rows(&self.nodes);
        let rows: Vec<u32> = nodes.iter().map(|&node| firsts[node as usize]).collect();
        let options = LinkageOptions { metric: Some(dataset.metric.clone()), ..Default::default() };
        Ok(Some(
            linkage(dataset.input.select(&rows, run)?, LinkageMethod::Single, &options)?
                .cut(k)?
                .labels,
        ))
    }

    /// From a label below the node count for each node: the model, whose clusters are numbered by
    /// falling size, their number, and the neighbours if they were searched for.
    pub(crate) fn into_model(
        self,
        labels: &[u32],
        run: &Run,
    ) -> Result<(GraphModel<'static>, usize, Option<Graph>)> {
        let Self { graph, nodes, dataset, neighbors, fingerprints, n_neighbors } = self;
        drop(graph);
        let (mut sizes, mut clusters) = (vec![0; labels.len()], Vec::new());
        for label in nodes.iter().map(|&node| labels[node as usize] as usize) {
            clusters.extend((sizes[label] == 0).then_some(label));
            sizes[label] += 1;
        }
        clusters.sort_by_key(|&label| Reverse(sizes[label]));
        let mut numbers = sizes;
        clusters.iter().zip(0..).for_each(|(&label, number)| numbers[label] = number);
        let rows = match &dataset {
            Some(dataset) => dataset.keep(&all(nodes.len()), run)?,
            None => Exemplars {
                metric: Metric::Precomputed,
                scaling: None,
                rows: Points::<f64>::new(Vec::new(), 0, nodes.len()).into(),
                indices: Vec::new().into(),
                graph_checksum: None,
            },
        };
        let model = GraphModel {
            rows,
            labels: nodes.iter().map(|&node| numbers[labels[node as usize] as usize]).collect(),
            n_neighbors,
            is_affinity: dataset.is_none(),
            hashes: fingerprints.iter().map(|pair| pair.0).collect(),
            hashed_rows: fingerprints.iter().map(|pair| pair.1).collect(),
        };
        Ok((model, clusters.len(), neighbors))
    }
}

fn check_edges(graph: &CsrGraph) -> Result<()> {
    ensure!(graph.n_entries() > 0, "X is an empty graph: no edge joins two of its rows");
    Ok(())
}

fn sorted(hashes: Vec<u64>, run: &Run) -> Result<Vec<(u64, u32)>> {
    let mut pairs: Vec<_> = hashes.into_iter().zip(0..).collect();
    run.sort_by(&mut pairs, Ord::cmp)?;
    Ok(pairs)
}

/// The distances of the neighbour lists, both ways. Without lists there is one row.
fn undirected(lists: Option<&Graph>, run: &Run) -> Result<CsrGraph> {
    let Some(Graph { indices, distances, .. }) = lists else {
        return Ok(CsrGraph::from_parts(vec![0, 0], Vec::new(), Vec::new()));
    };
    run.phase("weighing edges", 0);
    let (n_rows, k) = indices.dim();
    let (indices, distances) =
        indices.as_slice().zip(distances.as_slice()).expect("the layout is standard");
    let arcs = |row: usize| (row * k..(row + 1) * k).map(|at| (indices[at] as u32, distances[at]));
    CsrGraph::of_distances(n_rows, arcs, run)
}

/// Whether copies take up the lists of so many rows that the graph would fall apart.
fn is_crowded(lists: &Graph) -> bool {
    let middle = lists.distances.column(lists.distances.ncols() / 2);
    10 * middle.iter().filter(|&&distance| distance == 0.0).count() > middle.len()
}

/// Each row's node, and their number. Rows at distance 0, or with one hash, share a node.
fn copies(
    distances: &CsrGraph,
    fingerprints: &[(u64, u32)],
    run: &Run,
) -> Result<(Vec<u32>, usize)> {
    let sets = UnionFind::new(distances.n_rows());
    run.for_each(blocks(distances.n_rows(), 1 << 10), |rows| {
        for row in rows {
            let equal = distances.edges(row).filter(|&(_, distance)| distance == 0.0);
            equal.for_each(|(other, _)| _ = sets.union(row as u32, other));
        }
    })?;
    for pair in fingerprints.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        sets.union(pair[0].1, pair[1].1);
    }
    Ok(sets.numbered())
}

fn first_rows(nodes: &[u32]) -> Vec<u32> {
    let mut rows = Vec::new();
    for (row, &node) in (0..).zip(nodes) {
        rows.extend((node as usize == rows.len()).then_some(row));
    }
    rows
}

/// The least distance between the rows of each two nodes.
fn contracted(distances: &CsrGraph, nodes: &[u32], n_nodes: usize, run: &Run) -> Result<CsrGraph> {
    let rows = Groups::new(n_nodes, || nodes.iter().copied().zip(0_u32..));
    let least = |node: usize, edges: &mut Vec<(u32, f64)>| {
        let arcs = rows.of(node).iter().flat_map(|&row| distances.edges(row as usize));
        edges.extend(arcs.map(|(other, distance)| (nodes[other as usize], distance)));
        edges.retain(|edge| edge.0 as usize != node);
        if !edges.is_sorted_by(|a, b| a.0 < b.0) {
            edges.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            edges.dedup_by_key(|edge| edge.0);
        }
    };
    CsrGraph::collect(n_nodes, distances.n_entries(), least, run)
}
