//! Changing the sums as rows move and clusters merge. Each task changes some of the columns.

use std::ops::Range;

use super::{SparseMeans, Term, Total};
use crate::kernel::centers::prefetch;
use crate::kernel::centers::sparse::Lane;
use crate::kernel::{Aligned, PADDING};
use crate::kmeans::hartigan::{Blend, Change};
use crate::kmeans::source::hash;
use crate::run::{Groups, Run, rows_per_block, split_by_lengths};
use crate::{Result, memory};

const MAX_PARTS: usize = 96;
/// The fewest stored values in a part, and about the changed ones in a task.
const PART_VALUES: usize = 1 << 13;
const TASK_VALUES: usize = 1 << 11;
/// How many changes ahead their sums are fetched.
const LEAD: usize = 6;

/// A stored value, times the weight with which its row joins or leaves a cluster.
#[derive(Clone, Copy, Default)]
struct Delta {
    term: Term,
    cluster: u32,
    joins: bool,
}

/// Splits the ranks, of which each has a count of values, into even parts. Also returns each
/// rank's part.
pub(super) fn parts(counts: impl Iterator<Item = u32> + Clone) -> (Vec<Range<usize>>, Vec<u8>) {
    let total: usize = counts.clone().map(|count| count as usize).sum();
    let (size, mut held) = (total.div_ceil(MAX_PARTS).max(PART_VALUES), usize::MAX);
    let (mut parts, mut part_of) = (Vec::<Range<usize>>::new(), Vec::new());
    for (rank, count) in counts.enumerate() {
        if held >= size {
            parts.push(rank..rank);
            held = 0;
        }
        let last = parts.len() - 1;
        (parts[last].end, held) = (rank + 1, held + count as usize);
        part_of.push(last as u8);
    }
    (parts, part_of)
}

impl SparseMeans<'_> {
    /// Where some ranks' values are in the lists.
    fn listed(&self, ranks: &Range<usize>) -> Range<usize> {
        let start = |rank: usize| self.list_starts[rank.saturating_sub(self.n_frequent)];
        start(ranks.start)..start(ranks.end)
    }

    /// Adds rows to their clusters' sums, and takes others out.
    pub(super) fn apply(&mut self, changes: &[&[Change]], run: &Run) -> Result<()> {
        let dealt = self.deal(changes, run)?;
        let (stride, n_frequent, k) = (self.stride, self.n_frequent, changes.len());
        let frequent =
            |ranks: &Range<usize>| ranks.end.min(n_frequent) - ranks.start.min(n_frequent);
        let n_sums = Vec::from_iter(self.parts.iter().map(|ranks| frequent(ranks) * stride));
        let n_listed = Vec::from_iter(self.parts.iter().map(|ranks| self.listed(ranks).len()));
        let (mut sums, mut lists) =
            (std::mem::replace(&mut self.sums, Aligned::new(0)), std::mem::take(&mut self.lists));
        let parts =
            split_by_lengths(&mut sums, &n_sums).zip(split_by_lengths(&mut lists, &n_listed));
        type Part<'a> = (&'a mut [f32], &'a mut [(u32, f32)]);
        let of_part = |(): &mut (), (part, (sums, lists)): (usize, Part)| {
            let (first, offset) = (self.parts[part].start, self.listed(&self.parts[part]).start);
            let mut growths = vec![0.0; k];
            // A listed value is in one cluster at a time, so all rows leave before any joins.
            let sides = [2 * part, 2 * part + 1].into_iter();
            for deltas in sides.flat_map(|side| dealt.iter().map(move |dealt| dealt.of(side))) {
                run.confirm()?;
                for (at, &Delta { term, cluster, joins }) in deltas.iter().enumerate() {
                    let place = |delta: &Delta| {
                        (delta.term.rank as usize - first) * stride + delta.cluster as usize
                    };
                    if let Some(later) = deltas.get(at + LEAD) {
                        match self.list(later.term.rank) {
                            Some(list) => prefetch(&lists[list.start - offset..][..1]),
                            None => prefetch(&sums[place(later)..][..1]),
                        }
                    }
                    let (old, new) = if let Some(list) = self.list(term.rank) {
                        let list = &mut lists[list.start - offset..list.end - offset];
                        relist(list, term, (cluster, joins), stride as u32 - 1)
                    } else {
                        let sum = &mut sums[place(&deltas[at])];
                        (f64::from(std::mem::replace(sum, *sum + term.value)), f64::from(*sum))
                    };
                    growths[cluster as usize] += (new - old) * (new + old);
                }
            }
            Ok(growths)
        };
        let growths = run.try_reduce(parts.enumerate(), vec![0.0; k], || (), of_part, add)?;
        (self.sums, self.lists) = (sums, lists);
        self.totals.iter_mut().zip(growths).for_each(|(total, growth)| total.squares += growth);
        Ok(())
    }

    /// Applies the changes to the sketches, and sorts their values by part and by side.
    fn deal(&mut self, changes: &[&[Change]], run: &Run) -> Result<Vec<Groups<Delta>>> {
        let (width, mut sketches) = (self.sketch_width, std::mem::take(&mut self.sketches));
        let n_changes: usize = changes.iter().map(|changes| changes.len()).sum();
        let n_values = n_changes * (1 + self.terms.len() / self.starts.len());
        memory::require(2.0 * (size_of::<Delta>() * n_values) as f64, "the rows that move")?;
        let step = (TASK_VALUES * changes.len() / n_values.max(1)).max(1);
        let tasks = sketches.chunks_mut(step * width).zip(changes.chunks(step)).enumerate();
        let of_task = |deltas: &mut Vec<Delta>,
                       (task, parts): (usize, (&mut [f32], &[&[Change]]))| {
            deltas.clear();
            for (cluster, (sketch, changes)) in
                ((task * step) as u32..).zip(parts.0.chunks_exact_mut(width).zip(parts.1))
            {
                for (at, &Change { row, weight }) in changes.iter().enumerate() {
                    if at % 4096 == 4095 {
                        run.check()?;
                    }
                    if let Some(&[near, .., far]) = changes.get(at + LEAD / 2..at + LEAD) {
                        prefetch(&self.starts[far.row as usize..][..0]);
                        prefetch(&self.terms[self.span(near.row)]);
                    }
                    for &term in &self.terms[self.span(row)] {
                        let term = Term { value: weight * term.value, ..term };
                        let sign = hash(term.rank.into(), 0) as u32 & 1 << 31;
                        sketch[term.rank as usize & (width - 1)] +=
                            f32::from_bits(term.value.to_bits() ^ sign);
                        deltas.push(Delta { term, cluster, joins: weight > 0.0 });
                    }
                }
            }
            let side = |delta: &Delta| {
                2 * usize::from(self.part_of[delta.term.rank as usize]) + usize::from(delta.joins)
            };
            Ok(Groups::new(2 * self.parts.len(), || {
                deltas.iter().map(|delta| (side(delta) as u32, *delta))
            }))
        };
        let dealt = run.try_reduce(tasks, Vec::new(), Vec::new, of_task, Vec::push)?;
        self.sketches = sketches;
        Ok(dealt)
    }

    /// Replaces the clusters. A merger adds two sums. Of a cluster's copies, the first keeps its rows.
    pub(super) fn regroup(&mut self, blends: &[Blend], run: &Run) -> Result<()> {
        let (old, width, k) = (self.stride, self.sketch_width, blends.len());
        let stride = (k + 1).next_multiple_of(PADDING);
        memory::require((4 * stride * (self.n_frequent + width)) as f64, "holding the centres")?;
        let nowhere = stride as u32 - 1;
        // The old lanes that each new one adds up. The last lane is zero.
        let (mut numbers, mut sources) = (vec![nowhere; old], vec![[old - 1; 2]; k]);
        let mut totals = vec![Total::default(); k];
        for (id, blend) in blends.iter().enumerate() {
            for (source, from) in
                sources[id].iter_mut().zip([blend.base as usize, blend.other as usize])
            {
                if numbers[from] == nowhere {
                    (numbers[from], *source) = (id as u32, from);
                    totals[id].weight += self.totals[from].weight;
                    totals[id].squares += self.totals[from].squares;
                }
            }
        }
        let (mut sketches, step) = (vec![0.0; k * width], rows_per_block(4 * width));
        run.for_each(
            sketches.chunks_mut(step * width).zip(sources.chunks(step)),
            |(out, sources)| {
                for (out, sources) in out.chunks_exact_mut(width).zip(sources) {
                    for &from in sources.iter().filter(|&&from| from != old - 1) {
                        out.iter_mut()
                            .zip(self.sketch(from))
                            .for_each(|(sum, value)| *sum += value);
                    }
                }
            },
        )?;
        let merged: Vec<_> = (0..k).filter(|&id| sources[id][1] != old - 1).collect();
        let (mut sums, step) = (Aligned::new(self.n_frequent * stride), rows_per_block(4 * stride));
        let of_part = |(new, from): (&mut [f32], &[f32])| {
            let mut products = vec![0.0; k];
            for (new, from) in new.chunks_exact_mut(stride).zip(from.chunks_exact(old)) {
                new.iter_mut().zip(&sources).for_each(|(new, source)| *new = from[source[0]]);
                for &id in &merged {
                    products[id] += f64::from(new[id]) * f64::from(from[sources[id][1]]);
                    new[id] += from[sources[id][1]];
                }
            }
            products
        };
        let parts = sums.chunks_mut(step * stride).zip(self.sums.chunks(step * old));
        let frequent = run.reduce(parts, vec![0.0; k], of_part, add)?;
        let rare = self.renumber_lists(&numbers, merged.iter().map(|&id| sources[id]), k, run)?;
        merged.iter().for_each(|&id| totals[id].squares += 2.0 * (frequent[id] + rare[id]));
        (self.stride, self.sums, self.sketches, self.totals) = (stride, sums, sketches, totals);
        Ok(())
    }

    /// Gives the listed values their new `numbers`. Returns, for each of the `k` new clusters that
    /// is one of the merged `pairs`, the inner product of their sums over the rare columns.
    fn renumber_lists(
        &mut self,
        numbers: &[u32],
        pairs: impl Iterator<Item = [usize; 2]>,
        k: usize,
        run: &Run,
    ) -> Result<Vec<f64>> {
        let mut partners = vec![None; self.stride];
        pairs.for_each(|[base, other]| partners[base] = Some(other));
        let has_pairs = partners.iter().any(Option::is_some);
        let lengths = Vec::from_iter(self.parts.iter().map(|ranks| self.listed(ranks).len()));
        let mut lists = std::mem::take(&mut self.lists);
        let of_part = |(ranks, lists): (&Range<usize>, &mut [(u32, f32)])| {
            let (mut products, mut sums) = (vec![0.0; k], vec![0.0; self.stride]);
            let offset = self.listed(ranks).start;
            let rare = if has_pairs { ranks.start.max(self.n_frequent)..ranks.end } else { 0..0 };
            for list in rare.filter_map(|rank| self.list(rank as u32)).filter(|list| list.len() > 1)
            {
                let list = &lists[list.start - offset..list.end - offset];
                f32::add_listed(&mut sums, list, 1.0);
                for &(lane, value) in list {
                    if let Some(other) = partners[lane as usize] {
                        products[numbers[other] as usize] += f64::from(value * sums[other]);
                    }
                }
                list.iter().for_each(|&(lane, _)| sums[lane as usize] = 0.0);
            }
            lists.iter_mut().for_each(|entry| entry.0 = numbers[entry.0 as usize]);
            products
        };
        let parts = self.parts.iter().zip(split_by_lengths(&mut lists, &lengths));
        let products = run.reduce(parts, vec![0.0; k], of_part, add)?;
        self.lists = lists;
        Ok(products)
    }
}

/// Moves a value of a rare column into a cluster, or out of it to the lane `nowhere`. Returns the
/// cluster's sum in that column before and after.
#[inline(always)]
fn relist(
    list: &mut [(u32, f32)],
    term: Term,
    (lane, joins): (u32, bool),
    nowhere: u32,
) -> (f64, f64) {
    list[term.position as usize] = (nowhere, 0.0);
    let own = |&(other, value): &(u32, f32)| {
        f32::from_bits(value.to_bits() & u32::from(other == lane).wrapping_neg())
    };
    let others = f64::from(list.iter().map(own).sum::<f32>());
    if joins {
        list[term.position as usize] = (lane, term.value);
        (others, others + f64::from(term.value))
    } else {
        (others - f64::from(term.value), others)
    }
}

#[allow(clippy::ptr_arg)]
fn add(all: &mut Vec<f64>, more: Vec<f64>) {
    all.iter_mut().zip(more).for_each(|(all, more)| *all += more);
}
