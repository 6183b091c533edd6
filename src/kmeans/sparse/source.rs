//! The source whose rows are sparse. A pass costs O(k) for each stored value.

use std::borrow::Cow;

use super::centers::{Centers, Entry, each};
use super::nearest::{Index, Pairs};
use super::rows::Compact;
use crate::data::weights::weight_of;
use crate::kernel::centers::{Span, prefetch};
use crate::kmeans::source::{Draw, Drawn, Shortlist, Source, Statistics, hash};
use crate::kmeans::vectors::Vectors;
use crate::run::Run;
use crate::{Result, bits, memory};

pub(super) struct SparseSource<'a> {
    pub(super) rows: Compact<'a>,
    /// Zero for the rows that lack a direction.
    pub(super) weights: Option<Cow<'a, [f64]>>,
    zero_weight: f64,
    /// The last centres, and each row's nearest.
    last: (Centers, Vec<i32>),
}

/// One column of one cluster.
#[derive(Clone, Copy, Default)]
struct Column {
    center: f64,
    /// Values are summed as offsets from the first, so that equal ones are their own mean.
    anchor: f64,
    offsets: f64,
    /// Of the rows that have the column.
    weight: f64,
}

impl<'a> SparseSource<'a> {
    pub(super) fn new(rows: Compact<'a>, weights: Option<&'a [f64]>) -> Self {
        let (mut weights, mut zero_weight) = (weights.map(Cow::Borrowed), 0.0);
        for row in (0..rows.len()).filter(|&row| rows.lacks_direction(row)) {
            let weights = weights.get_or_insert_with(|| vec![1.0; rows.len()].into());
            zero_weight += std::mem::take(&mut weights.to_mut()[row]);
        }
        Self { rows, weights, zero_weight, last: Default::default() }
    }

    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f64 {
        weight_of(self.weights.as_deref(), row)
    }

    /// Each row's nearest centre.
    pub(super) fn labels(&mut self, centers: &[Vec<Entry>], run: &Run) -> Result<Vec<i32>> {
        if self.last.0 != *centers {
            let labels = Index::for_labels(&self.rows, centers, run)?.labels(false, run)?;
            self.last = (each(centers, <[Entry]>::to_vec, run)?, labels);
        }
        Ok(self.last.1.clone())
    }

    /// The statistics of the clusters that `labels` make around `centers`.
    pub(super) fn tally(
        &self,
        labels: &[i32],
        centers: &[Vec<Entry>],
        run: &Run,
    ) -> Result<Statistics<Centers>> {
        let (k, width) = (centers.len(), self.rows.matrix.n_columns());
        let scratch = (32 * width * run.n_threads().min(k)) as f64;
        memory::require(scratch + 16.0 * self.rows.matrix.values().len() as f64, "the means")?;
        let pair = |row| (self.weight(row) > 0.0).then(|| (labels[row] as u32, row as u32));
        let shape = (k, labels.len(), Some(labels.len()));
        let members = run.group(shape, |row| pair(row).into_iter(), "the means")?;
        let (mut weights, mut costs, mut means) = (vec![0.0; k], vec![0.0; k], vec![Vec::new(); k]);
        let mut clusters: Vec<_> =
            (0..k).zip(weights.iter_mut().zip(&mut costs).zip(&mut means)).collect();
        // One cluster often holds a large share of the rows, and should not start last.
        clusters.sort_by_key(|cluster| std::cmp::Reverse(members.of(cluster.0).len()));
        let fingerprint = run.try_reduce(
            clusters.into_iter(),
            0,
            || (vec![Column::default(); width], vec![0; width.div_ceil(64)]),
            |(columns, marks), (id, ((weight, cost), mean))| {
                (*weight, *cost, *mean) =
                    self.sum(members.of(id), &centers[id], columns, marks, run)?;
                let names = members.of(id).iter().map(|&row| hash(row.into(), id as u64));
                Ok(names.fold(0, u64::wrapping_add))
            },
            |all: &mut u64, own| *all = all.wrapping_add(own),
        )?;
        Ok(Statistics { weights, means, costs, fingerprint, zero_weight: self.zero_weight })
    }

    /// One cluster's weight, cost and mean. The scratch is zero before and after.
    fn sum(
        &self,
        members: &[u32],
        center: &[Entry],
        columns: &mut [Column],
        marks: &mut [u64],
        run: &Run,
    ) -> Result<(f64, f64, Vec<Entry>)> {
        if members.is_empty() {
            return Ok((0.0, 0.0, center.to_vec()));
        }
        let (matrix, mut total, mut cost) = (&self.rows.matrix, 0.0, 0.0);
        for &(at, value) in center {
            columns[at as usize].center = value;
            marks[at as usize / 64] |= 1 << (at % 64);
        }
        for (position, &row) in members.iter().enumerate() {
            if position % 4096 == 4095 {
                run.check()?;
            }
            if let Some(&[near, .., far]) = members.get(position + 6..position + 16) {
                let first = matrix.starts()[near as usize];
                prefetch(&matrix.starts()[far as usize..][..0]);
                prefetch(&matrix.columns()[first..first]);
                Span::of(&matrix.values()[first..]).prefetch_start(2);
            }
            let weight = self.weight(row as usize);
            total += weight;
            for (at, value) in matrix.entries(row as usize) {
                let column = &mut columns[at as usize];
                marks[at as usize / 64] |= 1 << (at % 64);
                let is_first = column.weight == 0.0;
                column.anchor = std::hint::select_unpredictable(is_first, value, column.anchor);
                column.offsets += weight * (value - column.anchor);
                column.weight += weight;
                cost += weight * (value - column.center).powi(2);
            }
        }
        let (mut mean, mut at_stake) = (Vec::with_capacity(center.len() + center.len() / 8), 0.0);
        let is_plain = self.weights.is_none();
        for (word, marks) in marks.iter_mut().enumerate() {
            for at in bits::ones(std::mem::take(marks)).map(|bit| 64 * word + bit) {
                let Column { center, anchor, offsets, weight } = std::mem::take(&mut columns[at]);
                cost += (total - weight) * center * center;
                at_stake += total * center * center;
                let value = anchor * (weight / total) + offsets / total;
                if value != 0.0 {
                    mean.push((at as u32, value));
                }
            }
        }
        // The weight of the rows that lack a column is a difference, which uneven weights can lose.
        if !is_plain && cost < 1e-5 * at_stake {
            let center = vec![center.to_vec()];
            let distances = Pairs::new(&self.rows, &center);
            let costs = members.iter().map(|&row| row as usize);
            cost = costs.map(|row| self.weight(row) * distances.distance(row, 0)).sum();
        }
        Ok((total, cost, mean))
    }

    /// The means of clusters that all have weight, if they can be centres.
    pub(super) fn centers_of(
        &self,
        labels: &[i32],
        k: usize,
        run: &Run,
    ) -> Result<Option<Centers>> {
        let mut means = self.tally(labels, &vec![Vec::new(); k], run)?.means;
        let has_directions = !self.rows.is_spherical || (0..k).all(|id| means.normalize(id, 0));
        Ok(has_directions.then_some(means))
    }
}

impl Source<Centers> for SparseSource<'_> {
    fn n_rows(&self) -> usize {
        self.rows.len()
    }

    fn n_columns(&self) -> usize {
        self.rows.dims
    }

    fn is_spherical(&self) -> bool {
        self.rows.is_spherical
    }

    fn statistics(&mut self, centers: &[Vec<Entry>], run: &Run) -> Result<Statistics<Centers>> {
        let labels = self.labels(centers, run)?;
        self.tally(&labels, centers, run)
    }

    fn draw(&mut self, request: &Draw<Centers>, run: &Run) -> Result<Drawn<Centers>> {
        let centers = &request.centers;
        let labels = if centers.is_empty() { Vec::new() } else { self.labels(centers, run)? };
        let distances = Pairs::new(&self.rows, centers);
        let offer = |rows: std::ops::Range<usize>, list: &mut Shortlist<_>| {
            for row in rows {
                let nearest = |&id: &i32| (id as u32, distances.distance(row, id as usize));
                list.offer(row as u64, self.weight(row), labels.get(row).map(nearest));
            }
        };
        let picks = request.select(self.rows.tasks(0).1, offer, run)?;
        Ok(Drawn { values: self.rows.gather(picks.iter().map(|pick| pick.index as usize)), picks })
    }
}
