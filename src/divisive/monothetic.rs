//! Monothetic splitting (Williams and Lambert, 1959; Kaufman and Rousseeuw, 1990): a tree of
//! questions, each about one two-valued column.

use std::fmt::Debug;

use ndarray::ArrayView2;

use super::association::Association;
use super::bit_rows::{BitRows, check_present};
use super::questions::grow;
use crate::data::dense::check_k;
use crate::error::{ensure, invalid};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Result, memory};

/// The options of [`monothetic`].
#[derive(Debug, Clone, Default)]
pub struct MonotheticOptions {
    /// The most questions on the way to a cluster.
    pub max_depth: Option<usize>,
    /// The measure that chooses columns.
    pub criterion: Association,
}

/// Where an answer leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    /// To a later question.
    Question(u32),
    /// To a cluster.
    Cluster(u32),
}

/// One split of a [`MonotheticModel`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Question {
    /// The column that it asks about.
    pub column: usize,
    /// Where the column's first and second values lead.
    pub branches: [Branch; 2],
}

/// The result of [`monothetic`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Monothetic<T> {
    /// Each row's cluster. Clusters are numbered by their first row.
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
    /// What [`Self::rules`] and [`Self::predict`] need.
    pub model: MonotheticModel<T>,
}

impl<T: Copy + PartialEq + Debug + Sync> Monothetic<T> {
    /// See [`MonotheticModel::rules`].
    pub fn rules(&self) -> Result<Vec<Vec<(usize, T)>>> {
        self.model.rules()
    }

    /// See [`MonotheticModel::predict`].
    pub fn predict(&self, x: ArrayView2<T>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }
}

/// The questions of a [`Monothetic`] fit.
#[derive(Debug, Clone, PartialEq)]
pub struct MonotheticModel<T> {
    /// Each column's values in order of appearance; twice the same if it was constant.
    pub values: Vec<[T; 2]>,
    /// The root comes first. With none, there is one cluster.
    pub questions: Vec<Question>,
}

impl<T: Copy + PartialEq + Debug + Sync> MonotheticModel<T> {
    /// For each cluster, the `(column, value)` tests that lead to it from the root.
    pub fn rules(&self) -> Result<Vec<Vec<(usize, T)>>> {
        let mut pending = vec![(self.checked_root()?, Vec::new())];
        let mut rules = vec![Vec::new(); self.questions.len() + 1];
        while let Some((branch, tests)) = pending.pop() {
            match branch {
                Branch::Cluster(cluster) => rules[cluster as usize] = tests,
                Branch::Question(question) => {
                    let Question { column, branches } = self.questions[question as usize];
                    let extend = |value| [&tests[..], &[(column, value)]].concat();
                    pending.extend(branches.into_iter().zip(self.values[column].map(extend)));
                }
            }
        }
        Ok(rules)
    }

    /// Each new row's cluster. Columns that questions ask about must hold the values of the fit.
    pub fn predict(&self, x: ArrayView2<T>) -> Result<Vec<i32>> {
        let (run, root) = (&Run::current(), self.checked_root()?);
        let ((n_rows, found), width) = (x.dim(), self.values.len());
        ensure!(found == width, "X has {found} columns, but the model was fitted on {width}");
        let (x, step) = (x.as_standard_layout(), rows_per_block(width));
        let cells = x.as_slice().expect("the layout is standard");
        let mut asked: Vec<usize> = self.questions.iter().map(|question| question.column).collect();
        asked.sort_unstable();
        asked.dedup();
        let mut labels = vec![0; n_rows];
        run.try_for_each(
            blocks(n_rows, step).zip(labels.chunks_mut(step)),
            || (),
            |(), (rows, labels)| {
                for (row, label) in rows.zip(labels) {
                    let cells = &cells[row * width..][..width];
                    self.check_row(cells, &asked, row)?;
                    *label = self.follow(root, cells);
                }
                Ok(())
            },
        )?;
        Ok(labels)
    }

    fn check_row(&self, cells: &[T], asked: &[usize], row: usize) -> Result<()> {
        check_present(cells, row)?;
        for &column in asked {
            let (cell, [first, second]) = (cells[column], self.values[column]);
            ensure!(
                (cell == first) | (cell == second),
                "column {column} must hold {first:?} or {second:?}, as in the fit, but row {row} \
                 has {cell:?}"
            );
        }
        Ok(())
    }

    fn follow(&self, mut branch: Branch, cells: &[T]) -> i32 {
        loop {
            let Question { column, branches } = match branch {
                Branch::Cluster(cluster) => return cluster as i32,
                Branch::Question(question) => &self.questions[question as usize],
            };
            branch = branches[usize::from(cells[*column] != self.values[*column][0])];
        }
    }

    /// The root, if the questions form a tree.
    fn checked_root(&self) -> Result<Branch> {
        let count = self.questions.len();
        let (mut questions, mut clusters) = (vec![false; count], vec![false; count + 1]);
        for (own, question) in self.questions.iter().enumerate() {
            ensure!(question.column < self.values.len(), "the model asks about a missing column");
            for branch in question.branches {
                let is_reached = match branch {
                    Branch::Question(at) => {
                        questions.get_mut(at as usize).filter(|_| at as usize > own)
                    }
                    Branch::Cluster(at) => clusters.get_mut(at as usize),
                };
                *is_reached
                    .filter(|is_reached| !**is_reached)
                    .ok_or_else(|| invalid!("the model's questions do not form a tree"))? = true;
            }
        }
        Ok(if count == 0 { Branch::Cluster(0) } else { Branch::Question(0) })
    }
}

/// Splits rows of two-valued columns by one column at a time, into at most `k` clusters.
///
/// With no limit it goes on until each cluster's rows are identical. Cells may be of any type that
/// can be compared: booleans, numbers or strings. A level takes O(n d² / 64) time.
///
/// ```
/// use fast_cluster::{monothetic, ndarray::array};
///
/// let x = array![["fur", "legs"], ["fur", "legs"], ["scales", "fins"], ["scales", "legs"]];
/// let fit = monothetic(x.view(), Some(2), &Default::default())?;
/// assert_eq!(fit.labels, [0, 0, 1, 1]);
/// assert_eq!(fit.rules()?, [[(0, "fur")], [(0, "scales")]]);
/// assert_eq!(fit.predict(array![["fur", "fins"]].view())?, [0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn monothetic<T: Copy + PartialEq + Debug + Send + Sync>(
    x: ArrayView2<T>,
    k: Option<usize>,
    options: &MonotheticOptions,
) -> Result<Monothetic<T>> {
    let run = &Run::current();
    check_sizes(x.dim(), k)?;
    run.claim_headroom(x.nrows(), x.ncols())?;
    if !x.is_standard_layout() {
        memory::require(x.len() as f64 * size_of::<T>() as f64, "a row-major copy of X")?;
    }
    let x = x.as_standard_layout();
    let (rows, values) =
        BitRows::read(x.as_slice().expect("the layout is standard"), x.ncols(), run)?;
    let (labels, questions) = grow(rows, k, options, run)?;
    Ok(Monothetic {
        labels,
        n_clusters: questions.len() + 1,
        model: MonotheticModel { values, questions },
    })
}

fn check_sizes((n_rows, n_columns): (usize, usize), k: Option<usize>) -> Result<()> {
    ensure!(n_rows > 0, "X has no rows, but at least one is needed");
    ensure!(n_columns > 0, "X has no columns, but at least one is needed");
    ensure!(n_rows <= i32::MAX as usize, "X has {n_rows} rows, but the limit is {}", i32::MAX);
    check_k(k.unwrap_or(1), n_rows)
}
