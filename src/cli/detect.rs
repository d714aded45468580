//! The `detect` command.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use overhear::audio::{self, Recording};
use overhear::detect::Options;
use overhear::events::{Format, Writer};
use overhear::filter::MAX_PARTICLES;
use overhear::{AtomicFile, Detector, Model};

use super::backend::{Choice, Device};
use super::show::{self, note};

#[derive(clap::Args)]
pub struct Arguments {
    /// Recordings, or folders to search for them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A model from `overhear train`
    #[arg(short, long)]
    model: PathBuf,
    /// Where to write the events [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The kind of table [default: by the output's extension, or tsv]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Leave out events of lower confidence: fewer false ones, and more missed
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_confidence: f32,
    /// Hypotheses per frame [default: the model's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_PARTICLES as i64))]
    particles: Option<u32>,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Listen to this channel alone, counting from 1 [default: the mean of all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    channel: Option<u16>,
    /// Cut long recordings into streams of this many seconds [default: 1,536 frames]
    #[arg(long, value_name = "S")]
    stream_seconds: Option<f64>,
    /// Where the filter runs
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let recordings = audio::find(&arguments.inputs)?;
    let model = Model::load(&arguments.model)?;
    let inputs = recordings.iter().map(|recording| recording.path.as_path()).chain([arguments.model.as_path()]);
    let mut file = arguments.output.as_deref().map(|path| AtomicFile::create_apart_from(path, inputs)).transpose()?;
    let format = arguments.format.or_else(|| Format::of(arguments.output.as_deref()?)).unwrap_or(Format::Tsv);
    let options = Options {
        backend: arguments.device.backend(arguments.backend)?,
        particles: arguments.particles.map(|particles| particles as usize),
        seed: arguments.seed,
        channel: arguments.channel.map(|channel| usize::from(channel) - 1),
        min_confidence: arguments.min_confidence,
        stream_seconds: arguments.stream_seconds,
    };
    let detector = Detector::new(model, &options)?;
    let start = Instant::now();
    let totals = match &mut file {
        Some(file) => {
            let path = file.path().display().to_string();
            listen(&detector, &recordings, file, format)
                .map_err(|error| if error.is::<io::Error>() { error.context(path) } else { error })?
        }
        None => listen(&detector, &recordings, io::stdout(), format)?,
    };
    if totals.failed == recordings.len() {
        return Ok(ExitCode::FAILURE);
    }
    let speed = totals.seconds / start.elapsed().as_secs_f64();
    let read = recordings.len() - totals.failed;
    let backend = &options.backend;
    note(format_args!(
        "{} events in {read} recordings, {:.0} s of audio, at {speed:.0}x real time on {backend}",
        totals.events, totals.seconds
    ));
    if let Some(mut file) = file {
        if totals.failed > 0 {
            file.spare_existing();
        }
        let path = file.path().to_owned();
        file.commit().context("the results could not be saved")?;
        if totals.failed > 0 {
            bail!(
                "{} of {} recordings could not be read; the results of the others are in {}",
                totals.failed,
                recordings.len(),
                path.display()
            );
        }
    }
    Ok(if totals.failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

#[derive(Default)]
struct Totals {
    events: usize,
    seconds: f64,
    failed: usize,
}

fn listen(detector: &Detector, recordings: &[Recording], out: impl Write, format: Format) -> Result<Totals> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} recordings, {eta} left")?;
    let bar = ProgressBar::new(recordings.len() as u64).with_style(style);
    let (mut writer, mut totals) = (Writer::new(out, format)?, Totals::default());
    detector.detect_files(recordings, |recording, detection| {
        match detection {
            Ok(detection) => {
                writer.write(&recording.name, &detection.events)?;
                totals.events += detection.events.len();
                totals.seconds += detection.duration;
            }
            Err(error) => {
                bar.suspend(|| show::error(error));
                totals.failed += 1;
            }
        }
        bar.inc(1);
        anyhow::Ok(())
    })?;
    bar.finish_and_clear();
    writer.finish()?;
    Ok(totals)
}
