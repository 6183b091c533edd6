//! All-points core distances: the mean of 1 / distanceᵈ over a row's cluster, to the power -1 / d.
//!
//! Distances are taken relative to the least so far, so that no power overflows in many columns.

use fearless_simd::prelude::*;

use crate::Result;
use crate::kernel::dispatch;
use crate::kernel::exp::each;
use crate::metric::Packed;
use crate::run::{Run, blocks, split_by_lengths};
use crate::scores::groups::Groups;
use crate::scores::pair_sums::Tiling;

const TILE: Tiling = Tiling::COMPUTED;
/// Vectors that are raised to the power together, so that their multiplications overlap.
const VECTORS: usize = 4;
/// The logarithm of the least term. Smaller ones change no digit, and might be subnormal.
const LEAST_LOG: f64 = -200.0;

/// The sum of (`nearest` / distance)ᵈ over the distances so far that are not zero.
#[derive(Clone, Copy)]
struct Density {
    nearest: f64,
    total: f64,
}

/// The core distance at each position. It is 0 in a cluster whose rows are all equal.
pub(super) fn all_points_core_distances(
    packed: &dyn Packed,
    groups: &Groups,
    dims: usize,
    run: &Run,
) -> Result<Vec<f64>> {
    let (strips, mut cores) = (groups.strips(TILE.rows), vec![0.0; groups.rows.len()]);
    let lengths: Vec<usize> = strips.iter().map(ExactSizeIterator::len).collect();
    let floor = (LEAST_LOG / dims as f64).exp();
    run.phase("estimating densities", cores.len());
    run.try_for_each(
        strips.into_iter().zip(split_by_lengths(&mut cores, &lengths)),
        || vec![0.0; TILE.rows * TILE.points],
        |tile, (strip, cores)| {
            let members = groups.around(strip.start);
            let mut densities = [Density { nearest: f64::MAX, total: 0.0 }; TILE.rows];
            for part in blocks(members.end, TILE.points).skip(members.start / TILE.points) {
                run.check()?;
                let points = part.start.max(members.start)..part.end;
                packed.fill(&groups.rows[strip.clone()], points.clone(), tile);
                // A given matrix may hold rounding on its diagonal.
                for at in strip.clone().filter(|at| points.contains(at)) {
                    tile[(at - strip.start) * points.len() + at - points.start] = 0.0;
                }
                let lines = tile.chunks_exact_mut(points.len()).take(strip.len());
                dispatch!(simd => for (density, line) in densities.iter_mut().zip(lines) {
                    density.add(simd, line, dims, floor);
                });
            }
            for (core, Density { nearest, total }) in cores.iter_mut().zip(densities) {
                let mean = total / (members.len() - 1) as f64;
                *core = if total > 0.0 { nearest * mean.powf(-1.0 / dims as f64) } else { 0.0 };
            }
            run.advance(strip.len());
            Ok(())
        },
    )?;
    Ok(cores)
}

impl Density {
    /// Ratios below `floor` count as 0.
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, distances: &mut [f64], dims: usize, floor: f64) {
        // Floats that are not negative order as their bits do, and integer minima vectorise.
        let mut least = i64::MAX;
        for distance in distances.iter_mut() {
            *distance = if *distance > 0.0 { *distance } else { f64::INFINITY };
            least = least.min(distance.to_bits() as i64);
        }
        let least = f64::from_bits(least as u64);
        if least < self.nearest {
            self.total *= (least / self.nearest).powf(dims as f64);
            self.nearest = least;
        }
        let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
        let (nearest, mut totals) = (S::f64s::splat(simd, self.nearest), [zero; VECTORS]);
        let parts = distances.chunks_exact(VECTORS * lanes);
        let mut rest = [f64::INFINITY; VECTORS * 8];
        rest[..parts.remainder().len()].copy_from_slice(parts.remainder());
        for part in parts.chain([&rest[..VECTORS * lanes]]) {
            let ratios = each!(totals, i => {
                let ratio = nearest / S::f64s::from_slice(simd, &part[i * lanes..][..lanes]);
                ratio.simd_ge(floor).select(ratio, zero)
            });
            let mut powers = ratios;
            for bit in (0..dims.ilog2()).rev() {
                powers = each!(powers, i => powers[i] * powers[i]);
                if dims >> bit & 1 == 1 {
                    powers = each!(powers, i => powers[i] * ratios[i]);
                }
            }
            totals = each!(totals, i => totals[i] + powers[i]);
        }
        self.total += ((totals[0] + totals[1]) + (totals[2] + totals[3])).reduce_sum();
    }
}
