//! Sets of up to 64 consecutive rows, as the bits of a word.

/// The positions of the set bits, ascending.
#[inline(always)]
pub(crate) fn ones(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}

/// The lowest `count` bits, for a count of at most 64.
#[inline(always)]
pub(crate) fn lowest(count: usize) -> u64 {
    ((1u128 << count) - 1) as u64
}

/// The bits of `mask` whose position passes the test.
#[inline(always)]
pub(crate) fn retain(mask: u64, mut keep: impl FnMut(usize) -> bool) -> u64 {
    ones(mask).fold(0, |kept, position| kept | u64::from(keep(position)) << position)
}
