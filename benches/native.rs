//! Times one call of the crate for the sweep: `METHOD FILE COLUMNS SETTING`, where the file holds
//! float64 rows and the setting is eps or k. It prints the best of several runs, in seconds.

use std::error::Error;
use std::time::Instant;

use fast_cluster::ndarray::ArrayView2;
use fast_cluster::{
    BirchTree, BirchTreeOptions, HdbscanOptions, dbscan, hdbscan, kmeans, kmedoids, linkage,
};

const BUDGET_SECONDS: f64 = 0.1;

fn call(method: &str, x: ArrayView2<f64>, setting: f64) -> fast_cluster::Result<()> {
    match method {
        "dbscan" => dbscan(x, setting, 10, &Default::default()).map(drop),
        "hdbscan" => {
            hdbscan(x, 15, &HdbscanOptions { min_pts: Some(10.0), ..Default::default() }).map(drop)
        }
        "kmeans" => kmeans(x, setting as usize, &Default::default()).map(drop),
        "kmedoids" => kmedoids(x, setting as usize, &Default::default()).map(drop),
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
    let (began, mut best) = (Instant::now(), f64::INFINITY);
    while began.elapsed().as_secs_f64() < BUDGET_SECONDS {
        let start = Instant::now();
        call(method, x, setting)?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{best}");
    Ok(())
}
