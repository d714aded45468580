//! The `demo` command.

use std::path::PathBuf;

use crate::audio::{self, Recording};
use crate::eval::{Scores, si_sdr};
use crate::output::{Format, Record, Survey};
use crate::pipeline::{Options, Stages};
use crate::separate::Separator;
use crate::synth;
use crate::train::{self, Listing};
use anyhow::Result;

use super::backend::{Choice, Device};
use super::files::Results;
use super::show::{print, share, timeline};
use super::train::{progress_bar, show_progress};
use crate::sounds::Detector;

/// Synthetic animals are easy, so the guide needs few batches.
const STEPS: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the report
    #[arg(short, long, value_name = "HTML", default_value = "overhear-demo.html")]
    output: PathBuf,
    /// Decides the scene's animals, and every other random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Where the filter runs
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
}

pub fn run(&Arguments { ref output, seed, backend, ref device }: &Arguments) -> Result<()> {
    let results = Results::create(output, Format::Html, &[], [])?;
    print("Learning from 12 synthetic dogs and 12 synthetic birds.")?;
    let (folder, bar) = (tempfile::tempdir()?, progress_bar()?);
    synth::write_clips(folder.path(), 12)?;
    let options = train::Options { seed, steps: Some(STEPS), ..Default::default() };
    let model =
        train::train(&Listing::from_folders(folder.path())?, &options, |progress| show_progress(&bar, progress))?.model;
    bar.finish_and_clear();

    let options = Options { seed, levels: true, detail: Format::Html.detail(0), ..Options::default() };
    let detector = device.open(backend, None, options, |options| Detector::new(model.clone(), options))?;
    print(format_args!("Listening to others, on {}: a dog, a bird, both, and a dog.\n", detector.backend()))?;
    let (samples, truth) = synth::figure_3(seed);
    let found = detector.detect(&samples, synth::SAMPLE_RATE)?;
    print(timeline(&[("Truth", &truth), ("Found", &found.events)], found.duration))?;
    let mut scores = Scores::default();
    scores.add(&truth, &found.events);
    let (f1, count) = (share(scores.segments.overall.f1()), share(scores.counting.right_count()));
    print(format_args!("\nsegment F1: {f1}, right count: {count}"))?;

    let separator = Separator::new(&model, Default::default(), &Default::default())?;
    let stems = separator.separate(&samples, synth::SAMPLE_RATE, &mut found.events.clone())?;
    for (animal, part) in synth::figure_3_parts(seed) {
        let Some(stem) = stems.classes.get(animal.name()) else { continue };
        let [before, after] = [si_sdr(&samples, &part)?, si_sdr(stem, &part)?];
        print(format_args!(
            "separated, the {} stands {after:.0} dB above all else, and in the scene {before:.0} dB",
            animal.name()
        ))?;
    }

    let scene = Recording { path: folder.path().join("scene.wav"), name: "dog-and-bird.wav".into() };
    audio::save(&scene.path, &samples, synth::SAMPLE_RATE)?;
    results.write(
        &detector.front.stages.legend(),
        [Ok(Record::new(&scene, found))].into_iter(),
        &mut Survey { separator: Some(separator.into()), ..Survey::default() },
        false,
    )?;
    Ok(print(format_args!("To see and hear it, and with A each animal alone, open {}", output.display()))?)
}
