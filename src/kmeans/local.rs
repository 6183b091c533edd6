//! The source whose rows are in memory.

use std::borrow::Cow;

use super::assignment::Assignment;
use super::blocks::Window;
use super::data::Data;
use super::hartigan::best_of_searches;
use super::lloyd::{Solution, normalize};
use super::nearest::{Assigner, Centers, label_rows, nearest_to};
use super::seeding::plus_plus;
use super::source::{Draw, Drawn, InMemory, Shortlist, Source, Statistics};
use super::start::n_searches;
use super::sums::Weighted;
use super::transfers::transfer_rows;
use crate::kernel::centers::squared_distance;
use crate::kernel::dispatch;
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result, memory};

/// Rows in memory. It remembers its last answer, which makes the next one cheap if the centres
/// have moved little. After an error it must be dropped.
pub(crate) struct Local<'a> {
    pub(super) rows: Weighted<'a>,
    /// See [`Statistics::zero_weight`].
    zero_weight: f64,
    /// Made when first needed, so that it never shares the memory with a sample.
    assignment: Option<Assignment>,
}

impl<'a> Local<'a> {
    /// A source over checked rows and weights. There may be no rows, and no positive weight.
    pub(crate) fn new(
        x: impl Into<Input<'a>>,
        weights: Option<&'a [f64]>,
        is_spherical: bool,
        run: &Run,
    ) -> Result<Self> {
        let (data, mut weights) = (Data::new(x, is_spherical, run)?, weights.map(Cow::Borrowed));
        let mut zero_weight = 0.0;
        for row in data.zero_rows() {
            let weights = weights.get_or_insert_with(|| vec![1.0; data.len()].into());
            zero_weight += std::mem::take(&mut weights.to_mut()[row]);
        }
        Ok(Self { rows: Weighted { data, weights, first_index: 0 }, zero_weight, assignment: None })
    }

    /// Makes this a part of a larger source, in which its first row has the given index. Parts
    /// must not share indices, from which the draws' random numbers come.
    pub(crate) fn starting_at(mut self, first_index: u64) -> Self {
        self.rows.first_index = first_index;
        self
    }

    pub(super) fn assignment(&mut self) -> Result<(&Weighted<'a>, &mut Assignment)> {
        let assignment = match &mut self.assignment {
            Some(assignment) => assignment,
            empty => empty.insert(Assignment::new(&self.rows)?),
        };
        Ok((&self.rows, assignment))
    }

    /// Each row's nearest centre.
    pub(crate) fn labels(&mut self, centers: &[f64], run: &Run) -> Result<Vec<i32>> {
        let Some(assignment) = &mut self.assignment else {
            return label_rows(&self.rows.data, centers, true, run);
        };
        assignment.follow(&self.rows, centers, run)?;
        let mut labels = vec![0; assignment.labels.len()];
        for (&row, &label) in assignment.blocks.order().iter().zip(&assignment.labels) {
            labels[row as usize] = label as i32;
        }
        self.rows.data.zero_rows().for_each(|row| labels[row] = 0);
        Ok(labels)
    }
}

impl Source for Local<'_> {
    fn n_rows(&self) -> usize {
        self.rows.data.len()
    }

    fn n_columns(&self) -> usize {
        self.rows.data.dims()
    }

    fn is_spherical(&self) -> bool {
        self.rows.data.is_spherical()
    }

    fn statistics(&mut self, centers: &[f64], run: &Run) -> Result<Statistics> {
        let k = centers.len() / self.n_columns();
        if self.n_rows() == 0 {
            let (weights, costs) = (vec![0.0; k], vec![0.0; k]);
            return Ok(Statistics {
                weights,
                means: centers.to_vec(),
                costs,
                fingerprint: 0,
                zero_weight: 0.0,
            });
        }
        let (rows, assignment) = self.assignment()?;
        assignment.follow(rows, centers, run)?;
        let statistics = assignment.statistics(centers, run)?;
        Ok(Statistics { zero_weight: self.zero_weight, ..statistics })
    }

    fn draw(&mut self, request: &Draw, run: &Run) -> Result<Drawn> {
        let Draw { count, centers, .. } = request;
        let labels = if centers.is_empty() { Vec::new() } else { self.labels(centers, run)? };
        let (Weighted { data, first_index, .. }, dims) = (&self.rows, self.n_columns());
        memory::require((*count).min(data.len()) as f64 * (8 * dims + 80) as f64, "a sample of X")?;
        let offer = |rows: std::ops::Range<usize>, list: &mut Shortlist<_>| {
            let mut buffer = vec![0.0; dims];
            dispatch!(_ => for row in rows {
                let mut nearest = None;
                if let Some(&label) = labels.get(row) {
                    let center = &centers[label as usize * dims..][..dims];
                    nearest = Some((label as u32, squared_distance(data.row(row, &mut buffer), center)));
                }
                list.offer(first_index + row as u64, self.rows.weight(row), nearest);
            })
        };
        let picks = request.select(blocks(data.len(), rows_per_block(dims.max(16))), offer, run)?;
        let rows: Vec<u32> = picks.iter().map(|pick| (pick.index - first_index) as u32).collect();
        Ok(Drawn { values: data.gather(&rows), picks })
    }

    fn search(&mut self, k: usize, rng: &mut Rng, run: &Run) -> Result<Option<Vec<f64>>> {
        let (dims, is_spherical) = (self.n_columns(), self.is_spherical());
        let count = n_searches(self.n_rows(), dims, k);
        if count == 0 {
            return Ok(None);
        }
        self.assignment = None;
        let Some(found) = best_of_searches(&self.rows, k, count, rng, run)? else {
            return Ok(None);
        };
        let (rows, assignment) = self.assignment()?;
        assignment.adopt(rows, &found, run)?;
        let mut means = assignment.statistics(&found.centers, run)?.means;
        let has_directions = !is_spherical || means.chunks_exact_mut(dims).all(normalize);
        Ok(has_directions.then_some(means))
    }

    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        Some(self)
    }
}

impl InMemory for Local<'_> {
    fn twin<'s>(&self) -> Box<dyn InMemory + 's>
    where
        Self: 's,
    {
        Box::new(Self { rows: self.rows.clone(), zero_weight: self.zero_weight, assignment: None })
    }

    fn plus_plus(&mut self, k: usize, rng: &mut Rng, run: &Run) -> Result<Vec<f64>> {
        plus_plus(self, k, rng, run)
    }

    /// Each new centre lies just beside the old.
    fn split(
        &mut self,
        solution: &Solution,
        clusters: &[usize],
        rng: &mut Rng,
        _: &Run,
    ) -> Result<Vec<f64>> {
        let (dims, Statistics { costs, weights, .. }) = (self.n_columns(), &solution.statistics);
        let mut centers = Vec::with_capacity(clusters.len() * dims);
        for &cluster in clusters {
            let spread = (costs[cluster] / weights[cluster] / dims as f64).sqrt();
            let (center, first) = (&solution.centers[cluster * dims..][..dims], centers.len());
            centers.extend(center.iter().map(|value| value + 0.1 * spread * (rng.uniform() - 0.5)));
            if self.is_spherical() {
                normalize(&mut centers[first..]);
            }
        }
        Ok(centers)
    }

    fn utilities(&mut self, centers: &[f64], run: &Run) -> Result<Vec<f64>> {
        let k = centers.len() / self.n_columns();
        let (rows, assignment) = self.assignment()?;
        let blocks = &assignment.blocks;
        let centers = Centers::new(centers, &blocks.quantizers);
        run.try_reduce(
            crate::run::blocks(
                blocks.n_blocks(),
                ((1 << 16) / (k * (blocks.quantizer().width() + 4))).max(1),
            ),
            vec![0.0; k],
            <(Assigner, Window)>::default,
            |(assigner, window), part| {
                let mut utilities = vec![0.0; k];
                for block in part {
                    let block = blocks.block(block, &rows.data, window);
                    let (_, assignment) = assigner.decide(centers.against(block), None);
                    for (lane, &row) in block.rows.iter().enumerate() {
                        let margin =
                            f64::from(assignment.second.0[lane] - assignment.least.0[lane]);
                        utilities[assignment.labels.0[lane] as usize] +=
                            rows.weight(row as usize) * margin;
                    }
                }
                Ok(utilities)
            },
            |total, more| total.iter_mut().zip(more).for_each(|(total, more)| *total += more),
        )
    }

    fn polish(&mut self, solution: Solution, run: &Run) -> Result<Vec<f64>> {
        transfer_rows(self, solution, run)
    }

    fn distance_to_nearest(&self, center: &[f64], others: &[f64]) -> f64 {
        dispatch!(simd => nearest_to(simd, center, others).1)
    }
}
