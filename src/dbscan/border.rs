//! The border rule, for training rows and new ones: the lowest label of a core row within reach.

use crate::Result;
use crate::neighbors::{Components, Index};
use crate::run::{Run, blocks};

/// The label of each position of the index's rows: the one that is `known`, or else by the rule.
/// `cores` has each point's label, which is noise unless it is core.
pub(super) fn labels(
    index: &Index,
    limit: f64,
    cores: &Components,
    known: impl Fn(usize) -> Option<i32> + Sync,
    run: &Run,
) -> Result<Vec<i32>> {
    let (len, size) = (index.row_ids().len(), index.task_size());
    let mut labels = vec![0; len];
    run.phase("labelling rows", len);
    run.try_for_each(
        blocks(len, size).zip(labels.chunks_mut(size)),
        Vec::new,
        |open, (part, labels)| {
            open.clear();
            for (at, label) in part.clone().zip(labels.iter_mut()) {
                match known(at) {
                    Some(known) => *label = known,
                    None => open.push(at as u32),
                }
            }
            for (&at, found) in open.iter().zip(index.lowest_within(open, limit, cores, run)?) {
                labels[at as usize - part.start] = found as i32;
            }
            run.advance(part.len());
            Ok(())
        },
    )?;
    Ok(labels)
}

/// [`labels`] for the training rows, given the labels of the cores.
pub(super) fn of_training_rows(
    index: &Index,
    limit: f64,
    cores: Vec<i32>,
    is_settled: impl Fn(usize) -> bool + Sync,
    run: &Run,
) -> Result<Vec<i32>> {
    let cores =
        index.components(cores.into_iter().map(|label| label as u32).collect::<Vec<_>>(), run)?;
    let of_point = &cores.of_point[..];
    labels(index, limit, &cores, |at| is_settled(at).then_some(of_point[at] as i32), run)
}
