//! Joining equal rows first. Every method merges them at height 0, and without them no search
//! meets a crowd of ties at distance 0.

use super::Join;
use crate::Result;
use crate::metric::{Coordinates, all};
use crate::neighbors::KdTree;
use crate::run::{Run, blocks, rows_per_block};

/// Above this many rows, in few dimensions, numbering clusters by place saves more cache misses than it costs.
const SORT_ABOVE_ROWS: usize = 1 << 14;
const SORT_UP_TO_DIMS: usize = 16;

pub(super) struct Distinct {
    /// One row of each set of equal ones, with near rows close together where that pays.
    pub(super) rows: Vec<u32>,
    pub(super) counts: Vec<f64>,
    pub(super) joins: Vec<Join>,
}

impl Distinct {
    pub(super) fn new(source: &Coordinates, run: &Run) -> Result<Self> {
        let (len, dims) = (source.len(), source.dims());
        let (mut counts, mut joins) = (vec![1_u32; len], Vec::new());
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
                        joins.push((first, row, 0.0));
                    }
                    None => firsts.push((row, values.clone())),
                }
            }
        }
        let is_sorted = len - joins.len() > SORT_ABOVE_ROWS && dims <= SORT_UP_TO_DIMS;
        let mut rows = if is_sorted { KdTree::build(source, 64, run)?.ids } else { all(len) };
        if joins.is_empty() {
            return Ok(Self { rows, counts: vec![1.0; len], joins });
        }
        rows.retain(|&row| counts[row as usize] > 0);
        let counts = rows.iter().map(|&row| f64::from(counts[row as usize])).collect();
        Ok(Self { rows, counts, joins })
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
