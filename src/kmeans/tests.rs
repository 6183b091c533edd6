//! A source in parts that remember nothing gives the answers of one in memory.

use super::*;
use crate::{Points, Rows};

const DIMS: usize = 3;

struct Parts(Vec<Rows<'static>>);

impl Parts {
    fn ask<T>(
        &self,
        run: &Run,
        request: impl Fn(&mut Local) -> Result<T>,
        merge: impl Fn(&mut T, &T),
    ) -> Result<T> {
        let (mut total, mut first) = (None, 0);
        for part in &self.0 {
            let reply = request(&mut Local::new(part, None, false, run)?.starting_at(first))?;
            first += part.n_rows() as u64;
            match &mut total {
                Some(total) => merge(total, &reply),
                None => total = Some(reply),
            }
        }
        Ok(total.unwrap())
    }
}

impl Source for Parts {
    fn n_rows(&self) -> usize {
        self.0.iter().map(Rows::n_rows).sum()
    }

    fn n_columns(&self) -> usize {
        DIMS
    }

    fn is_spherical(&self) -> bool {
        false
    }

    fn statistics(&mut self, centers: &[f64], run: &Run) -> Result<Statistics> {
        self.ask(run, |part| part.statistics(centers, run), Statistics::merge)
    }

    fn draw(&mut self, request: &Draw, run: &Run) -> Result<Drawn> {
        self.ask(
            run,
            |part| part.draw(request, run),
            |total, reply| total.merge(reply, request.count),
        )
    }
}

#[test]
fn parts_agree_with_the_whole() -> Result<()> {
    let (run, mut rng) = (&Run::current(), Rng::new(0));
    let values: Vec<f64> = (0..300 * DIMS).map(|_| rng.uniform()).collect();
    let rows = |from: usize, to: usize| {
        Rows::from(Points::new(values[from * DIMS..to * DIMS].to_vec(), to - from, DIMS))
    };
    let (whole, parts) =
        (rows(0, 300), &mut Parts(vec![rows(0, 0), rows(0, 1), rows(1, 130), rows(130, 300)]));
    let far = Array2::from_elem((5, DIMS), 99.0);
    for init in [Init::KMeansPlusPlus, Init::Random, Init::Centers(far.view())] {
        let options = KMeansOptions { init, tol: 0.0, ..Default::default() };
        let expected = solve(&mut Local::new(&whole, None, false, run)?, 5, &options, None, run)?;
        let found = solve(parts, 5, &options, None, run)?;
        assert!(found.converged && found.n_iter == expected.n_iter);
        assert_eq!(found.statistics.fingerprint, expected.statistics.fingerprint);
        assert!(found.centers.iter().zip(&expected.centers).all(|(a, b)| (a - b).abs() < 1e-12));
    }
    Ok(())
}
