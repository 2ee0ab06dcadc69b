//! Each assigner against a plain search, while centres move as they please.

use super::coarse::{Coarse, Grid};
use super::elkan::Elkan;
use super::hamerly::Hamerly;
use super::lloyd::Assigner;
use super::*;

/// Whole-numbered rows and centres on a grid of halves, so that distances are exact and tie often.
fn follows_a_plain_search(
    new: for<'a> fn(Problem<'a>, &'a Grid, MatrixView<f64>, usize) -> Box<dyn Assigner + 'a>,
) {
    let mut rng = Rng::new(7);
    for case in 0..60 {
        let n = 40 + rng.below(200);
        let d = 1 + rng.below(20);
        let k = 1 + rng.below(20);
        let offset = [0.0, 1e5][case % 2];
        let mut values: Vec<f32> = (0..n * d).map(|_| offset + rng.below(6) as f32).collect();
        // A row that may be far outside the grid, and at times is a centre.
        values[rng.below(2 * k) * d] += 100.0;
        let rows = MatrixView::leading(&values, n, d);
        let problem = Problem { x: rows.into(), weights: Weights::UNIT, metric: Metric::Euclidean };
        let mut centres =
            Matrix::new(values[..k * d].iter().map(|v| v.f64()).collect(), k, d).unwrap();
        let mut labels = vec![0; n];
        let mut drifts = vec![0.0; k];
        let origin = vec![f64::from(offset) + [2.5, 0.0][case % 3 / 2]; d];
        let grid = Grid::new(rows.into(), origin, Context::default()).unwrap();
        let mut assigner = new(problem, &grid, centres.view(), 1 + case % 4);
        for _ in 0..12 {
            assigner.assign(centres.view(), &drifts, &mut labels, Context::default()).unwrap();
            for (row, &label) in rows.rows().zip(&labels) {
                let square = |j| {
                    row.iter().zip(centres.row(j)).map(|(x, c)| (x.f64() - c).powi(2)).sum::<f64>()
                };
                assert_eq!(
                    (0..k).min_by(|&a, &b| square(a).total_cmp(&square(b))),
                    Some(label as usize)
                );
            }
            let row = rng.below(n);
            assigner.forget(row, std::mem::replace(&mut labels[row], rng.below(k) as u32));
            for (j, drift) in drifts.iter_mut().enumerate() {
                let step = [0.0, 0.0, 0.5, -0.5][rng.below(4)];
                centres.row_mut(j)[rng.below(d)] += step;
                *drift = f64::abs(step);
            }
        }
    }
}

#[test]
fn hamerly_follows_a_plain_search() {
    follows_a_plain_search(|problem, _, centres, _| {
        Box::new(Hamerly::new(problem, None, centres.n_rows()).unwrap())
    });
}

#[test]
fn hamerly_follows_a_plain_search_on_a_grid() {
    follows_a_plain_search(|problem, grid, centres, _| {
        Box::new(Hamerly::new(problem, Some(grid), centres.n_rows()).unwrap())
    });
}

/// Bounds have to hold, and to be close enough to be of use.
#[test]
fn the_grid_bounds_every_distance() {
    let mut rng = Rng::new(3);
    for _ in 0..40 {
        let n = 100;
        let d = 1 + rng.below(70);
        let k = 2 + rng.below(40);
        let unit = 10f64.powi(rng.below(40) as i32 - 20);
        let rows = Matrix::from_fn(n, d, |_, _| unit * (1e3 + rng.normal()));
        let centres = Matrix::from_fn(k, d, |j, column| rows.row(j)[column] + 0.01 * unit);
        let grid = Grid::new(rows.view().into(), vec![1e3 * unit; d], Context::default()).unwrap();
        let coarse = Coarse::new(&grid, centres.view()).unwrap();
        let mut found = vec![Default::default(); n];
        let doubtful =
            coarse.nearest(&RowSelection::Range(0..n), &mut Default::default(), &mut found);
        assert!(d < 7 || doubtful.len() < n / 10);
        let square = |i: u32, centre: &[f64]| -> f64 {
            rows.row(i as usize).iter().zip(centre).map(|(x, c)| (x - c).powi(2)).sum()
        };
        let least =
            |i: u32| centres.view().rows().map(|centre| square(i, centre)).fold(f64::MAX, f64::min);
        let mut kept: Vec<u32> = (0..n as u32).collect();
        coarse.keep_within(&mut kept, least, &mut Default::default());
        assert_eq!(kept.len(), n);
        coarse.keep_within(&mut kept, |i| 0.5 * least(i), &mut Default::default());
        assert!(d < 7 || kept.len() < k + n / 10);
        for i in (0..n).filter(|i| !doubtful.contains(i)) {
            for (j, centre) in centres.view().rows().enumerate() {
                let distance = square(i as u32, centre).sqrt();
                assert!(if j == found[i].label as usize {
                    distance <= found[i].upper
                } else {
                    distance >= found[i].lower
                });
            }
        }
    }
}

#[test]
fn elkan_follows_a_plain_search_with_groups_of_any_size() {
    follows_a_plain_search(|problem, _, centres, group_size| {
        Box::new(Elkan::new(problem.x, centres, group_size).unwrap())
    });
}
