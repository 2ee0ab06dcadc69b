//! A step of training allocates nothing, so ten times the steps make no more allocations.
//!
//! The fits run on one thread, since waking a helper does allocate.

// The extension module has an allocator of its own.
#![cfg(not(feature = "python"))]

use std::alloc::System;

use mlrs::neural::mlp::{self, Examples, Optimiser, Solver, Stochastic, Targets};
use mlrs::neural::{Activation, Span, belief, rbm};
use mlrs::{Context, Data, MatrixView};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const WIDTH: usize = 64;
const BATCH: usize = 32;

fn perceptron(x: Data) {
    let labels: Vec<u32> = (0..x.n_rows() as u32).map(|i| i % 3).collect();
    let solver = Solver::Stochastic(Stochastic {
        optimiser: Optimiser::Adam { beta_1: 0.9, beta_2: 0.999, epsilon: 1e-8 },
        learning_rate: 1e-3,
        batch_size: BATCH,
        shuffle: true,
        dropout: 0.1,
        patience: 10,
        validation: None,
        early_stopping: false,
    });
    let activation = Activation::Relu;
    let span = Span::UNIT;
    let params = mlp::Params { activation, alpha: 1e-4, span, solver, tol: 0.0, max_iter: 1 };
    let model = mlp::Model::<f64>::new(&[WIDTH, 100, 3], activation, Vec::new(), span, 0).unwrap();
    let examples = Examples { x, targets: Targets::Classes(&labels), weights: None };
    mlp::fit(model, examples, &params, Context::with_threads(1)).unwrap();
}

fn machine(x: Data) {
    let params = rbm::Params { learning_rate: 0.1, epochs: 1, seed: 0 };
    rbm::fit(
        &rbm::Rbm::<f32>::new(WIDTH, 8, BATCH, 0).unwrap(),
        x,
        &params,
        Context::with_threads(1),
    )
    .unwrap();
}

fn belief_network(x: Data) {
    let params = rbm::Params { learning_rate: 0.1, epochs: 1, seed: 0 };
    let ctx = Context::with_threads(1);
    let model = belief::pretrain::<f32>(x, &[8, 8], BATCH, &params, ctx).unwrap();
    belief::wake_sleep(&model, x, &params, ctx).unwrap();
}

// One test, since the count is of the whole process.
#[test]
fn a_step_allocates_nothing() {
    const STEPS: usize = 60;
    let values: Vec<f32> = (0..STEPS * BATCH * WIDTH).map(|i| (i % 7) as f32 / 7.0).collect();
    for fit in [perceptron, machine, belief_network] {
        let [_warm_up, few, many] = [2, STEPS / 10, STEPS].map(|steps| {
            let x =
                MatrixView::new(&values[..steps * BATCH * WIDTH], steps * BATCH, WIDTH).unwrap();
            let region = Region::new(ALLOCATOR);
            fit(x.into());
            region.change().allocations + region.change().reallocations
        });
        // Lists of the rows grow by doubling.
        assert!(many < few + STEPS / 4, "{few} allocations, and then {many}");
    }
}
