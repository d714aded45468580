//! The model and the settings of this run, as its results record them.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use crate::events::Thresholds;
use crate::output::Run;
use crate::pipeline::{Kind, Legend};

/// As the command was given it. Where Python runs the command, the process has other arguments.
pub static COMMAND_LINE: OnceLock<Vec<OsString>> = OnceLock::new();

/// Arguments that change no result, or that are told in another way.
const UNTOLD: [&str; 8] = ["output", "format", "shard", "threads", "backend", "adapter", "model", "thresholds"];

/// From the command line, so that every recogniser's options are told, with their defaults.
pub fn describe(mut command: Command, legend: &Legend, thresholds: &Thresholds) -> Run {
    let (mut matches, mut words) = (
        command.clone().get_matches_from(COMMAND_LINE.get().into_iter().flatten()),
        vec![format!("overhear {}", env!("CARGO_PKG_VERSION"))],
    );
    while let Some((name, inner)) = matches.remove_subcommand() {
        command = command.find_subcommand(&name).expect("it was just parsed").clone();
        words.push(name);
        matches = inner;
    }
    for option in command.get_arguments().filter(|option| !UNTOLD.contains(&option.get_id().as_str())) {
        let (id, Some(long)) = (option.get_id().as_str(), option.get_long().filter(|long| !long.starts_with("raw-")))
        else {
            continue;
        };
        if option.get_action().takes_values() {
            words.extend(values(&matches, id).map(|value| format!("--{long} {}", file_name(value))));
        } else if matches.value_source(id) == Some(ValueSource::CommandLine) {
            words.push(format!("--{long}"));
        }
    }
    words.extend((!thresholds.0.is_empty()).then(|| format!("--thresholds ({thresholds})")));
    let model = |path: &Path| match std::fs::read(path) {
        Ok(bytes) => format!("{} (CRC-32 {:08x})", file_name(path), crc32fast::hash(&bytes)),
        Err(_) => file_name(path),
    };
    let models: Vec<String> = values(&matches, "model").map(model).collect();
    let none = if legend.kind == Kind::Calls { "none" } else { "built-in" };
    Run {
        model: if models.is_empty() { none.into() } else { models.join(" and ") },
        sample_rate: Some(legend.features.sample_rate),
        classes: legend.classes.iter().map(|(name, _)| name.clone()).filter(|name| !thresholds.bar(name)).collect(),
        settings: words.join(" "),
    }
}

fn values<'a>(matches: &'a ArgMatches, id: &str) -> impl Iterator<Item = &'a Path> + use<'a> {
    matches.try_get_raw(id).ok().flatten().into_iter().flatten().map(Path::new)
}

/// Results are shared, and the folders of one machine mean nothing on another.
fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
