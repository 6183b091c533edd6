//! Choosing the instruction set at run time.

use std::sync::LazyLock;

use fearless_simd::{Level, Simd};

/// Evaluates `$body` with `$simd` bound to the best instruction set's token. Target features do
/// not cross calls or threads: everything beneath `$body` must be `#[inline(always)]`.
macro_rules! dispatch {
    ($simd:pat => $body:expr) => {
        match $crate::kernel::level() {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(token) => $crate::kernel::dispatch!(@ token, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(token) => $crate::kernel::dispatch!(@ token, $simd, $body),
            _ => $crate::kernel::dispatch!(@ $crate::kernel::baseline(), $simd, $body),
        }
    };
    (@ $token:expr, $simd:pat, $body:expr) => {{
        let token = $token;
        fearless_simd::Simd::vectorize(
            token,
            #[inline(always)]
            || {
                let $simd = token;
                $body
            },
        )
    }};
}
pub(crate) use dispatch;

/// The instruction set that every processor of the target has.
#[inline(always)]
pub(crate) fn baseline() -> impl Simd {
    #[cfg(target_arch = "x86_64")]
    return Level::baseline().as_sse2().expect("every x86-64 processor has SSE2");
    #[cfg(target_arch = "aarch64")]
    return Level::baseline().as_neon().expect("every 64-bit Arm processor has NEON");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    return fearless_simd::Fallback::new();
}

/// The levels that this processor can run, best first.
fn available() -> Vec<(&'static str, Level)> {
    let mut levels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(Level::new().as_avx512().map(|token| ("avx512", Level::Avx512(token))));
        levels.extend(Level::new().as_avx2().map(|token| ("avx2", Level::Avx2(token))));
    }
    let name = if cfg!(target_arch = "aarch64") { "neon" } else { "baseline" };
    levels.push((name, Level::baseline()));
    levels
}

static CHOSEN: LazyLock<(&str, Level)> = LazyLock::new(|| {
    let levels = available();
    let wanted = std::env::var("FAST_CLUSTER_SIMD").unwrap_or_default();
    *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
});

/// The instruction set in use: `"avx512"`, `"avx2"`, `"neon"` or `"baseline"`.
///
/// It is the best that the processor has, unless the environment variable `FAST_CLUSTER_SIMD`
/// names a lesser one.
pub fn instruction_set() -> &'static str {
    CHOSEN.0
}

#[inline(always)]
pub(crate) fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    CHOSEN.1
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}

/// Runs a test once at each level that this processor has.
#[cfg(test)]
pub(crate) fn at_every_level(mut test: impl FnMut()) {
    for (_, level) in available() {
        FORCED.set(Some(level));
        test();
    }
    FORCED.set(None);
}
