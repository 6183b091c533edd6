//! The M-step: from moments to each component's mass, mean and covariance.

use super::mixture::{Covariance, Mixture};
use super::source::Moments;

/// A variance is a mean square about the anchor less the square of the mean's shift. When that
/// square is this many times the variance, four digits are gone, and the pass is made again.
const CANCELLATION: f64 = 1e4;

/// The maximum likelihood estimate of each component on its own, with no ridge.
#[derive(Debug, Clone)]
pub(super) struct Estimate {
    pub(super) d: usize,
    pub(super) masses: Vec<f64>,
    /// Each mean is an anchor plus a shift. Apart, they keep digits that their sum would lose.
    pub(super) anchors: Vec<f64>,
    pub(super) shifts: Vec<f64>,
    /// Whether `spreads` holds a matrix for each component, or only its variances.
    pub(super) full: bool,
    pub(super) spreads: Vec<f64>,
}

impl Estimate {
    pub(super) fn new(moments: &Moments, anchors: Vec<f64>, full: bool) -> Self {
        let (k, masses) = (moments.masses.len(), moments.masses.clone());
        let d = anchors.len() / k;
        let size = if full { d * d } else { d };
        let (mut shifts, mut spreads) = (vec![0.0; k * d], vec![0.0; k * size]);
        let products = moments.products.chunks(moments.products.len() / k);
        for (c, products) in products.enumerate().filter(|&(c, _)| masses[c] > 0.0) {
            let (shift, spread) = (&mut shifts[c * d..][..d], &mut spreads[c * size..][..size]);
            let mut products = products.iter().map(|product| product / masses[c]);
            for i in 0..d {
                shift[i] = moments.sums[c * d + i] / masses[c];
                for (j, product) in (0..if full { i } else { 0 }).zip(&mut products) {
                    spread[i * d + j] = product - shift[i] * shift[j];
                    spread[j * d + i] = spread[i * d + j];
                }
                let variance = products.next().unwrap_or(0.0) - shift[i] * shift[i];
                spread[if full { i * d + i } else { i }] = variance.max(0.0);
            }
        }
        Self { d, masses, anchors, shifts, full, spreads }
    }

    pub(super) fn k(&self) -> usize {
        self.masses.len()
    }

    /// The number of values in one component's spread.
    pub(super) fn size(&self) -> usize {
        self.spreads.len() / self.k()
    }

    /// How far apart the variances lie in a spread.
    fn diagonal_step(&self) -> usize {
        if self.full { self.d + 1 } else { 1 }
    }

    pub(super) fn spread(&self, c: usize) -> &[f64] {
        &self.spreads[c * self.size()..][..self.size()]
    }

    /// The variances in a spread.
    pub(super) fn variances<'a>(&self, spread: &'a [f64]) -> impl Iterator<Item = f64> + use<'a> {
        spread.iter().step_by(self.diagonal_step()).copied()
    }

    pub(super) fn means(&self) -> Vec<f64> {
        self.anchors.iter().zip(&self.shifts).map(|(anchor, shift)| anchor + shift).collect()
    }

    /// Whether some mean lies so far from its anchor that its variance is unreliable.
    pub(super) fn has_cancelled(&self, ridge: &[f64]) -> bool {
        (0..self.k()).any(|c| {
            self.variances(self.spread(c)).enumerate().any(|(j, variance)| {
                let (anchor, shift) = (self.anchors[c * self.d + j], self.shifts[c * self.d + j]);
                let variance = variance + ridge.get(j).unwrap_or(&0.0);
                shift * shift > CANCELLATION * variance && anchor + shift != anchor
            })
        })
    }

    fn weights(&self) -> Vec<f64> {
        let total: f64 = self.masses.iter().sum();
        self.masses.iter().map(|mass| mass / total).collect()
    }

    /// The weighted mean of the components' spreads.
    pub(super) fn within(&self) -> Vec<f64> {
        let mut pooled = vec![0.0; self.size()];
        for (c, weight) in self.weights().into_iter().enumerate() {
            pooled.iter_mut().zip(self.spread(c)).for_each(|(sum, value)| *sum += weight * value);
        }
        pooled
    }

    /// The covariance of the means: the matrix if `full`, else its diagonal.
    pub(super) fn between(&self, full: bool) -> Vec<f64> {
        let (d, weights) = (self.d, self.weights());
        let heaviest =
            (0..self.k()).max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0);
        let offset = |at: usize| {
            let origin = heaviest * d + at % d;
            (self.anchors[at] - self.anchors[origin]) + (self.shifts[at] - self.shifts[origin])
        };
        let mut center = vec![0.0; d];
        (0..self.anchors.len()).for_each(|at| center[at % d] += weights[at / d] * offset(at));
        let mut spread = vec![0.0; if full { d * d } else { d }];
        for (c, weight) in weights.into_iter().enumerate() {
            let offsets: Vec<f64> = (0..d).map(|j| offset(c * d + j) - center[j]).collect();
            for (i, row) in spread.chunks_mut(d).enumerate() {
                for (j, value) in row.iter_mut().enumerate() {
                    *value += weight * (offsets[j] * offsets[if full { i } else { j }]);
                }
            }
        }
        spread
    }

    /// The spread of all rows together.
    pub(super) fn overall(&self) -> Vec<f64> {
        self.within().into_iter().zip(self.between(self.full)).map(|(a, b)| a + b).collect()
    }

    /// The mixture, with `ridge` added to the variances. `tied` is the matrix for that form.
    pub(super) fn mixture(&self, covariance: Covariance, tied: &[f64], ridge: &[f64]) -> Mixture {
        let d = self.d;
        let mut covariances =
            if covariance == Covariance::Tied { tied } else { &self.spreads }.to_vec();
        let (size, step) = if covariance.has_matrices() { (d * d, d + 1) } else { (d, 1) };
        for spread in covariances.chunks_mut(size) {
            spread.iter_mut().step_by(step).zip(ridge).for_each(|(value, ridge)| *value += ridge);
        }
        if covariance == Covariance::Spherical {
            covariances =
                covariances.chunks(d).map(|row| row.iter().sum::<f64>() / d as f64).collect();
        }
        Mixture { covariance, weights: self.weights(), means: self.means(), covariances }
    }
}
