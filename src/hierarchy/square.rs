//! Linkage on a whole square matrix, in O(n²) time.
//!
//! Columns are never written, which would miss the cache in every row. Merges go into a log, and a
//! row applies them to its own entries just before it is used. Rows are therefore independent, and
//! a round's merges and searches all run side by side. Only a matrix that fits the cache has its
//! columns written at once.

use super::method::with_method;
use super::schedule::{Clusters, Near, Pair, Schedule};
use super::{Join, LinkageMethod};
use crate::Result;
use crate::kernel::centers::prefetch;
use crate::kernel::first_least;
use crate::metric::{Dataset, Geometry, Space, all};
use crate::run::{Run, rows_per_block};

/// Up to this many rows a chain is faster than rounds, since it searches less.
const CHAIN_ROWS: usize = 1000;
/// Narrower rows are not worth compacting.
const LEAST_COMPACTED: usize = 64;
/// Up to this many columns, writing two of them costs less than the log does.
const MOST_WRITTEN: usize = 256;
/// Rows that apply the log together, since each alone waits for its last division.
const ABREAST: usize = 4;
/// With more columns, rows have left the cache before they are used again.
const COLD: usize = 500;

/// Whether the rows are few enough. The dearer a distance, the more it saves to compute each once.
pub(super) fn suits(len: usize, cost: usize) -> bool {
    len <= (80 + 80 * cost).min(800 + 10 * cost).min(Dataset::MOST_TABULATED)
}

/// The matrix that [`join_all`] takes. `keys` is a space of the squared distances, if there is one.
pub(super) fn tabulate(
    dataset: &Dataset,
    (space, keys): (&dyn Space, Option<Geometry>),
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<f64>> {
    if let Some(keys) = keys.filter(|_| method.is_euclidean()) {
        return dataset.tabulate(&keys, run);
    }
    let mut values = dataset.tabulate(space, run)?;
    if method.is_euclidean() {
        run.for_each(values.chunks_mut(1 << 16), |part| part.iter_mut().for_each(|x| *x *= *x))?;
    }
    Ok(values)
}

/// `values` holds the distances of [`LinkageMethod::update`] among clusters of the given sizes.
pub(super) fn join_all(
    mut values: Vec<f64>,
    sizes: Vec<f64>,
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Join>> {
    let len = sizes.len();
    run.phase("merging", len - 1);
    values.iter_mut().step_by(len + 1).for_each(|own| *own = f64::INFINITY);
    let rows = values.chunks_exact_mut(len).map(|values| Row { values, n_applied: 0 }).collect();
    let (columns, ids, log) = (all(len), all(len), Vec::with_capacity(len));
    let mut square = Square {
        writes_columns: len <= MOST_WRITTEN,
        rows,
        columns: Columns { method, of: columns, ids, sizes, log },
    };
    let schedule = Schedule::new(&mut square, len, run);
    let in_rounds = method.is_reducible() && len > CHAIN_ROWS;
    let joins = if in_rounds { schedule.by_rounds() } else { schedule.one_by_one(method) }?;
    Ok(method.in_heights(joins))
}

/// A cluster's distances, with infinity for itself and for those that are gone.
#[derive(Default)]
struct Row<'v> {
    values: &'v mut [f64],
    /// How much of the log it has applied.
    n_applied: usize,
}

/// A merge in the log, by the columns and the sizes of its halves.
#[derive(Clone, Copy)]
struct Logged {
    columns: [u32; 2],
    sizes: [f64; 2],
    between: f64,
}

struct Columns {
    method: LinkageMethod,
    /// Each cluster's column, by name.
    of: Vec<u32>,
    /// Each column's cluster, and its size.
    ids: Vec<u32>,
    sizes: Vec<f64>,
    log: Vec<Logged>,
}

impl Columns {
    fn size(&self, id: u32) -> f64 {
        self.sizes[self.of[id as usize] as usize]
    }

    #[inline]
    fn catch_up(&self, id: u32, row: &mut Row) {
        let log = &self.log[std::mem::replace(&mut row.n_applied, self.log.len())..];
        if !log.is_empty() {
            self.apply(log, [(&mut *row.values, self.size(id))]);
        }
    }

    /// Brings rows up to date if they are a full set.
    fn catch_up_abreast(&self, rows: &mut [(&mut Row, u32)]) {
        let Ok(rows) = <&mut [_; ABREAST]>::try_from(rows) else { return };
        let common = rows.iter().map(|(row, _)| row.n_applied).fold(0, usize::max);
        let rows = rows.each_mut().map(|(row, id)| {
            let own = &self.log[std::mem::replace(&mut row.n_applied, self.log.len())..common];
            self.apply(own, [(&mut *row.values, self.size(*id))]);
            (&mut *row.values, self.size(*id))
        });
        self.apply(&self.log[common..], rows);
    }

    /// Applies merges to the rows of clusters of some sizes.
    fn apply<const N: usize>(&self, log: &[Logged], mut rows: [(&mut [f64], f64); N]) {
        // The log jumps about a row, which comes from memory far sooner in its own order.
        for (values, _) in
            rows.iter().filter(|(values, _)| values.len() > COLD && 32 * log.len() > values.len())
        {
            values.chunks(256).for_each(prefetch);
        }
        with_method!(self.method, method => for &Logged { columns: [a, b], sizes, between } in log {
            for (values, size) in &mut rows {
                let to_b = std::mem::replace(&mut values[b as usize], f64::INFINITY);
                let to_a = &mut values[a as usize];
                *to_a = method.to_union([*to_a, to_b], sizes, between, *size);
            }
        })
    }

    fn search(&self, id: u32, row: &mut Row) -> Near {
        self.catch_up(id, row);
        let (column, distance) = first_least(&row.values[..self.ids.len()]);
        Near { id: self.ids[column], distance }
    }

    fn unite(&self, &Pair { kept, absorbed, distance }: &Pair, union: &mut Row, other: &mut Row) {
        self.catch_up(kept, union);
        self.catch_up(absorbed, other);
        let (from_a, from_b) =
            ((&mut *union.values, self.size(kept)), (&*other.values, self.size(absorbed)));
        self.method.update(from_a, from_b, distance, &self.sizes);
    }
}

struct Square<'v> {
    /// By name. That of a cluster that is gone is empty.
    rows: Vec<Row<'v>>,
    columns: Columns,
    /// Whether merges write their columns, and leave the log empty.
    writes_columns: bool,
}

impl<'v> Square<'v> {
    /// Rows in a task.
    fn step(&self) -> usize {
        rows_per_block(4 * self.columns.ids.len())
    }

    fn take(&mut self, id: u32) -> Row<'v> {
        std::mem::take(&mut self.rows[id as usize])
    }

    /// Copies the row of a union into its column, and moves the last column into the freed one.
    fn write_columns(&mut self, &Pair { kept, absorbed, .. }: &Pair) {
        let (union, Self { rows, columns: Columns { of, ids, sizes, .. }, .. }) =
            (self.take(kept), self);
        let ([a, b], last) = ([kept, absorbed].map(|id| of[id as usize] as usize), ids.len() - 1);
        for (&id, &distance) in ids.iter().zip(&*union.values) {
            // The rows of both halves are empty.
            if let Some(values) = rows[id as usize].values.get_mut(..=last) {
                values[a] = distance;
                values[b] = values[last];
            }
        }
        union.values[b] = union.values[last];
        rows[kept as usize] = union;
        sizes[a] += sizes[b];
        of[ids[last] as usize] = b as u32;
        ids.swap_remove(b);
        sizes.swap_remove(b);
    }

    /// Removes the columns of clusters that are gone, which empties the log.
    fn compact(&mut self, run: &Run) -> Result<()> {
        let (step, Self { rows, columns, .. }) = (self.step(), self);
        let mut kept = all(columns.ids.len());
        kept.retain(|&column| !rows[columns.ids[column as usize] as usize].values.is_empty());
        fn keep<T: Copy>(values: &mut [T], kept: &[u32]) {
            kept.iter().enumerate().for_each(|(to, &from)| values[to] = values[from as usize]);
        }
        let living = rows.iter_mut().zip(0..).filter(|(row, _)| !row.values.is_empty());
        run.for_each(living.collect::<Vec<_>>().chunks_mut(step), |rows| {
            for rows in rows.chunks_mut(ABREAST) {
                columns.catch_up_abreast(rows);
                for (row, id) in rows {
                    columns.catch_up(*id, row);
                    keep(row.values, &kept);
                    row.values = &mut std::mem::take(&mut row.values)[..kept.len()];
                    row.n_applied = 0;
                }
            }
        })?;
        keep(&mut columns.ids, &kept);
        keep(&mut columns.sizes, &kept);
        columns.ids.truncate(kept.len());
        columns.sizes.truncate(kept.len());
        columns.ids.iter().zip(0..).for_each(|(&id, column)| columns.of[id as usize] = column);
        columns.log.clear();
        Ok(())
    }
}

impl Clusters for Square<'_> {
    fn search(&mut self, ids: &[u32], found: &mut [Near], run: &Run) -> Result<()> {
        if let ([id], [near]) = (ids, &mut *found) {
            *near = self.columns.search(*id, &mut self.rows[*id as usize]);
            return Ok(());
        }
        let mut taken: Vec<_> = ids.iter().map(|&id| (id, self.take(id))).collect();
        let step = self.step();
        run.for_each(taken.chunks_mut(step).zip(found.chunks_mut(step)), |(rows, found)| {
            for ((id, row), near) in rows.iter_mut().zip(found) {
                *near = self.columns.search(*id, row);
            }
        })?;
        taken.into_iter().for_each(|(id, row)| self.rows[id as usize] = row);
        Ok(())
    }

    fn merge(&mut self, pairs: &[Pair], run: &Run) -> Result<()> {
        if let [pair] = pairs {
            let mut other = self.take(pair.absorbed);
            self.columns.unite(pair, &mut self.rows[pair.kept as usize], &mut other);
            if self.writes_columns {
                self.write_columns(pair);
                return Ok(());
            }
        } else {
            let mut taken: Vec<_> = pairs
                .iter()
                .map(|pair| (pair, self.take(pair.kept), self.take(pair.absorbed)))
                .collect();
            run.for_each(taken.chunks_mut(self.step().div_ceil(2)), |pairs| {
                pairs
                    .iter_mut()
                    .for_each(|(pair, union, other)| self.columns.unite(pair, union, other));
            })?;
            taken.into_iter().for_each(|(pair, union, _)| self.rows[pair.kept as usize] = union);
        }
        let Columns { of, sizes, log, ids, .. } = &mut self.columns;
        for pair in pairs {
            let columns = [pair.kept, pair.absorbed].map(|id| of[id as usize]);
            let halves = columns.map(|column| sizes[column as usize]);
            log.push(Logged { columns, sizes: halves, between: pair.distance });
            sizes[columns[0] as usize] += halves[1];
        }
        if 5 * log.len() > 2 * ids.len() && ids.len() > LEAST_COMPACTED {
            self.compact(run)?;
        }
        Ok(())
    }
}
