//! Helpers that the library's unit tests share with these.

use std::io::Write;
use std::sync::LazyLock;

use overhear::engine::{Adapter, adapters};
use proptest::test_runner::{Config, RngSeed};

/// Property tests that try the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The best adapter. Without one, the calling test is skipped.
pub fn adapter() -> Option<Adapter> {
    static ADAPTER: LazyLock<Option<Adapter>> = LazyLock::new(|| adapters().into_iter().next());
    if ADAPTER.is_none() {
        skip("GPU adapter", "OVERHEAR_REQUIRE_GPU");
    }
    ADAPTER.clone()
}

/// Says that the calling test is skipped for want of something, or fails it if `variable` is set.
pub fn skip(wanted: &str, variable: &str) {
    assert!(std::env::var_os(variable).is_none(), "{variable} is set, and there is no {wanted}");
    // Unlike `eprintln!`, this is not captured, so it shows for a test that passes.
    _ = writeln!(std::io::stderr(), "SKIPPED {}: no {wanted}", std::thread::current().name().unwrap_or("a test"));
}
