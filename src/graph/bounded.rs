//! The spanning tree of few long rows, for which a search costs more than all pairs do.
//!
//! Each pair is compared once, quantised, which bounds its key from both sides. Prim's algorithm
//! spans the upper bounds. A pair whose lower bound is not below the longest edge on that tree's
//! path between its rows is never needed, so few are left to be measured exactly for Kruskal's.

use std::ops::Range;

use super::{Edge, minimum_tree, prim};
use crate::Result;
use crate::kernel::nearest::ranked;
use crate::kernel::quantized::{Bounds, candidates};
use crate::kernel::{BLOCK, Panel, dispatch, larger};
use crate::metric::{Geometry, Packed, Space, all};
use crate::quantize::{BlockTerms, Precision, QuantizedRows, Quantizer};
use crate::run::{Run, blocks};

/// With more pairs than this for each row to measure exactly, the bounds are too blunt.
const MOST_PAIRS: usize = 24;
/// Rows, or pairs to measure, in a task.
const TASK: usize = 32;

/// The tree's edges, shortest first, and the core keys for `k` other rows. Lengths are keys. `None`
/// if the bounds leave too many pairs open.
pub(super) fn edges(
    geometry: &Geometry,
    k: usize,
    run: &Run,
) -> Result<Option<(Vec<Edge>, Vec<f64>)>> {
    let (table, len) = (&Table::new(geometry, run)?, geometry.n_rows());
    let Some(cores) = table.cores(geometry, k, run)? else { return Ok(None) };
    // Prim's edges come as their rows join, so a path's longest is the longest in between.
    let (mut order, mut is_joined, mut heights) = (vec![0], vec![false; len], vec![0.0]);
    is_joined[0] = true;
    let mut edges = prim::edges(table, &cores, run)?;
    for edge in &edges {
        let newest = if is_joined[edge.a as usize] { edge.b } else { edge.a };
        is_joined[newest as usize] = true;
        order.push(newest);
        heights.push(edge.length);
    }
    let rivals = |places: Range<usize>| {
        let (mut bounds, mut rivals) = (Row::default(), Vec::new());
        for place in places {
            let (a, mut longest) = (order[place], 0.0);
            table.read(a as usize, &order[..place], &mut bounds);
            for (at, &b) in order[..place].iter().enumerate().rev() {
                longest = larger(longest, heights[at + 1]);
                if bounds.lower[at] < longest {
                    let core = larger(cores[a as usize], cores[b as usize]);
                    rivals.extend((core < longest).then(|| Edge {
                        a,
                        b,
                        length: larger(bounds.upper[at], core),
                    }));
                }
            }
        }
        rivals
    };
    edges.extend(run.map(blocks(len, TASK), rivals)?.concat());
    edges.iter_mut().for_each(|edge| (edge.a, edge.b) = (edge.a.min(edge.b), edge.a.max(edge.b)));
    edges.sort_unstable_by_key(|edge| (edge.a, edge.b));
    edges.dedup_by_key(|edge| (edge.a, edge.b));
    let core = |edge: &Edge| larger(cores[edge.a as usize], cores[edge.b as usize]);
    let mut open: Vec<&mut Edge> =
        edges.iter_mut().filter(|edge| edge.length > core(edge)).collect();
    if open.len() > MOST_PAIRS * len {
        return Ok(None);
    }
    run.for_each(open.chunks_mut(TASK), |edges| {
        let pairs: Vec<_> = edges.iter().map(|edge| (edge.a, edge.b)).collect();
        for (edge, key) in edges.iter_mut().zip(geometry.keys_of_pairs(&pairs)) {
            edge.length = larger(key, core(edge));
        }
    })?;
    Ok(Some((minimum_tree(len, edges, run)?, cores)))
}

/// What the quantised comparison gave for each pair. As a space, it has the upper bounds.
struct Table {
    quantizer: Quantizer,
    norms: Vec<f32>,
    errors: Vec<f32>,
    /// For each block of rows, a tile against each block up to itself.
    tiles: Vec<Vec<Bounds>>,
}

/// The bounds on the keys from one row to some others.
#[derive(Default)]
struct Row {
    lower: Vec<f64>,
    upper: Vec<f64>,
    gathered: [Vec<f32>; 3],
}

impl Table {
    fn new(geometry: &Geometry, run: &Run) -> Result<Self> {
        let (source, ids) = (&*geometry.rows, all(geometry.n_rows()));
        let ladder = Precision::ladder(source.dims());
        let precision =
            if ladder.contains(&Precision::Int16) { Precision::Int16 } else { Precision::Float32 };
        let quantizer = Quantizer { clamps: true, ..Quantizer::fit(source, precision) };
        let width = precision.words(source.dims());
        crate::memory::require(
            ids.len() as f64 * (8 * width + 4 * ids.len()) as f64,
            "a quantised copy of X",
        )?;
        let sides = run.map(ids.chunks(BLOCK), |ids| {
            let (mut rows, mut terms) = (QuantizedRows::default(), BlockTerms::ZERO);
            rows.load(&quantizer, source, ids);
            rows.terms.iter().enumerate().for_each(|(lane, &own)| terms.set(lane, own));
            let words: Vec<u32> =
                rows.words.iter().map(|&word| precision.for_block(word)).collect();
            (rows, Panel::of_block(&words, width), terms)
        })?;
        let pairs: Vec<_> = (0..sides.len()).flat_map(|a| (0..=a).map(move |b| (a, b))).collect();
        run.phase("finding neighbours", pairs.len());
        let tiles = run.map(pairs.into_iter(), |(a, b)| {
            let ((rows, ..), (_, points, terms)) = (&sides[a], &sides[b]);
            let (mut tile, any) = (vec![Bounds([0.0; BLOCK]); BLOCK], &[f32::INFINITY; BLOCK]);
            let rows = (&rows.words[..], &rows.terms[..]);
            candidates(precision, rows, any, (points.block(0), terms), Some((any, &mut tile)));
            run.advance(1);
            tile
        })?;
        let terms = sides.iter().flat_map(|side| &side.0.terms);
        let (norms, errors) = terms.map(|terms| (terms.norm, terms.error)).unzip();
        Ok(Self { quantizer, norms, errors, tiles })
    }

    #[inline(always)]
    fn entry(&self, a: usize, b: usize) -> f32 {
        let (high, low) = (a.max(b), a.min(b));
        self.tiles[high / BLOCK * (high / BLOCK + 1) / 2 + low / BLOCK][high % BLOCK].0[low % BLOCK]
    }

    fn read(&self, row: usize, others: &[u32], out: &mut Row) {
        let Row { lower, upper, gathered: [entries, norms, errors] } = out;
        let others = || others.iter().map(|&other| other as usize);
        [&mut *entries, norms, errors].into_iter().for_each(Vec::clear);
        entries.extend(others().map(|other| self.entry(row, other)));
        norms.extend(others().map(|other| self.norms[other]));
        errors.extend(others().map(|other| self.errors[other]));
        [&mut *lower, upper].into_iter().for_each(|bounds| bounds.resize(entries.len(), 0.0));
        let (decode, own) = (self.quantizer.decoder(1.0), (self.norms[row], self.errors[row]));
        let terms = entries.iter().zip(norms.iter().zip(&*errors));
        dispatch!(_ => for ((lower, upper), (&entry, (&norm, &error))) in lower.iter_mut().zip(upper).zip(terms) {
            let (least, most) = decode(entry, [own.0, norm], [own.1, error]);
            (*lower, *upper) = (least, most.min(f64::MAX));
        });
    }

    /// Each row's exact key to its `k`th nearest other row.
    fn cores(&self, geometry: &Geometry, k: usize, run: &Run) -> Result<Option<Vec<f64>>> {
        let ids = all(self.norms.len());
        if k == 0 {
            return Ok(Some(vec![0.0; ids.len()]));
        }
        let of_rows = |rows: &[u32]| {
            let (mut bounds, mut spare) = (Row::default(), Vec::new());
            let (mut pairs, mut ranks) = (Vec::new(), Vec::new());
            for &row in rows {
                self.read(row as usize, &ids, &mut bounds);
                // The row itself has rank 0.
                let [least, most] =
                    [&bounds.lower, &bounds.upper].map(|all| ranked(all, k, &mut spare));
                let (before, mut rank) = (pairs.len(), k);
                for (other, (&lower, &upper)) in (0..).zip(bounds.lower.iter().zip(&bounds.upper)) {
                    if upper < least {
                        rank -= 1;
                    } else if lower <= most {
                        pairs.push((row, other));
                    }
                }
                ranks.push((before..pairs.len(), rank));
            }
            (pairs.len() <= MOST_PAIRS * TASK).then(|| {
                let mut keys = geometry.keys_of_pairs(&pairs);
                let core = |(open, rank): (Range<usize>, usize)| {
                    *keys[open].select_nth_unstable_by(rank, f64::total_cmp).1
                };
                ranks.into_iter().map(core).collect::<Vec<_>>()
            })
        };
        let parts: Option<Vec<_>> = run.map(ids.chunks(TASK), of_rows)?.into_iter().collect();
        Ok(parts.map(|parts| parts.concat()))
    }
}

impl Space for Table {
    fn n_rows(&self) -> usize {
        self.norms.len()
    }

    fn n_points(&self) -> usize {
        self.norms.len()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        let [norms, errors] = [&self.norms, &self.errors].map(|all| [all[row], all[point]]);
        self.quantizer.decoder(1.0)(self.entry(row, point), norms, errors).1.min(f64::MAX)
    }

    fn pack<'s>(&'s self, points: &[u32], _: &Run) -> Result<Box<dyn Packed + 's>> {
        Ok(Box::new((self, points.to_vec())))
    }
}

impl Packed for (&Table, Vec<u32>) {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let mut bounds = Row::default();
        for (&row, out) in rows.iter().zip(out.chunks_mut(points.len().max(1))) {
            self.0.read(row as usize, &self.1[points.clone()], &mut bounds);
            out[..points.len()].copy_from_slice(&bounds.upper);
        }
    }
}
