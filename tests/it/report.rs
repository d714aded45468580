//! The report, driven in a real browser.

use std::process::Command;

use overhear::audio;
use overhear::synth::{self, SAMPLE_RATE};

use crate::cli::{succeed, workplace};
use crate::common::skip;

/// Uses the page as a reader would, and logs what it saw.
const READER: &str = r##"<script>
const seen = [], rows = () => [...document.querySelectorAll("#events tbody tr")], column = (i) => rows().map((row) => row.cells[i].textContent);
seen.push(rows().length, document.querySelectorAll("img").length, document.querySelectorAll(".heat").length, column(0)[5]);
document.querySelectorAll("#events th")[1].click();
seen.push(column(1).join(" "));
part("class").value = "0";
part("class").dispatchEvent(new Event("input"));
seen.push(rows().length);
rows()[1].click();
seen.push(part("recording").value, player.src.slice(0, 5));
part("zoom-in").click();
seen.push((view.to - view.from).toFixed(1), new Set(view.pen.getImageData(200, 150, 500, 1).data).size > 20);
player.onloadedmetadata = () => console.log(`seen ${seen.join("|")}|${player.duration.toFixed(0)}`);
</script>"##;

#[test]
fn a_reader_can_sort_filter_zoom_and_listen() {
    let browser = std::env::var("CHROMIUM").unwrap_or("chromium".into());
    if Command::new(&browser).arg("--version").output().is_err() {
        return skip("Chromium", "OVERHEAR_REQUIRE_BROWSER");
    }
    let folder = workplace();
    let folder = folder.path();
    let odd = if cfg!(windows) { "20260505_050000&amp;.wav" } else { "20260505_050000<img src=x>.wav" };
    std::fs::create_dir(folder.join("card")).unwrap();
    for name in ["20260504_043000.wav", odd] {
        audio::save(&folder.join("card").join(name), &synth::figure_3(1).0, SAMPLE_RATE).unwrap();
    }
    succeed(folder, "detect card -m good.model -o report.html");
    let page = folder.join("report.html");
    std::fs::write(&page, std::fs::read_to_string(&page).unwrap().replace("</body>", READER)).unwrap();

    let mut command = Command::new(browser);
    command.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    command.args(["--enable-logging=stderr", "--virtual-time-budget=20000", "--dump-dom", "--window-size=1000,900"]);
    // Chromium refuses to start its sandbox as root.
    #[cfg(unix)]
    command.args((std::os::unix::fs::MetadataExt::uid(&page.metadata().unwrap()) == 0).then_some("--no-sandbox"));
    let output =
        command.arg(format!("--user-data-dir={}", folder.join("profile").display())).arg(&page).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(log.contains(&format!("seen 6|0|2|{odd}|bird bird dog dog dog dog|2|1|blob:|3.3|true|7")), "{log}");
}
