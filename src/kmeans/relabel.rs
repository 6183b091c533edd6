//! Each row's nearest centre, given a guess that is usually right.
//!
//! The exact distance to the guess is a radius, and 7- or 8-bit rows rule out nearly every centre
//! beyond it, at twice the rate of the 16-bit filter. The answer is that of [`super::nearest`].

use super::data::Data;
use super::nearest::nearest_to;
use crate::kernel::centers::squared_distance;
use crate::kernel::quantized::candidates;
use crate::kernel::{BLOCK, dispatch};
use crate::metric::{Coordinates, all};
use crate::quantize::{Precision, QuantizedPanel, QuantizedRows, Quantizer, Tally};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Points, Result, bits};

/// With fewer centres, quantising the rows and measuring the candidates cost more than is saved.
const MIN_CENTERS: usize = 900;
/// An exact distance to one moved centre costs as much as filtering a few dozen.
const CENTERS_PER_MOVED: usize = 128;

struct Filter<'a> {
    data: &'a Data<'a>,
    centers: &'a [f64],
    quantizer: Quantizer,
    panel: QuantizedPanel,
}

#[derive(Default)]
struct Scratch {
    quantized: QuantizedRows,
    values: Vec<f64>,
}

/// The nearest centres, or nothing if bytes do not suit these rows or this processor.
pub(super) fn relabel(
    data: &Data,
    centers: &[f64],
    guesses: &[u32],
    run: &Run,
) -> Result<Option<Vec<u32>>> {
    let (dims, k) = (data.dims(), centers.len() / data.dims());
    let precision = Precision::coarsest(dims, k);
    if k < MIN_CENTERS || !matches!(precision, Precision::Int7 | Precision::Int8) {
        return Ok(None);
    }
    let quantizer = Quantizer::fit(&*data.coordinates, precision);
    let points = Coordinates::plain(Points::new(centers, k, dims).into());
    let panel = QuantizedPanel::new(&quantizer, &points, &all(k), run)?;
    let filter = Filter { data, centers, quantizer, panel };

    let rows: Vec<u32> = Rng::new(0).spread(data.len(), BLOCK).map(|row| row as u32).collect();
    let mut labels: Vec<u32> = rows.iter().map(|&row| guesses[row as usize]).collect();
    let false_candidates = filter.correct(&rows, &mut labels, &mut Scratch::default(), run)?;
    // The alternative is 16 bits on every processor, and so twice the words.
    let tally = Tally { pairs: rows.len() * k, false_candidates };
    if tally.waste(dims) > precision.words(dims) as f64 {
        return Ok(None);
    }
    let (rows, mut labels) = (all(data.len()), guesses.to_vec());
    let tasks = rows.chunks(BLOCK).zip(labels.chunks_mut(BLOCK));
    run.try_for_each(tasks, Scratch::default, |scratch, (rows, labels)| {
        filter.correct(rows, labels, scratch, run).map(drop)
    })?;
    Ok(Some(labels))
}

/// The nearest centres if only a few have moved since `labels` were exact, or else nothing.
pub(super) fn follow_few(
    data: &Data,
    [old, centers]: [&[f64]; 2],
    labels: &[u32],
    run: &Run,
) -> Result<Option<Vec<u32>>> {
    let (dims, k) = (data.dims(), centers.len() / data.dims());
    if old.len() != centers.len() || k < CENTERS_PER_MOVED {
        return Ok(None);
    }
    let center = |id: usize| &centers[id * dims..][..dims];
    let moved: Vec<usize> = (0..k).filter(|&id| *center(id) != old[id * dims..][..dims]).collect();
    if moved.len() * CENTERS_PER_MOVED > k {
        return Ok(None);
    }
    let mut labels = labels.to_vec();
    run.for_each(labels.chunks_mut(BLOCK).enumerate(), |(block, labels)| {
        let mut buffer = vec![0.0; dims];
        dispatch!(simd => for (row, label) in (block * BLOCK..).zip(labels) {
            let (row, own) = (data.row(row, &mut buffer), *label as usize);
            let mut best = (squared_distance(row, center(own)), own);
            for &id in &moved {
                let other = (squared_distance(row, center(id)), id);
                best = if other < best { other } else { best };
            }
            *label = if moved.contains(&own) { nearest_to(simd, row, centers).0 } else { best.1 } as u32;
        })
    })?;
    Ok(Some(labels))
}

impl Filter<'_> {
    /// Corrects the labels of up to a block of rows. Returns how many other centres it measured.
    fn correct(
        &self,
        rows: &[u32],
        labels: &mut [u32],
        scratch: &mut Scratch,
        run: &Run,
    ) -> Result<usize> {
        let (Scratch { quantized, values }, dims) = (scratch, self.data.dims());
        let k = self.centers.len() / dims;
        quantized.load(&self.quantizer, &*self.data.coordinates, rows);
        values.resize(rows.len() * dims, 0.0);
        let center = |id: usize| &self.centers[id * dims..][..dims];
        let (mut least, mut radii, mut n_measured) = ([0.0; BLOCK], [0.0; BLOCK], 0);
        dispatch!(_ => for (at, (out, &row)) in values.chunks_exact_mut(dims).zip(rows).enumerate() {
            self.data.coordinates.read_inline(row as usize..row as usize + 1, out);
            least[at] = squared_distance(out, center(labels[at] as usize));
            radii[at] = self.quantizer.radius(least[at].sqrt());
        });
        for first in (0..k).step_by(BLOCK) {
            run.confirm()?;
            let (words, panel) =
                ((&quantized.words[..], &quantized.terms[..]), self.panel.block(first / BLOCK));
            let masks = candidates(self.quantizer.precision, words, &radii, panel, None);
            dispatch!(_ => for (at, label) in labels.iter_mut().enumerate() {
                for id in bits::ones(masks[at]).map(|lane| first + lane) {
                    if id == *label as usize {
                        continue;
                    }
                    let distance = squared_distance(&values[at * dims..][..dims], center(id));
                    n_measured += 1;
                    if (distance, id) < (least[at], *label as usize) {
                        (least[at], *label) = (distance, id as u32);
                        radii[at] = self.quantizer.radius(distance.sqrt());
                    }
                }
            });
        }
        Ok(n_measured)
    }
}
