//! Run-time dispatch: detects the processor's instruction set, and enters code compiled for it.

use std::sync::OnceLock;

/// The instruction sets that are compiled in.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Baseline(fearless_simd::x86::Sse2),
    #[cfg(not(target_arch = "x86_64"))]
    Native(fearless_simd::Level),
}

/// The best level that the processor has and `MLRS_SIMD` allows.
#[cfg(target_arch = "x86_64")]
fn detect() -> Level {
    let cpu = fearless_simd::Level::new();
    let cap = std::env::var("MLRS_SIMD").unwrap_or_default();
    let avx512 = cpu.as_avx512().filter(|_| cap != "avx2" && cap != "baseline");
    let avx2 = cpu.as_avx2().filter(|_| cap != "baseline");
    (avx512.map(Level::Avx512).or(avx2.map(Level::Avx2)))
        .unwrap_or_else(|| Level::Baseline(cpu.as_sse2().expect("SSE2 is part of x86-64")))
}

#[cfg(not(target_arch = "x86_64"))]
fn detect() -> Level {
    Level::Native(fearless_simd::Level::new())
}

/// The level in use, which is detected at the first call.
#[inline(always)]
pub(crate) fn level() -> Level {
    static LEVEL: OnceLock<Level> = OnceLock::new();
    *LEVEL.get_or_init(detect)
}

/// The instruction set in use: `"avx512"`, `"avx2"` (with FMA), `"neon"` or `"baseline"`.
///
/// It is the best that the processor has. On x86-64 the environment variable `MLRS_SIMD`, set to
/// `avx2` or `baseline` before the first call into this crate, caps it.
pub fn level_name() -> &'static str {
    match level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => "avx2",
        _ if cfg!(target_arch = "aarch64") => "neon",
        _ => "baseline",
    }
}

/// Evaluates an expression with a token for the best instruction set, compiled for that set.
///
/// The expression is the body of a closure: `return` and `?` leave it, not the function. Make it
/// one call of an `#[inline(always)]` function, since rustfmt does not format it.
macro_rules! vectorized {
    ($simd:ident => $body:expr) => {
        match $crate::simd::dispatch::level() {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::dispatch::Level::Avx512($simd) => $crate::simd::vectorized!(@with $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::dispatch::Level::Avx2($simd) => $crate::simd::vectorized!(@with $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::dispatch::Level::Baseline($simd) => $crate::simd::vectorized!(@with $simd, $body),
            #[cfg(not(target_arch = "x86_64"))]
            $crate::simd::dispatch::Level::Native(level) => fearless_simd::dispatch!(level, $simd => $body),
        }
    };
    (@with $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use vectorized;
