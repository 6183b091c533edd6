//! The clusters' centroids, and each position's squared distance to its own, from coordinates.

use std::ops::Range;

use crate::kernel::sums::{add, sum_of_squares};
use crate::kernel::{dispatch, largest_magnitude};
use crate::metric::Coordinates;
use crate::run::{Run, blocks, rows_per_block, split_by_lengths};
use crate::scores::groups::Groups;
use crate::{Input, Points, Result, SparseRows, memory};

/// How many rows ahead memory is asked for, since a cluster's rows lie scattered.
const AHEAD: usize = 16;

pub(super) fn of_dense(
    rows: &Coordinates,
    groups: &Groups,
    run: &Run,
) -> Result<(Input<'static>, Vec<f64>)> {
    let (len, k, dims) = (groups.rows.len(), groups.n_clusters(), rows.dims());
    memory::require(16.0 * k as f64 * dims as f64, "the clusters' centroids")?;
    // Offsets from one member keep their precision far from the origin, and vanish for duplicates.
    let firsts: Vec<u32> =
        (0..k).map(|cluster| groups.rows[groups.members(cluster).start]).collect();
    let (mut centroids, step) = (rows.gather(&firsts), rows_per_block(dims));
    run.phase("measuring to centroids", 2 * len);
    let sum_offsets = |part: Range<usize>| {
        let first = groups.clusters[part.start] as usize;
        let mut sums = vec![0.0; (groups.clusters[part.end - 1] as usize + 1 - first) * dims];
        let mut offset = vec![0.0; dims];
        dispatch!(_ => for at in part.clone() {
            read_offset(rows, groups, at, &centroids, &mut offset);
            add(&mut sums[(groups.clusters[at] as usize - first) * dims..], &offset);
        });
        run.advance(part.len());
        (first, sums)
    };
    let merge = |all: &mut Vec<f64>, (first, sums): (usize, Vec<f64>)| {
        add(&mut all[first * dims..], &sums);
    };
    let sums = run.reduce(blocks(len, step), vec![0.0; k * dims], sum_offsets, merge)?;
    for (at, (value, sum)) in centroids.iter_mut().zip(sums).enumerate() {
        *value += sum / groups.members(at / dims).len() as f64;
    }
    let mut squares = vec![0.0; len];
    run.for_each(squares.chunks_mut(step).zip(blocks(len, step)), |(squares, part)| {
        let mut offset = vec![0.0; dims];
        dispatch!(simd => for (square, at) in squares.iter_mut().zip(part) {
            read_offset(rows, groups, at, &centroids, &mut offset);
            *square = sum_of_squares(simd, &offset);
        });
        run.advance(squares.len());
    })?;
    Ok((Points::new(centroids, k, dims).into(), squares))
}

/// The row at a position, less its cluster's entry in `origins`.
#[inline(always)]
fn read_offset(rows: &Coordinates, groups: &Groups, at: usize, origins: &[f64], out: &mut [f64]) {
    if let Some(&later) = groups.rows.get(at + AHEAD) {
        rows.prefetch(later as usize);
    }
    let (row, origin) = (groups.rows[at] as usize, groups.clusters[at] as usize * out.len());
    rows.read_inline(row..row + 1, out);
    out.iter_mut().zip(&origins[origin..]).for_each(|(value, origin)| *value -= origin);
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
) -> Result<(Input<'static>, Vec<f64>)> {
    let (k, width) = (groups.n_clusters(), x.n_columns());
    let scratch = size_of::<Stored>() as f64 * width as f64 * run.n_threads().min(k) as f64;
    memory::require(scratch + 16.0 * x.values().len() as f64, "the clusters' centroids")?;
    let sizes: Vec<usize> = (0..k).map(|cluster| groups.members(cluster).len()).collect();
    let mut squares = vec![0.0; groups.rows.len()];
    run.phase("measuring to centroids", squares.len());
    let centroids = run.try_reduce(
        split_by_lengths(&mut squares, &sizes).enumerate(),
        Vec::with_capacity(k),
        || vec![Stored::default(); width],
        |columns, (cluster, squares)| {
            let rows = &groups.rows[groups.members(cluster)];
            sparse_centroid((x, to_unit), rows, columns, squares, run)
        },
        Vec::push,
    )?;
    let n_stored = centroids.iter().map(Vec::len).sum();
    let copy = |cluster: usize, out: &mut Vec<(u32, f64)>| out.extend(&centroids[cluster]);
    Ok((SparseRows::collect((k, width), n_stored, copy, run)?.into(), squares))
}

/// Also fills `squares`. `columns` is blank before and after.
fn sparse_centroid(
    (x, to_unit): (&SparseRows, bool),
    rows: &[u32],
    columns: &mut [Stored],
    squares: &mut [f64],
    run: &Run,
) -> Result<Vec<(u32, f64)>> {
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
    for (part, squares) in rows.chunks(step).zip(squares.chunks_mut(step)) {
        run.check()?;
        for (&row, square) in part.iter().zip(squares) {
            let (mut stored, mut absent) = (0.0, of_empty_row);
            for (at, value) in entries(row) {
                stored += (value - columns[at].mean).powi(2);
                absent -= if_absent(&columns[at]);
            }
            *square = stored + absent.max(0.0);
        }
        run.advance(part.len());
    }
    let means = used.into_iter().map(|at| (at as u32, std::mem::take(&mut columns[at]).mean));
    Ok(means.filter(|&(_, mean)| mean != 0.0).collect())
}

fn length_of(values: &[f64]) -> f64 {
    let largest = largest_magnitude(values);
    largest * values.iter().map(|value| (value / largest).powi(2)).sum::<f64>().sqrt()
}
