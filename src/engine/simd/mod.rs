//! The choice of instruction set, and what the vectorised kernels share.

pub(crate) mod math;

use fearless_simd::Level;

use super::hypotheses::TILE;

/// The tiles in one piece of parallel work. It is fixed, so that the thread count cannot change a result.
pub(crate) const GRAIN_TILES: usize = 16;
pub(crate) const GRAIN: usize = GRAIN_TILES * TILE;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    name: &'static str,
    pub(crate) level: Level,
}

impl SimdLevel {
    /// The widest.
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// All of them, widest first.
    pub fn available() -> Vec<Self> {
        let detected = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("AVX-512", detected.as_avx512().map(Level::Avx512)),
            ("AVX2", detected.as_avx2().map(Level::Avx2)),
            ("SSE4.2", detected.as_sse4_2().map(Level::Sse4_2)),
            ("SSE2", Some(Level::baseline())),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels = [(if cfg!(target_arch = "aarch64") { "NEON" } else { "portable" }, Some(detected))];
        levels.into_iter().filter_map(|(name, level)| Some(Self { name, level: level? })).collect()
    }

    /// Its usual name, such as `AVX2`.
    pub fn name(self) -> &'static str {
        self.name
    }
}

/// Runs `$work` on the numbered, zipped chunks of some slices: on all threads if `$parallel`, else on this one,
/// where it neither allocates nor waits.
macro_rules! for_chunks {
    ($parallel:expr, ($first:expr, $first_len:expr) $(, ($rest:expr, $len:expr))* => $work:expr) => {
        if $parallel {
            $first.par_chunks_mut($first_len)$(.zip($rest.par_chunks_mut($len)))*.enumerate().for_each($work)
        } else {
            $first.chunks_mut($first_len)$(.zip($rest.chunks_mut($len)))*.enumerate().for_each($work)
        }
    };
}
pub(crate) use for_chunks;
