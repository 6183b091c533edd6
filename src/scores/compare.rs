//! How far two clusterings of the same rows agree.
//!
//! Everything follows from the contingency table, of which only the cells that hold rows are kept,
//! so memory is linear however many clusters there are. The adjusted Rand index (Hubert and Arabie,
//! 1985) is computed in integers.

use super::information::{adjusted, normalized};
use super::matching::best_matching;
use crate::data::dense::MAX_ROWS;
use crate::error::ensure;
use crate::run::Run;
use crate::{NOISE, Result, memory};

/// Rows in a task.
const BLOCK: usize = 1 << 16;
/// The most cells that a task counts in place. Larger tables come from sorting the rows.
const MOST_DENSE_CELLS: u64 = 1 << 16;

/// The result of [`compare`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The adjusted Rand index: 1 for the same partition, and about 0 for unrelated ones.
    pub ari: f64,
    /// The mutual information over the mean of the two entropies, from 0 to 1.
    pub nmi: f64,
    /// The same, adjusted for chance: about 0 for unrelated partitions of any number of clusters.
    pub ami: f64,
    /// How many rows have each pair of labels.
    pub table: Contingency,
    /// For each cluster of `a` in the order of their labels, noise left out, the label of its
    /// partner in `b`, or [`NOISE`]. No one-to-one matching puts more rows in matched pairs.
    pub matching: Vec<i32>,
}

/// A contingency table without its empty cells.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contingency {
    /// The distinct labels of `a`, ascending.
    pub labels_a: Vec<i32>,
    /// The distinct labels of `b`, ascending.
    pub labels_b: Vec<i32>,
    /// The cells that hold rows, ordered by `a` and then by `b`.
    pub cells: Vec<Overlap>,
}

/// One cell of a [`Contingency`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Overlap {
    /// An index into [`Contingency::labels_a`].
    pub a: u32,
    /// An index into [`Contingency::labels_b`].
    pub b: u32,
    /// The number of rows that have both labels.
    pub count: u32,
}

/// Compares two clusterings of the same rows. Labels are any integers.
///
/// The scores are scikit-learn's, so they count [`NOISE`] as one more cluster. The matching leaves
/// it out.
///
/// ```
/// let found = fast_cluster::compare(&[0, 0, 1, 1, 2], &[7, 7, 3, 3, 3])?;
/// assert_eq!(found.matching, [7, 3, -1]);
/// assert!((found.ari - 6.0 / 11.0).abs() < 1e-12);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn compare(a: &[i32], b: &[i32]) -> Result<Comparison> {
    let (run, n_rows, found) = (&Run::current(), a.len(), b.len());
    ensure!(
        found == n_rows,
        "a has {n_rows} labels, but b has {found}: they must label the same rows"
    );
    ensure!(n_rows > 0, "a and b have no labels, but at least one is needed");
    ensure!(n_rows <= MAX_ROWS, "a has {n_rows} labels, but the limit is {MAX_ROWS}");
    let table = Contingency::of(a, b, run)?;
    let (sizes_a, sizes_b) = table.sizes();
    let is_same = table.cells.len() == sizes_a.len() && sizes_a.len() == sizes_b.len();
    let (ari, nmi, ami) = if is_same {
        (1.0, 1.0, 1.0)
    } else if sizes_a.len() == 1 || sizes_b.len() == 1 {
        (0.0, 0.0, 0.0)
    } else {
        (
            adjusted_rand(&table.cells, &sizes_a, &sizes_b),
            normalized(&table.cells, &sizes_a, &sizes_b),
            adjusted(&table.cells, &sizes_a, &sizes_b, run)?,
        )
    };
    Ok(Comparison { ari, nmi, ami, matching: table.matching(run)?, table })
}

fn adjusted_rand(cells: &[Overlap], sizes_a: &[u32], sizes_b: &[u32]) -> f64 {
    let pairs = |size: u32| i128::from(size) * (i128::from(size) - 1) / 2;
    let both: i128 = cells.iter().map(|cell| pairs(cell.count)).sum();
    let [in_a, in_b] =
        [sizes_a, sizes_b].map(|sizes| sizes.iter().copied().map(pairs).sum::<i128>());
    let all = pairs(sizes_a.iter().sum());
    (2 * (both * all - in_a * in_b)) as f64 / ((in_a + in_b) * all - 2 * in_a * in_b) as f64
}

/// The least label, and the number of integers from it to the greatest.
pub(super) fn label_range(labels: &[i32]) -> (i32, u64) {
    let ends = |(low, high): (i32, i32), &label: &i32| (low.min(label), high.max(label));
    let (low, high) = labels.iter().fold((i32::MAX, i32::MIN), ends);
    (low, (i64::from(high) - i64::from(low) + 1).max(0) as u64)
}

impl Contingency {
    /// Of equally many labels.
    pub(super) fn of(a: &[i32], b: &[i32], run: &Run) -> Result<Self> {
        run.phase("counting pairs of labels", 0);
        let is_long = a.len() > BLOCK;
        let (range_a, range_b) = run.join(is_long, || Ok(label_range(a)), || Ok(label_range(b)))?;
        let n_cells = range_a.1.saturating_mul(range_b.1);
        let counts = if n_cells <= MOST_DENSE_CELLS.min(8 * a.len() as u64) {
            count_in_place((a, range_a), (b, range_b), run)?
        } else {
            count_by_sorting(a, b, run)?
        };
        let mut labels_b: Vec<i32> = counts.iter().map(|&(_, b, _)| b).collect();
        run.sort_by(&mut labels_b, Ord::cmp)?;
        labels_b.dedup();
        let (mut labels_a, mut cells) = (Vec::new(), Vec::with_capacity(counts.len()));
        for part in counts.chunks(BLOCK) {
            run.check()?;
            for &(a, b, count) in part {
                if labels_a.last() != Some(&a) {
                    labels_a.push(a);
                }
                let b = labels_b.partition_point(|&label| label < b) as u32;
                cells.push(Overlap { a: labels_a.len() as u32 - 1, b, count });
            }
        }
        Ok(Self { labels_a, labels_b, cells })
    }

    /// The number of rows with each label of `a`, and of `b`.
    pub(super) fn sizes(&self) -> (Vec<u32>, Vec<u32>) {
        let (mut of_a, mut of_b) = (vec![0; self.labels_a.len()], vec![0; self.labels_b.len()]);
        for cell in &self.cells {
            of_a[cell.a as usize] += cell.count;
            of_b[cell.b as usize] += cell.count;
        }
        (of_a, of_b)
    }

    /// The cells in which neither label is noise.
    pub(super) fn between_clusters(&self) -> impl Iterator<Item = Overlap> {
        self.cells.iter().copied().filter(|cell| {
            self.labels_a[cell.a as usize] != NOISE && self.labels_b[cell.b as usize] != NOISE
        })
    }

    fn matching(&self, run: &Run) -> Result<Vec<i32>> {
        let edges: Vec<Overlap> = self.between_clusters().collect();
        let partners = best_matching(&edges, self.labels_a.len(), self.labels_b.len(), run)?;
        let of_clusters = self.labels_a.iter().zip(partners).filter(|(label, _)| **label != NOISE);
        Ok(of_clusters.map(|(_, b)| b.map_or(NOISE, |b| self.labels_b[b as usize])).collect())
    }
}

/// Some labels with their [`label_range`].
type Ranged<'a> = (&'a [i32], (i32, u64));

/// Each pair of labels that occurs, ascending, and its number of rows.
fn count_in_place(
    (a, (low_a, height)): Ranged,
    (b, (low_b, width)): Ranged,
    run: &Run,
) -> Result<Vec<(i32, i32, u32)>> {
    let (n_cells, width) = ((height * width) as usize, width as usize);
    let count = |(a, b): (&[i32], &[i32])| {
        let mut counts = vec![0u32; n_cells];
        for (a, b) in a.iter().zip(b) {
            // Only another thread's write can put a label out of range.
            let cell =
                (a.abs_diff(low_a) as usize * width).wrapping_add(b.abs_diff(low_b) as usize);
            counts[cell.min(n_cells - 1)] += 1;
        }
        counts
    };
    let add = |totals: &mut Vec<u32>, counts: Vec<u32>| {
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    };
    let totals = run.reduce(a.chunks(BLOCK).zip(b.chunks(BLOCK)), vec![0; n_cells], count, add)?;
    let filled = totals.into_iter().enumerate().filter(|&(_, count)| count > 0);
    Ok(filled
        .map(|(cell, count)| (low_a + (cell / width) as i32, low_b + (cell % width) as i32, count))
        .collect())
}

fn count_by_sorting(a: &[i32], b: &[i32], run: &Run) -> Result<Vec<(i32, i32, u32)>> {
    memory::require(128.0 * a.len() as f64, "the contingency table")?;
    let key = |(&a, &b): (&i32, &i32)| i64::from(a) << 32 | i64::from(b.abs_diff(i32::MIN));
    let mut keys: Vec<i64> = a.iter().zip(b).map(key).collect();
    run.sort_by(&mut keys, Ord::cmp)?;
    let cell =
        |equal: &[i64]| ((equal[0] >> 32) as i32, equal[0] as i32 ^ i32::MIN, equal.len() as u32);
    Ok(keys.chunk_by(PartialEq::eq).map(cell).collect())
}
