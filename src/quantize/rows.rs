//! Sets of quantised rows, in the layouts of the tile's two sides.

use super::{BlockTerms, Quantizer, Terms};
use crate::kernel::{BLOCK, Block, Panel, put_all};
use crate::run::{Run, rows_per_block};
use crate::{Result, memory};

/// Rows that can be read as float64 coordinates.
pub(crate) trait RowSource: Sync {
    fn len(&self) -> usize;

    fn dims(&self) -> usize;

    fn read_row(&self, row: usize, out: &mut [f64]);
}

/// Quantised rows, row-major: the side of the tile that is broadcast.
#[derive(Default)]
pub(crate) struct QuantizedRows {
    pub(crate) words: Vec<u32>,
    pub(crate) terms: Vec<Terms>,
}

impl QuantizedRows {
    /// Replaces the contents with the chosen rows.
    pub(crate) fn load(&mut self, quantizer: &Quantizer, source: &impl RowSource, rows: &[u32]) {
        let width = quantizer.precision.words(source.dims());
        let mut values = vec![0.0; source.dims()];
        self.words.resize(rows.len() * width, 0);
        self.terms.clear();
        for (words, &row) in self.words.chunks_exact_mut(width).zip(rows) {
            source.read_row(row as usize, &mut values);
            self.terms.push(quantizer.encode(&mut values, words));
        }
    }
}

/// Quantised rows in blocks: the side of the tile that fills the lanes.
pub(crate) struct QuantizedPanel {
    words: Panel<u32>,
    terms: Vec<BlockTerms>,
}

impl QuantizedPanel {
    pub(crate) fn new(
        quantizer: &Quantizer,
        source: &impl RowSource,
        rows: &[u32],
        run: &Run,
    ) -> Result<Self> {
        let precision = quantizer.precision;
        let width = precision.words(source.dims());
        memory::require(4.0 * rows.len() as f64 * (width + 3) as f64, "a quantised copy of X")?;
        let mut words = Panel::zeros(rows.len(), width);
        let mut terms = vec![BlockTerms::ZERO; rows.len().div_ceil(BLOCK)];
        let mut parts: Vec<_> =
            words.blocks_mut().zip(&mut terms).zip(rows.chunks(BLOCK)).collect();
        let tasks = parts.chunks_mut(rows_per_block(BLOCK * source.dims()));
        run.try_for_each(tasks, QuantizedRows::default, |own, parts| {
            for ((block, terms), rows) in parts {
                own.load(quantizer, source, rows);
                own.words.iter_mut().for_each(|word| *word = precision.for_block(*word));
                put_all(block, &own.words, width);
                own.terms.iter().enumerate().for_each(|(lane, &own)| terms.set(lane, own));
            }
            Ok(())
        })?;
        Ok(Self { words, terms })
    }

    #[inline(always)]
    pub(crate) fn block(&self, block: usize) -> (Block<'_, u32>, &BlockTerms) {
        (self.words.block(block), &self.terms[block])
    }
}
