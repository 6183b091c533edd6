//! Choosing DBSCAN's `eps`: each row's core distance, and the outcome of many radii at once.
//!
//! At any radius the core rows' clusters are the pieces of the mutual-reachability tree without
//! its longer edges. A row that is not core has fewer than `min_pts` neighbours, so one list of
//! nearest rows settles its border rule at every radius.

use super::{Sample, neighbors_needed, neighbors_within};
use crate::data::weights::Quorum;
use crate::dbscan::label_dataset;
use crate::error::ensure;
use crate::graph::{CsrGraph, Distances, UnionFind};
use crate::metric::{Dataset, Space};
use crate::neighbors::{Index, Neighbor, Pass, Query, Workload};
use crate::run::{Run, blocks};
use crate::{Input, Metric, NOISE, Result, memory};

/// Rows in a task of the pass that one radius takes.
const STEP: usize = 1 << 14;
const NO_CLUSTER: u32 = u32::MAX;

/// The options of [`k_distances`] and [`scan_eps`].
#[derive(Debug, Clone, Default)]
pub struct EpsOptions {
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Gives each column unit variance first; distances are then in those units.
    pub standardize: bool,
}

/// What [`dbscan`](crate::dbscan) finds at one radius.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct EpsSummary {
    /// The radius.
    pub eps: f64,
    /// The number of clusters.
    pub n_clusters: usize,
    /// The number of rows in no cluster.
    pub n_noise: usize,
    /// The number of rows in the largest cluster, border rows included.
    pub largest: usize,
}

/// For each row, the smallest `eps` that makes it core in [`dbscan`](crate::dbscan), or infinity.
///
/// ```
/// use fast_cluster::{k_distances, ndarray::array};
///
/// let x = array![[0.0], [1.0], [3.0], [9.0]];
/// assert_eq!(k_distances(x.view(), 2, &Default::default())?, [1.0, 1.0, 2.0, 6.0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn k_distances<'a>(
    x: impl Into<Input<'a>>,
    min_pts: impl Into<f64>,
    options: &EpsOptions,
) -> Result<Vec<f64>> {
    core_distances(x.into(), min_pts.into(), options)
}

fn core_distances(x: Input, min_pts: f64, options: &EpsOptions) -> Result<Vec<f64>> {
    let run = &Run::current();
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    let k = neighbors_within(dataset.len(), min_pts)?;
    memory::require(24.0 * dataset.len() as f64, "k_distances")?;
    let sample = Sample::new(&dataset, None, run)?;
    if k >= sample.len() {
        return Ok(vec![f64::INFINITY; dataset.len()]);
    }
    let cores = sample.distances(run)?.core_distances(&Quorum::of_neighbors(k), run)?;
    Ok(sample.spread(cores, std::iter::repeat(f64::INFINITY)))
}

/// Exactly what [`dbscan`](crate::dbscan) would find at each radius, in the order given.
///
/// Costs about one [`hdbscan`](crate::hdbscan) and a pass over the rows for each radius, and at
/// most O(n (d + `min_pts`)) memory.
///
/// ```
/// use fast_cluster::{ndarray::array, scan_eps};
///
/// let x = array![[0.0], [1.0], [3.0], [4.0], [9.0]];
/// let scan = scan_eps(x.view(), &[1.0, 2.0], 2, &Default::default())?;
/// assert_eq!((scan[0].n_clusters, scan[0].n_noise, scan[0].largest), (2, 1, 2));
/// assert_eq!((scan[1].n_clusters, scan[1].n_noise, scan[1].largest), (1, 1, 4));
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn scan_eps<'a>(
    x: impl Into<Input<'a>>,
    eps_values: &[f64],
    min_pts: impl Into<f64>,
    options: &EpsOptions,
) -> Result<Vec<EpsSummary>> {
    scan(x.into(), eps_values, min_pts.into(), options)
}

fn scan(
    x: Input,
    eps_values: &[f64],
    min_pts: f64,
    options: &EpsOptions,
) -> Result<Vec<EpsSummary>> {
    let run = &Run::current();
    for (at, &eps) in eps_values.iter().enumerate() {
        ensure!(
            eps > 0.0 && eps.is_finite(),
            "eps_values must be positive finite numbers, but has {eps:?} at position {at}"
        );
    }
    let k = neighbors_needed(min_pts)?;
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    let (distances, n_rows) = (Distances::of(&dataset, run)?, dataset.len());
    if k >= n_rows || eps_values.is_empty() {
        let all_noise = |&eps| EpsSummary { eps, n_clusters: 0, n_noise: n_rows, largest: 0 };
        return Ok(eps_values.iter().map(all_noise).collect());
    }
    if !dataset.nearly_empty_rows(None, run)?.is_empty() {
        // Such a row can have any number of neighbours without being core.
        return eps_values.iter().map(|&eps| summarize(&dataset, eps, min_pts, run)).collect();
    }
    let mut radii: Vec<f64> = eps_values.iter().map(|&eps| dataset.radius(eps)).collect();
    radii.sort_unstable_by(f64::total_cmp);
    radii.dedup();
    let summaries = scan_ascending(&distances, &radii, k, run)?;
    let summary =
        |&eps| EpsSummary { eps, ..summaries[first_step(&radii, dataset.radius(eps)) as usize] };
    Ok(eps_values.iter().map(summary).collect())
}

/// One radius, by running DBSCAN.
fn summarize(dataset: &Dataset, eps: f64, min_pts: f64, run: &Run) -> Result<EpsSummary> {
    let found = label_dataset(dataset, (eps, min_pts), None, run)?;
    let mut sizes = vec![0; found.n_clusters];
    found
        .labels
        .iter()
        .filter(|&&label| label != NOISE)
        .for_each(|&label| sizes[label as usize] += 1);
    let n_noise = dataset.len() - sizes.iter().sum::<usize>();
    let largest = sizes.into_iter().max().unwrap_or(0);
    Ok(EpsSummary { eps, n_clusters: found.n_clusters, n_noise, largest })
}

/// The index of the first radius that holds a distance.
fn first_step(radii: &[f64], distance: f64) -> u32 {
    radii.partition_point(|&radius| radius < distance) as u32
}

/// A row that is not core yet, and the rows that can make it a border row, each from some step on.
struct Fringe {
    row: u32,
    anchors: Box<[(u32, u32)]>,
}

fn scan_ascending(
    distances: &Distances,
    radii: &[f64],
    k: usize,
    run: &Run,
) -> Result<Vec<EpsSummary>> {
    let (tree, cores) = distances.reachability_tree(&Quorum::of_neighbors(k), run)?;
    let edges = tree.into_edges(run)?;
    let n_rows = cores.len();
    let core_from: Vec<u32> = cores.into_iter().map(|core| first_step(radii, core)).collect();
    let mut fringes = match distances {
        Distances::All(space) => find_fringes(&**space, radii, k, &core_from, run)?,
        Distances::Known(graph) => fringes_in_graph(graph, radii, &core_from),
    };
    let (forest, mut edges) = (UnionFind::new(n_rows), edges.into_iter().peekable());
    // At each root, which is a cluster's first core row: its core rows, then its border rows.
    let (mut n_cores, mut n_borders) = (vec![1; n_rows], vec![0; n_rows]);
    let mut new_cores = vec![0; radii.len() + 1];
    core_from.iter().for_each(|&step| new_cores[step as usize] += 1);
    let (mut n_clusters, mut n_others, mut most_cores) = (0, n_rows, 0);
    let mut summaries = Vec::with_capacity(radii.len());
    run.phase("trying each eps", radii.len());
    for (step, &eps) in (0..).zip(radii) {
        run.check()?;
        n_clusters += new_cores[step as usize];
        n_others -= new_cores[step as usize];
        most_cores = most_cores.max(usize::from(n_clusters > 0));
        while let Some(edge) = edges.next_if(|edge| edge.length <= eps) {
            let (a, b) = (forest.find(edge.a), forest.find(edge.b));
            forest.union(a, b);
            n_cores[a.min(b) as usize] += n_cores[a.max(b) as usize];
            most_cores = most_cores.max(n_cores[a.min(b) as usize]);
            n_clusters -= 1;
        }
        fringes.retain(|fringe| core_from[fringe.row as usize] > step);
        let homes = run.map(blocks(fringes.len(), STEP), |part| {
            let home = |fringe: &Fringe| {
                let anchors = fringe.anchors.iter().take_while(|(from, _)| *from <= step);
                anchors.fold(NO_CLUSTER, |home, &(_, row)| home.min(forest.find(row)))
            };
            fringes[part].iter().map(home).filter(|&home| home != NO_CLUSTER).collect::<Vec<_>>()
        })?;
        let (mut n_noise, mut largest) = (n_others, most_cores);
        for &home in homes.iter().flatten() {
            n_noise -= 1;
            n_borders[home as usize] += 1;
            largest = largest.max(n_cores[home as usize] + n_borders[home as usize]);
        }
        homes.iter().flatten().for_each(|&home| n_borders[home as usize] = 0);
        summaries.push(EpsSummary { eps, n_clusters, n_noise, largest });
        run.advance(1);
    }
    Ok(summaries)
}

/// [`find_fringes`] among known distances.
fn fringes_in_graph(graph: &CsrGraph, radii: &[f64], core_from: &[u32]) -> Vec<Fringe> {
    let fringe = |row: usize| {
        let anchor =
            |(other, to): (u32, f64)| (first_step(radii, to).max(core_from[other as usize]), other);
        let mut anchors: Box<[_]> =
            graph.edges(row).map(anchor).filter(|(from, _)| *from < core_from[row]).collect();
        anchors.sort_unstable();
        (!anchors.is_empty()).then_some(Fringe { row: row as u32, anchors })
    };
    (0..graph.n_rows()).filter(|&row| core_from[row] > 0).filter_map(fringe).collect()
}

/// The rows that are border rows at some radius.
fn find_fringes(
    space: &dyn Space,
    radii: &[f64],
    k: usize,
    core_from: &[u32],
    run: &Run,
) -> Result<Vec<Fringe>> {
    // With its `k`th neighbour in reach a row is core, so only the nearer ones matter.
    let n_nearer = k.saturating_sub(1);
    let n_sparse = core_from.iter().filter(|&&step| step > 0).count();
    if n_nearer == 0 || n_sparse == 0 {
        return Ok(Vec::new());
    }
    let bytes = 40.0 * core_from.len() as f64 + 4.0 * n_sparse as f64 * n_nearer as f64;
    memory::require(bytes, "scan_eps")?;
    let index = Index::among(space, Workload::Nearest(n_nearer), run)?;
    let (ids, own) = (index.row_ids(), index.singletons(run)?);
    let steps: Vec<u32> = ids.iter().map(|&row| core_from[row as usize]).collect();
    let mut fringes: Vec<_> =
        ids.iter().map(|&row| Fringe { row, anchors: Box::default() }).collect();
    let answer = |fringe: &mut Fringe, _, found: &mut [Neighbor], _| {
        let anchor = |other: &Neighbor| {
            let in_reach = first_step(radii, index.distance(other.weight));
            (in_reach.max(steps[other.point as usize]), ids[other.point as usize])
        };
        let until = core_from[fringe.row as usize];
        let is_denser = |other: &&Neighbor| steps[other.point as usize] < until;
        let anchors = found.iter().filter(is_denser).map(anchor);
        fringe.anchors = anchors.filter(|(from, _)| *from < until).collect();
        fringe.anchors.sort_unstable();
    };
    let query = |_: &Fringe, at: usize| (steps[at] > 0).then(|| Query::outside(at as u32));
    index.nearest_for_all(&Pass::new(n_nearer, &own), &mut fringes, query, answer, run)?;
    fringes.retain(|fringe| !fringe.anchors.is_empty());
    Ok(fringes)
}
