//! Each row's nearest candidates so far, by their estimated keys.
//!
//! A list holds the least `(estimate, row)` of all that it was ever offered, whatever their order.
//! So threads may offer at the same time, and the outcome does not depend on them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::{f64x4, prelude::*, u64x4};

use crate::kernel::tile::load;
use crate::run::lock;

/// An estimate's bits, and then a row. Read as floats, entries are normal and in the same order.
pub(super) type Entry = u64;
pub(super) const EMPTY: Entry = (f32::INFINITY.to_bits() as u64) << 32 | u32::MAX as u64;
/// The bits that estimates of about zero are raised to.
pub(super) const LEAST: i32 = 1 << 20;

#[inline(always)]
pub(super) fn entry(estimate: f32, row: u32) -> Entry {
    // As signed integers, the bits of negative estimates are below those of any other.
    ((estimate.to_bits() as i32).max(LEAST) as u64) << 32 | u64::from(row)
}

#[inline(always)]
fn estimate_of(entry: Entry) -> f32 {
    f32::from_bits((entry >> 32) as u32)
}

/// Puts an entry into an ascending list of whole vectors, unless it is there or comes too late.
#[inline(always)]
fn insert<S: Simd>(simd: S, list: &mut [Entry], new: Entry) {
    let (vectors, offer) = (list.as_chunks_mut::<4>().0, f64x4::splat(simd, f64::from_bits(new)));
    let mut before = f64x4::splat(simd, 0.0);
    let mut is_listed = before.simd_eq(offer);
    for vector in &*vectors {
        is_listed |= load::<S, u64x4<S>>(simd, vector).bitcast::<f64x4<S>>().simd_eq(offer);
    }
    if is_listed.any_true() {
        return;
    }
    for vector in vectors {
        let old: f64x4<S> = load::<S, u64x4<S>>(simd, vector).bitcast();
        old.min(before.slide::<3>(old).max(offer)).bitcast::<u64x4<S>>().store_slice(vector);
        before = old;
    }
}

/// Lists of equal length, while threads share them.
pub(super) struct SharedLists<'a> {
    lists: Vec<Mutex<&'a mut [Entry]>>,
    /// The bits of each list's last estimate. A stale one is only too high.
    limits: Vec<AtomicU32>,
}

impl<'a> SharedLists<'a> {
    pub(super) fn new(entries: &'a mut [Entry], len: usize) -> Self {
        let limit = |list: &[Entry]| AtomicU32::new(estimate_of(list[len - 1]).to_bits());
        let limits = entries.chunks(len).map(limit).collect();
        Self { lists: entries.chunks_mut(len).map(Mutex::new).collect(), limits }
    }

    /// No higher estimate can enter a row's list.
    #[inline(always)]
    pub(super) fn limit(&self, row: u32) -> f32 {
        f32::from_bits(self.limits[row as usize].load(Relaxed))
    }

    #[inline(always)]
    pub(super) fn offer<S: Simd>(&self, simd: S, row: u32, offers: impl Iterator<Item = Entry>) {
        let mut list = lock(&self.lists[row as usize]);
        for offer in offers {
            insert(simd, &mut list, offer);
        }
        self.limits[row as usize].store(estimate_of(list[list.len() - 1]).to_bits(), Relaxed);
    }
}
