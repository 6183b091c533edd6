//! A 64-bit hash of each row, by which a model knows its training rows again.

use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result, SparseRows};

#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    (product >> 64) as u64 ^ product as u64
}

/// A well-mixed word for a place in a matrix.
#[inline(always)]
pub(super) fn key(place: u64) -> u64 {
    fold(fold(place ^ 0x2d35_8dcc_aa6c_78a5, 0x9e37_79b9_7f4a_7c15), 0xbf58_476d_1ce4_e5b9)
}

/// What one value adds to a hash. Adding zero turns -0.0 into the 0.0 that it equals.
#[inline(always)]
pub(super) fn term(key: u64, value: f64) -> u64 {
    fold((value + 0.0).to_bits() ^ key, key.rotate_left(29) | 1)
}

/// Of the stored entries, zeros included.
pub(super) fn of_entries(x: &SparseRows, run: &Run) -> Result<Vec<u64>> {
    let hash = |row| {
        let terms = x.entries(row).map(|(column, value)| term(key(column.into()), value));
        terms.fold(0, u64::wrapping_add)
    };
    Ok(run.map(blocks(x.n_rows(), 1024), |rows| rows.map(hash).collect::<Vec<_>>())?.concat())
}

/// Of canonical features. Equal rows hash alike in any format, since zeros add nothing.
pub(super) fn of_features(x: &Input, run: &Run) -> Result<Vec<u64>> {
    if let Input::Sparse(x) = x {
        return of_entries(x, run);
    }
    let keys: Vec<u64> = (0..x.n_columns() as u64).map(key).collect();
    let hashes = run.map(blocks(x.n_rows(), rows_per_block(keys.len())), |rows| {
        let (mut values, mut hashes) = (vec![0.0; keys.len()], Vec::with_capacity(rows.len()));
        dispatch!(_ => for row in rows {
            x.read(row..row + 1, &mut values);
            let mut hash = 0_u64;
            for (&key, &value) in keys.iter().zip(&values) {
                let is_zero = value.to_bits() << 1 == 0;
                hash = hash.wrapping_add(std::hint::select_unpredictable(is_zero, 0, term(key, value)));
            }
            hashes.push(hash);
        });
        hashes
    })?;
    Ok(hashes.concat())
}
