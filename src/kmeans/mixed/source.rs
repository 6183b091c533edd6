//! The source whose rows have categories or gaps.
//!
//! Drawn rows keep their gaps, and may come back as centres. A gap in a centre stands for the
//! value that is typical of all rows.

use std::ops::Range;
use std::sync::Arc;

use super::table::Table;
use super::tally::{Tally, anchors};
use super::{MixedRows, check_if_slow, seeding, task_rows};
use crate::error::ensure_unchanged;
use crate::kernel::centers::mixed::{Cells, STRIP};
use crate::kernel::dispatch;
use crate::kmeans::data::Data;
use crate::kmeans::hartigan::search_dense;
use crate::kmeans::lloyd::{Solution, lloyd};
use crate::kmeans::source::{Draw, Drawn, InMemory, Sample, Shortlist, Source, Statistics};
use crate::kmeans::start::{MANY_CENTER_VALUES, n_searches};
use crate::kmeans::trials::INHALE;
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Points, Result, memory};

pub(super) struct MixedSource {
    table: Arc<Table>,
    /// The means and commonest categories of all rows, or of those that these are a sample of.
    overall: Vec<f64>,
    last: Pass,
}

/// What the last pass found.
#[derive(Default)]
struct Pass {
    centers: Vec<f64>,
    labels: Vec<[i32; STRIP]>,
    distances: Vec<Cells>,
    /// What each centre saves its rows, against their next nearest.
    utilities: Vec<f64>,
    /// Its means have gaps.
    statistics: Option<Statistics>,
}

impl MixedSource {
    pub(super) fn new(table: Table, overall: Option<&[f64]>, run: &Run) -> Result<Self> {
        let zeros = vec![0.0; table.dims()];
        let mut source =
            Self { table: Arc::new(table), overall: zeros.clone(), last: Pass::default() };
        source.overall = match overall {
            Some(overall) => overall.to_vec(),
            None => source.statistics(&zeros, run)?.means,
        };
        Ok(source)
    }

    /// The centres without gaps.
    pub(super) fn completed(&self, centers: &[f64]) -> Vec<f64> {
        let pairs = centers.iter().zip(self.overall.iter().cycle());
        pairs.map(|(&own, &overall)| if own.is_nan() { overall } else { own }).collect()
    }

    /// The labels, and the clusters' means with their gaps.
    pub(super) fn finish(&mut self, centers: &[f64], run: &Run) -> Result<(Vec<i32>, Vec<f64>)> {
        let typical = self.follow(centers, run)?.means.clone();
        let mut labels = std::mem::take(&mut self.last).labels.into_flattened();
        labels.truncate(self.table.n_rows);
        Ok((labels, typical))
    }

    /// Gives every row its nearest centre.
    fn follow(&mut self, centers: &[f64], run: &Run) -> Result<&Statistics> {
        let centers = self.completed(centers);
        if self.last.centers != centers {
            self.pass(centers, None, run)?;
        }
        Ok(self.last.statistics.as_ref().expect("a pass has been made"))
    }

    /// Sums up the clusters of the nearest centres, or of the `given` labels.
    fn pass(&mut self, centers: Vec<f64>, given: Option<&[i32]>, run: &Run) -> Result<()> {
        let (table, last) = (&*self.table, &mut self.last);
        let (k, n_strips) = (centers.len() / table.dims(), table.weights.len());
        let n_sums = 2 * table.dims() + table.categories.n_counts;
        memory::require(16.0 * (run.n_threads() * k) as f64 * n_sums as f64, "the means")?;
        last.labels.resize(n_strips, [0; STRIP]);
        last.distances.resize(n_strips, [0.0; STRIP]);
        let (anchors, step) =
            (anchors(table, &centers), task_rows(table.n_rows, centers.len()) / STRIP);
        let tasks = last.labels.chunks_mut(step).zip(last.distances.chunks_mut(step)).enumerate();
        let empty = || (Tally::new(table, k), vec![0.0; k]);
        let of_task = |(): &mut (), (task, parts): (usize, (&mut [[i32; STRIP]], &mut [Cells]))| {
            let (mut tally, mut utilities) = empty();
            for (at, (labels, distances)) in (task * step..).zip(parts.0.iter_mut().zip(parts.1)) {
                check_if_slow(centers.len(), run)?;
                if let Some(given) = given {
                    labels.copy_from_slice(&given[at * STRIP..][..STRIP]);
                } else {
                    let found =
                        dispatch!(simd => table.terms.nearest(simd, table.strip(at), &centers));
                    for (lane, weight) in table.weights[at].iter().enumerate() {
                        let margin = (found.second[lane] - found.least[lane]).min(f64::MAX);
                        utilities[found.labels[lane] as usize] += weight * margin;
                    }
                    (*labels, *distances) = (found.labels, found.least);
                }
                dispatch!(_ => tally.add_strip((table, at), (labels, distances), &anchors));
            }
            Ok((tally, utilities))
        };
        let (tally, utilities) = run.try_reduce(
            tasks,
            empty(),
            || (),
            of_task,
            |all, part| {
                all.0.merge(part.0);
                all.1.iter_mut().zip(part.1).for_each(|(all, part)| *all += part);
            },
        )?;
        let means = tally.typical(table, (&anchors, last.labels.as_flattened()), run)?;
        let (weights, costs) = tally.totals.iter().map(|&[weight, cost]| (weight, cost)).unzip();
        let fingerprint = tally.fingerprint;
        last.statistics = Some(Statistics { weights, means, costs, fingerprint, zero_weight: 0.0 });
        last.utilities = utilities;
        last.centers = if given.is_some() { Vec::new() } else { centers };
        Ok(())
    }

    /// A row's centre and its distance, as of the last pass.
    #[inline(always)]
    fn nearest(&self, row: usize) -> (u32, f64) {
        (self.last.labels.as_flattened()[row] as u32, self.last.distances.as_flattened()[row])
    }

    /// The rows as plain points at about the same distances: gaps are filled from the last pass's
    /// centres, and each common category has a column.
    fn as_points(&self, run: &Run) -> Result<Points<'static, f32>> {
        let (table, dims) = (&*self.table, self.table.dims());
        let (terms, n_numbers) = (&table.terms, table.extents.len());
        let width = n_numbers + table.categories.n_counts;
        memory::require(4.0 * table.n_rows as f64 * width as f64, "a filled copy of X")?;
        let spans =
            table.extents.iter().zip(&terms.factors).map(|([low, high], by)| (high - low) * by);
        let size = terms.costs.iter().map(|cost| cost.sqrt()).chain(spans).fold(1e-300, f64::max);
        let (mut values, step) = (vec![0.0; table.n_rows * width], task_rows(table.n_rows, width));
        run.for_each(
            values.chunks_mut(step * width).zip(blocks(table.n_rows, step)),
            |(out, rows)| {
                for (out, row) in out.chunks_exact_mut(width).zip(rows) {
                    let center = &self.last.centers[self.nearest(row).0 as usize * dims..];
                    let cell = |at| {
                        Some(table.get(row, at)).filter(|cell| !cell.is_nan()).unwrap_or(center[at])
                    };
                    for (at, (out, factor)) in out.iter_mut().zip(&terms.factors).enumerate() {
                        *out =
                            ((cell(at) - self.overall[at]) * factor / size).clamp(-1.0, 1.0) as f32;
                    }
                    for (at, (column, cost)) in
                        (n_numbers..).zip(table.categories.columns.iter().zip(&terms.costs))
                    {
                        out[n_numbers + column.start + column.slot_of(cell(at))] =
                            ((cost / 2.0).sqrt() / size) as f32;
                    }
                }
            },
        )?;
        Ok(Points::new(values, table.n_rows, width))
    }
}

impl Source for MixedSource {
    fn n_rows(&self) -> usize {
        self.table.n_rows
    }

    fn n_columns(&self) -> usize {
        self.table.dims()
    }

    fn is_spherical(&self) -> bool {
        false
    }

    fn statistics(&mut self, centers: &[f64], run: &Run) -> Result<Statistics> {
        let statistics = self.follow(centers, run)?.clone();
        let (dims, mut means) = (self.table.dims(), self.completed(&statistics.means));
        for id in (0..statistics.weights.len()).filter(|&id| statistics.weights[id] == 0.0) {
            means[id * dims..][..dims].copy_from_slice(&self.last.centers[id * dims..][..dims]);
        }
        Ok(statistics.with_means(means))
    }

    fn draw(&mut self, request: &Draw, run: &Run) -> Result<Drawn> {
        let (has_centers, n_rows) = (!request.centers.is_empty(), self.table.n_rows);
        if has_centers {
            self.follow(&request.centers, run)?;
        }
        let row_bytes = (8 * self.table.dims() + 80) as f64;
        memory::require(request.count.min(n_rows) as f64 * row_bytes, "a sample of X")?;
        let offer = |rows: Range<usize>, list: &mut Shortlist<_>| {
            for row in rows {
                list.offer(
                    row as u64,
                    self.table.weight(row),
                    has_centers.then(|| self.nearest(row)),
                );
            }
        };
        let picks = request.select(blocks(n_rows, 1 << 13), offer, run)?;
        Ok(Drawn { values: self.table.gather(picks.iter().map(|pick| pick.index as usize)), picks })
    }

    /// Refinement's hundreds of passes are too slow for many centres.
    fn search(&mut self, k: usize, rng: &mut Rng, run: &Run) -> Result<Option<Vec<f64>>> {
        let (n_rows, dims) = (self.table.n_rows, self.table.dims());
        if k * dims < MANY_CENTER_VALUES || n_searches(n_rows, dims, k) != 1 {
            return Ok(None);
        }
        run.phase("seeding", k);
        let seeds = self.plus_plus(k, rng, run)?;
        let rough = lloyd(self, seeds, INHALE, run)?;
        self.follow(&rough.centers, run)?;
        let points = Data::new(self.as_points(run)?, false, run)?;
        let weights = &self.table.weights.as_flattened()[..n_rows];
        let Some(found) = search_dense(&points, Some(weights), k, rng, run)? else {
            return Ok(None);
        };
        let mut labels = vec![0; self.table.weights.len() * STRIP];
        found.members.iter().for_each(|member| labels[member.row as usize] = member.cluster as i32);
        self.pass(self.overall.repeat(k), Some(&labels), run)?;
        let means = self.last.statistics.take().expect("a pass has been made").means;
        // The search saw only an image of the rows, so it need not be the better.
        let is_better = self.statistics(&means, run)?.inertia() < rough.inertia();
        Ok(Some(self.completed(if is_better { &means } else { &rough.centers })))
    }

    fn shifts(&self, [old, new]: [&Vec<f64>; 2], _: usize, _: &Run) -> Result<Vec<f64>> {
        let pairs = old.chunks_exact(self.table.dims()).zip(new.chunks_exact(self.table.dims()));
        Ok(pairs.map(|(old, new)| self.distance(old, new)).collect())
    }

    /// The next pass makes up for it.
    fn withdraw(&self, _: &mut Vec<f64>, _: usize, _: &[f64], _: f64) {}

    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        Some(self)
    }

    fn of_sample(
        &self,
        rows: Points<'static, f64>,
        weights: Vec<f64>,
        run: &Run,
    ) -> Result<Sample> {
        let read = &|part, out: &mut [f64]| out.copy_from_slice(rows.rows(part));
        let rows = MixedRows { read, n_rows: rows.n_rows(), terms: &self.table.terms };
        Ok(Box::new(Self::new(Table::new(rows, Some(&weights), run)?, Some(&self.overall), run)?))
    }
}

impl InMemory for MixedSource {
    fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        self.table.terms.between(a, b)
    }

    fn twin<'s>(&self) -> Box<dyn InMemory + 's>
    where
        Self: 's,
    {
        Box::new(Self {
            table: self.table.clone(),
            overall: self.overall.clone(),
            last: Pass::default(),
        })
    }

    fn plus_plus(&mut self, k: usize, rng: &mut Rng, run: &Run) -> Result<Vec<f64>> {
        let seeds = seeding::plus_plus(&self.table, |rows| self.completed(rows), k, rng, run)?;
        ensure_unchanged(!seeds.is_empty())?;
        Ok(seeds)
    }

    /// Categories have no "just beside", so each new centre is a row drawn by its cost.
    fn split(
        &mut self,
        solution: &Solution,
        clusters: &[usize],
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Vec<f64>> {
        let k = self.follow(&solution.centers, run)?.weights.len();
        let request: Draw = Draw { seed: Some(rng.next_u64()), ..Draw::default() };
        let mut best = vec![(0.0, 0); k];
        for row in 0..self.table.n_rows {
            let (cluster, distance) = self.nearest(row);
            let priority = request.priority(self.table.weight(row), distance, row as u64);
            if priority > best[cluster as usize].0 {
                best[cluster as usize] = (priority, row);
            }
        }
        Ok(self.completed(&self.table.gather(clusters.iter().map(|&cluster| best[cluster].1))))
    }

    fn utilities(&mut self, centers: &[f64], run: &Run) -> Result<Vec<f64>> {
        self.follow(centers, run)?;
        Ok(self.last.utilities.clone())
    }
}
