//! Density-based clustering validation (Moulavi, Jaskowiak, Campello, Zimek and Sander, 2014).
//!
//! Each cluster gets a minimum spanning tree under mutual reachability, with core distances that
//! come from all of its rows. Its *sparseness* is the longest edge between internal nodes, and its
//! *separation* the least mutual reachability from its internal nodes to another cluster's. It scores
//! their difference over the larger, and counts by its share of all rows, noise included.
//!
//! Where the paper is silent: a row's copies add nothing to its density; a tree with no internal
//! edge uses all edges, and one with no internal node all nodes; a cluster of one row is noise.
//! The time is quadratic in each cluster's size, and the memory linear.

mod cores;
mod tree;

use super::groups::Groups;
use crate::metric::{Dataset, Space, Subset};
use crate::neighbors::{Index, Neighbor, Pass, Query, Workload};
use crate::run::Run;
use crate::{Result, memory};

pub(super) fn score(dataset: &Dataset, groups: &Groups, dims: usize, run: &Run) -> Result<f64> {
    memory::require(128.0 * groups.rows.len() as f64, "DBCV")?;
    let space = &*dataset.space(run)?;
    let packed = space.pack_for_sums(&groups.rows, run)?;
    let cores = cores::all_points_core_distances(&*packed, groups, dims, run)?;
    let clusters: Vec<usize> =
        (0..groups.n_clusters()).filter(|&cluster| groups.members(cluster).len() > 1).collect();
    if clusters.len() < 2 {
        return Ok(0.0);
    }
    run.phase("spanning the clusters", groups.rows.len());
    let interiors = run.try_reduce(
        clusters.iter(),
        Vec::with_capacity(clusters.len()),
        || (),
        |(), &cluster| tree::interior((space, &*packed), groups, cluster, &cores, run),
        Vec::push,
    )?;
    drop(packed);
    let nodes: Vec<usize> = interiors.iter().flat_map(|each| &each.nodes).copied().collect();
    let separations = separations(space, groups, &nodes, &cores, run)?;
    let weighted = clusters.iter().zip(&interiors).map(|(&cluster, interior)| {
        let (apart, within) = (separations[cluster], interior.sparseness);
        let validity = if apart == within { 0.0 } else { (apart - within) / apart.max(within) };
        validity * groups.members(cluster).len() as f64
    });
    Ok(weighted.sum::<f64>() / dataset.len() as f64)
}

/// For each cluster, the least mutual reachability from its `nodes` to those of other clusters.
fn separations(
    space: &dyn Space,
    groups: &Groups,
    nodes: &[usize],
    cores: &[f64],
    run: &Run,
) -> Result<Vec<f64>> {
    let rows = &nodes.iter().map(|&at| groups.rows[at]).collect::<Vec<u32>>()[..];
    let among: Box<dyn Space + '_> = match space.geometry() {
        Some(geometry) => Box::new(geometry.among(rows, run)?),
        None => Box::new(Subset { space, rows }),
    };
    let index = Index::among(&*among, Workload::Nearest(1), run)?;
    let positions: Vec<usize> = index.row_ids().iter().map(|&id| nodes[id as usize]).collect();
    let clusters: Vec<u32> = positions.iter().map(|&at| groups.clusters[at]).collect();
    let to_keys = |part: &[usize]| -> Vec<f64> {
        part.iter().map(|&at| index.largest_key_within(cores[at])).collect()
    };
    let keys = index.cores(run.map(positions.chunks(1 << 10), to_keys)?.concat(), run)?;
    let components = index.components(&clusters[..], run)?;
    let mut pass = Pass::new(1, &components);
    (pass.cores, pass.is_shared) = (Some(&keys), true);
    let query = |_: &f64, at: usize| {
        Some(Query { core: keys.of_point[at], ..Query::outside(clusters[at]) })
    };
    let answer = |least: &mut f64, _: usize, found: &mut [Neighbor], _: f64| {
        *least = found.first().map_or(f64::INFINITY, |nearest| index.distance(nearest.weight));
    };
    let mut nearest = vec![f64::INFINITY; nodes.len()];
    index.nearest_for_all(&pass, &mut nearest, query, answer, run)?;
    let mut least = vec![f64::INFINITY; groups.n_clusters()];
    for (&cluster, distance) in clusters.iter().zip(nearest) {
        least[cluster as usize] = least[cluster as usize].min(distance);
    }
    Ok(least)
}
