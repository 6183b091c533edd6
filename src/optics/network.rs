//! The rows as the walk sees them: *nodes* with core distances, and the ways to reach other nodes.
//! Equal rows are one node where the metric has coordinates.

use super::arcs::{self, Arcs, BYTES_PER_NEIGHBOR, Found};
use crate::Result;
use crate::data::weights::Quorum;
use crate::graph::{CsrGraph, Distances};
use crate::metric::{Space, Subset, all};
use crate::neighbors::plan::{inverts, is_small};
use crate::neighbors::{Distinct, Workload, admit_zero_cores, core_distances};
use crate::run::Run;

/// A listed neighbour costs about as much as measuring this many pairs.
const PAIRS_PER_NEIGHBOR: usize = 8;
/// The most memory for lists of neighbours that are longer than [`SHORT_LIST`].
const MOST_LIST_BYTES: f64 = 4e9;
const SHORT_LIST: usize = 64;

pub(super) struct Network<'a> {
    /// Each node's first row.
    pub(super) firsts: Vec<u32>,
    /// Each row's node.
    pub(super) nodes: Vec<u32>,
    pub(super) cores: Vec<f64>,
    pub(super) links: Links<'a>,
    /// The nodes that are measured against all others, since their links may not be enough.
    pub(super) crowded: Vec<u32>,
}

pub(super) enum Links<'a> {
    None,
    Listed(Arcs),
    Known(&'a CsrGraph),
}

impl<'a> Network<'a> {
    pub(super) fn new(
        distances: &'a Distances,
        quorum: &Quorum,
        max_eps: f64,
        run: &Run,
    ) -> Result<Self> {
        let space = match distances {
            Distances::All(space) => &**space,
            Distances::Known(graph) => {
                let (rows, cores) = (all(graph.n_rows()), distances.core_distances(quorum, run)?);
                let (links, crowded) = (Links::Known(graph), Vec::new());
                return Ok(Self { nodes: rows.clone(), firsts: rows, cores, links, crowded });
            }
        };
        let geometry = space.geometry().or(space.with_zero_rows());
        let distinct = geometry.map(|geometry| Distinct::new(&geometry.rows, run)).transpose()?;
        let Some((geometry, distinct)) =
            geometry.zip(distinct).filter(|both| !both.1.copies.is_empty())
        else {
            return Self::of_distinct(space, geometry, quorum, max_eps, run);
        };
        let (fewer, quorum) = (geometry.among(&distinct.rows, run)?, &distinct.quorum(quorum));
        let subset = Subset { space, rows: &distinct.rows };
        let space: &dyn Space = if space.geometry().is_some() { &fewer } else { &subset };
        let mut network = Self::of_distinct(space, Some(&fewer), quorum, max_eps, run)?;
        network.firsts.iter_mut().for_each(|first| *first = distinct.rows[*first as usize]);
        Ok(Self { nodes: distinct.spread(&network.nodes), ..network })
    }

    /// With a node for each row. `geometry` is the space's, but with its zero rows far from all.
    fn of_distinct(
        space: &dyn Space,
        geometry: Option<&crate::metric::Geometry>,
        quorum: &Quorum,
        max_eps: f64,
        run: &Run,
    ) -> Result<Self> {
        let (len, k) = (space.n_rows(), quorum.usual_neighbors() + 1);
        let can_search = geometry
            .map_or_else(|| inverts(space, Workload::Nearest(k)).is_some(), |own| !is_small(own));
        let lists_pay = PAIRS_PER_NEIGHBOR * k < len
            && (k <= SHORT_LIST || BYTES_PER_NEIGHBOR * len as f64 * k as f64 <= MOST_LIST_BYTES);
        if can_search && lists_pay {
            let searched = geometry.map_or(space, |geometry| geometry);
            let Found { rows, mut cores, arcs, mut crowded } =
                arcs::find(searched, quorum, max_eps, run)?;
            let mut nodes = vec![0; len];
            rows.iter().zip(0..).for_each(|(&row, node)| nodes[row as usize] = node);
            let mut are_cores_right = true;
            if let Some(geometry) = geometry.filter(|_| space.geometry().is_none()) {
                let mut by_row: Vec<f64> = nodes.iter().map(|&node| cores[node as usize]).collect();
                are_cores_right = admit_zero_cores(geometry, &mut by_row);
                cores = rows.iter().map(|&row| by_row[row as usize]).collect();
                let zero_rows = (0..len).filter(|&row| !geometry.rows.has_direction(row));
                crowded.extend(zero_rows.map(|row| nodes[row]));
                crowded.sort_unstable();
                crowded.dedup();
            }
            if are_cores_right {
                return Ok(Self {
                    firsts: rows,
                    nodes,
                    cores,
                    links: Links::Listed(arcs),
                    crowded,
                });
            }
        }
        let cores = core_distances(space, quorum, run)?;
        Ok(Self { firsts: all(len), nodes: all(len), cores, links: Links::None, crowded: all(len) })
    }
}
