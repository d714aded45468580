//! The `merge` command.

use std::path::PathBuf;

use crate::output::{Format, Merged};
use anyhow::{Result, ensure};

use super::files::{Notes, Results};
use super::show::{count, note};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear merge part1.tsv part2.tsv part3.tsv -o found.tsv")]
pub struct Arguments {
    /// The outputs of `detect --shard`, in any order
    #[arg(required = true, value_name = "PART")]
    parts: Vec<PathBuf>,
    /// Where to write the whole, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// How to write it [default: by the output's extension, or tsv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn run(Arguments { parts, output, format }: &Arguments) -> Result<()> {
    let format = format.or(Format::of(output)).unwrap_or(Format::Tsv);
    let merged = Merged::open(parts, format)?;
    let names: Vec<&str> = merged.names.iter().map(String::as_str).collect();
    let results = Results::create(output, format, &names, merged.inputs.iter().map(PathBuf::as_path))?;
    if merged.backends.len() > 1 {
        let backends = Vec::from_iter(merged.backends.iter().map(String::as_str)).join(" and ");
        note(format_args!(
            "warning: the shards differ in backend, so results differ a little from one run's: {backends}"
        ));
    }
    let mut notes = Notes::default();
    let records = merged.records().inspect(|record| {
        record.iter().for_each(|record| notes.print(record.name.as_ref(), &record.detection.notes));
    });
    results.write(&merged.legend, records, &mut merged.survey()?, merged.missing != Some(0))?;
    let missing = merged.missing.unwrap_or(0);
    ensure!(
        missing == 0,
        "{} gave no result in the shards; the rest are in {}",
        count(missing, "recording"),
        output.display()
    );
    Ok(())
}
