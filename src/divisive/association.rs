//! Choosing the column that says most about the others.
//!
//! A pair's two-by-two table follows from the rows that have both bits, which popcounts give 64
//! rows at a time: O(n d² / 64) for a cluster. Ties go to the first column.

use super::bit_columns::{BitTile, count_both};
use super::bit_rows::BitRows;
use crate::error::invalid;
use crate::kernel::{BLOCK, dispatch};
use crate::run::{Run, blocks};
use crate::{Error, Result, bits};

/// How strongly two columns go together, from their two-by-two table `a, b; c, d`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Association {
    /// Pearson's chi-square without correction (Williams and Lambert, 1959), and 0 if a column is
    /// constant.
    #[default]
    Chi2,
    /// `|ad - bc|`, as in MONA (Kaufman and Rousseeuw, 1990).
    Mona,
}

impl std::str::FromStr for Association {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "chi2" => Ok(Self::Chi2),
            "mona" => Ok(Self::Mona),
            _ => Err(invalid!("criterion must be \"chi2\" or \"mona\", but is {name:?}")),
        }
    }
}

/// A cluster's best column.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) column: usize,
    pub(super) n_ones: usize,
    /// The summed association with the other columns.
    pub(super) strength: f64,
}

/// Up to 64 consecutive columns of a cluster.
struct Band {
    tiles: Vec<BitTile>,
    n_ones: [f64; BLOCK],
    /// One over the product of the numbers of ones and of zeros; 0 for a constant column.
    scales: [f64; BLOCK],
    varying: u64,
}

impl Band {
    fn new(cluster: &BitRows, word: usize) -> Self {
        let (width, n_rows) = (cluster.width, cluster.len() as f64);
        let mut tiles = Vec::with_capacity(cluster.len().div_ceil(BLOCK));
        let (mut n_ones, mut scales, mut varying) = ([0.0; BLOCK], [0.0; BLOCK], 0);
        dispatch!(_ => {
            let mut counts = [0u64; BLOCK];
            for words in cluster.words.chunks(BLOCK * width) {
                let tile = match width {
                    1 => BitTile::from_rows(words.iter().copied()),
                    _ => BitTile::from_rows(words.chunks_exact(width).map(|row| row[word])),
                };
                counts.iter_mut().zip(tile.0).for_each(|(n, bits)| *n += u64::from(bits.count_ones()));
                tiles.push(tile);
            }
            for column in 0..BLOCK {
                n_ones[column] = f64::from(counts[column] as i32);
                let spread = n_ones[column] * (n_rows - n_ones[column]);
                scales[column] = if spread > 0.0 { 1.0 / spread } else { 0.0 };
                varying |= u64::from(spread > 0.0) << column;
            }
        });
        Self { tiles, n_ones, scales, varying }
    }
}

impl Association {
    /// The least strength that is tied with this one. Only chi-square is rounded.
    pub(super) fn tied_with(self, strength: f64) -> f64 {
        if self == Self::Chi2 { strength * (1.0 - 1e-12) } else { strength }
    }

    /// The best column, unless all are constant.
    pub(super) fn choose(self, cluster: &BitRows, run: &Run) -> Result<Option<Choice>> {
        let first = &cluster.words[..cluster.width];
        if cluster.words.chunks_exact(cluster.width).all(|row| row.iter().eq(first)) {
            return Ok(None);
        }
        let bands = run.map(0..cluster.width, |word| Band::new(cluster, word))?;
        let mut strengths = vec![[0.0; BLOCK]; bands.len()];
        run.try_for_each(
            strengths.iter_mut().enumerate(),
            || (),
            |(), (own, strengths)| self.add_up(&bands, own, cluster.len() as f64, strengths, run),
        )?;
        let tied = self.tied_with(strengths.as_flattened().iter().copied().fold(0.0, f64::max));
        Ok(bands.iter().zip(&strengths).enumerate().find_map(|(word, (band, strengths))| {
            let at = bits::ones(band.varying).find(|&at| strengths[at] >= tied)?;
            let n_ones = band.n_ones[at] as usize;
            Some(Choice { column: word * BLOCK + at, n_ones, strength: strengths[at] })
        }))
    }

    /// Adds each other column's association with the columns of one band.
    fn add_up(
        self,
        bands: &[Band],
        own: usize,
        n_rows: f64,
        strengths: &mut [f64; BLOCK],
        run: &Run,
    ) -> Result<()> {
        /// Tiles that are counted together, while they stay in the nearest cache.
        const STRETCH: usize = 32;
        let band = &bands[own];
        if band.varying == 0 {
            return Ok(());
        }
        let mut counts = [BitTile::ZERO; BLOCK];
        for (word, other) in bands.iter().enumerate() {
            for tiles in blocks(band.tiles.len(), STRETCH) {
                run.check()?;
                let (theirs, ours) = (&other.tiles[tiles.clone()], &band.tiles[tiles]);
                dispatch!(simd => for column in bits::ones(other.varying) {
                    count_both(simd, (theirs, column), ours, &mut counts[column].0);
                });
            }
            dispatch!(_ => for column in bits::ones(other.varying) {
                let counts = std::mem::replace(&mut counts[column], BitTile::ZERO);
                let (n_ones, scale) = (other.n_ones[column], n_rows * other.scales[column]);
                let before = strengths[column];
                for (at, strength) in strengths.iter_mut().enumerate() {
                    let cross = n_rows * f64::from(counts.0[at] as i32) - n_ones * band.n_ones[at];
                    *strength += match self {
                        Self::Chi2 => cross * cross * scale * band.scales[at],
                        Self::Mona => cross.abs(),
                    };
                }
                if word == own {
                    strengths[column] = before;
                }
            });
        }
        Ok(())
    }
}
