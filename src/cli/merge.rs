//! The `merge` command.

use std::path::PathBuf;

use crate::output::{Format, merge};
use anyhow::{Result, ensure};

use super::show::count;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear merge part1.tsv part2.tsv part3.tsv -o found.tsv")]
pub struct Arguments {
    /// The outputs of `detect --shard`, in any order
    #[arg(required = true, value_name = "PART")]
    parts: Vec<PathBuf>,
    /// Where to write the whole
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// How to write it [default: by the output's extension, or tsv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn run(Arguments { parts, output, format }: &Arguments) -> Result<()> {
    let missing = merge(parts, output, format.or(Format::of(output)).unwrap_or(Format::Tsv))?;
    let lost = count(missing, "recording");
    ensure!(missing == 0, "{lost} gave no result in the shards; the rest are in {}", output.display());
    Ok(())
}
