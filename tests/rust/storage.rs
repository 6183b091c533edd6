//! Saving and loading within Rust. `test_storage_rust.py` passes files between the languages.

use std::fs;
use std::path::{Path, PathBuf};

use fast_cluster::ndarray::{Array2, array};
use fast_cluster::*;

fn rows() -> Array2<f64> {
    Array2::from_shape_fn((24, 2), |(row, column)| (row % 3 * 10 + row * (column + 1) % 5) as f64)
}

fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/saved").join(name)
}

fn fixtures() -> Vec<PathBuf> {
    let files = ["v1", "v2"].into_iter().flat_map(|version| fixture(version).read_dir().unwrap());
    let paths = files.map(|file| file.unwrap().path());
    paths.filter(|path| path.extension().unwrap() == "fc").collect()
}

#[test]
fn every_result_comes_back_equal() -> Result<()> {
    let (x, path) = (&rows(), folder("equal").join("model.fc"));
    macro_rules! check {
        ($($type:ty: $fit:expr),* $(,)?) => {$(
            let fit: $type = $fit;
            fit.save(&path)?;
            assert_eq!(load(&path)?.into_model::<$type>()?, fit);
        )*};
    }
    let sparse = SparseRows::new(vec![0, 2, 3, 4], vec![7, 9, 7, 2], vec![3.0, 1.0, 5.0, 1.0], 99)?;
    let mut stream = OnlineKMeans::new(3, &Default::default())?;
    stream.update(x, None)?;
    check!(
        Cut: linkage(x, LinkageMethod::Ward, &Default::default())?.cut(3)?,
        Dbscan: dbscan(&x.mapv(|value| value as f32), 3.0, 3, &Default::default())?,
        Dbscan: dbscan(&sparse, 3.0, 2, &Default::default())?,
        Dendrogram: linkage(x, LinkageMethod::Average, &Default::default())?,
        Diana: diana(x, &Default::default())?,
        Fuzzy: fuzzy_cmeans(x, 3, &Default::default())?,
        Graph: knn_graph(x, 3, &Default::default())?,
        Hdbscan: hdbscan(x, 4, &Default::default())?,
        KMeans: kmeans(x, 3, &KMeansOptions { standardize: true, ..Default::default() })?,
        KMedoids: kmedoids(x, 3, &Default::default())?,
        KPrototypes: kprototypes(x, 3, &Default::default())?,
        Leaders: leaders(x, 3.0, &Default::default())?,
        Leiden: leiden(x, &Default::default())?,
        MeanShift: mean_shift(x, Some(4.0), &Default::default())?,
        OnlineKMeans: stream,
        Optics: optics(x, 4, &Default::default())?,
        Spectral: spectral(x, 3, &Default::default())?,
    );
    let prior = Some(GmmPrior::default());
    let options = GmmOptions { covariance: Covariance::Spherical, prior, ..Default::default() };
    let fit = gmm(x, 3, &options)?;
    fit.save(&path)?;
    let loaded = load(&path)?.into_model::<Gmm>()?;
    assert_eq!(loaded.score_samples(x)?, fit.score_samples(x)?);
    assert!(loaded.posterior.is_some() && loaded.posterior == fit.posterior);
    Ok(())
}

#[test]
fn sizes_leave_noise_out() -> Result<()> {
    let x = array![[0.0], [1.0], [2.0], [9.0], [10.0], [50.0]];
    assert_eq!(dbscan(&x, 1.0, 2, &Default::default())?.sizes(), [3, 2]);
    Ok(())
}

#[test]
fn a_stream_resumes_and_keeps_its_names() -> Result<()> {
    let (x, mut whole) = (&rows(), BirchTree::new(&Default::default())?);
    let mut bytes = Saved::try_from(whole.clone())?.with_columns(&["a", "b"])?.to_bytes()?;
    for chunk in x.axis_chunks_iter(ndarray::Axis(0), 7) {
        let mut saved = Saved::from_bytes(&bytes)?;
        saved.model_mut::<BirchTree>()?.update(chunk, None)?;
        bytes = saved.to_bytes()?;
    }
    whole.update(x, None)?;
    let saved = Saved::from_bytes(&bytes)?;
    assert_eq!(saved.model::<BirchTree>()?.to_state(), whole.to_state());
    assert_eq!(saved.schema().columns().unwrap(), ["a", "b"]);
    assert!(saved.with_columns(&["a"]).is_err());
    Ok(())
}

#[test]
fn rules_on_text_come_back_with_their_values() -> Result<()> {
    let x = array![["fur", "legs"], ["fur", "legs"], ["scales", "fins"], ["scales", "legs"]];
    let fit = monothetic(x.view(), None, &Default::default())?;
    let saved = Saved::from_bytes(&Saved::try_from(fit.clone())?.to_bytes()?)?;
    let cells: Vec<_> = x.outer_iter().map(|row| row.mapv(Cell::from).to_vec()).collect();
    assert_eq!(saved.predict_table(&[], &cells)?, fit.labels);
    assert_eq!(saved.schema().categories(1).unwrap(), ["legs".into(), "fins".into()]);
    assert!(saved.predict_table(&[], &[["wool".into(), "legs".into()]]).is_err());
    Ok(())
}

#[test]
fn a_model_of_encoded_rows_is_not_handed_out_as_a_plain_one() -> Result<()> {
    let saved = load(fixture("v1/kmedoids-gower.fc"))?;
    assert!(saved.model::<KMedoids>().unwrap_err().to_string().contains("need encoding"));
    assert!(saved.predict(&Array2::<f64>::zeros((1, 5))).is_err());
    assert_eq!(saved.encoded_model::<KMedoids>()?.sizes(), [8, 8, 8]);
    let wrong = saved.encoded_model::<KMeans>().unwrap_err().to_string();
    assert!(wrong.contains("is a KMedoids"), "{wrong}");
    Ok(())
}

#[test]
fn truncated_and_altered_files_are_errors() {
    let whole = fs::read(fixture("v1/dbscan.fc")).unwrap();
    for at in 1..whole.len() {
        let cut = Saved::from_bytes(&whole[..at]).unwrap_err();
        assert!(cut.to_string().contains("is truncated"), "{cut}");
        let mut altered = whole.clone();
        altered[at] ^= 1 << (at % 8);
        assert!(matches!(Saved::from_bytes(&altered), Err(Error::Invalid(_))));
    }
    let missing = load(fixture("none.fc")).unwrap_err();
    assert!(matches!(missing, Error::Io { kind: std::io::ErrorKind::NotFound, .. }));
}

#[test]
fn an_altered_file_with_a_mended_checksum_never_panics() {
    let (x, mut n_loaded, mut n_refused) = (rows(), 0, 0);
    for path in fixtures() {
        let whole = fs::read(&path).unwrap();
        Saved::from_bytes(&whole).unwrap();
        let end = whole.len() - 4;
        for (turn, at) in (0..end).step_by(end / 100).enumerate() {
            let mut bytes = whole.clone();
            bytes[at] = [b'0', b'9', 0xff, 0x7f, bytes[at] ^ 1][turn % 5];
            let checksum = crc32fast::hash(&bytes[..end]);
            bytes[end..].copy_from_slice(&checksum.to_le_bytes());
            match Saved::from_bytes(&bytes) {
                Ok(saved) => {
                    let _ = (saved.predict(&x), saved.to_bytes());
                    n_loaded += 1;
                }
                Err(_) => n_refused += 1,
            }
        }
    }
    assert!(n_loaded > 1000 && n_refused > 1000, "{n_loaded} and {n_refused}");
}

#[cfg(unix)]
#[test]
fn saving_keeps_permissions_and_links() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = folder("links");
    let (path, link) = (folder.join("model.fc"), folder.join("link"));
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o440)).unwrap();
    symlink("model.fc", &link).unwrap();
    kmeans(&rows(), 3, &Default::default())?.save(&link)?;
    assert!(link.is_symlink());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o440);
    assert_eq!(load(&path)?.kind(), "kmeans");
    assert_eq!(folder.read_dir().unwrap().count(), 2);
    Ok(())
}
