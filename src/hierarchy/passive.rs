//! Rows that are leaves of the tree, but take no part in shaping it: those without weight, and
//! under Gower's distance those that are nearly empty. Each hangs from the nearest active row.

use super::LinkageMethod;
use super::connected::list_edges;
use crate::Result;
use crate::data::weights::weight_of;
use crate::graph::{CsrGraph, Edge, UnionFind};
use crate::metric::{Dataset, all, measure};
use crate::neighbors::{Index, Workload};
use crate::run::Run;

pub(super) struct Roles<'w> {
    /// Both ascend.
    pub(super) active: Vec<u32>,
    pub(super) passive: Vec<u32>,
    weights: Option<&'w [f64]>,
}

impl<'w> Roles<'w> {
    pub(super) fn new(
        dataset: &Dataset,
        weights: Option<&'w [f64]>,
        method: LinkageMethod,
        is_connected: bool,
        run: &Run,
    ) -> Result<Self> {
        // Complete linkage needs every pair to be near, so there no row can bridge two clusters.
        let can_bridge = is_connected || method != LinkageMethod::Complete;
        let nearly_empty =
            if can_bridge { dataset.nearly_empty_rows(weights, run)? } else { Vec::new() };
        let mut active = all(dataset.len());
        let is_passive = |row: &mut u32| {
            weight_of(weights, *row as usize) == 0.0 || nearly_empty.binary_search(row).is_ok()
        };
        let passive = active.extract_if(.., is_passive).collect();
        Ok(Self { active, passive, weights })
    }

    /// A row without weight joins at once, so that no cut spends a cluster on it.
    fn hang(&self, anchor: u32, row: u32, distance: f64) -> Edge {
        let length = if weight_of(self.weights, row as usize) == 0.0 { 0.0 } else { distance };
        Edge { a: anchor, b: row, length }
    }

    /// Adds the hanging edges to the merges of the active rows, which name those by their place.
    pub(super) fn combine(&self, mut merges: Vec<Edge>, mut hanging: Vec<Edge>) -> Vec<Edge> {
        if self.passive.is_empty() {
            return merges;
        }
        for edge in &mut merges {
            (edge.a, edge.b) = (self.active[edge.a as usize], self.active[edge.b as usize]);
        }
        let is_at_once = hanging.iter().all(|edge| edge.length == 0.0);
        hanging.append(&mut merges);
        // Rows hang higher only under Gower's distance, where heights never fall.
        if !is_at_once {
            hanging.sort_by(|a, b| a.length.total_cmp(&b.length));
        }
        hanging
    }

    /// An edge for each passive row. Ties go to the lowest active one.
    pub(super) fn hang_from_nearest(&self, dataset: &Dataset, run: &Run) -> Result<Vec<Edge>> {
        if self.passive.is_empty() {
            return Ok(Vec::new());
        }
        let nearest = if dataset.input.is_distances() {
            let space = dataset.space(run)?;
            run.map(self.passive.iter(), |&row| {
                let distances =
                    self.active.iter().map(|&to| space.distance(row as usize, to as usize));
                distances.zip(0..).min_by(|a, b| a.0.total_cmp(&b.0)).expect("a row has weight")
            })?
        } else {
            let rows = dataset.input.select(&self.passive, run)?;
            let points = dataset.input.select(&self.active, run)?;
            let space = measure(rows, Some(points), &dataset.metric, run)?;
            let index = Index::between(&*space, Workload::Nearest(1), run)?;
            index.nearest_components(&index.components(index.point_ids(), run)?, run)?
        };
        let hang = |((distance, at), &row): ((f64, u32), &u32)| {
            let anchor = self.active.get(at as usize).unwrap_or(&self.active[0]);
            self.hang(*anchor, row, distance)
        };
        Ok(nearest.into_iter().zip(&self.passive).map(hang).collect())
    }

    /// The shortest edges of a graph that reach the passive rows without joining two active ones.
    pub(super) fn hang_along(&self, graph: &CsrGraph, run: &Run) -> Result<Vec<Edge>> {
        if self.passive.is_empty() {
            return Ok(Vec::new());
        }
        // All active rows count as member 0.
        let mut members = vec![0; graph.n_rows()];
        self.passive.iter().zip(1..).for_each(|(&row, member)| members[row as usize] = member);
        let ends = |edge: &Edge| (members[edge.a as usize], members[edge.b as usize]);
        let mut edges = list_edges(graph, run)?;
        edges.retain(|edge| ends(edge) != (0, 0));
        // An edge with a weightless end comes last, so that no row with weight hangs from one.
        let is_weightless = |edge: &Edge| {
            [edge.a, edge.b].iter().any(|&row| weight_of(self.weights, row as usize) == 0.0)
        };
        let rank = |edge: &Edge| (is_weightless(edge), edge.length.to_bits(), edge.b, edge.a);
        run.sort_by(&mut edges, |a, b| rank(a).cmp(&rank(b)))?;
        let sets = UnionFind::new(self.passive.len() + 1);
        edges.retain(|edge| sets.union(ends(edge).0, ends(edge).1));
        edges.iter_mut().filter(|edge| is_weightless(edge)).for_each(|edge| edge.length = 0.0);
        Ok(edges)
    }
}
