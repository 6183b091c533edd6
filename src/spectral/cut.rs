//! Lowering a normalised cut by moving single nodes, which mends what rounding the eigenvectors to
//! clusters got wrong (Dhillon, Guan and Kulis, 2007). A sweep takes time linear in the edges.

use crate::Result;
use crate::graph::CsrGraph;
use crate::run::Run;

const MOST_SWEEPS: usize = 30;

#[derive(Clone, Copy, Default)]
struct Cluster {
    size: usize,
    /// The sum of its nodes' degrees, and the part of that which stays inside.
    volume: f64,
    inside: f64,
}

impl Cluster {
    /// What a node adds to `inside / volume`, given the volume without it or with it: the one that
    /// the cluster does not have now.
    fn worth(&self, link: f64, degree: f64, other_volume: f64) -> f64 {
        (2.0 * link - degree * (self.inside / self.volume)) / other_volume
    }
}

/// Moves each node to the neighbouring cluster that lowers the cut most. No cluster empties.
pub(super) fn polish(graph: &CsrGraph, labels: &mut [u32], k: usize, run: &Run) -> Result<()> {
    run.phase("lowering the cut", 0);
    let mut clusters = vec![Cluster::default(); k];
    let mut is_border = vec![false; labels.len()];
    for (node, &label) in labels.iter().enumerate() {
        let cluster = &mut clusters[label as usize];
        cluster.size += 1;
        for (other, weight) in graph.edges(node) {
            cluster.volume += weight;
            match labels[other as usize] == label {
                true => cluster.inside += weight,
                false => is_border[node] = true,
            }
        }
    }
    let (mut links, mut met) = (vec![0.0; k], Vec::new());
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        for node in 0..labels.len() {
            if node % 1024 == 0 {
                run.check()?;
            }
            let own = labels[node] as usize;
            if !is_border[node] || clusters[own].size == 1 {
                continue;
            }
            let mut degree = 0.0;
            for (other, weight) in graph.edges(node) {
                let label = labels[other as usize] as usize;
                if links[label] == 0.0 {
                    met.push(label);
                }
                links[label] += weight;
                degree += weight;
            }
            let rest = clusters[own].volume - degree;
            let staying = clusters[own].worth(links[own], degree, rest);
            let mut best = (staying + 1e-9 * staying.abs(), own);
            for &to in met.iter().filter(|&&to| to != own && rest > 1e-9 * degree) {
                let worth = clusters[to].worth(links[to], degree, clusters[to].volume + degree);
                if worth > best.0 {
                    best = (worth, to);
                }
            }
            if best.1 != own {
                for (id, sign) in [(own, -1), (best.1, 1)] {
                    let cluster = &mut clusters[id];
                    cluster.size = cluster.size.wrapping_add_signed(sign);
                    cluster.volume += sign as f64 * degree;
                    cluster.inside += sign as f64 * 2.0 * links[id];
                }
                (labels[node], is_settled) = (best.1 as u32, false);
                graph.row(node).0.iter().for_each(|&other| is_border[other as usize] = true);
            }
            met.drain(..).for_each(|label| links[label] = 0.0);
        }
        if is_settled {
            break;
        }
    }
    Ok(())
}
