//! What a matrix of distances must satisfy. Vector code screens it in one pass, and scalar code
//! looks closer only where that raises a doubt.

use std::ops::Range;

use crate::data::dense::{is_allowed, refuse_value, with_points};
use crate::error::{ensure, ensure_row, invalid};
use crate::kernel::Aligned;
use crate::kernel::metrics::mirror::{self, LANES, Tolerance};
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Error, Float, Input, Points, Result, Rows};

/// How far mirrored entries may differ, relative to their size: float32 rounding, with room.
const ASYMMETRY: f64 = 1e-5;
/// How far from zero the diagonal may be, relative to a typical distance: a root of rounding.
const DIAGONAL: f64 = 2e-3;
/// How far below zero `1 - cosine` may round, in units in the last place of 1.
const NEGATIVE_ULPS: f64 = 16.0;
/// The side of a tile. Longer rows read faster from memory, but the tile must stay in the cache.
const SIDE: usize = 256;

/// The largest entry that passes without a closer look.
fn largest_entry<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::MAX.into() } else { 1e100 }
}

/// How far below zero a distance may have been rounded, given a typical one or 0.
pub(super) fn rounding(typical: f64, is_single: bool) -> f64 {
    let of_one = NEGATIVE_ULPS * if is_single { f32::EPSILON.into() } else { f64::EPSILON };
    if typical == 0.0 { of_one } else { of_one.clamp(ASYMMETRY * typical, DIAGONAL * typical) }
}

/// Whether rows that were given no metric look like a distance matrix.
pub(super) fn resembles_distances(x: &Input, run: &Run) -> Result<bool> {
    let Input::Dense(x) = x else { return Ok(false) };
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

/// Checks that every entry is finite, and not negative by more than rounding.
pub(super) fn check_entries(entries: &Rows, run: &Run) -> Result<()> {
    fn check<T: Float>(x: &Points<T>, run: &Run) -> Result<()> {
        let (values, most) = (x.values(), largest_entry::<T>());
        let least = -rounding(typical_entry(values), size_of::<T>() == 4);
        let check_part = |(): &mut (), part: Range<usize>| {
            if mirror::all_within(&values[part.clone()], T::from_f64(most)) {
                return Ok(());
            }
            let place = |at: usize| (at / x.n_columns(), at % x.n_columns());
            part.into_iter()
                .try_for_each(|at| check_distance(values[at].to_f64(), least, || place(at)))
        };
        run.try_for_each(blocks(values.len(), 1 << 18), || (), check_part)
    }
    with_points!(entries, x => check(x, run))
}

#[inline]
pub(super) fn check_distance(
    value: f64,
    least: f64,
    place: impl Fn() -> (usize, usize),
) -> Result<()> {
    if value >= least && is_allowed(value) {
        return Ok(());
    }
    let (row, column) = place();
    ensure_row!(
        !is_allowed(value),
        (row, Some(column)),
        "precomputed distances must not be negative, but X has {value:?} at row {row}, column \
         {column}"
    );
    Err(refuse_value("X", value, (row, column)))
}

/// The median of some positive, finite entries from all over a matrix, or 0.
pub(super) fn typical_entry<T: Float>(values: &[T]) -> f64 {
    let mut rng = Rng::new(0);
    let entries = rng.spread(values.len(), 500).map(|at| values[at].to_f64());
    let mut sample: Vec<f64> = entries.filter(|&entry| entry > 0.0 && entry.is_finite()).collect();
    match sample.len() {
        0 => 0.0,
        len => *sample.select_nth_unstable_by((len - 1) / 2, f64::total_cmp).1,
    }
}

fn check_mirrored<T: Float>(x: &Points<T>, run: &Run) -> Result<()> {
    let (n, typical) = (x.n_rows(), typical_entry(x.values()));
    let least = -rounding(typical, size_of::<T>() == 4);
    if let Some(row) =
        (0..n).find(|&row| x.row(row)[row].to_f64() > (DIAGONAL * typical).max(-least))
    {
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
                (a - b).abs() <= ASYMMETRY * a - least && a.min(b) >= least && a.max(b) <= most,
                "a precomputed matrix must be symmetric, but X[{i}, {j}] is {upper:?} and \
                 X[{j}, {i}] is {lower:?}"
            );
        }
        Ok(())
    };
    // A little stricter than the closer look, which so has the last word.
    let relative = 0.99 * ASYMMETRY;
    let tolerance = Tolerance { relative, absolute: -0.99 * least, least: 0.99 * least, most };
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
