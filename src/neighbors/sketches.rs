//! Sets of rounded rows for the coarse filter of [`crate::kernel::sketch`].

use crate::kernel::sketch::{BlockTerms, Frame, Precision, Terms};
use crate::kernel::{BLOCK, Block, Panel, put_all};
use crate::metric::Coordinates;
use crate::rng::Rng;
use crate::run::{Run, rows_per_block};
use crate::{Result, memory};

impl Coordinates<'_> {
    /// A frame that suits these rows, of which there must be some.
    pub(crate) fn frame(&self, precision: Precision) -> Frame {
        let sample: Vec<u32> = Rng::new(0).spread(self.len(), 63).map(|row| row as u32).collect();
        Frame::around(&self.gather(&sample), self.dims(), precision)
    }
}

/// Rounded rows, row-major: the side of the tile that is broadcast.
#[derive(Default)]
pub(crate) struct Sketches {
    pub(crate) words: Vec<u32>,
    pub(crate) terms: Vec<Terms>,
}

impl Sketches {
    /// Replaces the contents with the chosen rows.
    pub(crate) fn load(&mut self, frame: &Frame, source: &Coordinates, rows: &[u32]) {
        let width = frame.precision.words(source.dims());
        let mut values = vec![0.0; source.dims()];
        self.words.resize(rows.len() * width, 0);
        self.terms.clear();
        for (words, &row) in self.words.chunks_exact_mut(width).zip(rows) {
            source.read(row as usize..row as usize + 1, &mut values);
            self.terms.push(frame.round(&mut values, words));
        }
    }
}

/// Rounded rows in blocks: the side of the tile that fills the lanes.
pub(crate) struct SketchPanel {
    words: Panel<u32>,
    terms: Vec<BlockTerms>,
}

impl SketchPanel {
    pub(crate) fn new(
        frame: &Frame,
        source: &Coordinates,
        rows: &[u32],
        run: &Run,
    ) -> Result<Self> {
        let (precision, width) = (frame.precision, frame.precision.words(source.dims()));
        memory::require(4.0 * rows.len() as f64 * (width + 3) as f64, "a rounded copy of X")?;
        let mut words = Panel::zeros(rows.len(), width);
        let mut terms = vec![BlockTerms::ZERO; rows.len().div_ceil(BLOCK)];
        let mut parts: Vec<_> =
            words.blocks_mut().zip(&mut terms).zip(rows.chunks(BLOCK)).collect();
        let tasks = parts.chunks_mut(rows_per_block(BLOCK * source.dims()));
        run.try_for_each(tasks, Sketches::default, |sketches, parts| {
            for ((block, terms), rows) in parts {
                sketches.load(frame, source, rows);
                sketches.words.iter_mut().for_each(|word| *word = precision.for_block(*word));
                put_all(block, &sketches.words, width);
                sketches.terms.iter().enumerate().for_each(|(lane, &own)| terms.set(lane, own));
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
