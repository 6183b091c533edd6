//! Seeded random numbers. Only the generator's raw words come from a dependency, so that seeded
//! results do not move with its releases.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

#[derive(Debug, Clone)]
pub(crate) struct Rng(Xoshiro256PlusPlus);

impl Rng {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub(crate) fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in `[0, 1)`.
    pub(crate) fn uniform(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..bound`.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// One index from each of `count` equal stretches of `0..bound` (all of them if there are
    /// fewer), ascending. Neither sorted nor periodic data biases such a sample.
    pub(crate) fn spread(&mut self, bound: usize, count: usize) -> impl Iterator<Item = usize> {
        let count = count.min(bound);
        (0..count).map(move |part| {
            let start = part * bound / count;
            start + self.below((part + 1) * bound / count - start)
        })
    }
}
