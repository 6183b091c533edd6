//! Nearest neighbours by the tiled scan.
//!
//! The filter bounds each weight from both sides. The upper bounds shrink a row's radius, so only
//! the few candidates still inside it at the end are measured exactly. Rows for which the filter
//! proves blunt go on with exact tiles.
//!
//! In many dimensions rounding errors are nearly orthogonal to a pair's difference, and the proven
//! upper bound is far too high. So the radius comes from a guess at it. The exact weights show at
//! the end whether the radius held `k` points, and a row for which it did not is searched again.

use std::collections::BinaryHeap;

use super::scan::{Hit, Scan, Strip, Tile};
use super::top_k::TopK;
use super::{Components, Neighbor, Pass, Query, Ties};
use crate::kernel::nearest::{Lanes, PLACES, outside};
use crate::kernel::pair_keys::AT_ONCE;
use crate::kernel::{BLOCK, dispatch};
use crate::metric::{RowKeys, all};
use crate::quantize::Tally;
use crate::run::{Run, blocks};
use crate::{Result, bits, memory};

/// Candidates in a block, for each row that has any, from which an exact tile costs less.
const TILE_FROM: usize = 8;
/// How many standard deviations of a random error a guessed upper bound allows for.
const DEVIATIONS: f64 = 3.0;
/// The part of a pending candidate that holds the leading bits of the lower bound on its weight.
const BOUND: u64 = !0 << 32;

/// One row's search.
struct Candidates {
    /// Its limit falls as exact weights are found.
    query: Query,
    first_limit: f64,
    /// No weight from here on is of use: `k` upper bounds, or exact weights, are below it.
    limit: f64,
    /// The `k` least upper bounds, as bits.
    upper: BinaryHeap<u64>,
    /// The points yet to be measured, each under the leading bits of its lower bound.
    pending: Vec<u64>,
    exact: TopK,
    /// Whether most of a full list of pending points had to be measured.
    is_blunt: bool,
}

/// The searches of a strip of rows.
pub(super) struct Batch<'a> {
    context: Context<'a>,
    strip: Strip,
    searches: Vec<Candidates>,
    /// The root of each search's limit.
    radii: Vec<f64>,
}

struct Context<'a> {
    scan: &'a Scan<'a>,
    pass: &'a Pass<'a>,
    /// Absent for a space without coordinates.
    keys: Option<RowKeys<'a>>,
    /// The candidates that have been measured exactly.
    n_measured: usize,
    /// The share of the errors that upper bounds allow for.
    error_share: f64,
}

impl Context<'_> {
    /// How many candidates may be pending for one row.
    fn capacity(&self) -> usize {
        4 * self.pass.k + 32
    }

    #[inline(always)]
    fn weight(&self, query: &Query, point: usize, key: f64) -> f64 {
        // The bits of the magnitude order as weights do, and make a negative zero positive.
        let core = self.pass.cores.map_or(0.0, |cores| cores.of_point[point]);
        f64::from_bits(key.abs().to_bits().max(core.to_bits()).max(query.core.to_bits()))
    }
}

impl Candidates {
    fn is_open(&self) -> bool {
        self.limit > self.query.core
    }

    #[inline(always)]
    fn offer(&mut self, context: &Context, point: usize, key: f64) {
        let weight = context.weight(&self.query, point, key);
        if weight < self.exact.limit_from(context.scan.points[point], self.query.limit) {
            let neighbor = Neighbor { weight, point: point as u32 };
            self.exact.offer([neighbor], context.pass, &mut self.query.limit);
            self.limit = self.limit.min(self.query.limit);
        }
    }

    /// Notes a point whose key lies in a range.
    #[inline(always)]
    fn note(&mut self, context: &mut Context, row: u32, point: usize, (least, most): (f64, f64)) {
        let least = context.weight(&self.query, point, least);
        if least >= self.limit {
            return;
        }
        if self.pending.len() == self.pending.capacity() {
            self.make_room(context, row);
        }
        self.pending.push(least.to_bits() & BOUND | point as u64);
        let most = context.weight(&self.query, point, most);
        if most >= self.limit {
            return;
        }
        if self.upper.len() < context.pass.k {
            self.upper.push(most.to_bits());
        } else if let Some(mut highest) = self.upper.peek_mut() {
            *highest = most.to_bits().min(*highest);
        }
        if let Some(&highest) = self.upper.peek().filter(|_| self.upper.len() == context.pass.k) {
            self.limit = self.limit.min(match context.pass.ties {
                Ties::FirstFound => f64::from_bits(highest),
                Ties::LowestRow(index) => index.past_ties(f64::from_bits(highest)),
            });
        }
    }

    #[inline(never)]
    fn make_room(&mut self, context: &mut Context, row: u32) {
        let capacity = context.capacity();
        self.pending.retain(|&pending| pending & BOUND <= self.limit.to_bits());
        if 8 * self.pending.len() > 7 * capacity {
            let before = context.n_measured;
            self.measure_pending(context, row);
            self.is_blunt = 4 * (context.n_measured - before) > 3 * capacity;
        }
        self.pending.reserve_exact(capacity - self.pending.len());
    }

    /// Measures the most promising first, which rules out many of the others.
    fn measure_pending(&mut self, context: &mut Context, row: u32) {
        let Some(mut keys) = context.keys.take_if(|_| !self.pending.is_empty()) else { return };
        let mut pending = std::mem::take(&mut self.pending);
        pending.retain(|&pending| pending & BOUND <= self.limit.to_bits());
        pending.sort_unstable();
        for (step, some) in pending.chunks(AT_ONCE).enumerate() {
            let (mut ids, mut n_open) = ([0; 2 * AT_ONCE], 0);
            for (id, &next) in ids.iter_mut().zip(&pending[step * AT_ONCE..]) {
                *id = context.scan.points[next as u32 as usize];
                n_open += usize::from(next & BOUND < self.query.limit.to_bits());
            }
            if n_open == 0 {
                break;
            }
            for (&point, key) in some.iter().zip(keys.first(row, &ids[..n_open])).take(n_open) {
                self.offer(context, point as u32 as usize, key);
            }
            self.exact.neighbors(context.pass, &mut self.query.limit);
            context.n_measured += n_open.min(AT_ONCE);
        }
        context.keys = Some(keys);
        pending.clear();
        (self.pending, self.limit) = (pending, self.limit.min(self.query.limit));
    }
}

impl<'a> Batch<'a> {
    /// The queries must come by ascending position.
    pub(super) fn new(
        scan: &'a Scan,
        pass: &'a Pass,
        queries: impl Iterator<Item = (usize, Query)>,
    ) -> Self {
        let start = |(position, query): (usize, Query)| {
            let (limit, exact) = (query.limit, TopK::new(pass.k));
            let (upper, pending) = (BinaryHeap::new(), Vec::new());
            (
                position as u32,
                Candidates {
                    query,
                    first_limit: limit,
                    limit,
                    upper,
                    pending,
                    exact,
                    is_blunt: false,
                },
            )
        };
        let (positions, searches): (Vec<u32>, Vec<Candidates>) = queries.map(start).unzip();
        let radii = searches.iter().map(|search| search.limit.sqrt()).collect();
        let dims = scan.geometry().map_or(1, |geometry| geometry.rows.dims());
        let error_share = (DEVIATIONS / (dims as f64).sqrt()).min(1.0);
        let context = Context {
            scan,
            pass,
            keys: scan.geometry().map(RowKeys::new),
            n_measured: 0,
            error_share,
        };
        Self { context, strip: scan.strip(positions), searches, radii }
    }

    pub(super) fn len(&self) -> usize {
        self.searches.len()
    }

    /// Goes through all points.
    pub(super) fn search(&mut self, run: &Run) -> Result<()> {
        let Some(&middle) = self.strip.positions.get(self.len() / 2) else { return Ok(()) };
        let (scan, mut tile) = (self.context.scan, Tile::default());
        let home = middle as usize * scan.n_blocks() / scan.rows().len();
        let order = outward(scan.n_blocks()).map(|step| home ^ step);
        order
            .filter(|&block| block < scan.n_blocks())
            .try_for_each(|block| self.meet(block, None, &mut tile, run))
    }

    /// Gives each position its neighbours, and a weight that no other is below.
    pub(super) fn finish(
        mut self,
        answer: &mut dyn FnMut(usize, &mut [Neighbor], f64),
        run: &Run,
    ) -> Result<()> {
        let (pass, rows) = (self.context.pass, self.strip.positions.iter().zip(&self.strip.ids));
        let mut again = Vec::new();
        for (mut search, (&at, &row)) in self.searches.into_iter().zip(rows) {
            run.check()?;
            search.measure_pending(&mut self.context, row);
            let found = search.exact.neighbors(pass, &mut search.query.limit);
            if search.limit < search.query.limit && self.context.error_share < 1.0 {
                again.push((at as usize, Query { limit: search.first_limit, ..search.query }));
                continue;
            }
            if pass.k <= PLACES {
                found.sort_unstable_by_key(Neighbor::order);
            }
            answer(at as usize, found, search.query.limit);
        }
        if again.is_empty() {
            return Ok(());
        }
        let mut batch = Self::new(self.context.scan, pass, again.into_iter());
        batch.context.error_share = 1.0;
        batch.search(run)?;
        batch.finish(answer, run)
    }

    /// Offers a block's points to the rows, and the rows to those points' own batch if it is given.
    fn meet(
        &mut self,
        block: usize,
        mut theirs: Option<&mut Self>,
        tile: &mut Tile,
        run: &Run,
    ) -> Result<()> {
        let Self { context, strip, searches, radii } = self;
        let (scan, pass) = (context.scan, context.pass);
        let (points, (low, high)) = (scan.block(block), pass.spans[block]);
        // Where the block's points are in their batch, and which of them still search.
        let offset =
            theirs.as_ref().map_or(0, |theirs| points.start - theirs.strip.positions[0] as usize);
        let (all, own) = (bits::lowest(points.len()), offset..offset + points.len());
        let is_open = |theirs: &Self, lane| theirs.radii[offset + lane] > 0.0;
        let open =
            theirs.as_deref().map_or(0, |theirs| bits::retain(all, |lane| is_open(theirs, lane)));
        let wants = |search: &Candidates| {
            search.is_open() && (low < search.query.skip.0 || search.query.skip.1 < high)
        };
        tile.choose(searches.len(), |row| open != 0 || wants(&searches[row]));
        if tile.groups == 0 {
            return Ok(());
        }
        run.check()?;
        let mut components = [0; BLOCK];
        components[..points.len()].copy_from_slice(&pass.components[points.clone()]);
        if scan.is_filtered() {
            let narrow = &mut |hits: &mut [Hit]| {
                dispatch!(simd => for Hit { row, points } in hits {
                    let search = &searches[*row];
                    *points &= if search.is_open() { outside(simd, &components, search.query.skip) } else { open };
                })
            };
            let of_points = theirs.as_ref().map_or(&[][..], |theirs| &theirs.radii[own.clone()]);
            scan.filter(strip, block, (radii, Some(of_points)), narrow, tile, run)?;
            let n_blunt = tile.hits.iter().filter(|hit| searches[hit.row].is_blunt).count();
            if 2 * n_blunt <= tile.hits.len()
                || tile.n_pairs() < TILE_FROM * tile.hits.len().max(BLOCK / 4)
            {
                let key_bounds = scan.key_bounds(strip, block, tile, context.error_share);
                for &Hit { row, points: lanes } in &tile.hits {
                    for lane in bits::ones(lanes) {
                        let keys = key_bounds(row, lane);
                        searches[row].note(context, strip.ids[row], points.start + lane, keys);
                        let Some(theirs) = theirs.as_deref_mut() else { continue };
                        let (search, id) =
                            (&mut theirs.searches[offset + lane], theirs.strip.ids[offset + lane]);
                        search.note(context, id, strip.positions[row] as usize, keys);
                        theirs.radii[offset + lane] = search.limit.sqrt();
                    }
                    radii[row] = searches[row].limit.sqrt();
                }
                return Ok(());
            }
            tile.groups = tile.hits.iter().fold(0, |groups, hit| groups | 1 << (hit.row / BLOCK));
            context.n_measured += tile.n_pairs();
        }
        scan.measure(strip, block, tile);
        let lowest = |ids: &[u32]| ids.iter().copied().min().unwrap_or(0);
        let (lowest_row, lowest_point) = (lowest(&strip.ids), lowest(scan.block_ids(block)));
        let limit = |search: &Candidates, lowest| search.exact.limit_from(lowest, search.limit);
        let mut limits = [0.0; BLOCK];
        for (out, search) in
            limits.iter_mut().zip(theirs.iter().flat_map(|theirs| &theirs.searches[own.clone()]))
        {
            *out = limit(search, lowest_row);
        }
        dispatch!(simd => for (row, search) in searches.iter_mut().enumerate() {
            if tile.groups >> (row / BLOCK) & 1 == 0 {
                continue;
            }
            let keys = &tile.keys[row * points.len()..];
            let lanes: Lanes<_> = Lanes::load(simd, keys);
            let near = lanes.below(Lanes::splat(simd, limit(search, lowest_point))) & all;
            if near != 0 && search.is_open() {
                for lane in bits::ones(near & outside(simd, &components, search.query.skip)) {
                    search.offer(context, points.start + lane, keys[lane]);
                }
                radii[row] = search.limit.sqrt();
            }
            let Some(theirs) = theirs.as_deref_mut() else { continue };
            for lane in bits::ones(lanes.below(Lanes::load(simd, &limits)) & open) {
                let search = &mut theirs.searches[offset + lane];
                search.offer(context, strip.positions[row] as usize, keys[lane]);
                (limits[lane], theirs.radii[offset + lane]) = (limit(search, lowest_row), search.limit.sqrt());
            }
        });
        Ok(())
    }
}

/// Numbers whose exclusive or with any of `0..len` gives all the others: the nearest first, and the
/// rest scattered. Taken in order, sorted points could each be nearer than all before.
fn outward(len: usize) -> impl Iterator<Item = usize> {
    const NEAR: usize = 8;
    let span = len.next_power_of_two();
    let scattered = (0..span).map(move |step| step.wrapping_mul((span * 5 / 13) | 1) % span);
    (0..NEAR.min(span)).chain(scattered.filter(|&step| step >= NEAR))
}

/// Batches of equal size that have searched among all rows, each row for the others.
///
/// They meet in rounds, as in a tournament. So no thread waits for a lock, and a row sees its
/// candidates in an order that does not depend on the threads.
pub(super) fn each_pair_once<'a>(
    scan: &'a Scan,
    pass: &'a Pass,
    run: &Run,
) -> Result<Vec<Batch<'a>>> {
    let (len, n_blocks) = (scan.points.len(), scan.n_blocks());
    let row_bytes = 64 * pass.k + 400 + scan.filter_bytes();
    memory::require(len as f64 * row_bytes as f64, "the neighbours of all rows")?;
    // Nearly a power of two of batches keeps every round full.
    let size = n_blocks.div_ceil((n_blocks / 6).next_power_of_two());
    let blocks_of = |batch: usize| batch * size..n_blocks.min((batch + 1) * size);
    let n_batches = n_blocks.div_ceil(size);
    run.phase("finding neighbours", n_batches * (n_batches + 1) / 2);
    let start = |tile: &mut Tile, (at, rows): (usize, std::ops::Range<usize>)| {
        let mut batch = Batch::new(scan, pass, rows.map(|at| (at, Query::outside(at as u32))));
        blocks_of(at).try_for_each(|block| batch.meet(block, None, tile, run))?;
        batch.strip.shrink();
        run.advance(1);
        Ok(batch)
    };
    let parts = blocks(len, size * BLOCK).enumerate();
    let mut batches = run.try_reduce(parts, Vec::new(), Tile::default, start, Vec::push)?;
    for step in outward(n_batches).skip(1) {
        let mut free: Vec<_> = batches.iter_mut().map(Some).collect();
        let firsts = (0..n_batches).filter(|at| (at + 1..n_batches).contains(&(at ^ step)));
        let pairs: Vec<_> = firsts
            .filter_map(|at| Some((free[at].take()?, free[at ^ step].take()?, at ^ step)))
            .collect();
        run.try_for_each(pairs.into_iter(), Tile::default, |tile, (ours, theirs, at)| {
            blocks_of(at).try_for_each(|block| ours.meet(block, Some(theirs), tile, run))?;
            ours.strip.shrink();
            run.advance(1);
            Ok(())
        })?;
    }
    Ok(batches)
}

/// How the filter does in finding the `k` nearest points for some rows.
pub(super) fn trial(scan: &Scan, positions: &[u32], k: usize, run: &Run) -> Result<Tally> {
    let own = Components::in_blocks(all(scan.points.len()).into());
    let pass = Pass::new(k + 1, &own);
    let mut batch = Batch::new(scan, &pass, positions.iter().map(|&at| (at as usize, Query::ANY)));
    batch.search(run)?;
    for (search, &row) in batch.searches.iter_mut().zip(&batch.strip.ids) {
        search.measure_pending(&mut batch.context, row);
    }
    let false_candidates =
        batch.context.n_measured.saturating_sub(positions.len() * pass.k.next_multiple_of(AT_ONCE));
    Ok(Tally { pairs: positions.len() * scan.points.len(), false_candidates })
}
