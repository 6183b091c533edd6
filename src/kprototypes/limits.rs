//! Capping wild numbers, so that a typo neither sets its column's scale nor takes a cluster.
//!
//! A column's range grows outwards from its middle, value by value. It stops at a value that is
//! farther off than twice the range so far, if only a few rows lie beyond. Long tails have no such
//! break, and a real group has more rows, so both stay as they are.

use std::ops::Range;

use super::columns::cells_of;
use crate::data::weights::weight_of;
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result, memory};

/// How many times the range of the others a wild value lies beyond them.
const BREAK: f64 = 2.0;
/// The rows that show where a column's middle is.
const SAMPLE: usize = 512;
/// With fewer values among them, all of the column's are sorted.
const MIN_SAMPLE: usize = 128;

/// The share of a column that may be wild on each side: none of under 20 values, and else from
/// one value in 20 down to one in 500.
fn wild_share(n_values: usize) -> f64 {
    (n_values / 20).min(4 + n_values / 500) as f64 / n_values as f64
}

/// What a pass finds in one column.
#[derive(Clone)]
struct Spread {
    /// The extent of the values that are near the middle.
    low: f64,
    high: f64,
    /// The others, with their weights.
    far: Vec<(f64, f64)>,
    count: usize,
    weight: f64,
}

/// The lowest and the highest value that each of these columns keeps. A side without wild values
/// has no limit.
pub(super) fn limits_of(
    x: &Input,
    columns: &[usize],
    weights: Option<&[f64]>,
    run: &Run,
) -> Result<Vec<[f64; 2]>> {
    let (n_rows, dims) = (x.n_rows(), x.n_columns());
    // About a tenth of the values can lie far from the middle.
    memory::require(4.0 * n_rows as f64 * columns.len() as f64, "the tails of X's columns")?;
    let fences = run.map(columns.iter(), |&column| fence(x, column, weights))?;
    let (low, high) = (f64::INFINITY, f64::NEG_INFINITY);
    let empty = vec![Spread { low, high, far: Vec::new(), count: 0, weight: 0.0 }; columns.len()];
    let of_part = |values: &mut Vec<f64>, rows: Range<usize>| {
        values.resize(rows.len() * dims, 0.0);
        x.read(rows.clone(), values);
        let mut spreads = empty.clone();
        for (row, values) in rows.zip(values.chunks_exact(dims)) {
            let weight = weight_of(weights, row);
            let each = spreads.iter_mut().zip(columns).zip(&fences).filter(|_| weight > 0.0);
            for ((spread, &column), &[lowest, highest]) in each {
                let value = values[column];
                if value < lowest || value > highest {
                    spread.far.push((value, weight));
                } else {
                    (spread.low, spread.high) = (spread.low.min(value), spread.high.max(value));
                }
                spread.count += usize::from(!value.is_nan());
                spread.weight += weight * f64::from(!value.is_nan());
            }
        }
        Ok(spreads)
    };
    let parts = blocks(n_rows, rows_per_block(dims));
    let spreads = run.try_reduce(parts, empty.clone(), Vec::new, of_part, |all, part| {
        for (all, part) in all.iter_mut().zip(part) {
            (all.low, all.high) = (all.low.min(part.low), all.high.max(part.high));
            (all.count, all.weight) = (all.count + part.count, all.weight + part.weight);
            all.far.extend(part.far);
        }
    })?;
    run.map(spreads.into_iter(), Spread::limits)
}

/// An interval in which no value is wild. It is empty if a sample cannot tell.
fn fence(x: &Input, column: usize, weights: Option<&[f64]>) -> [f64; 2] {
    let mut rng = Rng::new(0);
    let mut sample = Vec::from_iter(cells_of(x, column, rng.spread(x.n_rows(), SAMPLE), weights));
    if sample.len() < MIN_SAMPLE {
        return [f64::INFINITY, f64::NEG_INFINITY];
    }
    let (tail, last) = (sample.len() / 20, sample.len() - 1);
    let [low, high] =
        [tail, last - tail].map(|at| *sample.select_nth_unstable_by(at, f64::total_cmp).1);
    [low - BREAK * (high - low), high + BREAK * (high - low)]
}

impl Spread {
    fn limits(self) -> [f64; 2] {
        let Self { mut low, mut high, mut far, count, weight } = self;
        if far.is_empty() {
            return [f64::MIN, f64::MAX];
        }
        far.sort_by(|a, b| a.0.total_cmp(&b.0));
        if low > high {
            (low, high) = (far[far.len() / 2].0, far[far.len() / 2].0);
        }
        // Each side from the outside in, less the rows that are too many to be wild.
        let most = weight * wild_share(count) * (1.0 + 1e-9);
        let (below, above) = far.split_at(far.partition_point(|&(value, _)| value < low));
        let few = |side: &mut dyn Iterator<Item = &(f64, f64)>, edge: &mut f64| {
            let (mut values, mut beyond) = (Vec::new(), 0.0);
            for &(value, weight) in side {
                beyond += weight;
                if beyond > most {
                    *edge = value;
                    break;
                }
                values.push(value);
            }
            values
        };
        let mut below = few(&mut below.iter(), &mut low);
        let mut above = few(&mut above.iter().rev(), &mut high);
        loop {
            let reach = BREAK * (high - low);
            if let Some(value) = below.pop_if(|value| low - *value <= reach) {
                low = value;
            } else if let Some(value) = above.pop_if(|value| *value - high <= reach) {
                high = value;
            } else {
                let low = if below.is_empty() { f64::MIN } else { low };
                return [low, if above.is_empty() { f64::MAX } else { high }];
            }
        }
    }
}
