//! The M-step: from moments to each component's mass, mean and covariance.

use super::inverse::check_if_long;
use super::kernels::dot;
use super::mixture::{Covariance, Mixture, copy};
use super::source::Moments;
use crate::Result;
use crate::run::Run;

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
    pub(super) fn new(moments: &Moments, anchors: Vec<f64>, full: bool, run: &Run) -> Result<Self> {
        let (k, masses) = (moments.masses.len(), moments.masses.clone());
        let d = anchors.len() / k;
        let size = if full { d * d } else { d };
        let (mut shifts, mut spreads) = (vec![0.0; k * d], vec![0.0; k * size]);
        let products = moments.products.chunks(moments.products.len() / k);
        for (c, products) in products.enumerate().filter(|&(c, _)| masses[c] > 0.0) {
            let (shift, spread) = (&mut shifts[c * d..][..d], &mut spreads[c * size..][..size]);
            let mut products = products.iter().map(|product| product / masses[c]);
            for i in 0..d {
                check_if_long(if full { i } else { 0 }, run)?;
                shift[i] = moments.sums[c * d + i] / masses[c];
                for (j, product) in (0..if full { i } else { 0 }).zip(&mut products) {
                    spread[i * d + j] = product - shift[i] * shift[j];
                    spread[j * d + i] = spread[i * d + j];
                }
                let variance = products.next().unwrap_or(0.0) - shift[i] * shift[i];
                spread[if full { i * d + i } else { i }] = variance.max(0.0);
            }
        }
        Ok(Self { d, masses, anchors, shifts, full, spreads })
    }

    pub(super) fn k(&self) -> usize {
        self.masses.len()
    }

    /// The number of values in one component's spread.
    pub(super) fn size(&self) -> usize {
        self.spreads.len() / self.k()
    }

    pub(super) fn spread(&self, c: usize) -> &[f64] {
        &self.spreads[c * self.size()..][..self.size()]
    }

    pub(super) fn spread_mut(&mut self, c: usize) -> &mut [f64] {
        let size = self.size();
        &mut self.spreads[c * size..][..size]
    }

    /// A component's variance in each column.
    pub(super) fn variances(&self, c: usize) -> impl Iterator<Item = f64> {
        self.spread(c).iter().step_by(if self.full { self.d + 1 } else { 1 }).copied()
    }

    /// Takes off what gaps have inherited of the variance that was `added` to the last estimate, so
    /// that it does not pile up. Both lists have a value for each component and column.
    pub(super) fn deduct(&mut self, unobserved: &[f64], added: &[f64]) {
        let (d, size, stride) = (self.d, self.size(), if self.full { self.d + 1 } else { 1 });
        for (at, (weight, added)) in
            unobserved.iter().zip(added).enumerate().filter(|own| *own.1.0 > 0.0)
        {
            let variance = &mut self.spreads[at / d * size + at % d * stride];
            *variance = (*variance - weight / self.masses[at / d] * added).max(0.0);
        }
    }

    /// The mean of `b` less that of `a`.
    pub(super) fn gap(&self, a: usize, b: usize) -> impl Iterator<Item = f64> {
        let places = (a * self.d..).zip(b * self.d..).take(self.d);
        places.map(|(a, b)| (self.anchors[b] - self.anchors[a]) + (self.shifts[b] - self.shifts[a]))
    }

    /// The mean of all rows in column `j`, less `origin`.
    pub(super) fn mean_offset(&self, j: usize, origin: f64) -> f64 {
        let offsets = (j..).step_by(self.d).map(|at| self.anchors[at] - origin + self.shifts[at]);
        self.weights().into_iter().zip(offsets).map(|(weight, offset)| weight * offset).sum()
    }

    pub(super) fn means(&self) -> Vec<f64> {
        self.anchors.iter().zip(&self.shifts).map(|(anchor, shift)| anchor + shift).collect()
    }

    /// Whether some mean lies so far from its anchor that its variance is unreliable. Each column
    /// will get a `ridge`, and a `prior` sum of squares.
    pub(super) fn has_cancelled(&self, ridge: &[f64], prior: &[f64]) -> bool {
        (0..self.k()).any(|c| {
            self.variances(c).enumerate().any(|(j, variance)| {
                let (anchor, shift) = (self.anchors[c * self.d + j], self.shifts[c * self.d + j]);
                let variance = variance
                    + ridge.get(j).unwrap_or(&0.0)
                    + prior.get(j).map_or(0.0, |squares| squares / self.masses[c]);
                shift * shift > CANCELLATION * variance && anchor + shift != anchor
            })
        })
    }

    fn weights(&self) -> Vec<f64> {
        let total: f64 = self.masses.iter().sum();
        self.masses.iter().map(|mass| mass / total).collect()
    }

    /// The weighted mean of the components' spreads.
    pub(super) fn within(&self, run: &Run) -> Result<Vec<f64>> {
        let mut pooled = vec![0.0; self.size()];
        for (c, weight) in self.weights().into_iter().enumerate() {
            check_if_long(self.d, run)?;
            pooled.iter_mut().zip(self.spread(c)).for_each(|(sum, value)| *sum += weight * value);
        }
        Ok(pooled)
    }

    /// [`Self::within`] as a matrix, from the [pooled](Moments::pooled) products.
    pub(super) fn within_from_pooled(&self, mut products: Vec<f64>) -> Vec<f64> {
        let total: f64 = self.masses.iter().sum();
        for (c, mass) in self.masses.iter().enumerate() {
            let offset: Vec<f64> =
                self.gap(0, c).zip(&self.shifts).map(|(gap, shift)| gap + shift).collect();
            add_outer(&mut products, -mass, &offset);
        }
        products.iter_mut().for_each(|product| *product /= total);
        let diagonal = products.iter_mut().step_by(self.d + 1);
        diagonal.zip(self.within_variances()).for_each(|(entry, variance)| *entry = variance);
        products
    }

    /// The diagonal of [`Self::within`].
    pub(super) fn within_variances(&self) -> Vec<f64> {
        let mut pooled = vec![0.0; self.d];
        for (c, weight) in self.weights().into_iter().enumerate() {
            pooled
                .iter_mut()
                .zip(self.variances(c))
                .for_each(|(sum, value)| *sum += weight * value);
        }
        pooled
    }

    /// Each component's weight, and its mean less that of all rows.
    fn offsets(&self) -> impl Iterator<Item = (f64, Vec<f64>)> {
        let weights = self.weights();
        let heaviest =
            (0..self.k()).max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0);
        let mut center = vec![0.0; self.d];
        for (c, weight) in weights.iter().enumerate() {
            center
                .iter_mut()
                .zip(self.gap(heaviest, c))
                .for_each(|(sum, gap)| *sum += weight * gap);
        }
        weights.into_iter().enumerate().map(move |(c, weight)| {
            (weight, self.gap(heaviest, c).zip(&center).map(|(gap, center)| gap - center).collect())
        })
    }

    /// Adds `factor` times the covariance of the means to a matrix, or to its diagonal.
    pub(super) fn add_between(&self, spread: &mut [f64], factor: f64, run: &Run) -> Result<()> {
        self.offsets().try_for_each(|(weight, offset)| {
            add_outer(spread, factor * weight, &offset);
            check_if_long(self.d, run)
        })
    }

    /// The variances of all rows together.
    pub(super) fn overall_variances(&self) -> Vec<f64> {
        let mut variances = self.within_variances();
        self.offsets().for_each(|(weight, offset)| add_outer(&mut variances, weight, &offset));
        variances
    }

    /// Moves a component's spread the fraction `rate` of the way to `target`.
    pub(super) fn blend(&mut self, c: usize, target: &[f64], rate: f64) {
        for (value, target) in self.spread_mut(c).iter_mut().zip(target) {
            *value = (1.0 - rate) * *value + rate * target;
        }
    }

    /// Gives component `kept` the rows of `other` too.
    pub(super) fn merge(&mut self, kept: usize, other: usize) {
        let gap: Vec<f64> = self.gap(kept, other).collect();
        self.masses[kept] += self.masses[other];
        let rate = self.masses[other] / self.masses[kept].max(f64::MIN_POSITIVE);
        let spread = self.spread(other).to_vec();
        self.blend(kept, &spread, rate);
        add_outer(self.spread_mut(kept), rate * (1.0 - rate), &gap);
        self.shifts[kept * self.d..].iter_mut().zip(gap).for_each(|(own, gap)| *own += rate * gap);
    }

    /// Replaces a component.
    pub(super) fn place(&mut self, c: usize, mass: f64, mean: &[f64], spread: &[f64]) {
        self.masses[c] = mass;
        self.anchors[c * self.d..][..self.d].copy_from_slice(mean);
        self.shifts[c * self.d..][..self.d].fill(0.0);
        self.spread_mut(c).copy_from_slice(spread);
    }

    /// The mixture of maximum likelihood. `tied` is the matrix for that form.
    pub(super) fn mixture(&self, form: Covariance, tied: &[f64], run: &Run) -> Result<Mixture> {
        let mean = |row: &[f64]| row.iter().sum::<f64>() / self.d as f64;
        let covariances = match form {
            Covariance::Tied => copy(tied, run)?,
            Covariance::Spherical => self.spreads.chunks(self.d).map(mean).collect(),
            Covariance::Full | Covariance::Diag => copy(&self.spreads, run)?,
        };
        let (weights, means) = (self.weights(), self.means());
        Ok(Mixture { covariance: form, weights, means, covariances, steps: Vec::new() })
    }
}

/// Adds `factor` times a vector's product with itself to a matrix, to its diagonal, or to the mean
/// of that.
pub(super) fn add_outer(spread: &mut [f64], factor: f64, vector: &[f64]) {
    if spread.len() < vector.len() {
        return spread[0] += factor * dot(vector, vector) / vector.len() as f64;
    }
    let is_matrix = spread.len() > vector.len();
    for (row, &left) in spread.chunks_mut(vector.len()).zip(vector) {
        for (value, &right) in row.iter_mut().zip(vector) {
            *value += factor * (right * if is_matrix { left } else { right });
        }
    }
}
