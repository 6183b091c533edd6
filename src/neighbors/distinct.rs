//! Finding equal rows, so that a search need not meet crowds of ties at distance 0.

use crate::Result;
use crate::data::weights::Quorum;
use crate::metric::{Coordinates, Space, all};
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};

pub(crate) struct Distinct {
    /// The first of each set of equal rows, ascending.
    pub(crate) rows: Vec<u32>,
    /// For every row, how many it stands for.
    counts: Vec<u32>,
    /// Each of the other rows, after the first that equals it.
    pub(crate) copies: Vec<(u32, u32)>,
}

impl Distinct {
    /// With fewer rows, repeats cost less than looking for them.
    pub(crate) const LEAST_ROWS: usize = 500;

    /// `None` unless the space has coordinates, and at most three quarters of its rows differ.
    pub(crate) fn if_repetitive(space: &dyn Space, run: &Run) -> Result<Option<Self>> {
        Ok(Self::if_sampled(space, run)?
            .filter(|found| 4 * found.copies.len() >= found.counts.len()))
    }

    /// `None` unless the space has coordinates, and a sample of its rows has copies.
    pub(crate) fn if_sampled(space: &dyn Space, run: &Run) -> Result<Option<Self>> {
        let len = space.n_rows();
        let Some(geometry) = space.geometry().filter(|_| len >= Self::LEAST_ROWS) else {
            return Ok(None);
        };
        // If each row has one copy, a sample of this size holds about eight pairs.
        // An evenly spread one would miss copies that follow each other.
        let mut rng = Rng::new(0);
        let mut sample: Vec<u32> = (0..4 * len.isqrt()).map(|_| rng.below(len) as u32).collect();
        sample.sort_unstable();
        sample.dedup();
        if Self::new(&geometry.among(&sample, run)?.rows, run)?.copies.len() < 3 {
            return Ok(None);
        }
        Self::new(&geometry.rows, run).map(Some)
    }

    /// Whether there are as many pairs of equal rows as rows.
    pub(crate) fn is_crowded(&self) -> bool {
        let pairs = |&count: &u32| count as usize * (count as usize).saturating_sub(1) / 2;
        self.counts.iter().map(pairs).sum::<usize>() >= self.counts.len()
    }

    pub(crate) fn new(source: &Coordinates, run: &Run) -> Result<Self> {
        let (len, dims) = (source.len(), source.dims());
        let (mut counts, mut copies) = (vec![1_u32; len], Vec::new());
        let mut hashes = hash_rows(source, run)?;
        run.sort_by(&mut hashes, u64::cmp)?;
        let (mut values, mut firsts) = (vec![0.0; dims], Vec::<(u32, Vec<f64>)>::new());
        for alike in hashes.chunk_by(|a, b| a >> 32 == b >> 32).filter(|alike| alike.len() > 1) {
            run.check()?;
            firsts.clear();
            for row in alike.iter().map(|&hash| hash as u32) {
                source.read(row as usize..row as usize + 1, &mut values);
                match firsts.iter().find(|first| first.1 == values) {
                    Some(&(first, _)) => {
                        counts[first as usize] += std::mem::take(&mut counts[row as usize]);
                        copies.push((first, row));
                    }
                    None => firsts.push((row, values.clone())),
                }
            }
        }
        let mut rows = all(len);
        rows.retain(|&row| counts[row as usize] > 0);
        Ok(Self { rows, counts, copies })
    }

    /// How many rows equal the first of a set, or 0 for a later one.
    pub(crate) fn count(&self, row: u32) -> f64 {
        self.counts[row as usize].into()
    }

    /// The quorum among the distinct rows, each with the shares of its copies.
    pub(crate) fn quorum(&self, of_all: &Quorum) -> Quorum {
        let mut shares: Vec<u64> = (0..self.counts.len()).map(|row| of_all.share(row)).collect();
        for &(first, row) in &self.copies {
            shares[first as usize] = shares[first as usize].saturating_add(shares[row as usize]);
        }
        Quorum { shares: Some(shares), needed: of_all.needed }.reordered(&self.rows)
    }

    /// A value for every row, from one for each distinct row.
    pub(crate) fn spread<T: Copy + Default>(&self, values: &[T]) -> Vec<T> {
        let mut all = vec![T::default(); self.counts.len()];
        self.rows.iter().zip(values).for_each(|(&row, &value)| all[row as usize] = value);
        self.copies.iter().for_each(|&(first, row)| all[row as usize] = all[first as usize]);
        all
    }
}

/// For each row, a hash in the high half and its number in the low half.
fn hash_rows(source: &Coordinates, run: &Run) -> Result<Vec<u64>> {
    let (dims, step) = (source.dims(), rows_per_block(source.dims()));
    let mix = |hash: u64, value: &f64| {
        // Adding zero turns -0.0 into the 0.0 that it equals.
        let product = u128::from(hash ^ (value + 0.0).to_bits()) * 0x9E37_79B9_7F4A_7C15;
        (product >> 64) as u64 ^ product as u64
    };
    let mut hashes = vec![0; source.len()];
    run.for_each(hashes.chunks_mut(step).zip(blocks(source.len(), step)), |(hashes, rows)| {
        let mut values = vec![0.0; rows.len() * dims];
        source.read(rows.clone(), &mut values);
        for ((hash, values), row) in hashes.iter_mut().zip(values.chunks_exact(dims)).zip(rows) {
            *hash = mix(values.iter().fold(1, mix), &0.0) << 32 | row as u64;
        }
    })?;
    Ok(hashes)
}
