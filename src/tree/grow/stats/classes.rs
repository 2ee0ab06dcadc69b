//! Sums the weight of each class that a node has. For m samples it costs O(m) for each output.

use super::{N_ACCUMULATORS, NO_SLOT, NodeStats};
use crate::tree::criterion::class_impurity;
use crate::tree::grow::sample::NodeSample;

/// Classes are counted in accumulators on the stack if there are at most `MAX_STACK_CLASSES`, and
/// the node has enough samples to repay clearing them. Both limits are heuristics.
const MAX_STACK_CLASSES: usize = 16;
const MIN_SAMPLES_FOR_STACK: usize = 17;

impl NodeStats<'_> {
    pub(super) fn count_classes(
        &mut self,
        labels: &[u32],
        samples: &mut [NodeSample],
        class_counts: Option<[f64; 2]>,
    ) {
        for class in self.classes.drain(..) {
            self.slots[class as usize] = NO_SLOT;
        }

        let n_classes = self.slots.len();
        let fits_stack = n_classes <= MAX_STACK_CLASSES && samples.len() >= MIN_SAMPLES_FOR_STACK;
        if self.n_outputs == 1 && n_classes == 2 {
            self.count_two_classes(samples, class_counts);
        } else if self.n_outputs == 1 && fits_stack {
            self.count_few_classes(samples);
        } else {
            self.count_any_classes(labels, samples);
        }

        self.weight = self.totals.iter().sum::<f64>() / self.n_outputs as f64;
        self.is_pure = self.classes.len() == self.n_outputs;
        let class_weights = self.totals.iter().copied();
        self.impurity = class_impurity(self.criterion, class_weights, self.weight, self.n_outputs);
    }

    #[inline(always)]
    fn count_two_classes(&mut self, samples: &mut [NodeSample], known: Option<[f64; 2]>) {
        let class_weights = known.unwrap_or_else(|| {
            samples.iter_mut().for_each(|sample| sample.class_index = sample.target as u32);
            self.sum_pairs(samples)
        });
        // If only the second class is present, its slot is 0 and the indices are wrong. But then
        // the node is a leaf, and nothing reads them.
        for class in (0..2).filter(|&class| class_weights[class] > 0.0) {
            let slot = self.assign_slot(class);
            self.totals[slot] = class_weights[class];
        }
    }

    #[inline(always)]
    fn count_few_classes(&mut self, samples: &mut [NodeSample]) {
        let mut accumulators = [[0.0; MAX_STACK_CLASSES]; N_ACCUMULATORS];
        for (position, sample) in samples.iter_mut().enumerate() {
            sample.class_index = sample.target as u32;
            let class = sample.class_index as usize % MAX_STACK_CLASSES;
            accumulators[position % N_ACCUMULATORS][class] += sample.weight;
        }

        for class in 0..self.slots.len() {
            let total: f64 = accumulators.iter().map(|sums| sums[class]).sum();
            if total > 0.0 {
                let slot = self.assign_slot(class);
                self.totals[slot] = total;
            }
        }

        let slots_equal_classes = self.classes.last() == Some(&(self.classes.len() as u32 - 1));
        if !slots_equal_classes {
            for sample in samples {
                sample.class_index = self.slots[sample.class_index as usize];
            }
        }
    }

    #[inline(always)]
    fn count_any_classes(&mut self, labels: &[u32], samples: &mut [NodeSample]) {
        for output in 0..self.n_outputs {
            for sample in &mut *samples {
                let label = match output {
                    0 => sample.target as u32,
                    _ => labels[sample.row as usize * self.n_outputs + output],
                };
                let slot = self.assign_slot(self.class_offsets[output] + label as usize);
                sample.class_index = slot as u32;
                self.totals[slot] += sample.weight;
            }
        }
    }

    /// The slot of `class`, which gets the next free one if it has none.
    #[inline(always)]
    fn assign_slot(&mut self, class: usize) -> usize {
        if self.slots[class] == NO_SLOT {
            self.slots[class] = self.classes.len() as u32;
            self.classes.push(class as u32);
            self.totals.push(0.0);
        }
        self.slots[class] as usize
    }
}
