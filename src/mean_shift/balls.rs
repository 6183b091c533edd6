//! The weight and the mean of the rows in a ball. A node of the k-d tree that lies wholly inside
//! gives its sums unopened, so only the leaves on the ball's surface are measured.

use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::kernel::tile::load;
use crate::kernel::{BLOCK, Block, Bounds, Norm, dispatch};
use crate::metric::Coordinates;
use crate::neighbors::KdTree;
use crate::run::Run;
use crate::{Result, bits};

pub(super) struct Balls {
    pub(super) tree: KdTree,
    /// By position, and then a vector of zeros.
    pub(super) weights: Vec<f64>,
    /// For each node, the weighted sums of its rows' offsets from its low corner, and their weight.
    /// Offsets keep their digits however far the rows are from the origin.
    sums: Vec<f64>,
}

impl Balls {
    /// There must be some rows, and a weight for each.
    pub(super) fn new(rows: &Coordinates, weights: &[f64], run: &Run) -> Result<Self> {
        let tree = KdTree::build(rows, BLOCK, run)?;
        let (width, mut by_position) = (tree.dims() + 1, vec![0.0; tree.len() + 8]);
        run.for_each(
            by_position.chunks_mut(1 << 13).zip(tree.ids.chunks(1 << 13)),
            |(out, ids)| {
                out.iter_mut().zip(ids).for_each(|(out, &row)| *out = weights[row as usize]);
            },
        )?;
        let mut sums = vec![0.0; width * tree.n_nodes()];
        run.for_each(sums.chunks_mut(128 * width).enumerate(), |(task, sums)| {
            for (sums, node) in sums.chunks_mut(width).zip(128 * task..) {
                if tree.children(node).is_none() {
                    let positions = tree.positions(node);
                    let (all, weights) =
                        (bits::lowest(positions.len()), &by_position[positions.start..]);
                    let rows = (tree.block(positions), weights);
                    dispatch!(simd => add_rows(simd, rows, all, tree.bounds(node).low, sums));
                }
            }
        })?;
        for node in (0..tree.n_nodes()).rev() {
            let Some((left, right)) = tree.children(node) else { continue };
            let (own, below) = sums[width * node..].split_at_mut(width);
            for child in [left, right] {
                let theirs = &below[width * (child - node - 1)..][..width];
                add_node((theirs, tree.bounds(child).low), tree.bounds(node).low, own);
            }
        }
        Ok(Self { tree, weights: by_position, sums })
    }

    pub(super) fn dims(&self) -> usize {
        self.tree.dims()
    }

    /// For the chosen ones of at most 64 row-major centres: the weighted sums of the offsets of the
    /// rows whose squared distance is at most `limit`, and then their weight. A centre's sums do not
    /// depend on the other centres.
    pub(super) fn sum(&self, centers: &[f64], chosen: u64, limit: f64, out: &mut [f64]) {
        let (tree, dims, mut masks) = (&self.tree, self.dims(), [0; BLOCK]);
        let (center, width) = (|lane: usize| &centers[lane * dims..][..dims], dims + 1);
        bits::ones(chosen).for_each(|lane| out[lane * width..][..width].fill(0.0));
        tree.walk(&mut vec![(KdTree::ROOT as u32, chosen)], |node, lanes| {
            let bounds = tree.bounds(node);
            let lanes = bits::retain(lanes, |lane| {
                let own = Bounds { low: center(lane), high: center(lane) };
                if Norm::Squared.gap(own, bounds) > limit {
                    return false;
                }
                if Norm::Squared.farthest(center(lane), bounds) > limit {
                    return true;
                }
                let sums = (&self.sums[node * width..][..width], bounds.low);
                add_node(sums, center(lane), &mut out[lane * width..][..width]);
                false
            });
            if lanes != 0 && tree.children(node).is_none() {
                let positions = tree.positions(node);
                let rows = (tree.block(positions.clone()), &self.weights[positions.start..]);
                Norm::Squared.within(centers, lanes, rows.0, limit, &mut masks);
                dispatch!(simd => for lane in bits::ones(lanes).filter(|&lane| masks[lane] != 0) {
                    add_rows(simd, rows, masks[lane], center(lane), &mut out[lane * width..][..width]);
                });
            }
            lanes
        });
    }
}

/// Adds sums of offsets from one point to sums of offsets from `origin`.
fn add_node((sums, from): (&[f64], &[f64]), origin: &[f64], out: &mut [f64]) {
    let weight = sums[origin.len()];
    for (out, (sum, (from, origin))) in out.iter_mut().zip(sums.iter().zip(from.iter().zip(origin)))
    {
        *out += sum + weight * (from - origin);
    }
    out[origin.len()] += weight;
}

/// Adds the weighted offsets of some rows of a block from `origin`, and their weight.
#[inline(always)]
fn add_rows<S: Simd>(
    simd: S,
    (block, weights): (Block<f64>, &[f64]),
    chosen: u64,
    origin: &[f64],
    out: &mut [f64],
) {
    let zero = f64x8::splat(simd, 0.0);
    let (mut masked, mut total) = ([zero; BLOCK / 8], zero);
    let masked = &mut masked[..block.width.div_ceil(8)];
    for (part, masked) in masked.iter_mut().enumerate() {
        let is_chosen = mask64x8::from_bitmask(simd, chosen >> (8 * part) & 0xff);
        *masked = is_chosen.select(load(simd, &weights[8 * part..]), zero);
        total += *masked;
    }
    for (k, (out, &origin)) in out.iter_mut().zip(origin).enumerate() {
        let (column, mut sum) = (&block.values[k * block.stride..][..8 * masked.len()], zero);
        for (values, &weights) in column.as_chunks::<8>().0.iter().zip(&*masked) {
            sum += (f64x8::from_slice(simd, values) - origin) * weights;
        }
        *out += sum.reduce_sum();
    }
    out[origin.len()] += total.reduce_sum();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Points;
    use crate::kernel::at_every_level;
    use crate::rng::Rng;

    #[test]
    fn sums_are_those_of_a_scalar_loop() {
        at_every_level(|| {
            let mut rng = Rng::new(1);
            let values: Vec<f64> = (0..3 * 700).map(|_| rng.below(12) as f64).collect();
            let weights: Vec<f64> = (0..700).map(|_| rng.below(5) as f64).collect();
            let rows = Coordinates::plain(Points::new(&values[..], 700, 3).into());
            let (balls, mut sums) =
                (Balls::new(&rows, &weights, &Run::current()).unwrap(), [0.0; 20]);
            balls.sum(&values[..15], 0b11111, 49.0, &mut sums);
            for (center, sums) in values.chunks(3).zip(sums.chunks(4)) {
                let mut expected = [0.0; 4];
                for (row, &weight) in values.chunks(3).zip(&weights) {
                    let offsets = [0, 1, 2].map(|k| row[k] - center[k]);
                    if Norm::Squared.of(offsets.into_iter()) <= 49.0 {
                        (0..3).for_each(|k| expected[k] += weight * offsets[k]);
                        expected[3] += weight;
                    }
                }
                assert_eq!(sums, expected);
            }
        });
    }
}
