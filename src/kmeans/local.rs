//! The source whose rows are in memory.

use std::borrow::Cow;

use super::assignment::Assignment;
use super::data::Data;
use super::hartigan::search_dense;
use super::lloyd::normalize;
use super::nearest::label_rows;
use super::source::{Draw, Drawn, Pick, Source, Statistics};
use super::start::is_searched_in_place;
use super::sums::Weighted;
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

    /// Another source over the same rows, which remembers answers of its own.
    pub(super) fn twin(&self) -> Self {
        Self { rows: self.rows.clone(), zero_weight: self.zero_weight, assignment: None }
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

impl<'a> Source<'a> for Local<'a> {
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
        let statistics = assignment.statistics(centers);
        Ok(Statistics { zero_weight: self.zero_weight, ..statistics })
    }

    fn draw(&mut self, request: &Draw, run: &Run) -> Result<Drawn> {
        let Draw { count, centers, base_scores, .. } = request;
        let labels = if centers.is_empty() { Vec::new() } else { self.labels(centers, run)? };
        let (Weighted { data, first_index, .. }, dims) = (&self.rows, self.n_columns());
        memory::require((*count).min(data.len()) as f64 * (8 * dims + 80) as f64, "a sample of X")?;
        let keep_best = |picks: &mut Vec<Pick>| {
            (picks.len() > *count).then(|| {
                let cutoff = picks.select_nth_unstable_by(*count, Pick::order).1.priority;
                picks.truncate(*count);
                cutoff
            })
        };
        let candidates = |rows: std::ops::Range<usize>| {
            let (mut picks, mut buffer) = (Vec::new(), vec![0.0; dims]);
            let mut cutoff = 0.0;
            dispatch!(_ => for row in rows {
                let (weight, index) = (self.rows.weight(row), first_index + row as u64);
                let (mut cluster, mut score) = (0, 1.0);
                if let Some(&label) = labels.get(row) {
                    let center = &centers[label as usize * dims..][..dims];
                    cluster = label as u32;
                    score = base_scores[label as usize] + squared_distance(data.row(row, &mut buffer), center);
                }
                let priority = request.priority(weight, score, index);
                if priority >= cutoff && weight > 0.0 && score > 0.0 {
                    picks.push(Pick { priority, index, weight, score, cluster });
                    if picks.len() / 4 > *count {
                        cutoff = keep_best(&mut picks).unwrap_or(cutoff);
                    }
                }
            });
            picks
        };
        let tasks = blocks(data.len(), rows_per_block(dims.max(16)));
        let (mut picks, _) =
            run.reduce(tasks, (Vec::new(), 0.0), candidates, |(picks, cutoff), more| {
                picks.extend(more.into_iter().filter(|pick| pick.priority >= *cutoff));
                if picks.len() / 2 > *count {
                    *cutoff = keep_best(picks).unwrap_or(*cutoff);
                }
            })?;
        keep_best(&mut picks);
        run.sort_by(&mut picks, Pick::order)?;
        let rows: Vec<u32> = picks.iter().map(|pick| (pick.index - first_index) as u32).collect();
        Ok(Drawn { values: data.gather(&rows), picks })
    }

    fn search(&mut self, k: usize, rng: &mut Rng, run: &Run) -> Result<Option<Vec<f64>>> {
        let (dims, is_spherical) = (self.n_columns(), self.is_spherical());
        if !is_searched_in_place(self.n_rows(), dims, k) {
            return Ok(None);
        }
        self.assignment = None;
        let found = search_dense(&self.rows.data, self.rows.weights.as_deref(), k, rng, run)?;
        let Some(found) = found else { return Ok(None) };
        let (rows, assignment) = self.assignment()?;
        assignment.adopt(rows, &found, run)?;
        let mut means = assignment.statistics(&found.centers).means;
        let has_directions = !is_spherical || means.chunks_exact_mut(dims).all(normalize);
        Ok(has_directions.then_some(means))
    }

    fn as_local(&mut self) -> Option<&mut Local<'a>> {
        Some(self)
    }
}
