//! What a matrix of distances must satisfy. Vector code screens it in one pass, and scalar code
//! looks closer only where that raises a doubt.

use std::ops::Range;

use crate::error::{ensure, invalid};
use crate::kernel::Aligned;
use crate::kernel::metrics::mirror::{self, LANES, Tolerance};
use crate::points::with_points;
use crate::run::{Run, blocks};
use crate::{Error, Float, Points, Result, Rows};

/// How far mirrored entries may differ, relative to their size: float32 rounding, with room.
const ASYMMETRY: f64 = 1e-5;
/// How far from zero the diagonal may be, relative to a typical distance: a root of rounding.
const DIAGONAL: f64 = 2e-3;
/// The side of a tile. Longer rows read faster from memory, but the tile must stay in the cache.
const SIDE: usize = 256;

/// The largest entry that passes without a closer look.
fn largest_entry<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::MAX.into() } else { 1e100 }
}

/// Whether rows that were given no metric look like a distance matrix.
pub(super) fn resembles_distances(x: &Rows, run: &Run) -> Result<bool> {
    let n_rows = x.n_rows();
    if n_rows < 3 || n_rows != x.n_columns() {
        return Ok(false);
    }
    with_points!(x, x => match check_mirrored(x, run) {
        Ok(()) => Ok(x.values().iter().any(|&value| value > 0.0)),
        Err(Error::Invalid(_)) => Ok(false),
        Err(error) => Err(error),
    })
}

/// Checks that a square matrix holds distances, and is symmetric with a zero diagonal.
pub(super) fn check_square(entries: &Rows, run: &Run) -> Result<()> {
    // A bad entry is the better explanation of an asymmetry.
    with_points!(entries, x => check_mirrored(x, run))
        .or_else(|fault| check_entries(entries, run).and(Err(fault)))
}

/// Checks that every entry is finite and not negative.
pub(super) fn check_entries(entries: &Rows, run: &Run) -> Result<()> {
    fn first_doubt<T: Float>(values: &[T], run: &Run) -> Result<Option<Range<usize>>> {
        let most = T::from_f64(largest_entry::<T>());
        let doubt = |part: Range<usize>| {
            Some(part).filter(|part| !mirror::all_within(&values[part.clone()], most))
        };
        Ok(run.map(blocks(values.len(), 1 << 18), doubt)?.into_iter().flatten().next())
    }
    let Some(part) = with_points!(entries, x => first_doubt(x.values(), run))? else {
        return Ok(());
    };
    entries.check_values("X", run)?;
    for (row, column) in part.map(|at| (at / entries.n_columns(), at % entries.n_columns())) {
        let value = entries.get(row, column);
        ensure!(
            value >= 0.0,
            "precomputed distances must not be negative, but X has {value:?} at row {row}, column \
             {column}"
        );
    }
    Ok(())
}

/// The median of some positive entries from all over a square matrix, or 0.
fn typical_entry<T: Float>(x: &Points<T>) -> f64 {
    let spread = |count: usize| (0..x.n_rows()).step_by(x.n_rows().div_ceil(count));
    let entries = spread(16).flat_map(|i| spread(61).map(move |j| x.row(i)[j].to_f64()));
    let mut sample: Vec<f64> = entries.filter(|&entry| entry > 0.0).collect();
    match sample.len() {
        0 => 0.0,
        len => *sample.select_nth_unstable_by((len - 1) / 2, f64::total_cmp).1,
    }
}

fn check_mirrored<T: Float>(x: &Points<T>, run: &Run) -> Result<()> {
    let (n, typical) = (x.n_rows(), typical_entry(x));
    if let Some(row) = (0..n).find(|&row| x.row(row)[row].to_f64() > DIAGONAL * typical) {
        let found = x.row(row)[row];
        return Err(invalid!(
            "a precomputed matrix must have a zero diagonal, but X[{row}, {row}] is {found:?}"
        ));
    }
    let most = largest_entry::<T>();
    let look_closer = |rows: Range<usize>, columns: Range<usize>| {
        for (i, j) in rows.flat_map(|i| columns.clone().map(move |j| (i, j))) {
            let (upper, lower) = (x.row(i)[j], x.row(j)[i]);
            let (a, b) = (upper.to_f64(), lower.to_f64());
            ensure!(
                (a - b).abs() <= ASYMMETRY * (a + typical) && a.min(b) >= 0.0 && a.max(b) <= most,
                "a precomputed matrix must be symmetric, but X[{i}, {j}] is {upper:?} and \
                 X[{j}, {i}] is {lower:?}"
            );
        }
        Ok(())
    };
    // A little stricter than the closer look, which so has the last word.
    let relative = 0.99 * ASYMMETRY;
    let tolerance = Tolerance { relative, absolute: relative * typical, most };
    let whole = n / LANES * LANES;
    run.try_for_each(
        blocks(whole, SIDE),
        || Aligned::<T>::new(SIDE.min(whole).pow(2)),
        |spare, rows| {
            for columns in blocks(whole, SIDE).skip(rows.start / SIDE) {
                let tile = [rows.clone(), columns.clone()];
                if !mirror::agrees((x.values(), n), tile, tolerance, spare) {
                    look_closer(rows.clone(), columns)?;
                    run.check()?;
                }
            }
            look_closer(rows, whole..n)
        },
    )?;
    look_closer(whole..n, whole..n)
}
