//! The points within a radius of some rows, handed over a region at a time.

use super::index::{Strategy, Trees};
use super::scan::{Scan, Strip, Tile};
use super::{Components, Hit, Index, KdTree, Packet};
use crate::kernel::BLOCK;
use crate::kernel::norm::is_squared_within;
use crate::quantize::Tally;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, bits};

/// Candidates in 64 by 64 pairs past which an exact tile beats checking them one by one.
const TILE_FROM: u32 = 400;

/// Takes the answers of [`Index::radius`], and says which it has no use for. Rows are counted as
/// the caller listed them, and a [`Hit`]'s points from position `first`.
pub(crate) trait Visitor {
    /// Whether no row needs a region.
    fn skips(&mut self, region: usize) -> bool;

    fn wants(&self, _row: usize, _region: usize) -> bool {
        true
    }

    /// Clears the needless ones of some candidates, before they are measured.
    fn narrow(&mut self, first: usize, hits: &mut [Hit]);

    /// Takes pairs that are within the radius.
    fn visit(&mut self, first: usize, hits: &[Hit]);
}

impl Index<'_> {
    /// Shows a visitor the points whose key to the rows at some ascending positions is at most
    /// `limit`. An index without a tree takes at most [`Self::task_size`] rows, and shows whole
    /// blocks of 64 positions, each a region.
    pub(crate) fn radius(
        &self,
        positions: &[u32],
        limit: f64,
        visitor: &mut dyn Visitor,
        run: &Run,
    ) -> Result<()> {
        match &self.strategy {
            _ if positions.is_empty() => Ok(()),
            Strategy::Tree(trees) => trees.radius(positions, limit, visitor, run),
            Strategy::Inverted(inverted) => inverted.radius(positions, limit, visitor, run),
            Strategy::Scan(scan) => {
                scan.radius(positions, limit, 0..scan.n_blocks(), visitor, run).map(drop)
            }
        }
    }

    /// For the rows at some ascending positions, the lowest component of a point within `limit`,
    /// or `u32::MAX`.
    pub(crate) fn lowest_within(
        &self,
        positions: &[u32],
        limit: f64,
        components: &Components,
        run: &Run,
    ) -> Result<Vec<u32>> {
        let (labels, spans) = (&components.of_point[..], &components.spans[..]);
        let mut visitor = LowestLabel { labels, spans, found: vec![u32::MAX; positions.len()] };
        self.radius(positions, limit, &mut visitor, run)?;
        Ok(visitor.found)
    }
}

struct LowestLabel<'a> {
    labels: &'a [u32],
    spans: &'a [(u32, u32)],
    found: Vec<u32>,
}

impl Visitor for LowestLabel<'_> {
    fn skips(&mut self, region: usize) -> bool {
        self.spans[region].0 == u32::MAX
    }

    fn wants(&self, row: usize, region: usize) -> bool {
        self.spans[region].0 < self.found[row]
    }

    fn narrow(&mut self, first: usize, hits: &mut [Hit]) {
        for Hit { row, points } in hits {
            *points = bits::retain(*points, |at| self.labels[first + at] < self.found[*row]);
        }
    }

    fn visit(&mut self, first: usize, hits: &[Hit]) {
        for &Hit { row, points } in hits {
            let near = bits::ones(points).map(|at| self.labels[first + at]);
            self.found[row] = near.fold(self.found[row], u32::min);
        }
    }
}

impl Trees {
    /// The rows of each leaf walk the tree as one packet.
    fn radius(
        &self,
        positions: &[u32],
        limit: f64,
        visitor: &mut dyn Visitor,
        run: &Run,
    ) -> Result<()> {
        let (tree, norm, mut packet, mut hits) =
            (&*self.points, self.norm, Packet::new(), Vec::new());
        let (mut row_of_lane, mut listed) = ([0; BLOCK], positions.iter().enumerate().peekable());
        let all = positions[0] as usize..positions[positions.len() - 1] as usize + 1;
        for (leaf, _) in self.of_rows().leaves_of(all) {
            let (own, mut lanes) = (self.of_rows().positions(leaf), 0);
            while let Some((row, &at)) = listed.next_if(|&(_, &at)| (at as usize) < own.end) {
                row_of_lane[at as usize - own.start] = row;
                lanes |= 1 << (at as usize - own.start);
            }
            if lanes == 0 {
                continue;
            }
            run.confirm()?;
            let own = self.of_rows().block(own);
            packet.load(self.of_rows(), leaf);
            let Packet { rows, masks, stack, .. } = &mut packet;
            stack.push((KdTree::ROOT as u32, lanes));
            tree.walk(stack, |node, lanes| {
                if visitor.skips(node) {
                    return 0;
                }
                let lanes = lanes & norm.reaching(own, tree.bounds(node), limit);
                let is_leaf = tree.children(node).is_none();
                let lanes = bits::retain(lanes, |lane| visitor.wants(row_of_lane[lane], node));
                if lanes != 0 && is_leaf {
                    norm.within(rows, lanes, tree.block(tree.positions(node)), limit, masks);
                    hits.clear();
                    hits.extend(
                        bits::ones(lanes)
                            .map(|lane| Hit { row: row_of_lane[lane], points: masks[lane] }),
                    );
                    visitor.visit(tree.positions(node).start, &hits);
                }
                lanes
            });
        }
        Ok(())
    }
}

impl Scan<'_> {
    /// Searches some blocks, and counts the false candidates.
    fn radius(
        &self,
        positions: &[u32],
        limit: f64,
        chosen: impl Iterator<Item = usize>,
        visitor: &mut dyn Visitor,
        run: &Run,
    ) -> Result<usize> {
        let (mut strip, mut tile, mut n_false) = (None, Tile::default(), 0);
        let error = self.projection.as_ref().map_or(0.0, |projection| projection.error);
        let radii = vec![limit.sqrt() + error; positions.len()];
        for block in chosen {
            if visitor.skips(block) {
                continue;
            }
            tile.choose(positions.len(), |row| visitor.wants(row, block));
            if tile.groups == 0 {
                continue;
            }
            run.check()?;
            let strip = strip.get_or_insert_with(|| self.strip(positions.to_vec()));
            let narrow = &mut |hits: &mut [Hit]| visitor.narrow(block * BLOCK, hits);
            if self.is_filtered() {
                self.filter(strip, block, (&radii, None), narrow, &mut tile, run)?;
                n_false += tile.n_pairs();
                self.refine(strip, block, limit, &mut tile);
                n_false -= tile.n_pairs();
            } else {
                self.within(strip, block, limit, &mut tile);
                tile.list_hits(narrow);
            }
            visitor.visit(block * BLOCK, &tile.hits);
        }
        Ok(n_false)
    }

    /// Drops the candidates that are not within the limit.
    fn refine(&self, strip: &mut Strip, block: usize, limit: f64, tile: &mut Tile) {
        let Some(geometry) = self.geometry().filter(|_| !tile.hits.is_empty()) else { return };
        let (rows, dims) = (strip.coordinates(geometry), geometry.rows.dims());
        let (points, mut panel, point) = (self.block_ids(block), None, &mut tile.keys);
        point.resize(dims, 0.0);
        for hits in tile.hits.chunk_by_mut(|a, b| a.row / BLOCK == b.row / BLOCK) {
            if hits.iter().map(|hit| hit.points.count_ones()).sum::<u32>() < TILE_FROM {
                for hit in hits {
                    hit.points = bits::retain(hit.points, |lane| {
                        geometry
                            .points
                            .read(points[lane] as usize..points[lane] as usize + 1, point);
                        is_squared_within(&rows[hit.row * dims..][..dims], point, limit)
                    });
                }
                continue;
            }
            let panel = panel.get_or_insert_with(|| self.exact_panel(geometry, block));
            let chosen = hits.iter().fold(0, |chosen, hit| chosen | 1 << (hit.row % BLOCK));
            let (rows, mut within) = (&rows[hits[0].row / BLOCK * BLOCK * dims..], [0; BLOCK]);
            geometry.norm.within(rows, chosen, panel.block(0), limit, &mut within);
            hits.iter_mut().for_each(|hit| hit.points &= within[hit.row % BLOCK]);
        }
        tile.hits.retain(|hit| hit.points != 0);
    }

    /// How the filter does for some rows on a sample of the blocks.
    pub(super) fn radius_trial(&self, positions: &[u32], limit: f64, run: &Run) -> Result<Tally> {
        struct Everything;
        impl Visitor for Everything {
            fn skips(&mut self, _: usize) -> bool {
                false
            }
            fn narrow(&mut self, _: usize, _: &mut [Hit]) {}
            fn visit(&mut self, _: usize, _: &[Hit]) {}
        }
        let mut rng = Rng::new(positions[0].into());
        let chosen: Vec<usize> =
            rng.spread(self.n_blocks(), (self.n_blocks() / 16).clamp(8, 32)).collect();
        let pairs = positions.len() * chosen.len() * BLOCK;
        let false_candidates =
            self.radius(positions, limit, chosen.into_iter(), &mut Everything, run)?;
        Ok(Tally { pairs, false_candidates })
    }
}
