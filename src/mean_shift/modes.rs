//! From seeds to modes: each seed moves to the mean of its ball until it rests, and of those that
//! end within a bandwidth of each other the heaviest stays.

use super::balls::Balls;
use crate::run::Run;
use crate::{LeadersOptions, Metric, Points, Result, bits, leaders, memory};

/// A seed rests once it moves by at most this share of the bandwidth.
const TOLERANCE: f64 = 1e-3;

pub(super) struct Modes {
    /// Row-major: the heaviest first, and of equals the one with the larger coordinates.
    pub(super) centers: Vec<f64>,
    /// The weight in each one's last ball.
    pub(super) weights: Vec<f64>,
    pub(super) n_iter: usize,
    pub(super) converged: bool,
}

/// The largest squared distance whose root is at most the bandwidth.
pub(super) fn limit_of(bandwidth: f64) -> f64 {
    let near = [(bandwidth * bandwidth).next_up(), bandwidth * bandwidth];
    near.into_iter().find(|key| key.sqrt() <= bandwidth).unwrap_or(near[1].next_down())
}

/// Seeds are row-major. Each takes at most `max_iter` steps after its first. One with no row in
/// reach is dropped.
pub(super) fn find(
    balls: &Balls,
    mut seeds: Vec<f64>,
    bandwidth: f64,
    max_iter: usize,
    run: &Run,
) -> Result<Modes> {
    let (dims, limit) = (balls.dims(), limit_of(bandwidth));
    let n_seeds = seeds.len() / dims;
    memory::require(n_seeds as f64 * (8.0 * dims as f64 + 16.0), "mean shift")?;
    // Seeds that walk together share the leaves that they read.
    let (size, mut weights) = ((n_seeds / 256).clamp(1, 16), vec![0.0; n_seeds]);
    let climb = |sums: &mut Vec<f64>, (seeds, weights): (&mut [f64], &mut [f64])| {
        let (mut moving, mut n_iter) = (bits::lowest(weights.len()), 0);
        loop {
            balls.sum(seeds, moving, limit, sums);
            moving = bits::retain(moving, |lane| {
                let (offsets, weight) = sums[lane * (dims + 1)..][..=dims].split_at(dims);
                if weight[0] == 0.0 {
                    return false;
                }
                weights[lane] = weight[0];
                let shift = offsets.iter().map(|offset| offset / weight[0]);
                let mut moved = 0.0_f64;
                for (at, shift) in seeds[lane * dims..].iter_mut().zip(shift) {
                    let before = std::mem::replace(at, *at + shift);
                    moved += (*at - before) * (*at - before);
                }
                moved.sqrt() > TOLERANCE * bandwidth
            });
            if moving == 0 || n_iter == max_iter {
                run.advance(weights.len());
                return Ok((n_iter, moving == 0));
            }
            n_iter += 1;
            run.check()?;
        }
    };
    run.phase("shifting seeds", n_seeds);
    let (n_iter, converged) = run.try_reduce(
        seeds.chunks_mut(size * dims).zip(weights.chunks_mut(size)),
        (0, true),
        || vec![0.0; size * (dims + 1)],
        climb,
        |all, one| *all = (all.0.max(one.0), all.1 && one.1),
    )?;
    let end = |seed: &u32| &seeds[*seed as usize * dims..][..dims];
    let mut order: Vec<u32> =
        (0..n_seeds as u32).filter(|&at| weights[at as usize] > 0.0).collect();
    run.sort_by(&mut order, |a, b| {
        let places = end(b).iter().zip(end(a)).map(|(b, a)| b.total_cmp(a));
        places
            .fold(weights[*b as usize].total_cmp(&weights[*a as usize]), std::cmp::Ordering::then)
            .then(a.cmp(b))
    })?;
    order.dedup_by(|a, b| end(a) == end(b));
    let gather = |seeds: &[u32]| seeds.iter().flat_map(end).copied().collect::<Vec<_>>();
    if order.len() > 1 {
        let ends = Points::new(gather(&order), order.len(), dims);
        order = spaced(ends.into(), bandwidth)?.into_iter().map(|at| order[at]).collect();
    }
    let weights = order.iter().map(|&seed| weights[seed as usize]).collect();
    Ok(Modes { centers: gather(&order), weights, n_iter, converged })
}

/// The rows that have no earlier one of themselves within the bandwidth.
pub(super) fn spaced(rows: crate::Input, bandwidth: f64) -> Result<Vec<usize>> {
    let options = LeadersOptions { metric: Some(Metric::Euclidean), ..Default::default() };
    Ok(leaders(rows, bandwidth, &options)?.leaders)
}
