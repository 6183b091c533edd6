//! From sets of joined core rows to labels.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::graph::UnionFind;
use crate::run::{Run, blocks, split_by_lengths};
use crate::{NOISE, Result};

const STEP: usize = 1 << 15;

fn atomic_zeros(len: usize) -> Vec<AtomicU32> {
    vec![0; len].into_iter().map(AtomicU32::new).collect()
}

/// Labels the core members, numbering their sets by first row; the rest are noise. `ids` gives
/// each member's row. Also returns the number of sets.
pub(super) fn number(
    forest: &UnionFind,
    is_core: impl Fn(usize) -> bool + Sync,
    ids: &[u32],
    run: &Run,
) -> Result<(Vec<i32>, usize)> {
    let len = forest.len();
    // At each root: the complement of its first row, so that zero is neutral; then its label.
    let at_root = atomic_zeros(len);
    let mut labels = vec![0; len];
    let roots = run.map(labels.chunks_mut(STEP).zip(blocks(len, STEP)), |(labels, members)| {
        let mut roots = Vec::new();
        for (label, member) in labels.iter_mut().zip(members) {
            if !is_core(member) {
                *label = NOISE;
                continue;
            }
            let root = forest.find(member as u32);
            *label = root as i32;
            if root as usize == member {
                roots.push(root);
            }
            let earliness = !ids[member];
            if earliness > at_root[root as usize].load(Relaxed) {
                at_root[root as usize].fetch_max(earliness, Relaxed);
            }
        }
        roots
    })?;
    let first_row = |&root: &u32| (!at_root[root as usize].load(Relaxed), root);
    let mut roots: Vec<(u32, u32)> = roots.iter().flatten().map(first_row).collect();
    run.sort_by(&mut roots, Ord::cmp)?;
    for (label, &(_, root)) in (0..).zip(&roots) {
        at_root[root as usize].store(label, Relaxed);
    }
    run.for_each(labels.chunks_mut(STEP), |labels| {
        for label in labels.iter_mut().filter(|label| **label != NOISE) {
            *label = at_root[*label as usize].load(Relaxed) as i32;
        }
    })?;
    Ok((labels, roots.len()))
}

/// Puts labels and core flags from an index's order back into row order.
pub(super) fn to_row_order(
    ids: &[u32],
    labels: &[i32],
    is_core: impl Fn(usize) -> bool + Sync,
    run: &Run,
) -> Result<(Vec<i32>, Vec<bool>)> {
    // Scattering misses the cache, so both travel in one word.
    let words = atomic_zeros(ids.len());
    run.for_each(blocks(ids.len(), STEP), |positions| {
        for position in positions {
            let word =
                (labels[position].wrapping_add(1) as u32) << 1 | u32::from(is_core(position));
            words[ids[position] as usize].store(word, Relaxed);
        }
    })?;
    let mut labels: Vec<i32> = words.into_iter().map(|word| word.into_inner() as i32).collect();
    let mut flags = vec![false; ids.len()];
    run.for_each(labels.chunks_mut(STEP).zip(flags.chunks_mut(STEP)), |(labels, flags)| {
        for (label, flag) in labels.iter_mut().zip(flags) {
            (*label, *flag) = ((*label as u32 >> 1) as i32 - 1, *label & 1 == 1);
        }
    })?;
    Ok((labels, flags))
}

/// The core rows and their labels.
pub(super) fn core_rows(
    labels: &[i32],
    is_core: &[bool],
    run: &Run,
) -> Result<(Vec<u32>, Vec<i32>)> {
    let counts =
        run.map(is_core.chunks(STEP), |flags| flags.iter().filter(|&&flag| flag).count())?;
    let n_cores = counts.iter().sum();
    let (mut rows, mut core_labels) = (vec![0; n_cores], vec![0; n_cores]);
    let parts =
        split_by_lengths(&mut rows, &counts).zip(split_by_lengths(&mut core_labels, &counts));
    run.for_each(parts.zip(blocks(labels.len(), STEP)), |((rows, core_labels), part)| {
        let (mut row, mut next) = (part.start, 0);
        // Writing every row and stepping only past cores avoids a branch that cannot be predicted.
        while next < rows.len() {
            (rows[next], core_labels[next]) = (row as u32, labels[row]);
            next += usize::from(is_core[row]);
            row += 1;
        }
    })?;
    Ok((rows, core_labels))
}
