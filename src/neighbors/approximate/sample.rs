//! The true neighbours of some rows, by which an approximate search is planned and judged.

use std::sync::Arc;

use super::Nearest;
use super::lists::entry;
use super::probe::Search;
use crate::Result;
use crate::metric::{Coordinates, Geometry, Space};
use crate::neighbors::{Index, Neighbor, Pass, Query, Ties, Workload};
use crate::quantize::{QuantizedRows, Quantizer};
use crate::rng::Rng;
use crate::run::Run;

/// With this many rows, a recall of 0.8 is measured to about 0.01, and one of 0.95 to 0.005.
const SIZE: usize = 512;
/// Random rows for each of them, which show how many rows its probes meet.
const STRANGERS: usize = 4;

pub(super) struct Sample {
    rows: Vec<u32>,
    truths: Vec<Truth>,
}

#[derive(Clone, Default)]
struct Truth {
    /// The row, and then its `k` neighbours.
    rows: Vec<u32>,
    /// The distance to the last of them.
    reach: f64,
    /// The roots of the keys to that one, and to the last that a list of candidates has room for.
    lengths: (f64, f64),
}

impl Sample {
    pub(super) fn new(
        geometry: &Geometry,
        (k, list_len): (usize, usize),
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Self> {
        let rows: Vec<u32> = rng.spread(geometry.n_rows(), SIZE).map(|row| row as u32).collect();
        let space =
            Geometry { points: Arc::clone(&geometry.points), ..geometry.among(&rows, run)? };
        let index = Index::between(&space, Workload::Nearest(list_len + 1), run)?;
        let rows: Vec<u32> = index.row_ids().iter().map(|&at| rows[at as usize]).collect();
        let answer = |truth: &mut Truth, at: usize, found: &mut [Neighbor], _| {
            found.sort_unstable_by_key(|other| {
                (other.order(), index.point_ids()[other.point as usize])
            });
            let others = found.iter().map(|other| index.point_ids()[other.point as usize]);
            truth.rows = [rows[at]]
                .into_iter()
                .chain(others.filter(|&other| other != rows[at]).take(k))
                .collect();
            // The row itself has rank 0.
            let key = |rank: usize| found.get(rank).map_or(f64::INFINITY, |other| other.weight);
            (truth.reach, truth.lengths) =
                (index.distance(key(k)), (key(k).sqrt(), key(list_len).sqrt()));
        };
        let (own, mut truths) = (index.singletons(run)?, vec![Truth::default(); rows.len()]);
        index.nearest_for_all(
            &Pass { ties: Ties::LowestRow(&index), ..Pass::new(list_len + 1, &own) },
            &mut truths,
            |_, _| Some(Query::ANY),
            answer,
            run,
        )?;
        Ok(Self { rows, truths })
    }

    /// Whether most rows' estimates err too little to push a true neighbour off a list.
    pub(super) fn is_resolved_by(&self, quantizer: &Quantizer, source: &Coordinates) -> bool {
        let (dims, mut rows) = (source.dims(), QuantizedRows::default());
        rows.load(quantizer, source, &self.rows);
        let arithmetic = quantizer.precision.relative_error(dims);
        let resolved = rows.terms.iter().zip(&self.truths).filter(|(terms, truth)| {
            let (kth, last) =
                (truth.lengths.0 * quantizer.scale, truth.lengths.1 * quantizer.scale);
            // Two rows' errors, of which only the part along their difference counts.
            let rounding = f64::from(terms.error) * (2.0 / dims as f64).sqrt();
            rounding + 0.1 * arithmetic * f64::from(terms.norm) / kth
                <= 0.6 * (last - kth).max(0.004 * kth)
        });
        4 * resolved.count() >= 3 * self.rows.len()
    }

    /// The probes a row with which a true pair is found by either of its rows, and those with which
    /// a row meets a random other. Each list is ascending.
    pub(super) fn probes_needed(&self, search: &Search, run: &Run) -> Result<[Vec<usize>; 2]> {
        let of_row = |(at, truth): (usize, &Truth)| {
            let mut rng = Rng::new(at as u64);
            let strangers = rng.spread(search.rows.terms.len(), STRANGERS).map(|row| row as u32);
            let rows = &truth.rows.iter().copied().chain(strangers).collect::<Vec<_>>();
            let mut keys = Vec::new();
            search.centers.keys((&search.quantizer, &search.rows), rows, &mut keys);
            let cells = |at: usize| {
                keys[at * search.centers.stride()..]
                    .iter()
                    .zip(0..search.centers.len as u32)
                    .map(|(&key, cell)| entry(key, cell))
            };
            let home = |at: usize| cells(at).min().map_or(0, |nearest| nearest as u32);
            let rank = |at: usize, cell: u32| {
                let wanted = entry(keys[at * search.centers.stride() + cell as usize], cell);
                cells(at).filter(|&other| other <= wanted).count()
            };
            let own = home(0);
            let near = (1..truth.rows.len()).map(|at| rank(0, home(at)).min(rank(at, own)));
            [
                near.collect(),
                Vec::from_iter((truth.rows.len()..rows.len()).map(|at| rank(0, home(at)))),
            ]
        };
        let ranks = run.map(self.truths.iter().enumerate(), of_row)?;
        Ok([0, 1].map(|kind| {
            let mut all: Vec<usize> =
                ranks.iter().flat_map(|ranks| &ranks[kind]).copied().collect();
            all.sort_unstable();
            all
        }))
    }

    /// The share of the neighbours that `find` gives that are as near as the true ones.
    pub(super) fn recall(&self, find: impl Fn(u32, &mut Nearest) + Sync, run: &Run) -> Result<f64> {
        let count = |nearest: &mut Nearest, truth: &Truth| {
            find(truth.rows[0], nearest);
            Ok((
                nearest.found.iter().filter(|other| other.0 <= truth.reach).count(),
                nearest.found.len(),
            ))
        };
        let add =
            |total: &mut (usize, usize), (hits, all)| *total = (total.0 + hits, total.1 + all);
        let (hits, all) =
            run.try_reduce(self.truths.iter(), (0, 0), Nearest::default, count, add)?;
        Ok(hits as f64 / all as f64)
    }
}
