//! Sorting the edges of a spanning tree, and turning them into a dendrogram, both on threads.
//!
//! Where near rows have near positions, most edges lie within one *block* of positions. Each block
//! merges its own edges in order. A cluster that meets an edge to another block is *frozen*, as is
//! any that later meets a frozen one, and one thread then merges the frozen clusters. The outcome is
//! that of [`Dendrogram::from_edges`].

use super::dendrogram::{Set, merge_sets, root};
use super::{Dendrogram, Edge, Merge};
use crate::error::ensure_unchanged;
use crate::rng::Rng;
use crate::run::{Groups, Run, blocks, split_by_lengths};
use crate::{Result, memory};

/// Fewer edges stay in the cache, and are done sooner on one thread.
const FEW: usize = 1 << 15;
/// The tasks of each pass.
const WAYS: usize = 128;
/// The most blocks of positions. More keep more threads busy, but freeze more clusters.
const BLOCKS: usize = 128;
const BUCKETS: usize = 512;

/// Sorts by length: into buckets of like lengths, and then each bucket on its own. Ties end in an
/// order that depends on the given one alone.
pub(crate) fn sorted(mut edges: Vec<Edge>, run: &Run) -> Result<Vec<Edge>> {
    let order = |edge: &Edge| edge.length.abs().to_bits();
    if edges.len() < FEW {
        edges.sort_unstable_by_key(order);
        return Ok(edges);
    }
    memory::require(16.0 * edges.len() as f64, "sorting edges")?;
    let mut rng = Rng::new(0);
    let sample = rng.spread(edges.len(), 256).map(|at| order(&edges[at]));
    let sample: Vec<u64> = sample.filter(|&bits| bits > 0).collect();
    let (low, high) = (sample.iter().min().unwrap_or(&0), sample.iter().max().unwrap_or(&0));
    let shift = ((high - low) / BUCKETS as u64 + 1).ilog2() + 1;
    let bucket =
        |edge: &Edge| (order(edge).saturating_sub(*low) >> shift).min(BUCKETS as u64 - 1) as usize;
    let dealt = run.map(edges.chunks(edges.len().div_ceil(WAYS)), |edges| {
        Groups::new(BUCKETS, || edges.iter().map(|edge| (bucket(edge) as u32, *edge)))
    })?;
    let size = |bucket| dealt.iter().map(|part| part.of(bucket).len()).sum();
    let sizes: Vec<usize> = (0..BUCKETS).map(size).collect();
    run.for_each(split_by_lengths(&mut edges, &sizes).enumerate(), |(bucket, edges)| {
        // The next bits part a bucket into runs of about one edge.
        let n_bits = (edges.len() + 1).ilog2().min(shift).min(16);
        let first = low + ((bucket as u64) << shift);
        let run_of = |edge: &Edge| {
            (order(edge).saturating_sub(first) >> (shift - n_bits)).min((1 << n_bits) - 1) as u32
        };
        let own = || dealt.iter().flat_map(|part| part.of(bucket));
        let Groups { values, starts } =
            Groups::new(1 << n_bits, || own().map(|edge| (run_of(edge), *edge)));
        edges.copy_from_slice(&values);
        for run in starts.windows(2).filter(|run| run[1] > run[0] + 1) {
            edges[run[0]..run[1]].sort_unstable_by_key(order);
        }
    })?;
    Ok(edges)
}

/// An edge as a block sees it: its rank, and its ends there, which are equal if it leaves.
#[derive(Clone, Copy, Default)]
struct Event {
    rank: u32,
    ends: [u32; 2],
}

/// The children and size of a merge; or, with size 0, the block's frozen clusters at its ends.
type Outcome = ([u32; 2], u32);

/// [`Dendrogram::from_edges`] for edges between positions. `rows` has the row at each position.
pub(super) fn dendrogram(rows: &[u32], edges: &[Edge], run: &Run) -> Result<Dendrogram> {
    let len = rows.len();
    ensure_unchanged(edges.len() + 1 == len)?;
    if len < FEW {
        let by_row =
            |&Edge { a, b, length }| Edge { a: rows[a as usize], b: rows[b as usize], length };
        return Dendrogram::from_edges(len, &edges.iter().map(by_row).collect::<Vec<_>>(), run);
    }
    memory::require(72.0 * len as f64, "a dendrogram")?;
    let shift = len.div_ceil(BLOCKS).next_power_of_two().ilog2().max(12);
    let (n_blocks, step) = (len.div_ceil(1 << shift), len.div_ceil(WAYS).max(1 << 12));
    let block_of = |position: u32| (position >> shift) as usize;
    let events = run.map(blocks(edges.len(), step), |ranks| {
        let seen = |rank: usize| {
            let (Edge { a, b, .. }, rank) = (edges[rank], rank as u32);
            let leaves = block_of(a) != block_of(b);
            let first = (a >> shift, Event { rank, ends: [a, if leaves { a } else { b }] });
            std::iter::once(first)
                .chain(leaves.then_some((b >> shift, Event { rank, ends: [b, b] })))
        };
        Groups::new(n_blocks, || ranks.clone().flat_map(seen))
    })?;
    let merged = run.map(rows.chunks(1 << shift).enumerate(), |(block, rows)| {
        merge_block(rows, len, events.iter().map(|part| part.of(block)), block << shift)
    })?;
    drop(events);
    let firsts = merged
        .iter()
        .scan(0, |next, block| Some(std::mem::replace(next, *next + block.frozen.len() as u32)));
    let firsts: Vec<u32> = firsts.collect();
    let mut merges = vec![Merge { left: 0, right: 0, height: 0.0, size: 0 }; edges.len()];
    let tasks = merges.chunks_mut(step).zip(edges.chunks(step)).enumerate();
    let waiting = run.map(tasks, |(task, (merges, edges))| {
        let mut next: Vec<usize> = merged.iter().map(|block| block.starts[task]).collect();
        let mut take = |block: usize| {
            next[block] += 1;
            merged[block].outcomes[next[block] - 1]
        };
        let mut waiting = Vec::new();
        for (rank, (merge, edge)) in (task * step..).zip(merges.iter_mut().zip(edges)) {
            let (a, b) = (block_of(edge.a), block_of(edge.b));
            let ([left, right], size) = take(a);
            *merge = Merge { left, right, height: edge.length, size };
            if size == 0 {
                let right = if a == b { right } else { take(b).0[0] };
                waiting.push((rank as u32, firsts[a] + left, firsts[b] + right));
            }
        }
        waiting
    })?;
    let frozen = merged.iter().flat_map(|block| &block.frozen).zip(0..);
    let mut sets: Vec<Set> =
        frozen.map(|(&(node, size), parent)| Set { parent, node, size }).collect();
    for waiting in waiting {
        run.check()?;
        for (rank, a, b) in waiting {
            let (a, b, merge) =
                (root(&mut sets, a), root(&mut sets, b), &mut merges[rank as usize]);
            ensure_unchanged(a != b)?;
            ([merge.left, merge.right], merge.size) =
                merge_sets(&mut sets, (a, b), len as u32 + rank);
        }
    }
    ensure_unchanged(
        merges.last().is_none_or(|all| all.size as usize == len && all.height >= 0.0),
    )?;
    Ok(Dendrogram::from_merges(merges))
}

struct Merged {
    /// One for each event, and where those of each part of the events start.
    outcomes: Vec<Outcome>,
    starts: Vec<usize>,
    /// The node and the size of each frozen cluster.
    frozen: Vec<(u32, u32)>,
}

fn merge_block<'a>(
    rows: &[u32],
    n_rows: usize,
    parts: impl Iterator<Item = &'a [Event]>,
    first: usize,
) -> Merged {
    // A frozen set has size 0, and its number among the frozen for a node.
    let mut sets: Vec<Set> =
        rows.iter().zip(0..).map(|(&node, parent)| Set { parent, node, size: 1 }).collect();
    let (mut outcomes, mut starts, mut frozen) =
        (Vec::with_capacity(rows.len() * 9 / 8), Vec::new(), Vec::new());
    for events in parts {
        starts.push(outcomes.len());
        for &Event { rank, ends } in events {
            let [a, b] = ends.map(|end| root(&mut sets, end - first as u32));
            if a != b && sets[a].size > 0 && sets[b].size > 0 {
                outcomes.push(merge_sets(&mut sets, (a, b), n_rows as u32 + rank));
                continue;
            }
            let freeze = |set: usize| {
                let Set { node, size, .. } = &mut sets[set];
                if *size > 0 {
                    frozen.push((*node, *size));
                    (*node, *size) = (frozen.len() as u32 - 1, 0);
                }
                *node
            };
            outcomes.push(([a, b].map(freeze), 0));
        }
    }
    Merged { outcomes, starts, frozen }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_give_the_dendrogram_of_one_thread() -> Result<()> {
        let (mut rng, run, len) = (Rng::new(1), &Run::current(), FEW + 9000);
        let rows: Vec<u32> = (0..len as u32).rev().collect();
        for (reach, n_lengths) in [(1, 1 << 30), (60, 50), (len, 3000)] {
            let edge = |b: usize| {
                let a = (b - 1 - rng.below(reach.min(b))) as u32;
                Edge { a, b: b as u32, length: rng.below(n_lengths) as f64 }
            };
            let edges = sorted((1..len).map(edge).collect(), run)?;
            assert!(edges.is_sorted_by_key(|edge| edge.length));
            let by_row =
                |&Edge { a, b, length }| Edge { a: rows[a as usize], b: rows[b as usize], length };
            let by_row: Vec<Edge> = edges.iter().map(by_row).collect();
            assert!(dendrogram(&rows, &edges, run)? == Dendrogram::from_edges(len, &by_row, run)?);
        }
        Ok(())
    }
}
