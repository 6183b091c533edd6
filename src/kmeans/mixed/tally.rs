//! The sums from which clusters' means and commonest categories follow.

use super::table::Table;
use crate::Result;
use crate::kernel::centers::mixed::{Cells, STRIP};
use crate::kmeans::source::hash;
use crate::run::Run;

/// Sums over some rows, for each cluster.
pub(super) struct Tally {
    /// The weight and the cost.
    pub(super) totals: Vec<[f64; 2]>,
    /// For each number, the weighted offsets from an anchor, and the weight of the rows that have it.
    numbers: Vec<[f64; 2]>,
    /// The weight of each common category.
    counts: Vec<f64>,
    pub(super) fingerprint: u64,
}

/// What the centres' numbers are summed from. Offsets from a centre keep equal rows their own
/// mean, but those from one far outside the rows would lose their digits.
pub(super) fn anchors(table: &Table, centers: &[f64]) -> Vec<f64> {
    let numbers = centers.chunks_exact(table.dims()).flat_map(|row| row.iter().zip(&table.extents));
    numbers
        .map(|(&value, &[low, high])| if low <= high { value.clamp(low, high) } else { 0.0 })
        .collect()
}

impl Tally {
    pub(super) fn new(table: &Table, k: usize) -> Self {
        Self {
            totals: vec![[0.0; 2]; k],
            numbers: vec![[0.0; 2]; k * table.extents.len()],
            counts: vec![0.0; k * table.categories.n_counts],
            fingerprint: 0,
        }
    }

    /// Adds the rows of one strip, which have these labels and distances.
    #[inline(always)]
    pub(super) fn add_strip(
        &mut self,
        (table, at): (&Table, usize),
        (labels, distances): (&[i32; STRIP], &Cells),
        anchors: &[f64],
    ) {
        let (n_numbers, categories) = (table.extents.len(), &table.categories);
        let (numbers, slots) = (&table.strip(at)[..n_numbers], categories.slots(at));
        for (lane, &weight) in table.weights[at].iter().enumerate() {
            if weight == 0.0 {
                continue;
            }
            let cluster = labels[lane] as usize;
            let [total, cost] = &mut self.totals[cluster];
            (*total, *cost) = (*total + weight, *cost + weight * distances[lane]);
            let name = hash((at * STRIP + lane) as u64, cluster as u64);
            self.fingerprint = self.fingerprint.wrapping_add(name);
            let own = cluster * n_numbers..(cluster + 1) * n_numbers;
            let sums = self.numbers[own.clone()].iter_mut().zip(&anchors[own]);
            for (([offsets, present], anchor), cells) in sums.zip(numbers) {
                // Masks, since a branch on gaps would often be mispredicted.
                let mask = u64::from(cells[lane].is_nan()).wrapping_sub(1);
                *offsets += f64::from_bits((weight * (cells[lane] - anchor)).to_bits() & mask);
                *present += f64::from_bits(weight.to_bits() & mask);
            }
            let counts = &mut self.counts[cluster * categories.n_counts..];
            for (column, slots) in categories.columns.iter().zip(slots) {
                counts[column.start + usize::from(slots[lane])] += weight;
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        let add = |own: &mut [f64], other: &[f64]| {
            own.iter_mut().zip(other).for_each(|(own, other)| *own += other);
        };
        add(self.totals.as_flattened_mut(), other.totals.as_flattened());
        add(self.numbers.as_flattened_mut(), other.numbers.as_flattened());
        add(&mut self.counts, &other.counts);
        self.fingerprint = self.fingerprint.wrapping_add(other.fingerprint);
    }

    /// Each cluster's means and commonest categories, with NaN where it has no value.
    pub(super) fn typical(
        &self,
        table: &Table,
        (anchors, labels): (&[f64], &[i32]),
        run: &Run,
    ) -> Result<Vec<f64>> {
        let (dims, n_numbers) = (table.dims(), table.extents.len());
        let mut typical = vec![0.0; self.totals.len() * dims];
        let numbers = typical.chunks_exact_mut(dims).flat_map(|row| &mut row[..n_numbers]);
        for ((mean, anchor), [offsets, present]) in numbers.zip(anchors).zip(&self.numbers) {
            *mean = anchor + offsets / present;
        }
        for column in n_numbers..dims {
            let modes = table.categories.modes(column - n_numbers, &self.counts, labels, run)?;
            typical.chunks_exact_mut(dims).zip(modes).for_each(|(row, mode)| row[column] = mode);
        }
        Ok(typical)
    }
}
