//! A step of training allocates nothing, so ten times the steps make no more allocations.
//!
//! The fits run on one thread, since waking a helper does allocate.

// The extension module has an allocator of its own.
#![cfg(not(feature = "python"))]

use std::alloc::System;

use mlrs::neural::mlp::{self, Solver, Stochastic, Targets};
use mlrs::neural::{belief, rbm};
use mlrs::{Context, Data, MatrixView};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const N_FEATURES: usize = 64;
const BATCH_SIZE: usize = 32;

fn fit_mlp(x: Data) {
    let labels: Vec<u32> = (0..x.n_rows() as u32).map(|i| i % 3).collect();
    let settings = Stochastic { batch_size: BATCH_SIZE, dropout: 0.1, ..Default::default() };
    let solver = Solver::Stochastic(settings);
    let params = mlp::Params { solver, max_iter: 1, ..Default::default() };
    mlp::fit::<f64>(x, Targets::Classes(&labels), None, &params, Context::with_threads(1)).unwrap();
}

fn fit_rbm(x: Data) {
    let params =
        rbm::Params { n_components: 8, batch_size: BATCH_SIZE, n_iter: 1, ..Default::default() };
    rbm::fit::<f32>(x, &params, Context::with_threads(1)).unwrap();
}

fn fit_belief_network(x: Data) {
    let params = belief::Params {
        hidden_layer_sizes: vec![8, 8],
        n_iter: 1,
        wake_sleep_iter: 1,
        batch_size: BATCH_SIZE,
        ..Default::default()
    };
    belief::fit::<f32>(x, &params, Context::with_threads(1)).unwrap();
}

// This is a single test, because the allocator counts for the whole process.
#[test]
fn a_step_allocates_nothing() {
    const STEPS: usize = 60;
    let values: Vec<f32> =
        (0..STEPS * BATCH_SIZE * N_FEATURES).map(|i| (i % 7) as f32 / 7.0).collect();
    for fit in [fit_mlp, fit_rbm, fit_belief_network] {
        let [_warm_up, few, many] = [2, STEPS / 10, STEPS].map(|steps| {
            let n_rows = steps * BATCH_SIZE;
            let x = MatrixView::new(&values[..n_rows * N_FEATURES], n_rows, N_FEATURES).unwrap();
            let region = Region::new(ALLOCATOR);
            fit(x.into());
            region.change().allocations + region.change().reallocations
        });
        // The slack is for lists of rows, which grow by doubling.
        assert!(many < few + STEPS / 4, "{few} allocations, and then {many}");
    }
}
