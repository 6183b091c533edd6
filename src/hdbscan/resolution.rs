//! The step to which rows were rounded. A gap of one step is no gap in the data, so clusters must
//! not split there.
//!
//! Evenly spaced values count as rounded only if their counts vary, as those of a density do: a few
//! equal groups at regular distances stay apart.

use super::condensed::{Cluster, CondensedTree};
use crate::data::weights::weight_of;
use crate::metric::{Dataset, EARTH_RADIUS_KM, Finish, Formula, Pairwise, Transform, all};
use crate::rng::Rng;
use crate::run::Run;
use crate::{ColumnType, Input, Result, memory};

/// The fewest evenly spaced values that show a grid.
const LEAST_RUN: usize = 4;
/// A rounded column has at least this many rows for each of its values.
const ROWS_PER_VALUE: usize = 4;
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
pub(super) fn resolution(
    dataset: &Dataset,
    plain: &CondensedTree,
    run: &Run,
) -> Result<Resolution> {
    let lowest = plain.clusters.iter().map(|cluster| cluster.birth).fold(f64::INFINITY, f64::min);
    if lowest == f64::INFINITY {
        return Ok(Resolution::default());
    }
    let mut found = of_columns(dataset, lowest, run)?;
    found.step = found.step.max(of_copies(plain, lowest));
    Ok(if is_within(lowest, found.step) { found } else { Resolution::default() })
}

/// Whether a level is at most one step. Rows one step apart in a rounded column also differ a
/// little in the others.
pub(super) fn is_within(level: f64, step: f64) -> bool {
    level <= 1.01 * step
}

fn varies(counts: impl Iterator<Item = usize> + Clone) -> bool {
    counts.clone().min().zip(counts.max()).is_some_and(|(least, most)| 4 * least <= 3 * most)
}

/// For any metric: the lowest split, if it parts several sets of equal rows at once.
fn of_copies(plain: &CondensedTree, lowest: f64) -> f64 {
    let is_cell = |cluster: &&Cluster| cluster.reach == 0.0 && cluster.birth <= 1.001 * lowest;
    let sizes = plain.clusters.iter().filter(is_cell).map(|cluster| cluster.size as usize);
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

/// The steps of rounded columns. A sample rules out most columns.
fn of_columns(dataset: &Dataset, lowest: f64, run: &Run) -> Result<Resolution> {
    let Some(slope) = slopes(dataset) else { return Ok(Resolution::default()) };
    let (input, n_rows) = (&dataset.input, dataset.len());
    // A rounded column shows about 24 equal pairs or more in a sample of this size.
    let (mut rng, size) = (Rng::new(0), 4 * n_rows.isqrt());
    let mut sample: Vec<u32> = if n_rows <= 4 * size {
        all(n_rows)
    } else {
        (0..size).map(|_| rng.below(n_rows) as u32).collect()
    };
    sample.sort_unstable();
    sample.dedup();
    let mut suspects = Vec::new();
    each_column(&input.select(&sample, run)?, None, run, |column, values, n_zeros| {
        let start = if n_zeros > 0 { (0.0, 0.0) } else { (f64::INFINITY, f64::NEG_INFINITY) };
        let (low, high) = values.iter().fold(start, |(low, high), &x| (x.min(low), x.max(high)));
        if is_within(lowest, (high - low) * slope(column))
            && count_values(values, n_zeros).len() + 2 <= values.len() + n_zeros
        {
            suspects.push(column);
        }
    })?;
    let (mut longest, mut steps) = (0.0_f64, Vec::new());
    if !suspects.is_empty() {
        each_column(input, Some(&suspects), run, |column, values, n_zeros| {
            let counts = count_values(values, n_zeros);
            let step = if counts.len() * ROWS_PER_VALUE <= n_rows { step_of(&counts) } else { 0.0 };
            longest = longest.max(step * slope(column));
            if step > 0.0 && values.len() + n_zeros == n_rows {
                steps.push(step);
            }
        })?;
    }
    Ok(Resolution {
        step: longest,
        of_columns: (steps.len() == input.n_columns()).then_some(steps),
    })
}

/// Calls `visit(column, stored values, number of other zeros)` for some ascending columns, or all.
fn each_column(
    input: &Input,
    chosen: Option<&[usize]>,
    run: &Run,
    mut visit: impl FnMut(usize, &mut Vec<f64>, usize),
) -> Result<()> {
    let is_chosen = |column: usize| chosen.is_none_or(|all| all.binary_search(&column).is_ok());
    let (n_rows, mut values) = (input.n_rows(), Vec::new());
    if let Input::Sparse(x) = input {
        memory::require(16.0 * x.values().len() as f64, "hdbscan")?;
        let cells = x.columns().iter().copied().zip(x.values().iter().copied());
        let mut cells: Vec<_> = cells.filter(|cell| is_chosen(cell.0 as usize)).collect();
        cells.sort_unstable_by_key(|cell| cell.0);
        for cells in cells.chunk_by(|a, b| a.0 == b.0) {
            values.clear();
            values.extend(cells.iter().map(|cell| cell.1));
            visit(cells[0].0 as usize, &mut values, n_rows - cells.len());
        }
        return run.check();
    }
    let x = input.borrowed().into_dense(run)?;
    for column in (0..x.n_columns()).filter(|&column| is_chosen(column)) {
        values.clear();
        values.extend((0..n_rows).map(|row| x.get(row, column)));
        visit(column, &mut values, 0);
        if chosen.is_some() {
            run.check()?;
        }
    }
    Ok(())
}

/// The different values, ascending, with their counts. Those that differ in the last bits are one.
fn count_values(values: &mut Vec<f64>, n_zeros: usize) -> Vec<(f64, usize)> {
    values.retain(|value| !value.is_nan());
    values.sort_unstable_by(f64::total_cmp);
    let alike = values.chunk_by(|a, b| b - a <= 4.0 * f64::EPSILON * a.abs());
    let mut counts: Vec<_> = alike.map(|alike| (alike[0], alike.len())).collect();
    let at = counts.partition_point(|&(value, _)| value < 0.0);
    match counts.get_mut(at) {
        Some((0.0, count)) => *count += n_zeros,
        _ if n_zeros > 0 => counts.insert(at, (0.0, n_zeros)),
        _ => {}
    }
    counts
}

/// The step of the grid that most rows lie on, or 0. A few stray values do not hide it.
fn step_of(counts: &[(f64, usize)]) -> f64 {
    let gap = |pair: &[(f64, usize)]| (pair[1].0 - pair[0].0, pair[0].1.min(pair[1].1));
    let mut gaps: Vec<_> = counts.windows(2).map(gap).collect();
    gaps.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (total, mut passed) = (gaps.iter().map(|gap| gap.1).sum::<usize>(), 0);
    let Some(&(median, _)) = gaps.iter().find(|gap| {
        passed += gap.1;
        2 * passed >= total
    }) else {
        return 0.0;
    };
    let is_step = |gap: f64| (gap - median).abs() <= STEP_TOLERANCE * median;
    gaps.retain(|gap| is_step(gap.0));
    let mut runs = counts.chunk_by(|a, b| is_step(b.0 - a.0));
    let is_grid = 2 * gaps.iter().map(|gap| gap.1).sum::<usize>() > total
        && runs.any(|run| run.len() >= LEAST_RUN && varies(run.iter().map(|value| value.1)));
    gaps.last().filter(|_| is_grid).map_or(0.0, |gap| gap.0)
}
