//! The clusters' centroids, and the spread of each cluster around its own, from coordinates.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Spread;
use crate::kernel::sums::add;
use crate::kernel::{Norm, dispatch, largest_magnitude};
use crate::metric::Coordinates;
use crate::run::{Run, blocks, rows_per_block};
use crate::scores::groups::Groups;
use crate::{Input, Points, Result, SparseRows, memory};

pub(super) fn of_dense(
    rows: &Coordinates,
    groups: &Groups,
    run: &Run,
) -> Result<(Input<'static>, Vec<Spread>)> {
    let (len, k, dims) = (rows.len(), groups.n_clusters(), rows.dims());
    // Each task has sums for all clusters, which must stay few beside its rows.
    let step = rows_per_block(dims).max(8 * k);
    let n_held = 2 + len.div_ceil(step).min(2 * run.n_threads());
    memory::require(8.0 * n_held as f64 * k as f64 * dims as f64, "the clusters' centroids")?;
    // Offsets from one member keep their precision far from the origin, and vanish for duplicates.
    let first_of = |cluster| groups.rows[groups.members(cluster).start];
    let mut centroids = rows.gather(&(0..k).map(first_of).collect::<Vec<_>>());
    run.phase("measuring to centroids", 2 * len);
    let sum_offsets = |values: &mut Vec<f64>, part: Range<usize>| {
        let mut sums = vec![0.0; k * dims];
        in_strips(rows, part, values, run, |strip, values| {
            dispatch!(_ => for (&cluster, row) in groups.of_row[strip].iter().zip(values.chunks_exact(dims)) {
                let Ok(cluster) = usize::try_from(cluster) else { continue };
                let offsets = row.iter().zip(&centroids[cluster * dims..]);
                for (sum, (value, origin)) in sums[cluster * dims..].iter_mut().zip(offsets) {
                    *sum += value - origin;
                }
            })
        })?;
        Ok(sums)
    };
    let merge = |all: &mut Vec<f64>, sums: Vec<f64>| add(all, &sums);
    let sums =
        run.try_reduce(blocks(len, step), vec![0.0; k * dims], Vec::new, sum_offsets, merge)?;
    for (at, (value, sum)) in centroids.iter_mut().zip(sums).enumerate() {
        *value += sum / groups.members(at / dims).len() as f64;
    }
    let measure = |values: &mut Vec<f64>, part: Range<usize>| {
        let mut spreads = vec![Spread::default(); k];
        in_strips(rows, part, values, run, |strip, values| {
            dispatch!(simd => for (&cluster, row) in groups.of_row[strip].iter().zip(values.chunks_exact(dims)) {
                let Ok(cluster) = usize::try_from(cluster) else { continue };
                spreads[cluster].add(squared_distance(simd, row, &centroids[cluster * dims..][..dims]));
            })
        })?;
        Ok(spreads)
    };
    let merge = |all: &mut Vec<Spread>, spreads: Vec<Spread>| {
        for (total, part) in all.iter_mut().zip(spreads) {
            total.squares += part.squares;
            total.distances += part.distances;
        }
    };
    let none = vec![Spread::default(); k];
    let spreads = run.try_reduce(blocks(len, step), none, Vec::new, measure, merge)?;
    Ok((Points::new(centroids, k, dims).into(), spreads))
}

/// Shows `visit` the coordinates of some rows, as many at a time as stay in the nearest cache.
fn in_strips(
    rows: &Coordinates,
    part: Range<usize>,
    values: &mut Vec<f64>,
    run: &Run,
    mut visit: impl FnMut(Range<usize>, &[f64]),
) -> Result<()> {
    let height = rows_per_block(64 * rows.dims());
    for (count, start) in part.clone().step_by(height).enumerate() {
        if count % 256 == 255 {
            run.check()?;
        }
        let strip = start..part.end.min(start + height);
        values.resize(strip.len() * rows.dims(), 0.0);
        rows.read(strip.clone(), values);
        visit(strip, values);
    }
    run.advance(part.len());
    Ok(())
}

#[inline(always)]
fn squared_distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (a, b) = (a.chunks_exact(S::f64s::LEN), b.chunks_exact(S::f64s::LEN));
    let rest = Norm::Squared.of(a.remainder().iter().zip(b.remainder()).map(|(a, b)| a - b));
    let mut total = S::f64s::splat(simd, 0.0);
    for (a, b) in a.zip(b) {
        let gap = S::f64s::from_slice(simd, a) - S::f64s::from_slice(simd, b);
        total = gap.mul_add(gap, total);
    }
    total.reduce_sum() + rest
}

/// What a cluster's rows store in one column.
#[derive(Clone, Copy, Default)]
struct Stored {
    count: usize,
    first: f64,
    offsets: f64,
    mean: f64,
}

/// The centroids are sparse too. With `to_unit`, each row is first scaled to length 1.
pub(super) fn of_sparse(
    x: &SparseRows,
    to_unit: bool,
    groups: &Groups,
    run: &Run,
) -> Result<(Input<'static>, Vec<Spread>)> {
    let (k, width) = (groups.n_clusters(), x.n_columns());
    let scratch = size_of::<Stored>() as f64 * width as f64 * run.n_threads().min(k) as f64;
    memory::require(scratch + 16.0 * x.values().len() as f64, "the clusters' centroids")?;
    run.phase("measuring to centroids", groups.rows.len());
    let (centroids, spreads) = run.try_reduce(
        0..k,
        (Vec::with_capacity(k), Vec::with_capacity(k)),
        || vec![Stored::default(); width],
        |columns, cluster| {
            sparse_centroid((x, to_unit), &groups.rows[groups.members(cluster)], columns, run)
        },
        |(centroids, spreads), (centroid, spread)| {
            centroids.push(centroid);
            spreads.push(spread);
        },
    )?;
    let n_stored = centroids.iter().map(Vec::len).sum();
    let copy = |cluster: usize, out: &mut Vec<(u32, f64)>| out.extend(&centroids[cluster]);
    Ok((SparseRows::collect((k, width), n_stored, copy, run)?.into(), spreads))
}

/// `columns` is blank before and after.
fn sparse_centroid(
    (x, to_unit): (&SparseRows, bool),
    rows: &[u32],
    columns: &mut [Stored],
    run: &Run,
) -> Result<(Vec<(u32, f64)>, Spread)> {
    let entries = |row: u32| {
        let length = if to_unit { length_of(x.row(row as usize).1) } else { 1.0 };
        x.entries(row as usize).map(move |(column, value)| (column as usize, value / length))
    };
    let (mut used, size, step) = (Vec::new(), rows.len(), 1 << 12);
    for part in rows.chunks(step) {
        run.check()?;
        for (at, value) in part.iter().flat_map(|&row| entries(row)) {
            let column = &mut columns[at];
            if column.count == 0 {
                column.first = value;
                used.push(at);
            }
            column.count += 1;
            column.offsets += value - column.first;
        }
    }
    used.sort_unstable();
    for &at in &used {
        let Stored { count, first, offsets, mean } = &mut columns[at];
        *mean = *first * (*count as f64 / size as f64) + *offsets / size as f64;
    }
    // A column that every row stores may lie far from zero, so it stays out of the subtraction.
    let if_absent = |column: &Stored| if column.count < size { column.mean.powi(2) } else { 0.0 };
    let of_empty_row: f64 = used.iter().map(|&at| if_absent(&columns[at])).sum();
    let mut spread = Spread::default();
    for part in rows.chunks(step) {
        run.check()?;
        for &row in part {
            let (mut stored, mut absent) = (0.0, of_empty_row);
            for (at, value) in entries(row) {
                stored += (value - columns[at].mean).powi(2);
                absent -= if_absent(&columns[at]);
            }
            spread.add(stored + absent.max(0.0));
        }
        run.advance(part.len());
    }
    let means = used.into_iter().map(|at| (at as u32, std::mem::take(&mut columns[at]).mean));
    Ok((means.filter(|&(_, mean)| mean != 0.0).collect(), spread))
}

fn length_of(values: &[f64]) -> f64 {
    let largest = largest_magnitude(values);
    largest * values.iter().map(|value| (value / largest).powi(2)).sum::<f64>().sqrt()
}
