//! The `demo` command.

use anyhow::Result;
use overhear::eval::Scores;
use overhear::{detect, synth, train};

use super::backend::{Choice, Device};
use super::show::{print, share, timeline};
use super::train::{progress_bar, show_progress};

#[derive(clap::Args)]
pub struct Arguments {
    /// Decides the scene's animals, and every other random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Where the filter runs
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
}

pub fn run(&Arguments { seed, backend, ref device }: &Arguments) -> Result<()> {
    print("Learning from 12 synthetic dogs and 12 synthetic birds.")?;
    let clips = tempfile::tempdir()?;
    synth::write_clips(clips.path(), 12)?;
    let bar = progress_bar()?;
    let model = train::train(
        &train::Listing::from_folders(clips.path())?,
        &train::Options { seed, steps: Some(300), ..Default::default() },
        |progress| show_progress(&bar, progress),
    )?
    .model;
    bar.finish_and_clear();
    let detector = device.detector(backend, model, detect::Options { seed, ..Default::default() }, (1, 7.0))?;
    print(format_args!("Listening to others, on {}: a dog, a bird, both, and a dog.\n", detector.backend()))?;
    let (samples, truth) = synth::figure_3(seed);
    let found = detector.detect(&samples, synth::SAMPLE_RATE)?;
    print(timeline(&[("Truth", &truth), ("Heard", &found.events)], found.duration))?;
    let mut scores = Scores::default();
    scores.add(&truth, &found.events);
    let (f1, count) = (share(scores.segments.overall.f1()), share(scores.counting.right_count()));
    Ok(print(format_args!("\nsegment F1: {f1}, right count: {count}"))?)
}
