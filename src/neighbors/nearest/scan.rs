//! Search by a tiled scan of a strip of rows against every block of points, for any metric.
//!
//! Under a squared norm the coarse filter bounds each weight from both sides. The upper bounds
//! shrink a row's radius, so only the few candidates still inside it at the end are measured
//! exactly. A strip for which the filter proves blunt goes on with exact tiles.

use std::ops::Range;

use super::shortlist::Shortlist;
use super::{Goal, Link, Query};
use crate::kernel::spanning::Sightings;
use crate::kernel::{BLOCK, Norm, Panel, at_most};
use crate::metric::{Geometry, Packed, Space, all};
use crate::quantize::{Precision, Quantizer, Terms};
use crate::quantize::{QuantizedPanel, QuantizedRows};
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Result, bits};

/// With fewer rows or points, rounding them costs more than the filter saves.
const FILTER_FROM: (usize, usize) = (16, 512);
/// From this many dimensions, a quarter as many points repay it.
const LONG_DIMS: usize = 64;
/// With fewer points, the coarsest filter saves less than its candidates cost.
const COARSEST_FROM: usize = 10_000;
/// Measuring one pair alone costs as much as this many pairs in an exact tile.
const PAIRS_PER_CHECK: usize = 25;
/// Measuring one pair alone costs as much as this many pairs gain from integers.
const INTEGER_PAIRS_PER_CHECK: usize = 100;
/// Covers the rounding in turning the filter's bounds into keys.
const MARGIN: f64 = 1e-6;

pub(super) struct Scan<'s> {
    pub(super) points: Vec<u32>,
    /// Absent when the rows are the points.
    rows: Option<Vec<u32>>,
    source: Source<'s>,
}

enum Source<'s> {
    Distances(Box<dyn Packed + 's>),
    Keys(&'s Geometry<'s>, Option<Filter>),
}

struct Filter {
    frame: Quantizer,
    panel: QuantizedPanel,
    /// The length of the frame's unit.
    unit: f64,
    /// The share of two stored norms by which a bound can fall short of the truth.
    shortfall: f64,
}

impl Filter {
    /// The least and the greatest key that a bound on two sketches allows.
    #[inline(always)]
    fn keys(&self, bound: f32, row: &Terms, (norm, slack): (f32, f32)) -> (f64, f64) {
        let (bound, slack) = (f64::from(bound), f64::from(row.error) + f64::from(slack));
        let shortfall = self.shortfall * (f64::from(row.norm) + f64::from(norm));
        let near = (bound.max(0.0).sqrt() * (1.0 - MARGIN) - slack).max(0.0) * self.unit;
        let far = ((bound + shortfall).max(0.0).sqrt() + slack) * (1.0 + MARGIN) * self.unit;
        (near * near, far * far)
    }
}

/// One row's search.
pub(super) struct Seeker {
    position: usize,
    row: u32,
    /// Its limit falls as exact links are found.
    query: Query,
    exact: Shortlist,
    /// Upper bounds on weights, and the weight that `k` of them are within.
    ceilings: Shortlist,
    ceiling: f64,
    /// Candidates yet to be measured, by the lower bounds on their weights.
    waiting: Vec<Link>,
}

impl<'s> Scan<'s> {
    pub(super) fn new(
        space: &'s dyn Space,
        points: Vec<u32>,
        is_among: bool,
        k: usize,
        run: &Run,
    ) -> Result<Self> {
        let rows = (!is_among).then(|| all(space.n_rows()));
        let Some(geometry) = space.geometry() else {
            return Ok(Self { source: Source::Distances(space.pack(&points, run)?), points, rows });
        };
        let mut scan = Self { points, rows, source: Source::Keys(geometry, None) };
        let least_points = FILTER_FROM.1 / if geometry.points.dims() >= LONG_DIMS { 4 } else { 1 };
        let is_large = space.n_rows() >= FILTER_FROM.0 && space.n_points() >= least_points;
        let is_bounded = Precision::Float32.relative_error(geometry.points.dims()) < 0.25;
        if geometry.norm != Norm::Squared || !is_large || !is_bounded {
            return Ok(scan);
        }
        let is_worth_trying =
            |step: &&Precision| **step != Precision::Int7 || space.n_points() >= COARSEST_FROM;
        for &precision in Precision::ladder(geometry.points.dims()).iter().filter(is_worth_trying) {
            let frame = Quantizer::fit(&*geometry.points, precision);
            let panel = QuantizedPanel::new(&frame, &*geometry.points, &scan.points, run)?;
            let error = precision.relative_error(geometry.points.dims());
            let (unit, shortfall) = (1.0 / frame.scale, 3.0 * error / (1.0 - error));
            scan.source = Source::Keys(geometry, Some(Filter { frame, panel, unit, shortfall }));
            if precision == Precision::Float32 || scan.is_sharp(k, run)? {
                break;
            }
        }
        Ok(scan)
    }

    /// Whether, on a sample, the filter lets few pairs through in vain.
    fn is_sharp(&self, k: usize, run: &Run) -> Result<bool> {
        let groups = all(self.points.len());
        let spans = groups.chunks(BLOCK).map(super::span).collect();
        let goal = Goal { k, is_shared: false, groups: &groups, floors: None, spans };
        let sample = Rng::new(0).spread(self.rows().len(), 32).map(|at| (at, Query::ANY)).collect();
        let mut strip = Strip::new(self, &goal, sample);
        let n_rows = strip.seekers.len();
        strip.scan(run)?;
        let allowed = k + self.points.len() / INTEGER_PAIRS_PER_CHECK;
        Ok(strip.filter.is_some() && strip.n_checks <= n_rows * allowed)
    }

    pub(super) fn rows(&self) -> &[u32] {
        self.rows.as_ref().unwrap_or(&self.points)
    }

    /// Serves a strip of positions, in ascending order.
    pub(super) fn serve(
        &self,
        goal: &Goal,
        queries: Vec<(usize, Query)>,
        run: &Run,
    ) -> Result<Vec<Seeker>> {
        let mut strip = Strip::new(self, goal, queries);
        strip.scan(run)?;
        Ok(strip.seekers)
    }

    /// All blocks, those around a position first and the rest scattered: taken in order, sorted
    /// points could each be nearer than all before.
    fn blocks_from(&self, position: usize) -> impl Iterator<Item = usize> + use<> {
        const AROUND: usize = 8;
        let n_blocks = self.points.len().div_ceil(BLOCK);
        let (first, n_far) =
            ((position / BLOCK).saturating_sub(2), n_blocks.saturating_sub(AROUND));
        let span = n_far.next_power_of_two();
        let far = (0..span).map(move |step| step.wrapping_mul((span * 5 / 13) | 1) % span);
        let offsets = (0..AROUND.min(n_blocks))
            .chain(far.filter(move |&at| at < n_far).map(|at| AROUND + at));
        offsets.map(move |offset| (first + offset) % n_blocks)
    }
}

impl Seeker {
    /// The position, its links, and a weight that no other link is below.
    pub(super) fn answer(&mut self) -> (usize, &mut [Link], f64) {
        (self.position, self.exact.links(&mut self.query.limit), self.query.limit)
    }

    /// The weight from which further links are of no use.
    fn limit(&self) -> f64 {
        self.query.limit.min(self.ceiling)
    }

    fn is_done(&self) -> bool {
        self.limit() <= self.query.floor
    }

    fn wants(&self, span: (u32, u32)) -> bool {
        !self.is_done() && !self.query.skips(span)
    }

    #[inline(always)]
    fn link(&self, goal: &Goal, point: usize, key: f64) -> Link {
        // The bits of the magnitude order as weights do, and make a negative zero positive.
        let floor = goal.floors.map_or(0.0, |floors| floors.of_point[point]);
        let bits = key.abs().to_bits().max(floor.to_bits()).max(self.query.floor.to_bits());
        Link { weight: f64::from_bits(bits), point: point as u32 }
    }

    #[inline(always)]
    fn offer(&mut self, goal: &Goal, point: usize, key: f64) {
        if !self.query.skips((goal.groups[point], goal.groups[point])) {
            self.exact.offer(self.link(goal, point, key), &mut self.query.limit);
        }
    }

    /// Notes a point whose key lies in a range.
    #[inline(always)]
    fn sight(&mut self, goal: &Goal, point: usize, (least, most): (f64, f64)) {
        let candidate = self.link(goal, point, least);
        if candidate.weight < self.limit() {
            self.ceilings.offer(self.link(goal, point, most), &mut self.ceiling);
            self.waiting.push(candidate);
        }
    }

    fn drop_hopeless(&mut self) {
        self.ceilings.links(&mut self.ceiling);
        self.waiting.retain(|link| link.weight <= self.ceiling);
    }
}

struct Strip<'a> {
    scan: &'a Scan<'a>,
    goal: &'a Goal<'a>,
    seekers: Vec<Seeker>,
    rows: Vec<u32>,
    filter: Option<(&'a Geometry<'a>, &'a Filter)>,
    sketches: QuantizedRows,
    radii: Vec<f32>,
    skips: Vec<(u32, u32)>,
    /// Pairs measured alone so far.
    n_checks: usize,
    /// The rows' coordinates, for exact tiles.
    exact: Option<Vec<f64>>,
    tile: Vec<f64>,
}

impl<'a> Strip<'a> {
    fn new(scan: &'a Scan, goal: &'a Goal, queries: Vec<(usize, Query)>) -> Self {
        let seeker = |(position, query): (usize, Query)| Seeker {
            position,
            row: scan.rows()[position],
            query,
            exact: Shortlist::new(goal.k),
            ceilings: Shortlist::new(goal.k),
            ceiling: query.limit,
            waiting: Vec::new(),
        };
        let seekers: Vec<Seeker> = queries.into_iter().map(seeker).collect();
        let rows: Vec<u32> = seekers.iter().map(|seeker| seeker.row).collect();
        let (mut filter, mut sketches, mut radii) = Default::default();
        if let Source::Keys(geometry, Some(own)) = &scan.source {
            filter = Some((*geometry, own));
            QuantizedRows::load(&mut sketches, &own.frame, &*geometry.rows, &rows);
            radii = seekers.iter().map(|seeker| own.frame.radius(seeker.limit().sqrt())).collect();
        }
        let skips = seekers.iter().map(|seeker| seeker.query.skip).collect();
        let (exact, tile) = (None, Vec::new());
        Self { scan, goal, seekers, rows, filter, sketches, radii, skips, n_checks: 0, exact, tile }
    }

    fn scan(&mut self, run: &Run) -> Result<()> {
        let Some(first) = self.seekers.first() else { return Ok(()) };
        let mut sightings = Sightings::EMPTY;
        for (n_done, block) in self.scan.blocks_from(first.position).enumerate() {
            if !self.seekers.iter().any(|seeker| seeker.wants(self.goal.spans[block])) {
                continue;
            }
            run.check()?;
            let points = block * BLOCK..self.scan.points.len().min((block + 1) * BLOCK);
            let Some((_, filter)) = self.filter else {
                self.measure_block(points);
                continue;
            };
            self.filter_block(filter, block, &mut sightings);
            let allowed = 2 * self.patience() + n_done * BLOCK / PAIRS_PER_CHECK;
            if self.n_checks > self.rows.len() * allowed {
                self.settle_all(run)?;
                self.filter = None;
            }
        }
        self.settle_all(run)
    }

    /// How many candidates may wait for one row.
    fn patience(&self) -> usize {
        4 * self.goal.k + 2 * BLOCK
    }

    fn filter_block(&mut self, filter: &Filter, block: usize, sightings: &mut Sightings) {
        let (points, frame) = (filter.panel.block(block), &filter.frame);
        let mut groups = [0; BLOCK];
        groups[..points.0.width]
            .copy_from_slice(&self.goal.groups[block * BLOCK..][..points.0.width]);
        for rows in blocks(self.rows.len(), BLOCK) {
            let span = self.goal.spans[block];
            if !self.seekers[rows.clone()].iter().any(|seeker| seeker.wants(span)) {
                continue;
            }
            let words = &self.sketches.words[rows.start * points.0.dims..];
            let sketches = (words, &self.sketches.terms[rows.clone()]);
            let queries = (&self.radii[rows.clone()], &self.skips[rows.clone()]);
            for at in
                bits::ones(sightings.scan(frame.precision, sketches, queries, points, &groups))
            {
                let row = rows.start + at;
                for lane in bits::ones(sightings.masks[at]) {
                    let theirs = (points.1.norms[lane], points.1.errors[lane]);
                    let keys =
                        filter.keys(sightings.bounds[at][lane], &self.sketches.terms[row], theirs);
                    self.seekers[row].sight(self.goal, block * BLOCK + lane, keys);
                }
                if self.seekers[row].waiting.len() >= self.patience() {
                    self.seekers[row].drop_hopeless();
                    if self.seekers[row].waiting.len() >= self.patience() / 2 {
                        self.settle(row);
                    }
                }
                self.radii[row] = frame.radius(self.seekers[row].limit().sqrt());
                if self.seekers[row].is_done() {
                    self.skips[row] = (0, u32::MAX);
                }
            }
        }
    }

    fn settle_all(&mut self, run: &Run) -> Result<()> {
        (0..self.rows.len()).try_for_each(|row| run.check().map(|()| self.settle(row)))
    }

    /// Measures a row's waiting candidates, the most promising first.
    fn settle(&mut self, row: usize) {
        let Some((geometry, _)) = self.filter else { return };
        let seeker = &mut self.seekers[row];
        seeker.drop_hopeless();
        let mut waiting = std::mem::take(&mut seeker.waiting);
        waiting.sort_unstable_by_key(Link::order);
        for Link { weight, point } in waiting.drain(..) {
            if weight >= seeker.query.limit {
                break;
            }
            let key = geometry.key(seeker.row as usize, self.scan.points[point as usize] as usize);
            seeker.offer(self.goal, point as usize, key);
            self.n_checks += 1;
        }
        seeker.waiting = waiting;
    }

    fn measure_block(&mut self, points: Range<usize>) {
        let width = points.len();
        self.tile.resize(self.rows.len() * width, 0.0);
        match &self.scan.source {
            Source::Distances(packed) => self.fill_distances(&**packed, points.clone()),
            Source::Keys(geometry, _) => {
                let rows = self.exact.get_or_insert_with(|| geometry.rows.gather(&self.rows));
                let coordinates = geometry.points.gather(&self.scan.points[points.clone()]);
                let panel = Panel::of_block(&coordinates, geometry.points.dims());
                geometry.norm.fill(rows, panel.block(0), &mut self.tile, width);
            }
        }
        let span = self.goal.spans[points.start / BLOCK];
        for (seeker, keys) in self.seekers.iter_mut().zip(self.tile.chunks_exact(width)) {
            if seeker.wants(span) {
                for lane in bits::ones(at_most(keys, seeker.limit().next_down())) {
                    seeker.offer(self.goal, points.start + lane, keys[lane]);
                }
            }
        }
    }

    /// Mirrored entries of a matrix may differ by rounding. Among rows, as in DBSCAN, a pair is
    /// always measured from its earlier row.
    fn fill_distances(&mut self, packed: &dyn Packed, points: Range<usize>) {
        let width = points.len();
        let is_among = self.scan.rows.is_none();
        let (first, last) = (self.seekers[0].position, self.seekers[self.rows.len() - 1].position);
        if !is_among || points.end > first {
            packed.fill(&self.rows, points.clone(), &mut self.tile);
        }
        if is_among && points.start < last {
            let mut mirrored = vec![0.0; width * (last + 1 - first)];
            packed.fill(&self.scan.points[points.clone()], first..last + 1, &mut mirrored);
            for (seeker, out) in self.seekers.iter().zip(self.tile.chunks_exact_mut(width)) {
                let column = mirrored[seeker.position - first..].iter().step_by(last + 1 - first);
                let n_earlier = seeker.position.saturating_sub(points.start);
                out.iter_mut().zip(column).take(n_earlier).for_each(|(out, value)| *out = *value);
            }
        }
    }
}
