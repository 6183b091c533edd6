use fast_cluster::distributed::*;
use fast_cluster::ndarray::{Array2, Axis, array};
use fast_cluster::{Init, KMeansOptions, Metric, Result, dbscan, kmeans};
use proptest::prelude::*;

use crate::support::{matrices, on_grid, seeded};

/// Runs `fit` over blocks of seven rows.
fn over_blocks<T>(x: &Array2<f64>, fit: impl FnOnce(Coordinator) -> Result<T>) -> Result<T> {
    let mut summary = BlockSummary::new(Array2::<f64>::zeros((0, x.ncols())).view(), None, false)?;
    let mut blocks = Vec::new();
    for rows in x.axis_chunks_iter(Axis(0), 7) {
        let (n_rows_before, n_present_before) = (summary.n_rows(), summary.n_present());
        let options = BlockOptions { n_rows_before, n_present_before, ..Default::default() };
        blocks.push(Block::new(rows, options)?);
        summary.merge(&decode(&encode(&BlockSummary::new(rows, None, false)?))?)?;
    }
    let mut responders: Vec<_> = blocks.iter().map(Block::responder).collect();
    let ask = &mut |request: &[u8]| {
        let replies = responders.iter_mut().map(|responder| responder.answer(request));
        merge_replies(&replies.collect::<Result<Vec<_>>>()?)
    };
    fit(Coordinator { summary: &summary, ask })
}

fn dbscan_over_cells(x: &Array2<f64>, eps: f64, min_pts: f64) -> Result<Vec<i32>> {
    let metric = Metric::Euclidean;
    let cells = Cells::new(x.view(), &vec![1.0; x.nrows()], metric.clone(), eps, 20.0)?;
    let copies = cells.copies(x.view(), true)?;
    let receive = |cell| {
        let own = (0..copies.rows.len()).filter(|&copy| copies.cells[copy] as usize == cell);
        let (rows, parts): (Vec<_>, Vec<_>) =
            own.map(|copy| (copies.rows[copy] as usize, copies.parts[copy])).unzip();
        (x.select(Axis(0), &rows), rows.iter().map(|&row| row as u64).collect::<Vec<_>>(), parts)
    };
    let received: Vec<_> = (0..cells.n_cells()).map(receive).collect();
    let cells: Vec<_> = (received.iter())
        .map(|(x, ids, parts)| CellRows { x: x.view().into(), sample_weight: None, ids, parts })
        .collect();
    let (found, reports): (Vec<_>, Vec<_>) =
        cells.iter().map(|cell| cell.label(&metric, eps, min_pts)).collect::<Result<_>>()?;
    let mut labels = vec![i32::MIN; x.nrows()];
    for ((cell, found), numbers) in cells.iter().zip(&found).zip(join_cells(&reports)?.0) {
        for (copy, label) in cell.settle(found, &numbers, &metric, eps)?.0.into_iter().enumerate() {
            if cell.parts[copy] & cell_part::OWNED != 0 {
                labels[cell.ids[copy] as usize] = label;
            }
        }
    }
    Ok(labels)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn kmeans_over_blocks_equals_kmeans(x in matrices(60, 3, 0.0..1.0)) {
        let start = x.view().split_at(Axis(0), x.nrows().min(3)).0;
        let options = KMeansOptions { init: Init::Centers(start), tol: 0.0, ..Default::default() };
        let found = over_blocks(&x, |blocks| blocks.kmeans(start.nrows(), &options))?;
        prop_assert_eq!(found.predict(x.view())?, kmeans(x.view(), start.nrows(), &options)?.labels);
    }

    #[test]
    fn dbscan_over_cells_equals_dbscan(x in matrices(300, 2, on_grid(30)), min_pts in 1..6_u32) {
        let expected = dbscan(x.view(), 2.0, min_pts, &Default::default())?.labels;
        prop_assert_eq!(dbscan_over_cells(&x, 2.0, min_pts.into())?, expected);
    }
}

#[test]
fn damaged_and_foreign_messages_are_refused() -> Result<()> {
    let (x, wider) = (array![[0.0], [1.0]], array![[0.0, 1.0]]);
    let summary = BlockSummary::new(x.view(), None, false)?;
    let (block, other) =
        (Block::new(x.view(), Default::default())?, Block::new(wider.view(), Default::default())?);
    let mut first_reply = None;
    let ask = &mut |request: &[u8]| {
        assert!(block.responder().answer(&request[1..]).is_err());
        assert!(other.responder().answer(request).is_err());
        Ok(first_reply.get_or_insert(block.responder().answer(request)?).clone())
    };
    let stale = Coordinator { summary: &summary, ask }.kmeans(1, &Default::default());
    assert!(stale.is_err_and(|error| error.to_string().contains("another request")));
    Ok(())
}
