//! The step to which rows were rounded. A gap of one step is no gap in the data, so clusters must
//! not split there.
//!
//! Evenly spaced values count as rounded only if their counts vary, as those of a density do: a few
//! equal groups at regular distances stay apart.

use super::Sample;
use super::condensed::{Cluster, CondensedTree};
use crate::data::weights::weight_of;
use crate::metric::{Dataset, EARTH_RADIUS_KM, Finish, Formula, Pairwise, Transform};
use crate::rng::Rng;
use crate::run::Run;
use crate::{ColumnType, Input, Result, memory};

/// The fewest evenly spaced values that show a grid.
const LEAST_RUN: usize = 4;
/// A rounded column has at least this many rows for each of its values.
const ROWS_PER_VALUE: f64 = 4.0;
/// How much the steps of one grid may differ, as those of float32 coordinates do.
const STEP_TOLERANCE: f64 = 0.1;

#[derive(Default)]
pub(super) struct Resolution {
    /// The longest distance of one step, or 0.
    pub(super) step: f64,
    /// Each column's step in its own units, if all are rounded and have no gaps.
    pub(super) of_columns: Option<Vec<f64>>,
}

/// How the rows were rounded, if some of `plain`'s clusters split within a step.
pub(super) fn resolution(sample: &Sample, plain: &CondensedTree, run: &Run) -> Result<Resolution> {
    let lowest = plain.clusters.iter().map(|cluster| cluster.birth).fold(f64::INFINITY, f64::min);
    if lowest == f64::INFINITY {
        return Ok(Resolution::default());
    }
    let mut found = of_columns(sample, lowest, run)?;
    found.step = found.step.max(of_copies(plain, lowest));
    Ok(if is_within(lowest, found.step) { found } else { Resolution::default() })
}

/// Whether a level is at most one step. Rows one step apart in a rounded column also differ a
/// little in the others.
pub(super) fn is_within(level: f64, step: f64) -> bool {
    level <= 1.01 * step
}

fn varies(counts: impl Iterator<Item = f64> + Clone) -> bool {
    let ends = counts.clone().reduce(f64::min).zip(counts.reduce(f64::max));
    ends.is_some_and(|(least, most)| 4.0 * least <= 3.0 * most)
}

/// For any metric: the lowest split, if it parts several sets of equal rows at once.
fn of_copies(plain: &CondensedTree, lowest: f64) -> f64 {
    let is_cell = |cluster: &&Cluster| cluster.reach == 0.0 && cluster.birth <= 1.001 * lowest;
    let sizes = plain.clusters.iter().filter(is_cell).map(|cluster| cluster.size);
    if sizes.clone().count() >= LEAST_RUN && varies(sizes) { lowest } else { 0.0 }
}

/// For each column, the distance between two rows that differ by 1 in it alone; 0 if there is no
/// such thing.
fn slopes<'d>(dataset: &'d Dataset) -> Option<Box<dyn Fn(usize) -> f64 + 'd>> {
    match dataset.metric.formula().ok()? {
        Formula::Geometric(Transform::Identity, _, Finish::Keep | Finish::Root)
        | Formula::Pairwise(Pairwise::Minkowski(_)) => Some(Box::new(|_| 1.0)),
        Formula::Geometric(Transform::Globe, ..) => {
            Some(Box::new(|_| EARTH_RADIUS_KM.to_radians()))
        }
        Formula::Gower(gower) => {
            let (ranges, weights) = (gower.ranges.as_ref()?, gower.weights.as_deref());
            let total = weights.map_or(ranges.len() as f64, |weights| weights.iter().sum());
            Some(Box::new(move |column| match gower.type_of(column) {
                ColumnType::Numeric | ColumnType::Ordered if ranges[column] > 0.0 => {
                    weight_of(weights, column) / total / ranges[column]
                }
                _ => 0.0,
            }))
        }
        Formula::Geometric(..)
        | Formula::Hamming
        | Formula::Jaccard
        | Formula::Dice
        | Formula::Pairwise(_) => None,
    }
}

/// The steps of rounded columns.
fn of_columns(sample: &Sample, lowest: f64, run: &Run) -> Result<Resolution> {
    let Some(slope) = slopes(sample.dataset()) else { return Ok(Resolution::default()) };
    let (input, n_rows, weights) =
        (&sample.dataset().input, sample.len(), sample.weights.as_deref());
    // A rounded column shows about 24 equal pairs or more in a draw of this size.
    let (mut rng, size) = (Rng::new(0), 4 * n_rows.isqrt());
    let drawn = if n_rows <= 4 * size || weights.is_some() {
        input.borrowed()
    } else {
        let mut rows: Vec<u32> = (0..size).map(|_| rng.below(n_rows) as u32).collect();
        rows.sort_unstable();
        rows.dedup();
        input.select(&rows, run)?
    };
    let mut suspects = Vec::new();
    each_column(&drawn, None, None, run, |column, cells| {
        let start = (f64::INFINITY, f64::NEG_INFINITY);
        let (low, high) = cells.iter().fold(start, |(low, high), x| (x.0.min(low), x.0.max(high)));
        let repeats = |counts: Vec<(f64, f64)>| counts.iter().map(|one| one.1 - 1.0).sum::<f64>();
        if is_within(lowest, (high - low) * slope(column))
            && (weights.is_some() || repeats(count_values(cells, run)?) >= 2.0)
        {
            suspects.push(column);
        }
        Ok(())
    })?;
    let (mut longest, mut steps, total) = (0.0_f64, Vec::new(), sample.total_weight());
    if !suspects.is_empty() {
        each_column(input, Some(&suspects), weights, run, |column, cells| {
            let (n_cells, counts) = (cells.len(), count_values(cells, run)?);
            let is_coarse = counts.len() as f64 * ROWS_PER_VALUE <= total;
            let step = if is_coarse { step_of(&counts) } else { 0.0 };
            longest = longest.max(step * slope(column));
            if step > 0.0 && cells.len() == n_cells {
                steps.push(step);
            }
            Ok(())
        })?;
    }
    Ok(Resolution {
        step: longest,
        of_columns: (steps.len() == input.n_columns()).then_some(steps),
    })
}

/// Calls `visit(column, values with their weights)` for some ascending columns, or all. Zeros that
/// are not stored come as one.
fn each_column(
    input: &Input,
    chosen: Option<&[usize]>,
    weights: Option<&[f64]>,
    run: &Run,
    mut visit: impl FnMut(usize, &mut Vec<(f64, f64)>) -> Result<()>,
) -> Result<()> {
    let is_chosen = |column: usize| chosen.is_none_or(|all| all.binary_search(&column).is_ok());
    let (n_rows, mut cells) = (input.n_rows(), Vec::new());
    if let Input::Sparse(x) = input {
        memory::require(16.0 * x.values().len() as f64, "hdbscan")?;
        let of_row = |row| x.entries(row).map(move |(column, value)| (column, row as u32, value));
        let mut stored: Vec<_> =
            (0..n_rows).flat_map(of_row).filter(|cell| is_chosen(cell.0 as usize)).collect();
        run.sort_by(&mut stored, |a, b| (a.0, a.1).cmp(&(b.0, b.1)))?;
        let total: f64 = (0..n_rows).map(|row| weight_of(weights, row)).sum();
        for stored in stored.chunk_by(|a, b| a.0 == b.0) {
            cells.clear();
            cells.extend(stored.iter().map(|cell| (cell.2, weight_of(weights, cell.1 as usize))));
            if cells.len() < n_rows {
                cells.push((0.0, total - cells.iter().map(|cell| cell.1).sum::<f64>()));
            }
            visit(stored[0].0 as usize, &mut cells)?;
        }
        return run.check();
    }
    let x = input.borrowed().into_dense(run)?;
    for column in (0..x.n_columns()).filter(|&column| is_chosen(column)) {
        cells.clear();
        cells.extend((0..n_rows).map(|row| (x.get(row, column), weight_of(weights, row))));
        visit(column, &mut cells)?;
        if n_rows > 1 << 12 {
            run.check()?;
        }
    }
    Ok(())
}

/// The different values, ascending, with their weights. Those that differ in the last bits are one.
fn count_values(cells: &mut Vec<(f64, f64)>, run: &Run) -> Result<Vec<(f64, f64)>> {
    cells.retain(|cell| !cell.0.is_nan());
    run.sort_by(cells, |a, b| a.0.total_cmp(&b.0).then(a.1.to_bits().cmp(&b.1.to_bits())))?;
    let alike = cells.chunk_by(|a, b| b.0 - a.0 <= 4.0 * f64::EPSILON * a.0.abs());
    Ok(alike.map(|alike| (alike[0].0, alike.iter().map(|cell| cell.1).sum())).collect())
}

/// The step of the grid that most rows lie on, or 0. A few stray values do not hide it.
fn step_of(counts: &[(f64, f64)]) -> f64 {
    let gap = |pair: &[(f64, f64)]| (pair[1].0 - pair[0].0, pair[0].1.min(pair[1].1));
    let mut gaps: Vec<_> = counts.windows(2).map(gap).collect();
    gaps.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (total, mut passed) = (gaps.iter().map(|gap| gap.1).sum::<f64>(), 0.0);
    let Some(&(median, _)) = gaps.iter().find(|gap| {
        passed += gap.1;
        2.0 * passed >= total
    }) else {
        return 0.0;
    };
    let is_step = |gap: f64| (gap - median).abs() <= STEP_TOLERANCE * median;
    gaps.retain(|gap| is_step(gap.0));
    let mut runs = counts.chunk_by(|a, b| is_step(b.0 - a.0));
    let is_grid = 2.0 * gaps.iter().map(|gap| gap.1).sum::<f64>() > total
        && runs.any(|run| run.len() >= LEAST_RUN && varies(run.iter().map(|value| value.1)));
    gaps.last().filter(|_| is_grid).map_or(0.0, |gap| gap.0)
}
