//! Making room in a full tree.
//!
//! The classic rebuild merges everything that a larger threshold admits, which coarsens the dense
//! regions most and leaves much of the budget unused. This one merges only as many pairs within
//! leaves as it must, those that add the least squared error (Ward's cost), and raises the
//! threshold to admit them. It takes O(m B d) for m subclusters. Ties go to the left.

use std::hint::select_unpredictable;

use super::feature::{Criterion, Limit, Mass};
use super::nodes::{Node, Nodes};
use crate::Result;
use crate::kernel::dispatch;
use crate::run::{Run, blocks};

/// The coordinates of subclusters in a task: enough to repay waking a thread.
const TASK_WORK: usize = 1 << 13;

/// Two entries of a leaf.
struct Pair {
    leaf: u32,
    kept: u32,
    dropped: u32,
    joined: Mass,
    rate: f64,
    cost: f64,
}

/// The pairs considered for each merge. At 1 the merges are the cheapest, whatever that does to
/// the threshold; more keeps the threshold low, which suits rows that come sorted or drift.
const CANDIDATES_PER_MERGE: f64 = 1.2;

/// Brings the subclusters as near to `target` as one round of merges can, and returns the
/// threshold, from `least_threshold` up, that they obey. An error changes nothing.
pub(super) fn merge_neighbors(
    nodes: &mut Nodes,
    target: usize,
    criterion: Criterion,
    least_threshold: f64,
    run: &Run,
) -> Result<f64> {
    let per_task = (TASK_WORK / (nodes.dims * nodes.capacity.min(nodes.n_subclusters))).max(1);
    let mut pairs = run.try_reduce(
        blocks(nodes.leaves.len(), per_task),
        Vec::<Pair>::new(),
        Scratch::default,
        |scratch, leaves| {
            let mut pairs = Vec::new();
            for leaf in leaves {
                scratch.cheapest_pairs(&nodes.leaves[leaf], leaf as u32, &mut pairs, run)?;
            }
            Ok(pairs)
        },
        Extend::extend,
    )?;
    // A restored tree numbers its leaves anew, so ties go by their places.
    let mut places = vec![0_u32; nodes.leaves.len()];
    (0..).zip(nodes.leaf_ids()).for_each(|(place, leaf)| places[leaf as usize] = place);
    pairs.sort_by_key(|pair| (pair.cost.to_bits(), places[pair.leaf as usize]));

    let available = (pairs.len() as f64 / CANDIDATES_PER_MERGE).ceil() as usize;
    let n_merges = (nodes.n_subclusters - target).min(available);
    let candidates = pairs.iter().take((CANDIDATES_PER_MERGE * n_merges as f64) as usize);
    let mut sizes: Vec<_> = candidates.map(|pair| criterion.squared_size(pair.joined)).collect();
    sizes.sort_by(f64::total_cmp);
    let threshold = sizes[..n_merges].last().map_or(0.0, |size| size.sqrt()).max(least_threshold);

    let (limit, mut mean, mut gone) = (Limit::new(criterion, threshold), Vec::new(), Vec::new());
    for pair in pairs.iter().filter(|pair| limit.admits(pair.joined)).take(n_merges) {
        let leaf = &mut nodes.leaves[pair.leaf as usize];
        leaf.read_mean(pair.dropped as usize, &mut mean);
        leaf.means.pull(pair.kept as usize, &mean, pair.rate);
        leaf.masses[pair.kept as usize] = pair.joined;
        gone.push((pair.leaf as usize, pair.dropped as usize));
    }
    gone.sort_unstable();
    for &(leaf, entry) in gone.iter().rev() {
        nodes.leaves[leaf].means.swap_remove(entry);
        nodes.leaves[leaf].masses.swap_remove(entry);
    }
    nodes.n_subclusters -= gone.len();
    Ok(threshold)
}

#[derive(Default)]
struct Scratch {
    mean: Vec<f64>,
    gaps: Vec<f64>,
    lightness: Vec<f64>,
    /// Costs order as their bits do, and integer minima vectorise.
    costs: Vec<i64>,
    /// For each entry, the least cost so far, the first partner at that cost, and their squared distance.
    offers: (Vec<i64>, Vec<usize>, Vec<f64>),
    order: Vec<usize>,
}

impl Scratch {
    /// Adds disjoint pairs, each some entry with its cheapest partner, the cheapest first.
    fn cheapest_pairs(
        &mut self,
        leaf: &Node,
        id: u32,
        pairs: &mut Vec<Pair>,
        run: &Run,
    ) -> Result<()> {
        let Self { mean, gaps, lightness, costs, offers: (least, partners, squared_gaps), order } =
            self;
        let len = leaf.len();
        lightness.clear();
        lightness.extend(leaf.masses.iter().map(|mass| 1.0 / mass.weight));
        least.clear();
        least.resize(len, i64::MAX);
        costs.resize(len, 0);
        partners.resize(len, 0);
        squared_gaps.resize(len, 0.0);
        for entry in 1..len {
            if entry % 256 == 255 {
                run.check()?;
            }
            leaf.read_mean(entry, mean);
            dispatch!(simd => {
                // Each pair is measured once, and offered to both of its entries.
                leaf.means.distances(simd, mean, entry, gaps);
                let (own, costs, gaps) = (lightness[entry], &mut costs[..entry], &gaps[..entry]);
                let offers = least.iter_mut().zip(&mut *partners).zip(&mut *squared_gaps);
                let earlier = costs.iter_mut().zip(gaps).zip(&*lightness);
                for (((least, partner), squared_gap), ((cost, &gap), other)) in offers.zip(earlier) {
                    *cost = (gap / (own + other)).to_bits() as i64;
                    *partner = select_unpredictable(*cost < *least, entry, *partner);
                    *squared_gap = select_unpredictable(*cost < *least, gap, *squared_gap);
                    *least = (*cost).min(*least);
                }
                least[entry] = costs.iter().copied().fold(i64::MAX, i64::min);
                partners[entry] = costs.iter().position(|&cost| cost == least[entry]).unwrap_or(0);
                squared_gaps[entry] = gaps[partners[entry]];
            });
        }
        order.clear();
        order.extend((0..len).filter(|_| len > 1));
        order.sort_by_key(|&entry| least[entry]);
        let mut is_taken = vec![false; len];
        for &a in &*order {
            let (cost, b, squared_gap) = (least[a] as u64, partners[a], squared_gaps[a]);
            if is_taken[a] || is_taken[b] {
                continue;
            }
            (is_taken[a], is_taken[b]) = (true, true);
            // Moving the heavier mean loses the fewest digits.
            let (kept, dropped) = if lightness[b] < lightness[a] { (b, a) } else { (a, b) };
            let (joined, rate) = leaf.masses[kept].join(leaf.masses[dropped], squared_gap);
            let (kept, dropped, cost) = (kept as u32, dropped as u32, f64::from_bits(cost));
            pairs.push(Pair { leaf: id, kept, dropped, joined, rate, cost });
        }
        Ok(())
    }
}
