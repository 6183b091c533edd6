//! Cells of near rows: those of a few steps of k-means on a sample.

use super::lists::{LEAST, entry};
use crate::Result;
use crate::kernel::quantized::estimate;
use crate::kernel::{BLOCK, dispatch, sums};
use crate::quantize::{QuantizedPanel, QuantizedRows, Quantizer, RowSource};
use crate::rng::Rng;
use crate::run::{Groups, Run};

pub(super) type Cell = u16;
/// Sampled rows for each centre, and the steps that they take. Better centres save probes.
const TRAINING: (usize, usize) = (12, 3);

/// Row-major means.
struct Means {
    values: Vec<f64>,
    dims: usize,
}

impl RowSource for Means {
    fn len(&self) -> usize {
        self.values.len() / self.dims
    }

    fn dims(&self) -> usize {
        self.dims
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        out.copy_from_slice(&self.values[row * self.dims..][..self.dims]);
    }
}

pub(super) struct Centers {
    panel: QuantizedPanel,
    pub(super) len: usize,
}

impl Centers {
    pub(super) fn train(
        source: &impl RowSource,
        (quantizer, rows): (&Quantizer, &QuantizedRows),
        len: usize,
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Self> {
        let (dims, ids) = (source.dims(), Vec::from_iter(0..len as u32));
        let mut means = Means { values: vec![0.0; len * dims], dims };
        let starts = rng.spread(source.len(), len).zip(means.values.chunks_mut(dims));
        starts.for_each(|(row, mean)| source.read_row(row, mean));
        let of = |means: &Means| {
            QuantizedPanel::new(quantizer, means, &ids, run).map(|panel| Self { panel, len })
        };
        for _ in 0..TRAINING.1 {
            let sample: Vec<u32> =
                rng.spread(source.len(), TRAINING.0 * len).map(|row| row as u32).collect();
            let nearest = of(&means)?.nearest((quantizer, rows), &sample, 1, run)?;
            let groups = Groups::new(len, || nearest.iter().map(|&cell| cell.into()).zip(0_u32..));
            run.try_for_each(
                means.values.chunks_mut(dims).enumerate(),
                || vec![0.0; dims],
                |values, (cell, mean)| {
                    // The old centre counts as one more row, which also keeps an empty cell's.
                    for &at in groups.of(cell) {
                        source.read_row(sample[at as usize] as usize, values);
                        sums::add(mean, values);
                    }
                    mean.iter_mut().for_each(|sum| *sum /= (groups.of(cell).len() + 1) as f64);
                    Ok(())
                },
            )?;
        }
        of(&means)
    }

    /// The keys of one row in [`Self::keys`].
    pub(super) fn stride(&self) -> usize {
        self.len.next_multiple_of(BLOCK)
    }

    /// Sets `out` to each chosen row's estimated keys to the centres, and then to infinities.
    pub(super) fn keys(
        &self,
        (quantizer, rows): (&Quantizer, &QuantizedRows),
        chosen: &[u32],
        out: &mut Vec<f32>,
    ) {
        let (stride, never) = (self.stride(), &[f32::NEG_INFINITY; BLOCK]);
        out.resize(chosen.len() * stride, 0.0);
        for (chosen, out) in chosen.chunks(BLOCK).zip(out.chunks_mut(BLOCK * stride)) {
            for block in 0..stride / BLOCK {
                let (own, keys) = (
                    (&rows.words[..], &rows.terms[..], chosen),
                    (&mut out[block * BLOCK..], stride),
                );
                estimate(quantizer.precision, own, self.panel.block(block), (never, never), keys);
            }
        }
        out.chunks_mut(stride).for_each(|keys| keys[self.len..].fill(f32::INFINITY));
    }

    /// For each chosen row, its `count` nearest centres, the nearest first.
    pub(super) fn nearest(
        &self,
        rows: (&Quantizer, &QuantizedRows),
        chosen: &[u32],
        count: usize,
        run: &Run,
    ) -> Result<Vec<Cell>> {
        let mut cells = vec![0; chosen.len() * count];
        let tasks = chosen.chunks(BLOCK).zip(cells.chunks_mut(BLOCK * count));
        run.try_for_each(tasks, <(Vec<f32>, Vec<u64>)>::default, |(keys, near), (chosen, cells)| {
            self.keys(rows, chosen, keys);
            dispatch!(_ => for (keys, cells) in keys.chunks(self.stride()).zip(cells.chunks_mut(count)) {
                // At least `count` keys are at most that rank among the minima of the lanes.
                let (blocks, mut minima) = (keys.as_chunks::<BLOCK>().0, [i32::MAX; BLOCK]);
                for block in blocks {
                    minima.iter_mut().zip(block).for_each(|(least, key)| *least = (key.to_bits() as i32).max(LEAST).min(*least));
                }
                let bound = if count <= BLOCK { *{ minima }.select_nth_unstable(count - 1).1 } else { i32::MAX };
                near.clear();
                for lane in (0..BLOCK).filter(|&lane| minima[lane] <= bound) {
                    for (block, keys) in blocks.iter().enumerate() {
                        if keys[lane].to_bits() as i32 <= bound {
                            near.push(entry(keys[lane], (block * BLOCK + lane) as u32));
                        }
                    }
                }
                near.select_nth_unstable(count - 1);
                near[..count].sort_unstable();
                cells.iter_mut().zip(&*near).for_each(|(cell, &entry)| *cell = entry as Cell);
            });
            run.advance(chosen.len());
            Ok(())
        })?;
        Ok(cells)
    }
}
