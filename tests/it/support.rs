//! Helpers that the library's unit tests share with these.

use std::io::Write;
use std::sync::LazyLock;

use overhear::engine::{Adapter, adapters};
use proptest::test_runner::{Config, RngSeed};

/// Property tests that try the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The best adapter. Without one, the calling test says that it is skipped, or fails if `OVERHEAR_REQUIRE_GPU` is set.
pub fn adapter() -> Option<Adapter> {
    static ADAPTER: LazyLock<Option<Adapter>> = LazyLock::new(|| adapters().into_iter().next());
    if ADAPTER.is_none() {
        assert!(
            std::env::var_os("OVERHEAR_REQUIRE_GPU").is_none(),
            "OVERHEAR_REQUIRE_GPU is set, and there is no adapter"
        );
        // Unlike `eprintln!`, this is not captured, so it shows for a test that passes.
        let thread = std::thread::current();
        writeln!(std::io::stderr(), "SKIPPED {}: no GPU adapter", thread.name().unwrap_or("a test")).unwrap();
    }
    ADAPTER.clone()
}
