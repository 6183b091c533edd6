//! A priority queue for many first entries and fewer later ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Result;
use crate::run::Run;

/// A distance's bits, which order as distances do, then a rank that breaks ties, then a name.
pub(super) type Ticket = (u64, u32, u32);

/// The first entries are sorted once, which keeps the heap small enough for the caches.
pub(super) struct Queue {
    /// The least comes last.
    first: Vec<Ticket>,
    later: BinaryHeap<Reverse<u128>>,
}

fn pack((distance, rank, name): Ticket) -> u128 {
    u128::from(distance) << 64 | u128::from(rank) << 32 | u128::from(name)
}

impl Queue {
    pub(super) fn new(mut first: Vec<Ticket>, run: &Run) -> Result<Self> {
        run.sort_by(&mut first, |a, b| pack(*b).cmp(&pack(*a)))?;
        Ok(Self { first, later: BinaryHeap::new() })
    }

    pub(super) fn push(&mut self, ticket: Ticket) {
        self.later.push(Reverse(pack(ticket)));
    }

    pub(super) fn pop(&mut self) -> Option<Ticket> {
        let later = self.later.peek().map_or(u128::MAX, |least| least.0);
        self.first.pop_if(|first| pack(*first) < later).or_else(|| {
            let Reverse(bits) = self.later.pop()?;
            Some(((bits >> 64) as u64, (bits >> 32) as u32, bits as u32))
        })
    }
}
