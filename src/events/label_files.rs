//! Which recording a label file is named after.

use percent_encoding::percent_decode_str;

use super::Names;
use super::names::split_extension;
use crate::file::{percent_encoded, safe_name};

/// The extensions of label files in a folder.
pub const EXTENSIONS: [&str; 4] = ["txt", "tsv", "csv", "jsonl"];

/// What Raven and BirdNET put after a recording's name starts with one of these.
const ADDITIONS: [&str; 4] = [".birdnet.selection.", ".birdnet.results", ".table.", ".selections"];

/// Whether a file in a folder of labels is one that a recorder, BirdNET or a run of ours leaves there.
pub fn is_settings(name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    ["config.txt", "_summary.txt", "birdnet_analysis_params.csv", ".recordings.tsv", ".recordings.csv"]
        .iter()
        .any(|end| file.ends_with(end))
}

/// A label file's name, less its extension and what other programs add.
pub fn recording_of(name: &str) -> String {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let (file, lower) = (stem.rfind('/').map_or(0, |slash| slash + 1), stem.to_ascii_lowercase());
    let end = ADDITIONS.iter().find_map(|addition| lower[file..].rfind(addition)).map_or(stem.len(), |at| file + at);
    percent_decode_str(&stem[..end]).decode_utf8().unwrap_or(stem[..end].into()).into_owned()
}

/// The plainest name for the label file of the recording at `index` that reads back as that recording, less the
/// file's extension. It has `/` between folders, and is safe on any system.
pub fn label_file_stem(names: &Names, index: usize) -> String {
    let name = names.name(index);
    let safe = |name: &str| name.split('/').map(safe_name).collect::<Vec<_>>().join("/");
    let reads_back = |stem: &String| {
        let file = format!("{stem}.txt");
        !is_settings(&file) && names.find(&recording_of(&file)).is_ok_and(|found| found == Some(index))
    };
    // Some file systems ignore case and Unicode form, so twins that differ in no more are spelt out.
    let spelt_out = || percent_encoded(name, |_, c| !(c.is_ascii_lowercase() || c.is_ascii_digit() || c == '/'));
    let stem = split_extension(name).0;
    let plain = [stem, name].into_iter().filter(|plain| names.is_sole(plain)).map(safe).find(reads_back);
    plain.unwrap_or_else(spelt_out)
}
