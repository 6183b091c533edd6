//! Graphs over the rows, and the trees that come from them.

mod boruvka;
mod csr;
mod dendrogram;
mod distances;
mod kruskal;
mod prim;
mod spanning;
mod union_find;

pub(crate) use csr::CsrGraph;
pub use dendrogram::{Cut, Dendrogram, Merge};
pub(crate) use distances::{Distances, attach, minimum_tree};
pub(crate) use kruskal::sorted;
#[cfg(test)]
pub(crate) use spanning::reachability_tree;
pub(crate) use spanning::{Edge, SpanningTree, dendrogram_from_lists};
pub(crate) use union_find::UnionFind;
