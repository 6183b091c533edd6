//! First medoids. Drawing and BUILD stop short of `k` once the cost is zero.

use super::assignment::Assignment;
use super::problem::{BATCH, Problem};
use super::tabulated::TableScreen;
use crate::Result;
use crate::kernel::dispatch;
use crate::rng::Rng;

pub(super) fn given<'a>(problem: &'a Problem, medoids: &[u32]) -> Result<Assignment<'a>> {
    let mut assignment = Assignment::empty(problem);
    for medoids in medoids.chunks(BATCH) {
        let columns = problem.columns(medoids)?;
        medoids.iter().try_for_each(|&medoid| assignment.add(medoid, &columns))?;
    }
    Ok(assignment)
}

/// Different rows, drawn in proportion to their weights.
pub(super) fn random<'a>(problem: &'a Problem, k: usize, rng: &mut Rng) -> Result<Assignment<'a>> {
    // The first to ring of clocks that run at these rates.
    let clock = |weight: &f64| -(1.0 - rng.uniform()).ln() / weight;
    let times: Vec<f64> = problem.weights.iter().map(clock).collect();
    let mut rows = problem.eligible();
    let order = |a: &u32, b: &u32| times[*a as usize].total_cmp(&times[*b as usize]).then(a.cmp(b));
    rows.select_nth_unstable_by(k - 1, order);
    given(problem, &rows[..k])
}

/// Rows drawn in proportion to their share of the cost so far (Arthur and Vassilvitskii, 2007).
pub(super) fn spread<'a>(problem: &'a Problem, k: usize, rng: &mut Rng) -> Result<Assignment<'a>> {
    extend(random(problem, 1, rng)?, k, rng)
}

/// Goes on with [`spread`] from some medoids.
pub(super) fn extend<'a>(
    mut assignment: Assignment<'a>,
    k: usize,
    rng: &mut Rng,
) -> Result<Assignment<'a>> {
    while assignment.medoids.len() < k
        && let Some(row) = draw_costly(&assignment, rng)
    {
        let columns = assignment.problem.columns(&[row])?;
        assignment.add(row, &columns)?;
    }
    Ok(assignment)
}

/// An eligible row drawn in proportion to its share of the cost, unless none has any.
pub(super) fn draw_costly(assignment: &Assignment, rng: &mut Rng) -> Option<u32> {
    let costs = assignment.costs().zip(&assignment.problem.is_eligible);
    let mut costs = costs.map(|(cost, &is_eligible)| if is_eligible { cost } else { 0.0 });
    let (target, mut passed) = (rng.uniform() * costs.clone().sum::<f64>(), 0.0);
    let row = costs.position(|cost| {
        passed += cost;
        passed > target
    });
    row.map(|row| row as u32)
}

/// PAM's BUILD: the most central row, then always the row that lowers the cost most, ties to the
/// first. A row's gain can only fall, so only those whose last gain is the best are measured again.
pub(super) fn build<'a>(
    problem: &'a Problem,
    k: usize,
    table: Option<&TableScreen>,
) -> Result<Assignment<'a>> {
    /// Later steps change too few gains to repay a pass over the table.
    const BOUNDED_STEPS: usize = 32;
    let mut assignment = Assignment::empty(problem);
    // Each row's gain, and the number of medoids at the time.
    let mut queue: Vec<_> =
        problem.eligible().into_iter().map(|row| (f64::INFINITY, usize::MAX, row)).collect();
    let best_first =
        |a: &(f64, usize, u32), b: &(f64, usize, u32)| b.0.total_cmp(&a.0).then(a.2.cmp(&b.2));
    for step in 0..k {
        let mut n_measured = if step < 2 { queue.len() } else { 2 * BATCH };
        if let Some(table) = table.filter(|_| step < BOUNDED_STEPS) {
            let bounds = table.bounds(&assignment)?;
            for (most, _, row) in &mut queue {
                let (gain, cost) = bounds[*row as usize];
                *most = if step == 0 { -cost } else { gain };
            }
            queue.sort_by(best_first);
            n_measured = 4;
        }
        while queue[0].1 != step {
            let stale = queue.iter_mut().filter(|entry| entry.1 != step);
            let stale: Vec<_> = stale.take(n_measured).collect();
            let rows: Vec<u32> = stale.iter().map(|entry| entry.2).collect();
            for (entry, gain) in stale.into_iter().zip(gains(&assignment, &rows)?) {
                *entry = (gain, step, entry.2);
            }
            queue.sort_by(best_first);
            n_measured += n_measured / 2;
        }
        let (gain, _, row) = queue.remove(0);
        if step > 0 && gain == 0.0 {
            break;
        }
        assignment.add(row, &problem.columns(&[row])?)?;
    }
    Ok(assignment)
}

/// How much each candidate lowers the cost; for the first medoid, minus the cost.
fn gains(assignment: &Assignment, candidates: &[u32]) -> Result<Vec<f64>> {
    let problem = assignment.problem;
    let (firsts, least) = match assignment.medoids.len() {
        0 => (vec![0.0; problem.len()], f64::MIN),
        _ => (assignment.nearest.iter().map(|own| own.first).collect(), 0.0),
    };
    problem.score(candidates, |candidates, gains| {
        problem.scan(candidates, |i, start, distances| {
            gains[i] += gain(distances, &firsts[start..], &problem.weights[start..], least);
        })
    })
}

/// The weighted sum of how far the distances fall short of `firsts`, each by at least `least`.
fn gain(distances: &[f64], firsts: &[f64], weights: &[f64], least: f64) -> f64 {
    let term = |distance: f64, first: f64, weight: f64| weight * (first - distance).max(least);
    let (whole, rest) = distances.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    dispatch!(_ => {
        let to_medoids = firsts.as_chunks::<8>().0.iter().zip(weights.as_chunks::<8>().0);
        for (distances, (firsts, weights)) in whole.iter().zip(to_medoids) {
            for lane in 0..8 {
                lanes[lane] += term(distances[lane], firsts[lane], weights[lane]);
            }
        }
    });
    let rest = (distances.len() - rest.len()..distances.len())
        .map(|at| term(distances[at], firsts[at], weights[at]));
    lanes.into_iter().chain(rest).sum()
}
