//! Sorting on threads by sample sort (Frazer and McKellar, 1970): deal the values into buckets
//! between sampled splitters, and sort each bucket. No step is a serial pass over the values.

use std::cmp::Ordering;

use super::{Groups, Run, blocks, split_by_lengths};
use crate::rng::Rng;
use crate::{Result, memory};

/// Enough buckets, and blocks that fill them, to keep 64 threads busy.
const BUCKETS: usize = 128;
/// Samples for each bucket. More make the buckets more equal.
const OVERSAMPLING: usize = 16;
/// Fewer values than this are sorted sooner than they are dealt.
const FEW: usize = 1 << 15;

impl Run {
    /// Sorts by an order that must leave no ties between distinguishable values.
    #[track_caller]
    pub(crate) fn sort_by<T: Copy + Default + Send + Sync>(
        &self,
        values: &mut [T],
        order: impl Fn(&T, &T) -> Ordering + Sync,
    ) -> Result<()> {
        let len = values.len();
        if len < FEW {
            values.sort_unstable_by(&order);
            return self.check();
        }
        let mut rng = Rng::new(len as u64);
        let mut sample: Vec<T> =
            (0..BUCKETS * OVERSAMPLING).map(|_| values[rng.below(len)]).collect();
        sample.sort_unstable_by(&order);
        let splitters: [T; BUCKETS] = std::array::from_fn(|at| sample[at * OVERSAMPLING]);
        let bucket_of = |value: &T| {
            (0..BUCKETS.ilog2()).rev().fold(0, |bucket, bit| {
                bucket | usize::from(order(&splitters[bucket | 1 << bit], value).is_le()) << bit
            })
        };
        memory::require(size_of_val(values) as f64, "sorting")?;
        let dealt = self.map(blocks(len, len.div_ceil(BUCKETS)), |block| {
            let values = &values[block];
            let buckets: Vec<u32> = values.iter().map(|value| bucket_of(value) as u32).collect();
            Groups::new(BUCKETS, || buckets.iter().copied().zip(values.iter().copied()))
        })?;
        let sizes: Vec<usize> = (0..BUCKETS)
            .map(|bucket| dealt.iter().map(|block| block.of(bucket).len()).sum())
            .collect();
        self.for_each(split_by_lengths(values, &sizes).enumerate(), |(bucket, values)| {
            let mut rest = &mut *values;
            for part in dealt.iter().map(|block| block.of(bucket)) {
                rest.split_off_mut(..part.len()).expect("the sizes fit").copy_from_slice(part);
            }
            values.sort_unstable_by(&order);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_sort() {
        for (len, n_distinct) in [(0, 1), (FEW, 1), (FEW + 77, 3), (3 * FEW, 1 << 30)] {
            let mut rng = Rng::new(7);
            let mut values: Vec<usize> = (0..len).map(|_| rng.below(n_distinct)).collect();
            let mut expected = values.clone();
            expected.sort_unstable();
            Run::current().sort_by(&mut values, Ord::cmp).unwrap();
            assert_eq!(values, expected);
        }
    }
}
