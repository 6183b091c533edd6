//! Mutual information, normalised and adjusted for chance (Vinh, Epps and Bailey, 2010).
//!
//! By chance, the overlap of two clusters is hypergeometric, and depends on their sizes alone. There
//! are at most √(2n) distinct sizes, and each pair's sum runs from the likeliest overlap outwards
//! until its terms vanish. So the expectation takes O(n) time however many clusters there are.

use super::Overlap;
use crate::Result;
use crate::run::Run;

/// An overlap this much less likely than the likeliest changes no digit.
const NEGLIGIBLE: f64 = 1e-20;

/// The mutual information over the mean entropy, which must be positive.
pub(super) fn normalized(cells: &[Overlap], sizes_a: &[u32], sizes_b: &[u32]) -> f64 {
    let n = f64::from(sizes_a.iter().sum::<u32>());
    let entropy = |&size: &u32| f64::from(size) * (n / f64::from(size)).ln();
    let shared = |cell: &Overlap| {
        let sizes = f64::from(sizes_a[cell.a as usize]) * f64::from(sizes_b[cell.b as usize]);
        f64::from(cell.count) * (f64::from(cell.count) * n / sizes).ln()
    };
    let entropies: f64 = sizes_a.iter().chain(sizes_b).map(entropy).sum();
    (2.0 * cells.iter().map(shared).sum::<f64>() / entropies).clamp(0.0, 1.0)
}

/// Of two different partitions. The terms in ln n cancel, which leaves sums of x ln x.
pub(super) fn adjusted(
    cells: &[Overlap],
    sizes_a: &[u32],
    sizes_b: &[u32],
    run: &Run,
) -> Result<f64> {
    let n = f64::from(sizes_a.iter().sum::<u32>());
    let (of_a, of_b) = (tally(sizes_a), tally(sizes_b));
    run.phase("adjusting for chance", of_a.len());
    let with_all = |&(a, times): &(f64, f64)| {
        run.advance(1);
        times * of_b.iter().map(|&(b, times)| times * expected_term(a, b, n)).sum::<f64>()
    };
    let expected = run.reduce(of_a.iter(), 0.0, with_all, |total, part| *total += part)?;
    let found: f64 = cells.iter().map(|cell| x_ln_x(cell.count.into())).sum();
    let sizes: f64 = of_a.iter().chain(&of_b).map(|&(size, times)| times * x_ln_x(size)).sum();
    Ok((found - expected) / (sizes / 2.0 - expected))
}

/// Each distinct size, and how often it occurs.
fn tally(sizes: &[u32]) -> Vec<(f64, f64)> {
    let mut sizes = sizes.to_vec();
    sizes.sort_unstable();
    sizes.chunk_by(PartialEq::eq).map(|equal| (equal[0].into(), equal.len() as f64)).collect()
}

fn x_ln_x(x: f64) -> f64 {
    if x > 1.0 { x * x.ln() } else { 0.0 }
}

/// The mean of x ln x, where x is the overlap of random sets of `a` and `b` among `n` rows.
fn expected_term(a: f64, b: f64, n: f64) -> f64 {
    let (least, most) = ((a + b - n).max(0.0), a.min(b));
    let mode = ((a + 1.0) * (b + 1.0) / (n + 2.0)).floor().clamp(least, most);
    let odds_of_one_more = |x: f64| (a - x) * (b - x) / ((x + 1.0) * (n - a - b + x + 1.0));
    let (mut total, mut mass) = (x_ln_x(mode), 1.0);
    for (step, end) in [(1.0, most), (-1.0, least)] {
        let (mut x, mut odds) = (mode, 1.0);
        while x != end && odds > NEGLIGIBLE {
            odds *=
                if step > 0.0 { odds_of_one_more(x) } else { odds_of_one_more(x - 1.0).recip() };
            x += step;
            total += odds * x_ln_x(x);
            mass += odds;
        }
    }
    total / mass
}
