//! The tiled scan, for any metric: a *strip* of rows meets the points a block at a time.
//!
//! Under a squared norm a [quantised](crate::quantize) filter goes first. Its error grows with the
//! distance from its origin, so it cannot tell apart the rows of a tight group that lies far out.
//! The scan's order keeps such groups together, and a block that leaves a strip many candidates is
//! filtered again around an origin within the strip.

use std::cell::OnceCell;
use std::ops::Range;

use super::pivots::Pivots;
use super::projection::Projection;
use super::{Workload, plan, scan_search};
use crate::kernel::quantized::{Bounds, candidates};
use crate::kernel::{BLOCK, Norm, Panel, at_most, dispatch, nonzero};
use crate::metric::{Coordinates, Geometry, Packed, Space, all};
use crate::quantize::{Precision, QuantizedPanel, QuantizedRows, Quantizer, Tally};
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Result, bits};

/// Rows in a strip: more reuse each block of points, fewer stay in the cache.
pub(crate) const STRIP: usize = 4 * BLOCK;
/// The mean candidates of a row in a block from which a second filter costs less than they do.
const DENSE_FROM: usize = 3;
/// How many times smaller a strip's own origin must make its errors to be of use.
const LOCAL_GAIN: f64 = 4.0;
/// The strips that try a precision, and the rows of each.
const TRIAL: (usize, usize) = (4, 8);

/// The rows in a task that leave no thread without one, if so few still repay reading the points.
pub(crate) fn strip_for_threads(n_rows: usize, run: &Run) -> usize {
    n_rows.div_ceil(run.n_threads()).next_multiple_of(16).max(16)
}

pub(super) struct Scan<'s> {
    pub(super) points: Vec<u32>,
    /// Absent when the rows are the points.
    rows: Option<Vec<u32>>,
    source: Source<'s>,
    filter: Option<(Quantizer, QuantizedPanel)>,
    /// What the filter compares in place of the rows, which then bounds distances only from below.
    pub(super) projection: Option<Projection>,
}

enum Source<'s> {
    Distances(Box<dyn Packed + 's>),
    Keys(&'s Geometry<'s>),
}

/// Some rows, at ascending positions.
pub(super) struct Strip {
    pub(super) positions: Vec<u32>,
    pub(super) ids: Vec<u32>,
    quantized: QuantizedRows,
    /// The rows around an origin of their own, if that is sharper.
    local: OnceCell<Option<(Quantizer, QuantizedRows)>>,
    coordinates: Vec<f64>,
}

/// A row, and a bit for each of up to 64 consecutive points.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hit {
    pub(crate) row: usize,
    pub(crate) points: u64,
}

/// One thread's findings for a strip and a block.
#[derive(Default)]
pub(super) struct Tile {
    /// A bit for each 64 rows that are to be compared.
    pub(super) groups: u64,
    /// The rows, ascending, that have candidates.
    pub(super) hits: Vec<Hit>,
    /// Exact keys, row-major.
    pub(super) keys: Vec<f64>,
    masks: Vec<[u64; BLOCK]>,
    bounds: Vec<Bounds>,
    /// The block around the strip's own origin, if that filter had the last word.
    local: Option<QuantizedPanel>,
}

impl<'s> Scan<'s> {
    pub(super) fn of_distances(space: &'s dyn Space, is_among: bool, run: &Run) -> Result<Self> {
        let (points, rows) = (all(space.n_points()), (!is_among).then(|| all(space.n_rows())));
        Ok(Self {
            source: Source::Distances(space.pack(&points, run)?),
            points,
            rows,
            filter: None,
            projection: None,
        })
    }

    pub(super) fn exact(geometry: &'s Geometry, points: Vec<u32>, is_among: bool) -> Self {
        let rows = (!is_among).then(|| all(geometry.n_rows()));
        Self { points, rows, source: Source::Keys(geometry), filter: None, projection: None }
    }

    /// A scan at the precision, from `coarsest` on, that does best in a trial.
    pub(super) fn filtered(
        geometry: &'s Geometry,
        order: Option<Vec<u32>>,
        is_among: bool,
        coarsest: Precision,
        workload: Workload,
        run: &Run,
    ) -> Result<Self> {
        let (source, dims) = (&*geometry.points, geometry.points.dims());
        let shorter = geometry.n_rows().min(source.len());
        let is_unordered = plan::orders(shorter, workload) && !(is_among && order.is_some());
        let pivots =
            is_unordered.then(|| Pivots::new(source, shorter, coarsest, run)).transpose()?;
        let arrange = |rows: &Coordinates| {
            pivots.as_ref().map_or(Ok(all(rows.len())), |pivots| pivots.order(rows, run))
        };
        let points = order.filter(|_| is_among).map_or_else(|| arrange(source), Ok)?;
        let rows = (!is_among).then(|| arrange(&geometry.rows)).transpose()?;
        let mut scan =
            Self { points, rows, source: Source::Keys(geometry), filter: None, projection: None };
        let has_choice = coarsest.finer(dims).is_some();
        scan.filter = coarsest.choose(dims, |precision| {
            let quantizer = Quantizer { clamps: true, ..Quantizer::fit(source, precision) };
            let panel = QuantizedPanel::new(&quantizer, source, &scan.points, run)?;
            scan.filter = Some((quantizer, panel));
            let tally =
                if has_choice { scan.trial(geometry, workload, run)? } else { Tally::default() };
            Ok((scan.filter.take(), tally))
        })?;
        Ok(scan)
    }

    /// A scan for a radius on a few principal axes, if those rule out nearly all other pairs.
    pub(super) fn projected(
        geometry: &'s Geometry,
        is_among: bool,
        radius: f64,
        run: &Run,
    ) -> Result<Option<Self>> {
        let limit = geometry.largest_key_within(radius);
        let Some(projection) = Projection::new(geometry, limit, run)? else { return Ok(None) };
        let (source, dims) = (&*projection.points, geometry.points.dims());
        let precision = Precision::ladder(source.dims())[0];
        let quantizer = Quantizer { clamps: true, ..Quantizer::fit(source, precision) };
        let mut scan = Self::exact(geometry, all(source.len()), is_among);
        let panel = QuantizedPanel::new(&quantizer, source, &scan.points, run)?;
        (scan.filter, scan.projection) = (Some((quantizer, panel)), Some(projection));
        let waste = scan.trial(geometry, Workload::Radius(radius), run)?.waste(dims);
        Ok((waste < precision.words(dims) as f64).then_some(scan))
    }

    fn trial(&self, geometry: &Geometry, workload: Workload, run: &Run) -> Result<Tally> {
        let len = self.rows().len();
        let starts: Vec<usize> =
            Rng::new(0).spread(len, TRIAL.0.min(len.div_ceil(STRIP))).collect();
        let trial = |(): &mut (), start: usize| {
            let positions: Vec<u32> = (start as u32..len as u32).take(TRIAL.1).collect();
            match workload {
                Workload::Nearest(k) => scan_search::trial(self, &positions, k, run),
                Workload::Radius(radius) => {
                    self.radius_trial(&positions, geometry.largest_key_within(radius), run)
                }
            }
        };
        run.try_reduce(
            starts.into_iter(),
            Tally::default(),
            || (),
            trial,
            |total, tally| {
                total.pairs += tally.pairs;
                total.false_candidates += tally.false_candidates;
            },
        )
    }

    pub(super) fn rows(&self) -> &[u32] {
        self.rows.as_ref().unwrap_or(&self.points)
    }

    pub(super) fn geometry(&self) -> Option<&'s Geometry<'s>> {
        match self.source {
            Source::Distances(_) => None,
            Source::Keys(geometry) => Some(geometry),
        }
    }

    /// The filter's points, unless they are projected.
    pub(super) fn quantized(&self) -> Option<&(Quantizer, QuantizedPanel)> {
        self.filter.as_ref().filter(|_| self.projection.is_none())
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.filter.is_some()
    }

    /// The size of a row in a strip.
    pub(super) fn filter_bytes(&self) -> usize {
        self.filter
            .as_ref()
            .map_or(0, |(quantizer, _)| 4 * quantizer.precision.words(quantizer.origin.len()))
    }

    pub(super) fn n_blocks(&self) -> usize {
        self.points.len().div_ceil(BLOCK)
    }

    pub(super) fn block(&self, block: usize) -> Range<usize> {
        block * BLOCK..self.points.len().min((block + 1) * BLOCK)
    }

    pub(super) fn block_ids(&self, block: usize) -> &[u32] {
        &self.points[self.block(block)]
    }

    pub(super) fn exact_panel(&self, geometry: &Geometry, block: usize) -> Panel<f64> {
        Panel::of_block(&geometry.points.gather(self.block_ids(block)), geometry.points.dims())
    }

    pub(super) fn strip(&self, positions: Vec<u32>) -> Strip {
        let ids: Vec<u32> = positions.iter().map(|&at| self.rows()[at as usize]).collect();
        let mut quantized = QuantizedRows::default();
        if let Some((geometry, (quantizer, _))) = self.geometry().zip(self.filter.as_ref()) {
            let rows = self.projection.as_ref().map_or(&*geometry.rows, |short| &short.rows);
            quantized.load(quantizer, rows, &ids);
        }
        Strip { positions, ids, quantized, local: OnceCell::new(), coordinates: Vec::new() }
    }

    /// Lists the pairs that may lie within a radius (the root of a key) of their row, less those
    /// that `narrow` clears. If the points have radii too, either counts, and the bounds are kept.
    pub(super) fn filter(
        &self,
        strip: &Strip,
        block: usize,
        radii: (&[f64], Option<&[f64]>),
        narrow: &mut dyn FnMut(&mut [Hit]),
        tile: &mut Tile,
        run: &Run,
    ) -> Result<()> {
        let Some((geometry, (quantizer, panel))) = self.geometry().zip(self.filter.as_ref()) else {
            unreachable!("only a filtered scan is asked")
        };
        tile.local = None;
        tile.compare((quantizer, &strip.quantized), (panel, block), radii);
        tile.list_hits(narrow);
        if tile.n_pairs() < DENSE_FROM * strip.ids.len() {
            return Ok(());
        }
        let localize = || {
            let sample: Vec<u32> =
                strip.ids.iter().copied().step_by(strip.ids.len().div_ceil(27)).collect();
            let (sample, dims) = (geometry.rows.gather(&sample), geometry.rows.dims());
            let own =
                Quantizer { clamps: true, ..Quantizer::around(&sample, dims, quantizer.precision) };
            // Errors are in proportion to the distance from the origin.
            let offset =
                Norm::Largest.of(own.origin.iter().zip(&quantizer.origin).map(|(a, b)| a - b));
            (self.projection.is_some() || offset * own.scale > LOCAL_GAIN).then(|| {
                let mut rows = QuantizedRows::default();
                rows.load(&own, &*geometry.rows, &strip.ids);
                (own, rows)
            })
        };
        if let Some((quantizer, rows)) = strip.local.get_or_init(localize) {
            let panel =
                QuantizedPanel::new(quantizer, &*geometry.points, self.block_ids(block), run)?;
            let earlier = std::mem::take(&mut tile.hits);
            tile.compare((quantizer, rows), (&panel, 0), radii);
            let both =
                |hit: Hit| Hit { points: hit.points & tile.masks.as_flattened()[hit.row], ..hit };
            tile.hits = earlier.into_iter().map(both).filter(|hit| hit.points != 0).collect();
            tile.local = Some(panel);
        }
        Ok(())
    }

    /// For a row and a lane that [`Self::filter`] has just listed, the least key and the greatest,
    /// as [`Quantizer::decoder`] gives them for `share`.
    pub(super) fn key_bounds<'a>(
        &'a self,
        strip: &'a Strip,
        block: usize,
        tile: &'a Tile,
        share: f64,
    ) -> impl Fn(usize, usize) -> (f64, f64) + 'a {
        let (quantizer, rows, points) = match (strip.local.get(), &tile.local, &self.filter) {
            (Some(Some((quantizer, rows))), Some(panel), _) => (quantizer, rows, panel.block(0).1),
            (.., Some((quantizer, panel))) => (quantizer, &strip.quantized, panel.block(block).1),
            _ => unreachable!("only a filtered scan is asked"),
        };
        let decode = quantizer.decoder(share);
        move |row, lane| {
            let (own, bound) = (&rows.terms[row], tile.bounds[row].0[lane]);
            decode(bound, [own.norm, points.norms[lane]], [own.error, points.errors[lane]])
        }
    }

    /// Sets the tile's masks to the pairs whose exact key is at most `limit`.
    pub(super) fn within(&self, strip: &mut Strip, block: usize, limit: f64, tile: &mut Tile) {
        let Source::Keys(geometry) = self.source else {
            self.measure(strip, block, tile);
            let rows = tile.keys.chunks_exact(self.block(block).len()).take(strip.ids.len());
            let masks = tile.masks.as_flattened_mut().iter_mut();
            return masks.zip(rows).for_each(|(mask, keys)| *mask = at_most(keys, limit));
        };
        let (panel, dims) = (self.exact_panel(geometry, block), geometry.rows.dims());
        for (masks, rows) in
            tile.masks.iter_mut().zip(strip.coordinates(geometry).chunks(BLOCK * dims))
        {
            geometry.norm.within(
                rows,
                bits::lowest(rows.len() / dims),
                panel.block(0),
                limit,
                masks,
            );
        }
    }

    /// Sets the tile's keys, and leaves a block of them readable past the last row.
    pub(super) fn measure(&self, strip: &mut Strip, block: usize, tile: &mut Tile) {
        let (points, width) = (self.block(block), self.block(block).len());
        tile.keys.resize(strip.ids.len() * width + BLOCK, 0.0);
        let packed = match &self.source {
            Source::Distances(packed) => packed,
            Source::Keys(geometry) => {
                let (panel, dims) = (self.exact_panel(geometry, block), geometry.rows.dims());
                let parts = strip
                    .coordinates(geometry)
                    .chunks(BLOCK * dims)
                    .zip(tile.keys.chunks_mut(BLOCK * width));
                for (_, (rows, keys)) in
                    parts.enumerate().filter(|(group, _)| tile.groups >> group & 1 == 1)
                {
                    geometry.norm.fill(rows, panel.block(0), keys, width);
                }
                return;
            }
        };
        // Mirrored entries of a matrix may differ by rounding, so the earlier row measures a pair.
        let (first, last) =
            (strip.positions[0] as usize, strip.positions[strip.ids.len() - 1] as usize);
        if self.rows.is_some() || points.end > first {
            packed.fill(&strip.ids, points.clone(), &mut tile.keys);
        }
        if self.rows.is_none() && points.start < last {
            let mut mirrored = vec![0.0; width * (last + 1 - first)];
            packed.fill(&self.points[points.clone()], first..last + 1, &mut mirrored);
            for (&at, keys) in strip.positions.iter().zip(tile.keys.chunks_exact_mut(width)) {
                let column = mirrored[at as usize - first..].iter().step_by(last + 1 - first);
                let n_earlier = (at as usize).saturating_sub(points.start);
                keys.iter_mut().zip(column).take(n_earlier).for_each(|(key, value)| *key = *value);
            }
        }
    }
}

impl Strip {
    /// The rows, row-major.
    pub(super) fn coordinates(&mut self, geometry: &Geometry) -> &[f64] {
        if self.coordinates.is_empty() {
            self.coordinates = geometry.rows.gather(&self.ids);
        }
        &self.coordinates
    }

    /// Frees what is too large to keep for every strip at once.
    pub(super) fn shrink(&mut self) {
        self.coordinates = Vec::new();
    }
}

impl Tile {
    /// Chooses the groups of a strip in which any row is wanted.
    #[inline]
    pub(super) fn choose(&mut self, n_rows: usize, wants: impl Fn(usize) -> bool) {
        self.masks.resize(n_rows.div_ceil(BLOCK), [0; BLOCK]);
        let groups = blocks(n_rows, BLOCK).enumerate();
        self.groups = groups.map(|(group, mut rows)| u64::from(rows.any(&wants)) << group).sum();
    }

    fn compare(
        &mut self,
        (quantizer, rows): (&Quantizer, &QuantizedRows),
        (panel, block): (&QuantizedPanel, usize),
        (radii, of_points): (&[f64], Option<&[f64]>),
    ) {
        let (points, scaled) = (panel.block(block), |radii| quantizer.radii(radii));
        let of_points = of_points.map(scaled);
        if of_points.is_some() && self.bounds.len() < self.masks.len() * BLOCK {
            self.bounds.resize(self.masks.len() * BLOCK, Bounds([0.0; BLOCK]));
        }
        for group in bits::ones(self.groups) {
            let part = group * BLOCK..radii.len().min((group + 1) * BLOCK);
            let own = (&rows.words[part.start * points.0.dims..], &rows.terms[part.clone()]);
            let both_ways = of_points.as_ref().map(|radii| (radii, &mut self.bounds[part.start..]));
            self.masks[group] =
                candidates(quantizer.precision, own, &scaled(&radii[part]), points, both_ways);
        }
    }

    /// Lists the rows with any bit in their masks, and drops those that `narrow` clears.
    pub(super) fn list_hits(&mut self, narrow: &mut dyn FnMut(&mut [Hit])) {
        self.hits.clear();
        for group in bits::ones(self.groups) {
            let masks = &self.masks[group];
            let hit = |at: usize| Hit { row: group * BLOCK + at, points: masks[at] };
            self.hits.extend(bits::ones(nonzero(masks)).map(hit));
        }
        if !self.hits.is_empty() {
            narrow(&mut self.hits);
            self.hits.retain(|hit| hit.points != 0);
        }
    }

    pub(super) fn n_pairs(&self) -> usize {
        dispatch!(_ => self.hits.iter().map(|hit| hit.points.count_ones() as usize).sum())
    }
}
