//! The rows that a density hierarchy is built from. Rows without weight and nearly empty rows are
//! *absent*: they are labelled afterwards, from their nearest row that is not.

use crate::data::weights::{Quorum, weight_of};
use crate::error::ensure;
use crate::graph::{CsrGraph, Distances};
use crate::kernel::first_least;
use crate::metric::{Dataset, Formula, Space, Subset, Transform, all, measure};
use crate::neighbors::{Index, Pass, Query, Ties, Workload};
use crate::run::Run;
use crate::{Result, memory};

pub(crate) struct Sample<'a> {
    pub(crate) whole: &'a Dataset<'a>,
    /// The number that each of its rows has in the whole, ascending.
    pub(crate) rows: Vec<u32>,
    /// The others, ascending.
    pub(crate) absent: Vec<u32>,
    /// Its rows' weights, unless all are 1.
    pub(crate) weights: Option<Vec<f64>>,
    part: Part<'a>,
}

/// Where the distances among the sample's rows come from.
enum Part<'a> {
    Whole,
    Features(Dataset<'static>),
    Matrix(Box<dyn Space + 'a>),
    Graph(CsrGraph),
}

impl<'a> Sample<'a> {
    pub(crate) fn new(whole: &'a Dataset, weights: Option<&[f64]>, run: &Run) -> Result<Self> {
        let nearly_empty = whole.nearly_empty_rows(weights, run)?;
        let counts = |row: &u32| {
            weight_of(weights, *row as usize) > 0.0 && nearly_empty.binary_search(row).is_err()
        };
        let (rows, absent) = match weights.is_none() && nearly_empty.is_empty() {
            true => (all(whole.len()), Vec::new()),
            false => (0..whole.len() as u32).partition(counts),
        };
        let weights = weights.map(|weights| weights_of(whole, &rows, weights, run)).transpose()?;
        let weights = weights.filter(|weights| weights.iter().any(|&weight| weight != 1.0));
        let part = if absent.is_empty() {
            Part::Whole
        } else if whole.input.is_distances() {
            match Distances::of(whole, run)? {
                Distances::All(space) => Part::Matrix(space),
                Distances::Known(graph) => Part::Graph(graph),
            }
        } else {
            let input = whole.input.select(&rows, run)?;
            Part::Features(Dataset::new(input, Some(&whole.metric), false, None, run)?)
        };
        Ok(Self { whole, rows, absent, weights, part })
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        weight_of(self.weights.as_deref(), row)
    }

    pub(crate) fn total_weight(&self) -> f64 {
        self.weights.as_ref().map_or(self.len() as f64, |weights| weights.iter().sum())
    }

    /// What makes a row core. All rows together must reach it.
    pub(crate) fn quorum(&self, min_pts: f64) -> Result<Quorum> {
        let (quorum, total) = (Quorum::new(min_pts, self.weights.as_deref())?, self.total_weight());
        let name = if self.weights.is_some() { "total weight" } else { "number of rows" };
        ensure!(
            Quorum::is_reached(min_pts, total),
            "min_pts must be at most the {name}, {total}, but is {min_pts}"
        );
        Ok(quorum)
    }

    /// Its rows' features, or the distances among all rows of the whole.
    pub(crate) fn dataset(&self) -> &Dataset<'_> {
        if let Part::Features(dataset) = &self.part { dataset } else { self.whole }
    }

    pub(crate) fn distances(&self, run: &Run) -> Result<Distances<'_>> {
        match &self.part {
            Part::Whole | Part::Features(_) => Distances::of(self.dataset(), run),
            Part::Matrix(space) => {
                Ok(Distances::All(Box::new(Subset { space: &**space, rows: &self.rows })))
            }
            Part::Graph(graph) => {
                let arcs = |at: usize| self.edges_into(graph, self.rows[at]);
                CsrGraph::of_distances(self.len(), arcs, run).map(Distances::Known)
            }
        }
    }

    /// The edges from a row of the whole to rows of the sample.
    fn edges_into(&self, graph: &CsrGraph, row: u32) -> impl Iterator<Item = (u32, f64)> {
        let inner = |(other, to)| Some((self.rows.binary_search(&other).ok()? as u32, to));
        graph.edges(row as usize).filter_map(inner)
    }

    /// For each absent row, the nearest row of the sample and its distance, which is infinite if
    /// none is known. Ties go to the lowest cluster, as in `predict`, and then to the densest row.
    pub(crate) fn anchors(
        &self,
        (labels, cores): (&[i32], &[f64]),
        run: &Run,
    ) -> Result<Vec<(u32, f64)>> {
        let mut found = vec![(0, f64::INFINITY); self.absent.len()];
        if found.is_empty() {
            return Ok(found);
        }
        memory::require(64.0 * self.whole.len() as f64, "labelling rows without weight")?;
        let rank = |row: u32| (labels[row as usize] as u32, cores[row as usize].to_bits(), row);
        let mut order = all(self.len());
        run.sort_by(&mut order, |&a, &b| rank(a).cmp(&rank(b)))?;
        let points: Vec<u32> = order.iter().map(|&at| self.rows[at as usize]).collect();
        match &self.part {
            Part::Graph(graph) => {
                for (found, &row) in found.iter_mut().zip(&self.absent) {
                    let edges = self.edges_into(graph, row);
                    let nearest =
                        edges.min_by_key(|&(other, to)| (to.abs().to_bits(), rank(other)));
                    *found = nearest.unwrap_or(*found);
                }
            }
            Part::Matrix(space) => {
                let packed = space.pack(&points, run)?;
                run.try_for_each(
                    found.iter_mut().zip(&self.absent),
                    || vec![0.0; points.len()],
                    |distances, (found, &row)| {
                        packed.fill(&[row], 0..points.len(), distances);
                        let (at, distance) = first_least(distances);
                        *found = (order[at], distance);
                        Ok(())
                    },
                )?;
            }
            Part::Whole | Part::Features(_) => {
                let Dataset { input, metric, .. } = self.whole;
                let (rows, points) =
                    (input.select(&self.absent, run)?, input.select(&points, run)?);
                let space = measure(rows, Some(points), metric, run)?;
                let index = &Index::between(&*space, Workload::Nearest(1), run)?;
                let (own, mut nearest) = (index.singletons(run)?, found.clone());
                let mut pass = Pass::new(1, &own);
                pass.ties = Ties::LowestRow(index);
                index.nearest_for_all(
                    &pass,
                    &mut nearest,
                    |_, _| Some(Query::ANY),
                    |nearest, _, found, _| {
                        let Some(other) = found.first() else { return };
                        let point = index.point_ids()[other.point as usize];
                        *nearest = (order[point as usize], index.distance(other.weight));
                    },
                    run,
                )?;
                index.row_ids().iter().zip(nearest).for_each(|(&at, one)| found[at as usize] = one);
            }
        }
        Ok(found)
    }

    /// A value for every row of the whole, from those of the sample's rows and of the absent ones.
    pub(crate) fn spread<T: Copy + Default>(
        &self,
        own: Vec<T>,
        others: impl Iterator<Item = T>,
    ) -> Vec<T> {
        if self.absent.is_empty() {
            return own;
        }
        let mut values = vec![T::default(); self.whole.len()];
        self.rows.iter().zip(own).for_each(|(&row, value)| values[row as usize] = value);
        self.absent.iter().zip(others).for_each(|(&row, value)| values[row as usize] = value);
        values
    }
}

/// The weights of some rows. A row without a direction is far even from its own copies, so it
/// weighs at most 1.
fn weights_of(whole: &Dataset, rows: &[u32], weights: &[f64], run: &Run) -> Result<Vec<f64>> {
    let mut weights: Vec<f64> = rows.iter().map(|&row| weights[row as usize]).collect();
    let Ok(Formula::Geometric(transform, ..)) = whole.metric.formula() else { return Ok(weights) };
    if !matches!(transform, Transform::Identity | Transform::Globe) {
        let copies =
            measure(whole.input.borrowed(), Some(whole.input.borrowed()), &whole.metric, run)?;
        run.for_each(weights.chunks_mut(1 << 10).zip(rows.chunks(1 << 10)), |(weights, rows)| {
            for (weight, &row) in weights.iter_mut().zip(rows).filter(|own| *own.0 > 1.0) {
                if copies.distance(row as usize, row as usize) > 0.5 {
                    *weight = 1.0;
                }
            }
        })?;
    }
    Ok(weights)
}
