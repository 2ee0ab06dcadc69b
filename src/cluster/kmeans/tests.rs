//! Each assigner against a plain search, while centres move as they please.

use super::elkan::Elkan;
use super::hamerly::Hamerly;
use super::lloyd::Assigner;
use super::*;

/// Whole-numbered rows and centres on a grid of halves, so that distances are exact and tie often.
fn follows_a_plain_search(
    new: for<'a> fn(Problem<'a>, MatrixView<f64>, usize) -> Box<dyn Assigner + 'a>,
) {
    let mut rng = Rng::new(7);
    for case in 0..60 {
        let (n, d, k) = (40 + rng.below(200), 1 + rng.below(20), 1 + rng.below(20));
        let offset = [0.0, 1e5][case % 2];
        let values: Vec<f32> = (0..n * d).map(|_| offset + rng.below(6) as f32).collect();
        let rows = MatrixView::leading(&values, n, d);
        let problem = Problem { x: rows.into(), weights: Weights::UNIT, metric: Metric::Euclidean };
        let mut centres =
            Matrix::new(values[..k * d].iter().map(|v| v.f64()).collect(), k, d).unwrap();
        let (mut labels, mut drifts) = (vec![0; n], vec![0.0; k]);
        let mut assigner = new(problem, centres.view(), 1 + case % 4);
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
    follows_a_plain_search(|problem, centres, _| Box::new(Hamerly::new(problem, centres.n_rows())));
}

#[test]
fn elkan_follows_a_plain_search_with_groups_of_any_size() {
    follows_a_plain_search(|problem, centres, group_size| {
        Box::new(Elkan::new(problem.x, centres, group_size).unwrap())
    });
}
