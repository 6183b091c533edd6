//! The `k` lightest neighbours that one row has been offered.

use super::{Neighbor, Pass, Ties};

/// A pile that is cut back by selection now and then, which costs O(1) a neighbour where insertion
/// would cost O(k). Each method lowers `limit` to a weight that later offers need not reach.
#[derive(Clone)]
pub(super) struct TopK {
    pile: Vec<Neighbor>,
    /// The size at which the pile is next cut back.
    due: usize,
    /// Rows above this one need not reach this weight either, since they would lose the tie.
    last_tied: (u32, f64),
}

impl TopK {
    pub(super) fn new(k: usize) -> Self {
        Self { pile: Vec::new(), due: k, last_tied: (u32::MAX, 0.0) }
    }

    #[inline(always)]
    pub(super) fn clear(&mut self, k: usize) {
        self.pile.clear();
        (self.due, self.last_tied.0) = (k, u32::MAX);
    }

    /// The limit for offers of rows from `lowest_row` on.
    #[inline(always)]
    pub(super) fn limit_from(&self, lowest_row: u32, limit: f64) -> f64 {
        if lowest_row > self.last_tied.0 { limit.min(self.last_tied.1) } else { limit }
    }

    #[inline(always)]
    pub(super) fn offer(
        &mut self,
        offers: impl IntoIterator<Item = Neighbor>,
        pass: &Pass,
        limit: &mut f64,
    ) {
        offers.into_iter().for_each(|offer| self.pile.push(offer));
        if self.pile.len() >= self.due {
            self.cut_back(pass, limit);
        }
    }

    fn cut_back(&mut self, &Pass { k, ties, .. }: &Pass, limit: &mut f64) {
        let kth = Neighbor::select(&mut self.pile, k - 1).weight;
        match ties {
            Ties::FirstFound => *limit = limit.min(kth),
            Ties::LowestRow(index) => {
                *limit = limit.min(index.past_ties(kth));
                if self.pile[k..].iter().any(|other| other.weight < *limit) {
                    let ids = index.point_ids();
                    let rank = |other: &Neighbor| {
                        (index.distance(other.weight).to_bits(), ids[other.point as usize])
                    };
                    let last = *self.pile.select_nth_unstable_by_key(k - 1, rank).1;
                    self.last_tied = (ids[last.point as usize], last.weight);
                }
            }
        }
        self.pile.truncate(k);
        self.due = k + k.div_ceil(2);
    }

    /// The list, in no order.
    #[inline]
    pub(super) fn neighbors(&mut self, pass: &Pass, limit: &mut f64) -> &mut [Neighbor] {
        if self.pile.len() > pass.k {
            self.cut_back(pass, limit);
        }
        &mut self.pile
    }
}
