//! The report, driven in real browsers by `tests/browser`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::skip;

/// The program that `variable` names, or else the one called `name` on the path.
fn program(variable: &str, name: &str) -> Option<PathBuf> {
    let name = std::env::var_os(variable).unwrap_or(format!("{name}{}", std::env::consts::EXE_SUFFIX).into());
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(&name)).find(|path| path.is_file())
}

fn drive(browser: Option<PathBuf>, name: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let is_installed = root.join("node_modules/puppeteer-core").exists();
    let Some((browser, node)) = browser.zip(program("NODE", "node")).filter(|_| is_installed) else {
        return skip(&format!("{name}, or no `npm install`"), "OVERHEAR_REQUIRE_BROWSER");
    };
    let mut command = Command::new(node);
    command.current_dir(root).args(["--test", "tests/browser/report.test.mjs"]);
    let output = command.env("OVERHEAR", env!("CARGO_BIN_EXE_overhear")).env("BROWSER", browser).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_report_works_in_chromium() {
    drive(program("CHROMIUM", "chromium"), "Chromium");
}

#[test]
#[ignore = "CI installs only Chromium"]
fn the_report_works_in_firefox() {
    drive(program("FIREFOX", "firefox"), "Firefox");
}
