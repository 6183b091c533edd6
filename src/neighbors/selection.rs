//! The distance to the `k`th nearest row where `k` is large, by selection and without lists.
//!
//! Near rows have nearly the same answer, so each row guesses a narrow *bracket* around its own.
//! Rows below the bracket are only counted, whole nodes of a k-d tree at a time, and the few inside
//! it are ranked, as in Floyd and Rivest's selection (1975). A wrong guess shows in the counts, and
//! costs another try. Time is about O(k^(1 - 1/d)) a row in few dimensions, and memory O(n d).

use super::{KdTree, plan};
use crate::kernel::{BLOCK, Bounds, Norm, dispatch, first_least, mark_below};
use crate::metric::{Geometry, Space, all};
use crate::run::Run;
use crate::{Result, bits, memory};

/// Rows that are measured against all others as one tile.
const STRIP: usize = 32;
/// Far more than the share by which a key from inner products can be off.
const PRODUCT_ERROR: f64 = 1e-8;

/// Each row's key to its `k`th nearest other row, if selection is the faster way to it.
pub(crate) fn kth_keys(geometry: &Geometry, k: usize, run: &Run) -> Result<Option<Vec<f64>>> {
    match plan::selects(geometry, k) {
        None => Ok(None),
        Some(plan::Selecting::Tree) => on_tree(geometry, k, run).map(Some),
        Some(plan::Selecting::Tiles) => in_tiles(geometry, k, run).map(Some),
    }
}

/// Keeps the keys from `low` to `high` in `inside`, and returns how many are lower.
fn sift(keys: &[f64], (low, high): (f64, f64), inside: &mut Vec<(f64, u32)>) -> usize {
    let mut n_lower = 0;
    inside.clear();
    dispatch!(simd => for (keys, first) in keys.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
        let (mut lower, mut within) = ([0], [0]);
        n_lower += mark_below(simd, keys, low, &mut lower);
        mark_below(simd, keys, high.next_up(), &mut within);
        for at in bits::ones(within[0] & !lower[0]) {
            inside.push((keys[at], first + at as u32));
        }
    });
    n_lower
}

/// The key of some rank, or the highest if the input has changed and there are too few.
fn of_rank(keys: &mut [(f64, u32)], rank: usize) -> f64 {
    let Some(last) = keys.len().checked_sub(1) else { return 0.0 };
    keys.select_nth_unstable_by_key(rank.min(last), |key| key.0.to_bits()).1.0
}

fn on_tree(geometry: &Geometry, k: usize, run: &Run) -> Result<Vec<f64>> {
    run.phase("building a tree", 0);
    let tree = &KdTree::build(&geometry.rows, BLOCK, run)?;
    let mut found = vec![0.0; tree.len()];
    run.phase("finding neighbours", tree.len());
    let mut rest = &mut found[..];
    let tasks = tree.leaves.chunks((tree.leaves.len() / 256).clamp(1, 16)).map(|leaves| {
        let len = leaves.iter().map(|&leaf| tree.positions(leaf as usize).len()).sum();
        (leaves, rest.split_off_mut(..len).expect("a value for each position"))
    });
    let start = || Search { tree, norm: geometry.norm, k, scratch: Default::default() };
    run.try_for_each(tasks, start, |search, (leaves, mut found)| {
        run.advance(found.len());
        let (mut row, mut to_others) = (vec![0.0; tree.dims()], [0.0; BLOCK]);
        let (mut previous, mut margin) = (None, 0.1);
        for &leaf in leaves {
            let block = tree.block(tree.positions(leaf as usize));
            let own = found.split_off_mut(..block.width).expect("a value for each position");
            let most = search.upper_bound(leaf as usize);
            for lane in 0..if most > 0.0 { block.width } else { 0 } {
                block.read(lane, &mut row);
                if lane > 0 {
                    geometry.norm.fill(&row, block.slice(0..lane), &mut to_others, BLOCK);
                    previous = Some(own[first_least(&to_others[..lane]).0]);
                }
                let guess = previous.filter(|&guess| guess > 0.0).unwrap_or(most / 4.0).min(most);
                own[lane] = search.near(&row, guess, if lane > 0 { margin } else { 0.3 }, most);
                let error = (own[lane] / guess - 1.0).abs().min(0.5);
                margin = 0.9 * margin + 0.1 * (3.0 * error).max(0.005);
                if search.scratch.keys.len() * row.len() > 1 << 16 {
                    run.check()?;
                }
            }
        }
        Ok(())
    })?;
    let mut by_row = vec![0.0; found.len()];
    tree.ids.iter().zip(found).for_each(|(&row, key)| by_row[row as usize] = key);
    Ok(by_row)
}

struct Search<'a> {
    tree: &'a KdTree,
    norm: Norm,
    /// The rank that is wanted. The row itself has rank 0.
    k: usize,
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    stack: Vec<usize>,
    keys: Vec<f64>,
    inside: Vec<(f64, u32)>,
}

impl Search<'_> {
    /// The diagonal of the smallest node that holds a leaf and enough rows.
    fn upper_bound(&self, leaf: usize) -> f64 {
        let mut node = KdTree::ROOT;
        while let Some((left, right)) = self.tree.children(node) {
            let toward = if leaf < right { left } else { right };
            if self.tree.positions(toward).len() <= self.k {
                break;
            }
            node = toward;
        }
        self.norm.diagonal(self.tree.bounds(node))
    }

    /// A row's answer, which is at most `most`, and likely within the share `margin` of the guess.
    fn near(&mut self, row: &[f64], guess: f64, margin: f64, most: f64) -> f64 {
        let mut factor = 1.0 + margin;
        let (mut low, mut high) = (guess / factor, guess * factor);
        loop {
            let n_lower = match (self.norm, row.len()) {
                (Norm::Squared, 2) => self.count(Norm::Squared, &row[..2], (low, high)),
                (Norm::Squared, 3) => self.count(Norm::Squared, &row[..3], (low, high)),
                (norm, _) => self.count(norm, row, (low, high)),
            };
            let inside = &mut self.scratch.inside;
            factor = factor.powi(3);
            if n_lower > self.k {
                (low, high) = (low / factor, low);
            } else if n_lower + inside.len() <= self.k && high < most {
                (low, high) = (high, (high * factor).max(f64::MIN_POSITIVE).min(most));
            } else {
                return of_rank(inside, self.k - n_lower);
            }
        }
    }

    /// How many rows are below a bracket. Those inside it are left in the scratch.
    #[inline(always)]
    fn count(&mut self, norm: Norm, row: &[f64], (low, high): (f64, f64)) -> usize {
        let (tree, Scratch { stack, keys, inside }) = (self.tree, &mut self.scratch);
        let (mut n_lower, mut n_keys, own) = (0, 0, Bounds { low: row, high: row });
        stack.push(KdTree::ROOT);
        while let Some(node) = stack.pop() {
            let (bounds, positions) = (tree.bounds(node), tree.positions(node));
            let bounds = Bounds { low: &bounds.low[..row.len()], high: &bounds.high[..row.len()] };
            if norm.gap(own, bounds) > high {
                continue;
            }
            if positions.len() <= 4 * self.k && norm.farthest(row, bounds) < low {
                n_lower += positions.len();
            } else if let Some((left, right)) = tree.children(node) {
                stack.extend([right, left]);
            } else {
                if keys.len() < n_keys + BLOCK {
                    keys.resize(n_keys + 4 * BLOCK, 0.0);
                }
                norm.fill(row, tree.block(positions.clone()), &mut keys[n_keys..], BLOCK);
                n_keys += positions.len();
            }
        }
        n_lower + sift(&keys[..n_keys], (low, high), inside)
    }
}

/// Measures all pairs, from inner products where that is faster, and then those near the answer
/// exactly.
fn in_tiles(geometry: &Geometry, k: usize, run: &Run) -> Result<Vec<f64>> {
    const SAMPLE: usize = 512;
    let (keys, rows) = (geometry.in_keys(), all(geometry.n_rows()));
    let (len, packed) = (rows.len(), keys.pack_for_sums(&rows, run)?);
    let n_tiles = run.n_threads().min(len.div_ceil(STRIP));
    memory::require((8 * STRIP + 32) as f64 * len as f64 * n_tiles as f64, "core distances")?;
    let mut found = vec![0.0; len];
    run.phase("finding neighbours", len);
    run.try_for_each(
        rows.chunks(STRIP).zip(found.chunks_mut(STRIP)),
        || (vec![0.0; STRIP * len], Vec::new()),
        |(tile, inside), (strip, found)| {
            packed.fill(strip, 0..len, tile);
            for ((found, &row), others) in found.iter_mut().zip(strip).zip(tile.chunks(len)) {
                inside.clear();
                inside.extend(others.iter().step_by(len.div_ceil(SAMPLE)).map(|&key| (key, 0)));
                let rank = k * inside.len() / len;
                let high = of_rank(inside, rank + 3 * rank.isqrt() + 4);
                if sift(others, (0.0, high), inside) + inside.len() <= k {
                    sift(others, (0.0, f64::MAX), inside);
                }
                let near = of_rank(inside, k);
                let bracket = (near * (1.0 - PRODUCT_ERROR), near * (1.0 + PRODUCT_ERROR));
                let n_lower = sift(others, bracket, inside);
                if near > 0.0 {
                    run.check()?;
                    let points: Vec<_> = inside.iter().map(|key| (row, key.1)).collect();
                    let exact = geometry.keys_of_pairs(&points);
                    inside.iter_mut().zip(exact).for_each(|(key, exact)| key.0 = exact);
                    *found = of_rank(inside, k.saturating_sub(n_lower));
                }
            }
            run.advance(strip.len());
            Ok(())
        },
    )?;
    Ok(found)
}
