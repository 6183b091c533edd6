//! Probing: a row meets all rows of a cell, and they meet it.

use super::cells::{Cell, Centers};
use super::lists::{EMPTY, Entry, SharedLists, entry};
use crate::kernel::quantized::estimate;
use crate::kernel::{Aligned, BLOCK, Panel, dispatch, put_all};
use crate::quantize::{BlockTerms, QuantizedRows, Quantizer, RowSource};
use crate::rng::Rng;
use crate::run::{Groups, Run, rows_per_block};
use crate::{Result, bits, memory};

/// Cells for each root of the number of rows. This balances finding cells against probing them.
const CELLS_PER_ROOT: usize = 3;
/// The probes a row in one round. Fewer save memory, and lower the limits sooner.
const ROUND: usize = 16;
/// The most probes of one cell in a task.
const TASK: usize = 2048;

pub(super) struct Search {
    pub(super) quantizer: Quantizer,
    pub(super) rows: QuantizedRows,
    pub(super) centers: Centers,
    /// Empty until the first probes.
    pub(super) members: Groups<u32>,
    /// How many of its nearest cells each row has probed.
    n_probed: usize,
    entries: Vec<Entry>,
    list_len: usize,
}

impl Search {
    /// Quantises the rows, and finds the centres of their cells.
    pub(super) fn new(
        source: &impl RowSource,
        quantizer: Quantizer,
        list_len: usize,
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Self> {
        let (len, dims) = (source.len(), source.dims());
        let (width, all) = (quantizer.precision.words(dims), Vec::from_iter(0..len as u32));
        memory::require(len as f64 * (4 * width + 20) as f64, "a search for neighbours")?;
        run.phase("choosing cells", 0);
        let mut rows =
            QuantizedRows { words: vec![0; len * width], terms: vec![Default::default(); len] };
        let step = rows_per_block(dims);
        let parts = all
            .chunks(step)
            .zip(rows.words.chunks_mut(step * width).zip(rows.terms.chunks_mut(step)));
        run.try_for_each(parts, QuantizedRows::default, |part, (ids, (words, terms))| {
            part.load(&quantizer, source, ids);
            words.copy_from_slice(&part.words);
            terms.copy_from_slice(&part.terms);
            Ok(())
        })?;
        let n_cells = (CELLS_PER_ROOT * len.isqrt()).min(len).min(Cell::MAX.into());
        let centers = Centers::train(source, (&quantizer, &rows), n_cells, rng, run)?;
        let (members, entries) = (Groups::default(), Vec::new());
        Ok(Self { quantizer, rows, centers, members, n_probed: 0, entries, list_len })
    }

    /// A row's candidates, ascending, and then [`EMPTY`].
    pub(super) fn list(&self, row: u32) -> &[Entry] {
        &self.entries[row as usize * self.list_len..][..self.list_len]
    }

    /// Has each row probe those of its `count` nearest cells that it has not probed yet.
    pub(super) fn probe_nearest(&mut self, count: usize, run: &Run) -> Result<()> {
        if count <= self.n_probed {
            return Ok(());
        }
        let all = Vec::from_iter(0..self.rows.terms.len() as u32);
        let row_bytes = 2 * count + 4 * ROUND + 8 * self.list_len + 32;
        memory::require(all.len() as f64 * row_bytes as f64, "a search for neighbours")?;
        run.phase("sorting rows into cells", all.len());
        let cells = self.centers.nearest((&self.quantizer, &self.rows), &all, count, run)?;
        let n_cells = self.centers.len;
        let of_ranks = |from: usize, to: usize| {
            let of_row = |row: usize| {
                cells[row * count..][from..to].iter().map(move |&cell| (cell.into(), row as u32))
            };
            let shape = (n_cells, all.len(), Some(all.len() * (to - from)));
            run.group(shape, of_row, "a search for neighbours")
        };
        if self.n_probed == 0 {
            (self.members, self.entries) = (of_ranks(0, 1)?, vec![0; all.len() * self.list_len]);
            run.for_each(self.entries.chunks_mut(1 << 15), |entries| entries.fill(EMPTY))?;
        }
        while self.n_probed < count {
            // A row's own cell goes first, and sets a limit that spares the others most offers.
            let end = if self.n_probed == 0 { 1 } else { count.min(self.n_probed + ROUND) };
            self.probe(&of_ranks(self.n_probed, end)?, run)?;
            self.n_probed = end;
        }
        Ok(())
    }

    fn probe(&mut self, probers: &Groups<u32>, run: &Run) -> Result<()> {
        let Self { quantizer, rows, members, entries, .. } = self;
        let tasks = (0..self.centers.len).flat_map(|cell| {
            let parts = members.of(cell).chunks(TASK / 4);
            let probers = probers.of(cell);
            parts.flat_map(move |points| probers.chunks(TASK).map(move |probers| (probers, points)))
        });
        let tasks: Vec<(&[u32], &[u32])> = tasks.collect();
        let n_pairs = tasks.iter().map(|(probers, points)| probers.len() * points.len()).sum();
        let (lists, is_own_cell) = (SharedLists::new(entries, self.list_len), self.n_probed == 0);
        run.phase("finding neighbours", n_pairs);
        run.try_for_each(tasks.into_iter(), || Aligned::new(BLOCK * BLOCK), |keys, (probers, points)| {
            let (panel, terms) = pack(quantizer, rows, points);
            let limits = |rows: &[u32]| std::array::from_fn(|at| rows.get(at).map_or(f32::NEG_INFINITY, |&row| lists.limit(row)));
            for probers in probers.chunks(BLOCK) {
                run.check()?;
                for (block, points) in points.chunks(BLOCK).enumerate() {
                    // In their own cell both rows of a pair probe.
                    let limits = (&limits(probers), &limits(if is_own_cell { &[] } else { points }));
                    let own = (&rows.words[..], &rows.terms[..], probers);
                    let masks = estimate(quantizer.precision, own, (panel.block(block), &terms[block]), limits, (keys, BLOCK));
                    dispatch!(simd => for (at, &row) in probers.iter().enumerate().filter(|&(at, _)| masks[at] != 0) {
                        let (keys, mut near) = (&keys[at * BLOCK..][..BLOCK], 0);
                        for lane in bits::ones(masks[at]) {
                            near |= u64::from(keys[lane] <= limits.0[at] && points[lane] != row) << lane;
                            if keys[lane] <= limits.1[lane] && points[lane] != row {
                                lists.offer(simd, points[lane], [entry(keys[lane], row)].into_iter());
                            }
                        }
                        if near != 0 {
                            lists.offer(simd, row, bits::ones(near).map(|lane| entry(keys[lane], points[lane])));
                        }
                    });
                }
            }
            run.advance(probers.len() * points.len());
            Ok(())
        })
    }
}

/// Some quantised rows, for the lanes of the tile.
fn pack(
    quantizer: &Quantizer,
    rows: &QuantizedRows,
    chosen: &[u32],
) -> (Panel<u32>, Vec<BlockTerms>) {
    let width = rows.words.len() / rows.terms.len();
    let (mut panel, mut words) = (Panel::zeros(chosen.len(), width), Vec::new());
    let mut terms = vec![BlockTerms::ZERO; chosen.len().div_ceil(BLOCK)];
    for ((block, terms), chosen) in panel.blocks_mut().zip(&mut terms).zip(chosen.chunks(BLOCK)) {
        words.clear();
        for (lane, &row) in chosen.iter().enumerate() {
            words.extend_from_slice(&rows.words[row as usize * width..][..width]);
            terms.set(lane, rows.terms[row as usize]);
        }
        words.iter_mut().for_each(|word| *word = quantizer.precision.for_block(*word));
        put_all(block, &words, width);
    }
    (panel, terms)
}
