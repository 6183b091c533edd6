//! Growing the tree of monothetic questions.
//!
//! A cluster is split on the column that is most associated with the others. Without a limit on
//! the number of clusters a whole level is split at once. With one, the strongest split goes
//! first, ties to the cluster with the lowest row.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::association::{Association, Choice};
use super::bit_rows::BitRows;
use super::{Branch, MonotheticOptions, Question};
use crate::Result;
use crate::run::Run;

/// A cluster that has not been split.
struct Leaf {
    rows: BitRows,
    depth: usize,
    /// The question and the answer that lead here.
    origin: Option<(usize, usize)>,
}

/// Leaves that can be split, the next one last. Strengths order as their bits do.
type Queue = BTreeMap<(u64, Reverse<u32>), (Leaf, Choice)>;

/// The labels and the questions.
pub(super) fn grow(
    rows: BitRows,
    k: Option<usize>,
    &MonotheticOptions { max_depth, criterion }: &MonotheticOptions,
    run: &Run,
) -> Result<(Vec<i32>, Vec<Question>)> {
    let n_rows = rows.len();
    let (most, max_depth) = (k.unwrap_or(n_rows) - 1, max_depth.unwrap_or(usize::MAX));
    run.phase("splitting", k.unwrap_or(0));
    let (mut questions, mut queue) = (Vec::<Question>::new(), Queue::new());
    // Until they are numbered, clusters go by their first row.
    let mut labels = vec![0; n_rows];
    let mut close = |leaf: Leaf, questions: &mut [Question]| {
        let rows = leaf.rows.rows;
        rows.iter().for_each(|&row| labels[row as usize] = rows[0] as i32);
        if let Some((question, answer)) = leaf.origin {
            questions[question].branches[answer] = Branch::Cluster(rows[0]);
        }
    };
    let mut fresh = vec![Leaf { rows, depth: 0, origin: None }];
    while !fresh.is_empty() {
        let choose = |leaf: &Leaf| match leaf.depth < max_depth && questions.len() < most {
            true => criterion.choose(&leaf.rows, run),
            false => Ok(None),
        };
        let choices =
            in_batches(fresh, |leaf| leaf.rows.len(), |leaf| Ok((choose(&leaf)?, leaf)), run)?;
        let mut due = Vec::new();
        for (choice, leaf) in choices {
            match choice {
                None => close(leaf, &mut questions),
                Some(choice) if k.is_none() => due.push((leaf, choice)),
                Some(choice) => {
                    queue.insert(
                        (choice.strength.to_bits(), Reverse(leaf.rows.rows[0])),
                        (leaf, choice),
                    );
                }
            }
        }
        if questions.len() < most {
            due.extend(take_strongest(&mut queue, criterion));
        }
        let first = questions.len();
        for (leaf, choice) in &due {
            if let Some((question, answer)) = leaf.origin {
                questions[question].branches[answer] = Branch::Question(questions.len() as u32);
            }
            questions.push(Question { column: choice.column, branches: [Branch::Cluster(0); 2] });
        }
        run.advance(due.len());
        let split = |(question, (leaf, choice)): (usize, (Leaf, Choice))| {
            let [zeros, ones] = leaf.rows.split(choice.column, choice.n_ones);
            let part = |rows, answer| Leaf {
                rows,
                depth: leaf.depth + 1,
                origin: Some((question, answer)),
            };
            Ok([part(zeros, 0), part(ones, 1)])
        };
        let due = (first..).zip(due).collect();
        fresh = in_batches(due, |(_, (leaf, _))| leaf.rows.len(), split, run)?.into_flattened();
    }
    queue.into_values().for_each(|(leaf, _)| close(leaf, &mut questions));
    number(&mut labels, &mut questions);
    Ok((labels, questions))
}

fn take_strongest(queue: &mut Queue, criterion: Association) -> Option<(Leaf, Choice)> {
    let mut best = *queue.last_key_value()?.0;
    let (mut level, tied) = (best.0, criterion.tied_with(f64::from_bits(best.0)).to_bits());
    // Only the last entry of each distinct strength can have the lowest row.
    while let Some((&key, _)) = queue.range(..(level, Reverse(u32::MAX))).next_back()
        && key.0 >= tied
    {
        level = key.0;
        best = std::cmp::max_by_key(best, key, |key| key.1);
    }
    queue.remove(&best)
}

/// Each item's outcome, in order. Small clusters share a task.
fn in_batches<I: Send, O: Send>(
    items: Vec<I>,
    n_rows: impl Fn(&I) -> usize,
    body: impl Fn(I) -> Result<O> + Sync,
    run: &Run,
) -> Result<Vec<O>> {
    const ROWS_PER_TASK: usize = 2048;
    let outcomes = Vec::with_capacity(items.len());
    let (mut batches, mut load) = (vec![Vec::new()], 0);
    for item in items {
        if load >= ROWS_PER_TASK {
            batches.push(Vec::new());
            load = 0;
        }
        load += n_rows(&item);
        batches.last_mut().expect("there is a batch").push(item);
    }
    run.try_reduce(
        batches.into_iter(),
        outcomes,
        || (),
        |(), batch| batch.into_iter().map(&body).collect::<Result<Vec<O>>>(),
        |all, some| all.extend(some),
    )
}

/// Renames clusters from their first rows to consecutive numbers.
fn number(labels: &mut [i32], questions: &mut [Question]) {
    let mut n_clusters = 0;
    for row in 0..labels.len() {
        let first = labels[row] as usize;
        labels[row] = if first == row { n_clusters } else { labels[first] };
        n_clusters += i32::from(first == row);
    }
    for branch in questions.iter_mut().flat_map(|question| &mut question.branches) {
        if let Branch::Cluster(first) = branch {
            *first = labels[*first as usize] as u32;
        }
    }
}
