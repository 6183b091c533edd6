//! Times one call of the crate for the sweep: `METHOD FILE COLUMNS SETTING`, where the file holds
//! float64 rows and the setting is the method's k, radius or size. Labels are the last column, and
//! categories the last half. It prints the best of several runs, in seconds.

use std::error::Error;
use std::time::Instant;

use fast_cluster::ndarray::{ArrayView2, s};
use fast_cluster::{
    BirchTree, BirchTreeOptions, ColumnType, GraphOptions, HdbscanOptions, KPrototypesOptions,
    LeadersOptions, LeidenOptions, Metric, dbscan, evaluate, hdbscan, kmeans, kmedoids, knn_graph,
    kprototypes, leaders, leiden, linkage, mean_shift, optics, spectral,
};

const BUDGET_SECONDS: f64 = 0.1;

fn call(
    method: &str,
    x: ArrayView2<f64>,
    labels: &[i32],
    setting: f64,
) -> fast_cluster::Result<()> {
    match method {
        "dbscan" => dbscan(x, setting, 10, &Default::default()).map(drop),
        "hdbscan" => hdbscan(
            x,
            setting as usize,
            &HdbscanOptions { min_pts: Some(10.0), ..Default::default() },
        )
        .map(drop),
        "kmeans" => kmeans(x, setting as usize, &Default::default()).map(drop),
        "kmedoids" => kmedoids(x, setting as usize, &Default::default()).map(drop),
        "optics" => optics(x, setting, &Default::default()).map(drop),
        "mean_shift" => mean_shift(x, Some(setting), &Default::default()).map(drop),
        "knn_graph" => knn_graph(x, setting as usize, &Default::default()).map(drop),
        "spectral" => spectral(x, setting as usize, &Default::default()).map(drop),
        "leaders" => leaders(
            x,
            setting,
            &LeadersOptions { metric: Some(Metric::Cosine), ..Default::default() },
        )
        .map(drop),
        "leiden" => {
            let graph = GraphOptions { metric: Some(Metric::Cosine), ..Default::default() };
            leiden(x, &LeidenOptions { graph, resolution: Some(1.0), ..Default::default() })
                .map(drop)
        }
        "kprototypes" => {
            let mut types = vec![ColumnType::Numeric; x.ncols().div_ceil(2)];
            types.resize(x.ncols(), ColumnType::Nominal);
            kprototypes(
                x,
                setting as usize,
                &KPrototypesOptions { types: Some(types), ..Default::default() },
            )
            .map(drop)
        }
        "davies_bouldin" => evaluate(x, labels, &Default::default())?.davies_bouldin().map(drop),
        "dbcv" => evaluate(x, labels, &Default::default())?.dbcv().map(drop),
        "birch" => {
            let options = BirchTreeOptions { max_subclusters: Some(1000), ..Default::default() };
            BirchTree::new(&options)?.update(x, None)
        }
        _ => linkage(x, method.parse()?, &Default::default()).map(drop),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [method, path, n_columns, setting, ..] = &arguments[..] else {
        println!("this program is run by `make sweep`");
        return Ok(());
    };
    let bytes = std::fs::read(path)?;
    let values: Vec<f64> = bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
    let (n_columns, setting): (usize, f64) = (n_columns.parse()?, setting.parse()?);
    let x = ArrayView2::from_shape((values.len() / n_columns, n_columns), &values)?;
    let labels: Vec<i32> = x.slice(s![.., -1]).iter().map(|&label| label as i32).collect();
    let has_labels = matches!(method.as_str(), "davies_bouldin" | "dbcv");
    let x = x.slice(s![.., ..n_columns - usize::from(has_labels)]);
    let x = x.as_standard_layout();
    let (began, mut best) = (Instant::now(), f64::INFINITY);
    while began.elapsed().as_secs_f64() < BUDGET_SECONDS {
        let start = Instant::now();
        call(method, x.view(), &labels, setting)?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{best}");
    Ok(())
}
