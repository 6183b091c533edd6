//! Nearest neighbours among few rows, each picked from a whole row of lower bounds on its keys.
//!
//! A scan updates a list about `k ln(n / k)` times a row, which is most of its time until `n` is in
//! the thousands. Here the points with the least bounds are measured first, and give a limit. The
//! few others whose bounds are within it come second.

use fearless_simd::Simd;

use super::scan::Scan;
use super::{Neighbor, Ties};
use crate::error::ensure_unchanged;
use crate::kernel::quantized::estimate;
use crate::kernel::select::{FEW, bound_on_kth, leading_bits, order_few, up_to, within_reach};
use crate::kernel::{Aligned, BLOCK, Panel, dispatch};
use crate::metric::{Geometry, RowKeys, all};
use crate::quantize::{QuantizedPanel, QuantizedRows, Quantizer};
use crate::run::Run;
use crate::{Result, bits, memory};

/// Rows in a task: more reuse each block of points, fewer keep their bounds in the cache.
const TASK: usize = 32;

/// Calls `answer` for each position with its value, its `k` nearest other positions in ascending
/// order, and a key that no other is below.
pub(super) fn nearest<T: Send>(
    (scan, geometry): (&Scan, &Geometry),
    (k, ties): (usize, Ties),
    values: &mut [T],
    answer: impl Fn(&mut T, usize, &mut [Neighbor], f64) + Sync,
    run: &Run,
) -> Result<()> {
    let (ids, width) = (&scan.points[..], scan.points.len().next_multiple_of(BLOCK));
    memory::require((16 * TASK * width * run.n_threads()) as f64, "a search for neighbours")?;
    let points = match scan.quantized() {
        Some((quantizer, panel)) => Packed::Quantized(quantizer, panel),
        None => Packed::Exact(geometry.points.panel(ids, run)?),
    };
    let start = || Search {
        geometry,
        ids,
        points: &points,
        k,
        ties,
        rows: QuantizedRows::default(),
        bounds: Aligned::new(TASK * width),
        exact: Vec::new(),
        keys: RowKeys::new(geometry),
        chosen: Vec::new(),
        chosen_ids: Vec::new(),
        found: Vec::new(),
    };
    run.phase("finding neighbours", ids.len());
    run.try_for_each(values.chunks_mut(TASK).enumerate(), start, |search, (task, values)| {
        search.bound(&ids[task * TASK..][..values.len()]);
        for (row, value) in values.iter_mut().enumerate() {
            let at = task * TASK + row;
            let limit = dispatch!(simd => search.pick(simd, row, at))?;
            answer(value, at, &mut search.found[..k], limit);
        }
        run.advance(values.len());
        Ok(())
    })
}

enum Packed<'a> {
    Exact(Panel<f64>),
    Quantized(&'a Quantizer, &'a QuantizedPanel),
}

/// One thread's working space.
struct Search<'a> {
    geometry: &'a Geometry<'a>,
    ids: &'a [u32],
    points: &'a Packed<'a>,
    k: usize,
    ties: Ties<'a>,
    rows: QuantizedRows,
    /// For each row of the task and each point, the tile's bound, or else the key in float32.
    bounds: Aligned<f32>,
    /// Those keys in full.
    exact: Vec<f64>,
    keys: RowKeys<'a>,
    /// The positions that are to be measured, and their points.
    chosen: Vec<u32>,
    chosen_ids: Vec<u32>,
    found: Vec<Neighbor>,
}

impl Search<'_> {
    fn bound(&mut self, rows: &[u32]) {
        let (width, source) = (self.bounds.len() / TASK, &*self.geometry.rows);
        match *self.points {
            Packed::Exact(ref panel) => {
                self.exact.resize(rows.len() * width, 0.0);
                let coordinates = source.gather(rows);
                for (first, block) in panel.cover(0..panel.len()) {
                    self.geometry.norm.fill(&coordinates, block, &mut self.exact[first..], width);
                }
                dispatch!(_ => for (bound, &key) in self.bounds.iter_mut().zip(&self.exact) {
                    *bound = if (key as f32) < f32::MAX { key as f32 } else { f32::MAX };
                });
            }
            Packed::Quantized(quantizer, panel) => {
                self.rows.load(quantizer, source, rows);
                let own = (&self.rows.words[..], &self.rows.terms[..], &all(rows.len())[..]);
                for block in 0..width / BLOCK {
                    let (out, limits) = (&mut self.bounds[block * BLOCK..], &[0.0; BLOCK]);
                    estimate(
                        quantizer.precision,
                        own,
                        panel.block(block),
                        (limits, limits),
                        (out, width),
                    );
                }
            }
        }
    }

    /// Finds the neighbours of a row of the task, which is at position `at`. Returns their limit.
    #[inline(always)]
    fn pick<S: Simd>(&mut self, simd: S, row: usize, at: usize) -> Result<f64> {
        let width = self.bounds.len() / TASK;
        let bounds = &mut self.bounds[row * width..][..width];
        bounds[at] = f32::INFINITY;
        bounds[self.ids.len()..].fill(f32::INFINITY);
        let first_bound = bound_on_kth(simd, bounds, self.k);
        for (first, bounds) in (0..).step_by(BLOCK).zip(bounds.as_chunks().0) {
            self.chosen.extend(
                bits::ones(up_to(simd, bounds, first_bound)).map(|lane| first + lane as u32),
            );
        }
        self.found.clear();
        self.measure(row, at, f64::INFINITY);
        ensure_unchanged(self.found.len() >= self.k)?;
        let limit = self.settle(simd);
        let bounds = self.bounds[row * width..][..width].as_chunks().0;
        let is_settled = matches!(self.points, Packed::Exact(_)) && limit as f32 <= first_bound;
        for (block, bounds) in bounds.iter().enumerate().filter(|_| !is_settled) {
            let reach = match *self.points {
                Packed::Exact(_) => {
                    ((limit.sqrt() * (1.0 + 1e-6)).max(1e-15) as f32, &[0.0; BLOCK])
                }
                Packed::Quantized(quantizer, panel) => (
                    quantizer.radius(limit.sqrt()) + self.rows.terms[row].error,
                    &panel.block(block).1.errors,
                ),
            };
            let open = bits::ones(within_reach(simd, bounds, first_bound, reach));
            self.chosen.extend(open.map(|lane| (block * BLOCK + lane) as u32));
        }
        let n_before = self.found.len();
        self.measure(row, at, limit);
        let limit = if self.found.len() > n_before { self.settle(simd) } else { limit };
        if let Ties::LowestRow(index) = self.ties
            && self.found.get(self.k).is_some_and(|next| next.weight < limit)
        {
            let rank = |other: &Neighbor| {
                (index.distance(other.weight).to_bits(), self.ids[other.point as usize])
            };
            self.found.select_nth_unstable_by_key(self.k - 1, rank);
            self.found[..self.k].sort_unstable_by_key(Neighbor::order);
        }
        Ok(limit)
    }

    /// Adds the chosen points whose keys are below `limit` to those found.
    #[inline(always)]
    fn measure(&mut self, row: usize, at: usize, limit: f64) {
        let Self { ids, chosen, chosen_ids, found, .. } = self;
        let first = found.len();
        found.resize(first + chosen.len(), Neighbor::default());
        let (added, mut n_added) = (&mut found[first..], 0);
        let mut add = |place: usize, weight: f64| {
            added[n_added] = Neighbor { weight, point: chosen[place] };
            n_added += usize::from(weight < limit);
        };
        if let Packed::Exact(_) = self.points {
            let keys = &self.exact[row * (self.bounds.len() / TASK)..];
            chosen.iter().enumerate().for_each(|(place, &point)| add(place, keys[point as usize]));
        } else {
            chosen_ids.clear();
            chosen_ids.extend(chosen.iter().map(|&point| ids[point as usize]));
            self.keys.each(ids[at], chosen_ids, add);
        }
        found.truncate(first + n_added);
        chosen.clear();
    }

    /// Puts the `k` lightest first and in order, with any that tie next. Returns their limit.
    #[inline(always)]
    fn settle<S: Simd>(&mut self, simd: S) -> f64 {
        let Self { k, ties, found, .. } = self;
        let limit_of = |kth: f64| match *ties {
            Ties::FirstFound => kth,
            Ties::LowestRow(index) => index.past_ties(kth),
        };
        if found.len() > FEW {
            let (limit, mut place) = (limit_of(Neighbor::select(found, *k - 1).weight), 0);
            found.retain(|other| {
                place += 1;
                place <= *k || other.weight < limit
            });
        }
        if found.len() <= FEW {
            order_few(simd, found, |other| leading_bits(other.weight));
        }
        if !found.is_sorted_by_key(Neighbor::order) {
            found.sort_unstable_by_key(Neighbor::order);
        }
        limit_of(found[*k - 1].weight)
    }
}
