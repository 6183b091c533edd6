//! Disjoint sets that threads may join at the same time.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A set's root is its lowest member, so the outcome does not depend on the order of unions.
///
/// Relaxed ordering is enough: parents only ever decrease, and a stale one is still an ancestor.
pub(crate) struct UnionFind {
    /// How far below each member its parent is, so that zeroed memory is the initial state.
    drops: Vec<AtomicU32>,
}

impl UnionFind {
    pub(crate) fn new(len: usize) -> Self {
        Self { drops: vec![0; len].into_iter().map(AtomicU32::new).collect() }
    }

    pub(crate) fn len(&self) -> usize {
        self.drops.len()
    }

    #[inline(always)]
    fn parent(&self, member: u32) -> u32 {
        member - self.drops[member as usize].load(Relaxed)
    }

    #[inline]
    pub(crate) fn find(&self, mut member: u32) -> u32 {
        loop {
            let parent = self.parent(member);
            let grandparent = self.parent(parent);
            if parent == grandparent {
                return parent;
            }
            self.drops[member as usize].store(member - grandparent, Relaxed);
            member = grandparent;
        }
    }

    /// Joins two sets, and tells whether they were apart.
    #[inline]
    pub(crate) fn union(&self, mut a: u32, mut b: u32) -> bool {
        loop {
            (a, b) = (self.find(a), self.find(b));
            if a == b {
                return false;
            }
            let drop = &self.drops[a.max(b) as usize];
            if drop.compare_exchange(0, a.abs_diff(b), Relaxed, Relaxed).is_ok() {
                return true;
            }
        }
    }

    /// Each member's set, numbered by its lowest member, and the number of sets.
    pub(crate) fn numbered(&self) -> (Vec<u32>, usize) {
        let (mut numbers, mut count) = (Vec::with_capacity(self.len()), 0);
        for member in 0..self.len() {
            let root = self.find(member as u32) as usize;
            numbers.push(if root == member { count as u32 } else { numbers[root] });
            count += usize::from(root == member);
        }
        (numbers, count)
    }

    /// Puts a member that is still alone, and that no other thread touches, under a lower one.
    #[inline(always)]
    pub(crate) fn attach(&self, member: u32, parent: u32) {
        self.drops[member as usize].store(member - parent, Relaxed);
    }
}
