//! Flat clusterings' labels.

/// The label of a row that belongs to no cluster.
pub const NOISE: i32 = -1;

/// The number of rows in each cluster.
pub(crate) fn sizes(labels: &[i32], n_clusters: usize) -> Vec<usize> {
    let mut sizes = vec![0; n_clusters];
    for &label in labels {
        if let Some(size) = sizes.get_mut(label as usize) {
            *size += 1;
        }
    }
    sizes
}
