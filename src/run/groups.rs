//! Values grouped by a small key, each group in the order given: a counting sort.
//!
//! On many threads it takes two levels. Blocks of the input deal their values into ranges of keys,
//! and then each range is counted on its own. Both ways give the same groups.

use std::ops::{Range, RangeInclusive};

use super::{Run, blocks, split_by_lengths};
use crate::{Result, memory};

/// The blocks, and the ranges of keys, of a sort on threads. Its serial part is their product.
const WAYS: RangeInclusive<usize> = 32..=128;
/// The second level more than doubles the work, which takes this many threads and sources to repay.
const TWO_LEVELS_FROM: (usize, usize) = (4, 1 << 13);
/// Sources between two looks for cancellation.
const STEP: usize = 1 << 10;

#[derive(Default)]
pub(crate) struct Groups<T> {
    /// Where each key's values start, and then where the last one's end.
    pub(crate) starts: Vec<usize>,
    pub(crate) values: Vec<T>,
}

impl<T: Copy + Default> Groups<T> {
    /// `pairs` gives keys below `n_keys` with their values, and the same ones at each call.
    pub(crate) fn new<I: Iterator<Item = (u32, T)>>(n_keys: usize, pairs: impl Fn() -> I) -> Self {
        let mut starts = vec![0; n_keys + 1];
        count(&mut starts[1..], pairs());
        let mut values = vec![T::default(); to_starts(&mut starts[1..])];
        place(&mut starts[1..], &mut values, pairs());
        Self { starts, values }
    }

    #[inline]
    pub(crate) fn of(&self, key: usize) -> &[T] {
        &self.values[self.starts[key]..self.starts[key + 1]]
    }
}

fn count<T>(counts: &mut [usize], pairs: impl Iterator<Item = (u32, T)>) {
    pairs.for_each(|(key, _)| counts[key as usize] += 1);
}

/// Returns the total.
fn to_starts(counts: &mut [usize]) -> usize {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start))
}

/// Moves each key's start to its end.
fn place<T>(starts: &mut [usize], values: &mut [T], pairs: impl Iterator<Item = (u32, T)>) {
    pairs.for_each(|(key, value)| {
        values[starts[key as usize]] = value;
        starts[key as usize] += 1;
    });
}

impl Run {
    /// [`Groups::new`] of the pairs that each of `n_sources` gives in turn. A bound on their number
    /// saves a pass. `purpose` names the groups if they do not fit in memory.
    #[track_caller]
    pub(crate) fn group<T: Copy + Default + Send + Sync, I: Iterator<Item = (u32, T)>>(
        &self,
        (n_keys, n_sources, most_pairs): (usize, usize, Option<usize>),
        pairs: impl Fn(usize) -> I + Sync,
        purpose: &str,
    ) -> Result<Groups<T>> {
        memory::require(8.0 * n_keys as f64, purpose)?;
        let (mut starts, of) =
            (vec![0; n_keys + 1], |sources: Range<usize>| sources.flat_map(&pairs));
        let ends = &mut starts[1..];
        if self.n_threads < TWO_LEVELS_FROM.0 || n_sources < TWO_LEVELS_FROM.1 {
            let steps =
                || blocks(n_sources, STEP).map(|sources| self.check().map(|()| of(sources)));
            steps().try_for_each(|pairs| pairs.map(|pairs| count(ends, pairs)))?;
            let len = to_starts(ends);
            memory::require((len * size_of::<T>()) as f64, purpose)?;
            let mut values = vec![T::default(); len];
            steps().try_for_each(|pairs| pairs.map(|pairs| place(ends, &mut values, pairs)))?;
            return Ok(Groups { starts, values });
        }
        let ways = (n_sources / STEP / 2).clamp(*WAYS.start(), *WAYS.end());
        let parts = || blocks(n_sources, n_sources.div_ceil(ways));
        let counted = || self.reduce(parts(), 0, |sources| of(sources).count(), |len, n| *len += n);
        let most = most_pairs.map_or_else(counted, Ok)?;
        memory::require((most * (size_of::<T>() + size_of::<(u32, T)>())) as f64, purpose)?;
        let width = n_keys.div_ceil(ways).next_power_of_two();
        let split =
            |(key, value): (u32, T)| (key >> width.ilog2(), (key & (width as u32 - 1), value));
        let dealt =
            self.map(parts(), |sources| Groups::new(ways, || of(sources.clone()).map(split)))?;
        let mut before = vec![0; ways + 1];
        for part in &dealt {
            before.iter_mut().zip(&part.starts).for_each(|(sum, start)| *sum += start);
        }
        let sizes: Vec<usize> = before.windows(2).map(|ends| ends[1] - ends[0]).collect();
        let mut values = vec![T::default(); before[ways]];
        let ranges = ends.chunks_mut(width).zip(split_by_lengths(&mut values, &sizes));
        self.for_each(ranges.enumerate(), |(range, (ends, values))| {
            let pairs = || dealt.iter().flat_map(|part| part.of(range)).copied();
            count(ends, pairs());
            to_starts(ends);
            place(ends, values, pairs());
            ends.iter_mut().for_each(|end| *end += before[range]);
        })?;
        Ok(Groups { starts, values })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_way_equals_a_stable_sort() {
        let n_sources = TWO_LEVELS_FROM.1 + 5;
        for (n_threads, n_keys) in [(1, 1000), (4, 1), (4, 127), (4, 1000), (4, 50_000)] {
            let pairs = |source: usize| {
                (0..source % 3).map(move |at| (((source * source + at) % n_keys) as u32, source))
            };
            let mut sorted: Vec<_> = (0..n_sources).flat_map(pairs).collect();
            sorted.sort_by_key(|pair| pair.0);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(n_threads).build().unwrap();
            let shape = (n_keys, n_sources, (n_keys % 2 == 1).then_some(2 * n_sources));
            let groups = pool.install(|| Run::current().group(shape, pairs, "")).unwrap();
            let of_key = |key: usize| groups.of(key).iter().map(move |&value| (key as u32, value));
            assert_eq!((0..n_keys).flat_map(of_key).collect::<Vec<_>>(), sorted);
        }
    }
}
