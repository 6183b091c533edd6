//! Each cluster's commonest category, exactly, however many categories a column has.
//!
//! A pass counts a column's few *common* categories in a small table. The rows of all others are
//! listed by category, and read only if one of those could beat a cluster's best. Ties go to the
//! lowest category.

use std::ops::Range;

use super::table::Table;
use crate::kernel::centers::mixed::STRIP;
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Result, memory};

const MAX_COMMON: usize = 32;
/// The rows that show which categories are common. A wrong choice costs only time.
const SAMPLE: usize = 512;
/// The rare rows in a task.
const STRETCH: usize = 1 << 15;

#[derive(Default)]
pub(super) struct Categories {
    pub(super) columns: Vec<Column>,
    /// For each strip and column, each row's place among the common categories, or one past them.
    slots: Vec<[u8; STRIP]>,
    /// The counts that a cluster needs for all columns.
    pub(super) n_counts: usize,
}

pub(super) struct Column {
    /// Ascending.
    pub(super) common: Vec<f64>,
    /// Where its part of a cluster's counts starts.
    pub(super) start: usize,
    /// The other rows with a value and weight, by category.
    rare: Vec<Rare>,
    /// Parts of that list which split no category.
    stretches: Vec<Range<usize>>,
    /// The weight of the commonest rare category.
    heaviest: f64,
}

#[derive(Clone, Copy, Default)]
struct Rare {
    value: f64,
    weight: f64,
    row: u32,
}

/// A category with its weight in some cluster.
#[derive(Clone, Copy)]
struct Mode {
    value: f64,
    weight: f64,
}

impl Mode {
    const NONE: Self = Self { value: f64::NAN, weight: 0.0 };

    fn consider(&mut self, other: Self) {
        if other.weight > self.weight || other.weight == self.weight && other.value < self.value {
            *self = other;
        }
    }
}

impl Categories {
    pub(super) fn of(table: &Table, run: &Run) -> Result<Self> {
        let (first, width) = (table.terms.factors.len(), table.terms.costs.len());
        if width == 0 {
            return Ok(Self::default());
        }
        let sampled = run.map(first..first + width, |at| Column::sampled(table, at))?;
        let (mut columns, shares): (Vec<Column>, Vec<f64>) = sampled.into_iter().unzip();
        let n_rare = table.n_rows as f64 * shares.iter().sum::<f64>();
        memory::require(3.0 * size_of::<Rare>() as f64 * n_rare, "the rare categories of X")?;
        let (n_strips, step) = (table.weights.len(), rows_per_block(STRIP * width));
        let mut slots = vec![[0; STRIP]; n_strips * width];
        let place = |(slots, strips): (&mut [[u8; STRIP]], Range<usize>)| {
            let mut rare = vec![Vec::new(); width];
            for (slots, at) in slots.chunks_exact_mut(width).zip(strips) {
                let each = columns.iter().zip(&table.strip(at)[first..]).zip(slots).zip(&mut rare);
                for (((column, cells), slots), rare) in each {
                    for (lane, (&value, slot)) in cells.iter().zip(slots).enumerate() {
                        *slot = column.slot_of(value) as u8;
                        let (row, weight) = ((at * STRIP + lane) as u32, table.weights[at][lane]);
                        let is_other = usize::from(*slot) == column.common.len();
                        if is_other & !value.is_nan() & (weight > 0.0) {
                            rare.push(Rare { value: value + 0.0, weight, row });
                        }
                    }
                }
            }
            rare
        };
        let tasks = slots.chunks_mut(step * width).zip(blocks(n_strips, step));
        let lists = run.reduce(tasks, vec![Vec::new(); width], place, |lists, more| {
            lists.iter_mut().zip(more).for_each(|(list, more)| list.extend(more));
        })?;
        let mut n_counts = 0;
        for (column, rare) in columns.iter_mut().zip(lists) {
            column.list(rare, run)?;
            column.start = n_counts;
            n_counts += column.common.len() + 1;
        }
        Ok(Self { columns, slots, n_counts })
    }

    /// The slots of one strip, column by column.
    #[inline(always)]
    pub(super) fn slots(&self, strip: usize) -> &[[u8; STRIP]] {
        &self.slots[strip * self.columns.len()..][..self.columns.len()]
    }

    /// Each cluster's commonest category in one column, or NaN if it has none, from the clusters'
    /// `counts` and the rows' `labels`.
    pub(super) fn modes(
        &self,
        column: usize,
        counts: &[f64],
        labels: &[i32],
        run: &Run,
    ) -> Result<Vec<f64>> {
        let column = &self.columns[column];
        let of_cluster = |counts: &[f64]| {
            let mut mode = Mode::NONE;
            let common = column.common.iter().zip(&counts[column.start..]);
            common.for_each(|(&value, &weight)| mode.consider(Mode { value, weight }));
            mode
        };
        let mut modes: Vec<Mode> = counts.chunks_exact(self.n_counts).map(of_cluster).collect();
        if !column.rare.is_empty() && modes.iter().any(|mode| mode.weight <= column.heaviest) {
            let (k, stretches) = (modes.len(), column.stretches.iter().cloned());
            let of_stretch = |part| rare_modes(&column.rare[part], labels, k);
            modes = run.reduce(stretches, modes, of_stretch, |modes, more| {
                modes.iter_mut().zip(more).for_each(|(mode, other)| mode.consider(other));
            })?;
        }
        Ok(modes.into_iter().map(|mode| mode.value).collect())
    }
}

fn by_category(rare: &[Rare]) -> impl Iterator<Item = &[Rare]> {
    rare.chunk_by(|a, b| a.value == b.value)
}

fn rare_modes(rare: &[Rare], labels: &[i32], k: usize) -> Vec<Mode> {
    let (mut modes, mut weights) = (vec![Mode::NONE; k], vec![0.0; k]);
    for rows in by_category(rare) {
        rows.iter().for_each(|rare| weights[labels[rare.row as usize] as usize] += rare.weight);
        for &Rare { value, row, .. } in rows {
            let cluster = labels[row as usize] as usize;
            modes[cluster].consider(Mode { value, weight: std::mem::take(&mut weights[cluster]) });
        }
    }
    modes
}

impl Column {
    /// With its common categories, and about the share of the rows that have others.
    fn sampled(table: &Table, column: usize) -> (Self, f64) {
        let mut rng = Rng::new(0);
        // Adding zero makes one category of 0 and -0.
        let cells = rng.spread(table.n_rows, SAMPLE).map(|row| table.get(row, column) + 0.0);
        let mut sample: Vec<f64> = cells.filter(|value| !value.is_nan()).collect();
        sample.sort_unstable_by(f64::total_cmp);
        let mut groups: Vec<&[f64]> = sample.chunk_by(|a, b| a == b).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let mut common: Vec<f64> = groups.iter().take(MAX_COMMON).map(|group| group[0]).collect();
        common.sort_unstable_by(f64::total_cmp);
        let n_rare: usize = groups.iter().skip(MAX_COMMON).map(|group| group.len()).sum();
        let share = n_rare as f64 / SAMPLE.min(table.n_rows) as f64;
        (Self { common, start: 0, rare: Vec::new(), stretches: Vec::new(), heaviest: 0.0 }, share)
    }

    #[inline(always)]
    pub(super) fn slot_of(&self, value: f64) -> usize {
        // Codes usually count from 0.
        if self.common.get(value as usize) == Some(&value) {
            return value as usize;
        }
        let slot = self.common.partition_point(|&common| common < value);
        if self.common.get(slot) == Some(&value) { slot } else { self.common.len() }
    }

    fn list(&mut self, mut rare: Vec<Rare>, run: &Run) -> Result<()> {
        run.sort_by(&mut rare, |a, b| a.value.total_cmp(&b.value).then(a.row.cmp(&b.row)))?;
        let mut stretch = 0..0;
        for rows in by_category(&rare) {
            self.heaviest = self.heaviest.max(rows.iter().map(|rare| rare.weight).sum());
            stretch.end += rows.len();
            if stretch.len() >= STRETCH || stretch.end == rare.len() {
                self.stretches.push(stretch.clone());
                stretch.start = stretch.end;
            }
        }
        self.rare = rare;
        Ok(())
    }
}
