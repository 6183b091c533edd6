//! Sparse rows as k-means reads them: without unused columns, and at unit length on the sphere.

use std::ops::Range;

use super::centers::{Centers, Entry, merge};
use crate::kernel::centers::sum_lanes;
use crate::metric::unit_rows;
use crate::run::{Run, blocks};
use crate::{Result, SparseRows, bits, memory};

pub(super) struct Compact<'a> {
    /// Its columns are positions in `used`.
    pub(super) matrix: SparseRows<'a>,
    /// The input's columns in which a row or a centre has a value.
    used: Vec<u32>,
    /// The input's number of columns.
    pub(super) dims: usize,
    pub(super) is_spherical: bool,
}

impl<'a> Compact<'a> {
    /// Takes checked, canonical rows, and renumbers the columns of `centers` along with theirs.
    pub(super) fn new(
        x: SparseRows<'a>,
        centers: &mut Centers,
        is_spherical: bool,
        run: &Run,
    ) -> Result<Self> {
        let dims = x.n_columns();
        memory::require(dims as f64 / 4.0 + 16.0 * x.values().len() as f64, "an index of X")?;
        let x = if is_spherical { unit_rows(&x, run)? } else { x };
        let mut marks = vec![0_u64; dims.div_ceil(64)];
        let columns = x.columns().iter().chain(centers.iter().flatten().map(|entry| &entry.0));
        columns.for_each(|&column| marks[column as usize / 64] |= 1 << (column % 64));
        run.check()?;
        let (mut used, mut before) = (Vec::new(), Vec::with_capacity(marks.len()));
        for (word, &marks) in marks.iter().enumerate() {
            before.push(used.len() as u32);
            used.extend(bits::ones(marks).map(|bit| (64 * word + bit) as u32));
        }
        if used.len() == dims {
            return Ok(Self { matrix: x, used, dims, is_spherical });
        }
        let rank = |&column: &u32| {
            let word = column as usize / 64;
            before[word] + (marks[word] & ((1 << (column % 64)) - 1)).count_ones()
        };
        centers.iter_mut().flatten().for_each(|entry| entry.0 = rank(&entry.0));
        let columns = x.columns().iter().map(rank).collect();
        Ok(Self { matrix: x.with_columns(columns, used.len()), used, dims, is_spherical })
    }

    pub(super) fn len(&self) -> usize {
        self.matrix.n_rows()
    }

    /// Whether the row is zero on the sphere, and so at cosine distance 1 from every centre.
    #[inline(always)]
    pub(super) fn lacks_direction(&self, row: usize) -> bool {
        self.is_spherical && self.matrix.span(row).is_empty()
    }

    #[inline(always)]
    pub(super) fn norm(&self, row: usize) -> f64 {
        self.matrix.row(row).1.iter().map(|value| value * value).sum()
    }

    pub(super) fn gather(&self, rows: impl Iterator<Item = usize>) -> Centers {
        rows.map(|row| self.matrix.entries(row).collect()).collect()
    }

    /// The rows in a task that compares them with `k` centres, and those tasks.
    pub(super) fn tasks(
        &self,
        k: usize,
    ) -> (usize, impl ExactSizeIterator<Item = Range<usize>> + Send) {
        let per_row = 1 + self.matrix.values().len() / self.len().max(1);
        let step = ((1 << 21) / (per_row * (k + 64))).max(1);
        (step, blocks(self.len(), step))
    }

    /// [`squared_distance`](crate::kernel::centers::squared_distance) with the zeros written out,
    /// bit for bit.
    pub(super) fn dense_distance(&self, row: &[Entry], center: &[Entry]) -> f64 {
        let (mut lanes, mut rest) = ([0.0; 8], [0.0; 8]);
        merge(row, center, |column, x, y| {
            let column = self.used[column as usize] as usize;
            let sums = if column < self.dims / 8 * 8 { &mut lanes } else { &mut rest };
            sums[column % 8] += (x - y) * (x - y);
        });
        rest.iter().fold(sum_lanes(lanes), |total, term| total + term)
    }

    /// The centres in the input's columns, row-major.
    pub(super) fn to_dense(&self, centers: &Centers, run: &Run) -> Result<Vec<f64>> {
        require_dense(centers.len(), self.dims)?;
        let mut values = vec![0.0; centers.len() * self.dims];
        run.for_each(values.chunks_exact_mut(self.dims).zip(centers), |(out, center)| {
            center.iter().for_each(|&(at, value)| out[self.used[at as usize] as usize] = value);
        })?;
        Ok(values)
    }
}

pub(in crate::kmeans) fn require_dense(k: usize, dims: usize) -> Result<()> {
    memory::require(8.0 * k as f64 * dims as f64, "holding the centres")
}
