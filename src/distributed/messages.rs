//! What a coordinator asks of each block, and how the blocks' replies add up.
//!
//! A new kind of pass is a [`Question`], an arm of `Responder::work_out`, and an [`Answer`] with its
//! arm in [`merge_replies`].

use serde::{Deserialize, Serialize};

use super::wire::{decode, encode};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::fuzzy::iterate::WeightedSums;
use crate::gmm::density::Density;
use crate::gmm::source::Moments;
use crate::kernel::sums::add;
use crate::kmeans::{Draw, Drawn, Statistics};

/// A question, and the rows that it is meant for.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) n_columns: usize,
    pub(super) is_scaled: bool,
    pub(super) question: Question,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Statistics {
        centers: Vec<f64>,
        is_spherical: bool,
    },
    Draw {
        draw: Draw,
        is_spherical: bool,
    },
    WeightedSums {
        centers: Vec<f64>,
        m: f64,
    },
    /// The sums of the fuzzy objective and of the squared memberships.
    Fuzziness {
        centers: Vec<f64>,
        m: f64,
    },
    /// The rows at these ascending places among all rows with weight.
    Rows {
        ranks: Vec<usize>,
    },
    Moments {
        responsibilities: OwnedResponsibilities,
        anchors: Vec<f64>,
        full: bool,
    },
    /// Of the rows in their original units.
    Likelihood {
        density: Box<Density>,
    },
}

/// [`Responsibilities`](crate::gmm::source::Responsibilities) that can travel.
#[derive(Serialize, Deserialize)]
pub(super) enum OwnedResponsibilities {
    Labels,
    Nearest(Vec<f64>),
    Posterior(Box<Density>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Statistics(Statistics),
    /// With the most rows that are wanted.
    Drawn(Drawn, usize),
    WeightedSums(WeightedSums),
    Moments(Moments),
    Rows(Vec<f64>),
    Sums(Vec<f64>),
}

/// An answer, and the id of the request that it answers.
pub(super) type Reply = (Answer, [u8; 4]);

pub(super) fn mismatch() -> crate::Error {
    invalid!("a reply belongs to another request")
}

/// Adds the replies of consecutive blocks to one request, in the order of the blocks. The outcome
/// is the reply of those blocks together, so replies can be merged in a tree.
///
/// See [`Coordinator`](super::Coordinator) for an example.
pub fn merge_replies(replies: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    ensure!(!replies.is_empty(), "there must be at least one reply");
    let (mut total, request) = decode::<Reply>(replies[0].as_ref())?;
    for reply in &replies[1..] {
        let (answer, answered) = decode::<Reply>(reply.as_ref())?;
        match (&mut total, answer) {
            _ if answered != request => return Err(mismatch()),
            (Answer::Statistics(total), Answer::Statistics(more)) => total.merge(&more),
            (Answer::Drawn(total, count), Answer::Drawn(more, _)) => total.merge(&more, *count),
            (Answer::WeightedSums(total), Answer::WeightedSums(more)) => total.add(more),
            (Answer::Moments(total), Answer::Moments(more)) => total.add(more),
            (Answer::Rows(total), Answer::Rows(more)) => total.extend(more),
            (Answer::Sums(total), Answer::Sums(more)) => add(total, &more),
            _ => return Err(mismatch()),
        }
    }
    Ok(encode(&(total, request)))
}
