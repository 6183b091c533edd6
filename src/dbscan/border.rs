//! The border rule, for training rows and new ones: the lowest label of a core row within reach.

use crate::Result;
use crate::neighbors::Index;
use crate::run::{Run, blocks};

/// The label of each position of the index's rows: the one that is `known`, or else by the rule.
/// `cores` has each point's label, noise unless it is core, and the lowest in each region.
pub(super) fn labels(
    index: &Index,
    limit: f64,
    cores: (&[i32], &[u32]),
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
