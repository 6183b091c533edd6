//! Graphs over the rows, and the trees that come from them.

mod csr;
mod dendrogram;
mod union_find;

#[allow(unused_imports)]
pub(crate) use csr::CsrGraph;
pub use dendrogram::{Cut, Dendrogram, Merge};
pub(crate) use union_find::UnionFind;
