//! The `mix` command.

use std::path::PathBuf;

use crate::audio;
use crate::lab::mix::{Mixer, Shape};
use crate::output::{Destination, Format, Record};
use crate::pipeline::{Detection, Legend};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::files::ensure_folder;
use super::show::note;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear mix clips -o scenes --scenes 30")]
pub struct Arguments {
    /// A folder with a sub-folder of clips for each class
    folder: PathBuf,
    /// A new or empty folder for the scenes and their truth.tsv
    #[arg(short, long, value_name = "OUTDIR")]
    output: PathBuf,
    /// How many scenes to make
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    scenes: u32,
    /// The length of each
    #[arg(long, value_name = "S", default_value_t = 30.0)]
    seconds: f64,
    /// The most sources that sound at once
    #[arg(long, value_name = "N", default_value_t = 3)]
    max_sources: usize,
    /// Each source's level is up to this many decibels above or below the usual
    #[arg(long, value_name = "DB", default_value_t = 6.0)]
    spread: f32,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { ref folder, ref output, scenes, seconds, max_sources, spread, seed } = arguments;
    ensure_folder(output)?;
    let mut skipped = Vec::new();
    let mixer = Mixer::new(folder, Shape { seconds, max_sources, spread_db: spread, seed }, &mut skipped)?;
    skipped.iter().for_each(|entry| note(format_args!("warning: {}", entry.error)));
    let occupied = output.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    ensure!(
        !occupied,
        "{}: this folder is not empty, so scenes could replace or be confused with what is there",
        output.display()
    );
    std::fs::create_dir_all(output).with_context(|| output.display().to_string())?;
    let digits = (scenes - 1).to_string().len().max(2);
    let make = |number: u32| {
        let (name, scene) = (format!("scene{number:0digits$}.wav"), mixer.scene(number.into())?);
        audio::save(&output.join(&name), &scene.samples, mixer.sample_rate())?;
        Ok(Record { name, path: String::new(), detection: Detection { events: scene.events, ..Detection::default() } })
    };
    let made = (0..scenes).into_par_iter().map(make).collect::<Result<Vec<_>>>()?;
    let mut truth = Destination::new(&output.join("truth.tsv"), Format::Tsv, &[], [])?;
    truth.write(&Legend::none(), made.into_iter().map(Ok), &mut Default::default(), false)?;
    note(format_args!("wrote {scenes} scenes and truth.tsv to {}", output.display()));
    Ok(())
}
