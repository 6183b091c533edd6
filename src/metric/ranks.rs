//! Each row's values replaced by their ranks, for Spearman's distance. Ties share their mean rank.
//!
//! Ranks are counted from that of zero, which a correlation cannot see and keeps sparse rows sparse.

use crate::run::{Run, blocks, rows_per_block};
use crate::{Float, Input, Points, Result, SparseRows, memory};

pub(super) fn of_dense(x: &Input, run: &Run) -> Result<Input<'static>> {
    // Up to here float32 holds every half rank.
    if x.n_columns() < 1 << 22 {
        Ok(dense(x, |rank| rank as f32, run)?.into())
    } else {
        Ok(dense(x, |rank| rank, run)?.into())
    }
}

fn dense<T: Float>(x: &Input, narrow: fn(f64) -> T, run: &Run) -> Result<Points<'static, T>> {
    let (n_rows, dims) = (x.n_rows(), x.n_columns());
    memory::require(size_of::<T>() as f64 * n_rows as f64 * dims as f64, "the ranks of X")?;
    let (mut ranks, step) = (vec![narrow(0.0); n_rows * dims], rows_per_block(8 * dims));
    run.for_each(ranks.chunks_mut(step * dims).zip(blocks(n_rows, step)), |(out, rows)| {
        let (mut values, mut order) = (vec![0.0; dims], Vec::new());
        for (out, row) in out.chunks_exact_mut(dims).zip(rows) {
            x.read(row..row + 1, &mut values);
            rank(&values, dims, &mut order, &mut |at, rank| out[at] = narrow(rank));
        }
    })?;
    Ok(Points::new(ranks, n_rows, dims))
}

pub(super) fn of_sparse(x: &SparseRows, run: &Run) -> Result<SparseRows<'static>> {
    let ranked = |row, entries: &mut Vec<_>| {
        entries.extend(x.entries(row));
        rank(x.row(row).1, x.n_columns(), &mut Vec::new(), &mut |at, rank| entries[at].1 = rank);
    };
    SparseRows::collect(x.shape(), x.values().len(), ranked, run)
}

/// Calls `set(position, rank)` for each value that is not zero, in a row that zeros fill to `dims`.
fn rank(
    values: &[f64],
    dims: usize,
    order: &mut Vec<(f64, usize)>,
    set: &mut dyn FnMut(usize, f64),
) {
    order.clear();
    order.extend(values.iter().copied().zip(0..).filter(|pair| pair.0 != 0.0));
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let half_of_zeros = 0.5 * (dims - order.len()) as f64;
    let mut passed = -(order.partition_point(|pair| pair.0 < 0.0) as f64);
    for equal in order.chunk_by(|a, b| a.0 == b.0) {
        let rank = passed + 0.5 * equal.len() as f64 + half_of_zeros.copysign(equal[0].0);
        equal.iter().for_each(|pair| set(pair.1, rank));
        passed += equal.len() as f64;
    }
}
