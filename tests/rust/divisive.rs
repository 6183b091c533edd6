//! DIANA and monothetic splitting through the public API.

use fast_cluster::ndarray::array;
use fast_cluster::{Branch, DianaOptions, Metric, diana, monothetic};
use proptest::prelude::*;

use crate::support::{euclidean, matrices, on_grid, seeded};

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn heights_are_diameters(x in matrices(30, 3, on_grid(4))) {
        let options = DianaOptions { metric: Some(Metric::Euclidean), ..Default::default() };
        let fit = diana(x.view(), &options)?;
        let mut nodes: Vec<Vec<usize>> = (0..x.nrows()).map(|row| vec![row]).collect();
        for merge in fit.tree.merges() {
            let rows = [&nodes[merge.left as usize][..], &nodes[merge.right as usize]].concat();
            let pairs = rows.iter().flat_map(|&a| rows.iter().map(move |&b| (a, b)));
            prop_assert_eq!(merge.height, pairs.map(|(a, b)| euclidean(&x, a, b)).fold(0.0, f64::max));
            nodes.push(rows);
        }
        prop_assert!((0.0..=1.0).contains(&fit.coefficient));
    }

    #[test]
    fn rules_separate_all_distinct_rows(x in matrices(30, 6, on_grid(2))) {
        let fit = monothetic(x.view(), None, &Default::default())?;
        let rules = fit.rules()?;
        prop_assert_eq!(&fit.predict(x.view())?, &fit.labels);
        for (row, &label) in x.rows().into_iter().zip(&fit.labels) {
            prop_assert!(rules[label as usize].iter().all(|&(column, value)| row[column] == value));
            for (other, &other_label) in x.rows().into_iter().zip(&fit.labels) {
                prop_assert_eq!(row == other, label == other_label);
            }
        }
    }
}

#[test]
fn unseen_values_and_damaged_questions_are_refused() {
    let x = array![['a'], ['b']];
    let mut fit = monothetic(x.view(), None, &Default::default()).unwrap();
    assert!(fit.predict(array![['c']].view()).is_err());
    for branch in [Branch::Question(0), Branch::Question(1), Branch::Cluster(0), Branch::Cluster(2)]
    {
        fit.model.questions[0].branches[1] = branch;
        assert!(fit.predict(x.view()).is_err() && fit.rules().is_err());
    }
}
