use fast_cluster::ndarray::{Axis, array};
use fast_cluster::{BirchTree, BirchTreeOptions, Control, Error, birch};
use proptest::prelude::*;

use crate::support::{matrices, on_grid, seeded};

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn features_add_up_through_rebuilds_merges_and_states(
        x in matrices(300, 3, on_grid(40)),
        budget in 1..60_usize,
        branching in 2..9_usize,
    ) {
        let options =
            BirchTreeOptions { max_subclusters: Some(budget), branching, ..Default::default() };
        let (head, tail) = x.view().split_at(Axis(0), x.nrows() / 3);
        let (mut tree, mut other) = (BirchTree::new(&options)?, BirchTree::new(&options)?);
        tree.update(head, None)?;
        other.update(tail, None)?;
        tree.merge(&BirchTree::from_state(&other.to_state())?)?;
        let is_close = |a: f64, b: f64| (a - b).abs() <= 1e-11 * b;
        prop_assert_eq!(tree.counts().iter().sum::<f64>(), x.nrows() as f64);
        prop_assert!(is_close(tree.linear_sums().sum(), x.sum()));
        prop_assert!(is_close(tree.square_sums().iter().sum(), (&x * &x).sum()));
        prop_assert!(tree.diameters().iter().all(|&size| size <= tree.threshold()));
        prop_assert!(tree.n_subclusters() <= budget);
    }
}

#[test]
fn birch_labels_rows_as_it_predicts_them() -> Result<(), Error> {
    let x = array![[0.0_f32], [1.0], [2.0], [20.0], [21.0], [22.0]] + 5e6;
    let fit = birch(x.view(), 2, &Default::default())?;
    assert_eq!(fit.labels, fit.predict(x.view())?);
    assert_eq!(fit.centers[[fit.labels[0] as usize, 0]], 5e6 + 1.0);
    Ok(())
}

#[test]
fn a_cancelled_chunk_changes_nothing() -> Result<(), Error> {
    let (mut tree, control) = (BirchTree::new(&Default::default())?, Control::new());
    control.cancel();
    assert_eq!(control.watch(|| tree.update(array![[1.0]].view(), None)), Err(Error::Cancelled));
    assert_eq!(tree.n_seen(), 0);
    Ok(())
}
