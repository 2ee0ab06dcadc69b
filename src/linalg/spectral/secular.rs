//! The eigenvalues and eigenvectors of a diagonal matrix plus z zᵀ, at O(n) each.
//!
//! The eigenvalues are the roots of the secular equation 1 + Σ zⱼ² / (pⱼ - λ) = 0, whose poles pⱼ
//! are the diagonal. One lies above each pole, and is found by Li's "middle way" (1993) inside a
//! bracket. The vectors are those of a nearby z for which the computed roots are exact, so they are
//! orthogonal however close the roots are (Gu and Eisenstat, 1994).

use fearless_simd::f64x8;

use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::sum;
use crate::simd::{Simd, SimdBase, SimdFloat, vectorized};
use crate::{Context, Result, memory};

/// A root takes about five steps. This many would find it by bisection alone.
const MAX_STEPS: usize = 600;

/// The cost of finding a root, for each pole, in the units of [`Context::for_work`]. A heuristic.
const ROOT_WORK: usize = 8;

/// What the values that are given and returned stand for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    /// They are the poles and the roots.
    Eigen,
    /// Their squares are.
    Singular,
}

impl Values {
    /// The pole of `a` minus that of `b`, with no cancellation.
    #[inline(always)]
    fn gap(self, a: f64, b: f64) -> f64 {
        (a - b) * if self == Self::Singular { a + b } else { 1.0 }
    }
}

/// A root as an offset from the nearer pole, so that its distance to every pole has all its digits.
#[derive(Clone, Copy, Default)]
struct Root {
    origin: f64,
    offset: f64,
}

/// A solved secular equation.
pub(super) struct Secular {
    kind: Values,
    pub diagonal: Vec<f64>,
    roots: Vec<Root>,
    /// The z for which the roots are exact.
    z: Vec<f64>,
}

impl Secular {
    /// The `diagonal` must increase strictly, and `z` have no zeros.
    pub fn solve(kind: Values, diagonal: Vec<f64>, mut z: Vec<f64>, ctx: Context) -> Result<Self> {
        let n = diagonal.len();
        let weights = memory::collect(z.iter().map(|z| z * z))?;
        let task_size = rows_per_task(4 * ROOT_WORK * n);

        let mut roots = memory::filled(Root::default(), n)?;
        let tasks = chunks(n, task_size).zip(roots.chunks_mut(task_size));
        ctx.for_work(ROOT_WORK * n * n).for_each(tasks, |(indices, roots)| {
            let poles = &mut memory::zeros(n)?;
            let mut equation = Equation { kind, diagonal: &diagonal, weights: &weights, poles };
            for (i, root) in indices.zip(roots) {
                *root = vectorized!(simd => equation.root(simd, i));
            }
            Ok(())
        })?;

        let tasks = diagonal.chunks(task_size).zip(z.chunks_mut(task_size));
        ctx.for_work(n * n).for_each(tasks, |(values, z)| {
            let mut squares = memory::filled(1.0, z.len())?;
            vectorized!(_simd => exact_weights(kind, &diagonal, &roots, values, &mut squares));
            z.iter_mut().zip(squares).for_each(|(z, square)| *z = square.sqrt().copysign(*z));
            Ok(())
        })?;
        Ok(Self { kind, diagonal, roots, z })
    }

    /// The eigenvalue or singular value that lies above entry `i` of the diagonal.
    pub fn value(&self, i: usize) -> f64 {
        let Root { origin, offset } = self.roots[i];
        match self.kind {
            Values::Eigen => origin + offset,
            Values::Singular => (origin * origin + offset).sqrt(),
        }
    }

    /// Writes the eigenvector of root `i`, which is not normalised.
    #[inline(always)]
    pub fn write_vector(&self, i: usize, out: &mut [f64]) {
        let Root { origin, offset } = self.roots[i];
        for ((out, z), &value) in out.iter_mut().zip(&self.z).zip(&self.diagonal) {
            *out = z / (self.kind.gap(value, origin) - offset);
        }
    }
}

/// Multiplies `squares` by the z² at some `values` of the diagonal, by Löwner's formula.
#[inline(always)]
fn exact_weights(
    kind: Values,
    diagonal: &[f64],
    roots: &[Root],
    values: &[f64],
    squares: &mut [f64],
) {
    for (&below, root) in diagonal.iter().zip(roots) {
        for (square, &value) in squares.iter_mut().zip(values) {
            let to_pole = if below == value { 1.0 } else { kind.gap(below, value) };
            *square *= (kind.gap(root.origin, value) + root.offset) / to_pole;
        }
    }
}

struct Equation<'a> {
    kind: Values,
    diagonal: &'a [f64],
    weights: &'a [f64],
    /// The poles, measured from the origin of the root that is sought.
    poles: &'a mut [f64],
}

/// The sum of the terms on one side of a root, and its derivative.
#[derive(Clone, Copy)]
struct Terms {
    sum: f64,
    derivative: f64,
}

impl Equation<'_> {
    /// The root above pole `i`.
    #[inline(always)]
    fn root<S: Simd>(&mut self, simd: S, i: usize) -> Root {
        let mut origin = self.diagonal[i];
        self.move_origin(origin);
        // The last root is within |z|² of its pole.
        let is_last = i + 1 == self.diagonal.len();
        let width = if is_last { 4.0 * sum(self.weights) } else { self.poles[i + 1] };

        // The sign in the middle of the interval tells which pole is the nearer.
        let mut x = 0.5 * width;
        let mut bracket = 0.0..x;
        let (mut below, mut above) = self.evaluate(simd, i, x);
        let is_from_above = 1.0 + below.sum + above.sum < 0.0;
        if is_from_above {
            origin = self.diagonal[i + 1];
            self.move_origin(origin);
            x = -x;
            bracket = x..0.0;
        }
        let lower_pole = self.poles[i];
        let upper_pole = lower_pole + width;

        for _ in 0..MAX_STEPS {
            let value = 1.0 + below.sum + above.sum;
            if value.abs() <= 2.0 * f64::EPSILON * (1.0 - below.sum + above.sum) {
                break;
            }
            bracket = if value > 0.0 { bracket.start..x } else { x..bracket.end };

            // Each side is modelled as a constant plus one term at its nearest pole.
            let to_lower = lower_pole - x;
            let to_upper = upper_pole - x;
            let constant = value - to_lower * below.derivative - to_upper * above.derivative;
            let lower_weight = to_lower * to_lower * below.derivative;
            let upper_weight = to_upper * to_upper * above.derivative;
            let proposed = if is_from_above {
                -two_pole_root(-constant, upper_weight, lower_weight, width)
            } else {
                two_pole_root(constant, lower_weight, upper_weight, width)
            };

            let is_close = |other: f64| (other - x).abs() <= 2.0 * f64::EPSILON * x.abs();
            let middle = 0.5 * (bracket.start + bracket.end);
            if is_close(proposed) || is_close(middle) {
                break;
            }
            x = if bracket.start < proposed && proposed < bracket.end { proposed } else { middle };
            (below, above) = self.evaluate(simd, i, x);
        }
        Root { origin, offset: x }
    }

    #[inline(always)]
    fn move_origin(&mut self, origin: f64) {
        for (pole, &value) in self.poles.iter_mut().zip(self.diagonal) {
            *pole = self.kind.gap(value, origin);
        }
    }

    /// The terms at `x` of the poles up to `i`, and of those after it.
    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, i: usize, x: f64) -> (Terms, Terms) {
        let below = add_terms(simd, &self.poles[..=i], &self.weights[..=i], x);
        let above = add_terms(simd, &self.poles[i + 1..], &self.weights[i + 1..], x);
        (below, above)
    }
}

#[inline(always)]
fn add_terms<S: Simd>(simd: S, poles: &[f64], weights: &[f64], x: f64) -> Terms {
    let (pole_lines, last_poles) = poles.as_chunks::<8>();
    let (weight_lines, last_weights) = weights.as_chunks::<8>();
    let mut sums = f64x8::splat(simd, 0.0);
    let mut derivatives = sums;
    for (poles, weights) in pole_lines.iter().zip(weight_lines) {
        let distances = f64x8::from_slice(simd, poles) - f64x8::splat(simd, x);
        let inverses = f64x8::splat(simd, 1.0) / distances;
        let terms = f64x8::from_slice(simd, weights) * inverses;
        sums += terms;
        derivatives = terms.mul_add(inverses, derivatives);
    }

    let mut terms = Terms { sum: sums.reduce_sum(), derivative: derivatives.reduce_sum() };
    for (pole, weight) in last_poles.iter().zip(last_weights) {
        let inverse = (pole - x).recip();
        terms.sum += weight * inverse;
        terms.derivative += weight * inverse * inverse;
    }
    terms
}

/// The root between 0 and `width` of `constant` - `near` / x + `far` / (`width` - x).
#[inline(always)]
fn two_pole_root(constant: f64, near: f64, far: f64, width: f64) -> f64 {
    let linear = constant * width + near + far;
    let radical = ((constant * width - near + far).powi(2) + 4.0 * near * far).sqrt();
    if linear > 0.0 {
        2.0 * near * width / (linear + radical)
    } else {
        (linear - radical) / (2.0 * constant)
    }
}
