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
    /// A model from `overhear train` [default: the built-in one, of ten everyday sounds]
    #[arg(short, long)]
    model: Option<PathBuf>,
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
    let model = arguments.model.as_deref().map_or_else(Model::built_in, Model::load)?;
    let inputs = recordings.iter().map(|recording| recording.path.as_path()).chain(arguments.model.as_deref());
    let mut file = arguments.output.as_deref().map(|path| AtomicFile::create_apart_from(path, inputs)).transpose()?;
    let format = arguments.format.or_else(|| Format::of(arguments.output.as_deref()?)).unwrap_or(Format::Tsv);
    let options = Options {
        particles: arguments.particles.map(|particles| particles as usize),
        seed: arguments.seed,
        channel: arguments.channel.map(|channel| usize::from(channel) - 1),
        min_confidence: arguments.min_confidence,
        stream_seconds: arguments.stream_seconds,
        ..Options::default()
    };
    let start = Instant::now();
    let detector = arguments.device.detector(
        arguments.backend,
        model,
        options,
        (recordings.len(), audio::estimate_seconds(&recordings)),
    )?;
    let totals = match &mut file {
        Some(file) => {
            let path = file.path().display().to_string();
            listen(&detector, &recordings, file, format).context(path)?
        }
        None => listen(&detector, &recordings, io::stdout(), format)?,
    };
    if let Some(cause) = detector.fell_back() {
        note(format_args!("finished on the CPU, since {cause}"));
    }
    let Totals { read, events, seconds } = totals;
    if read == 0 {
        return Ok(ExitCode::FAILURE);
    }
    let (speed, backend) = (seconds / start.elapsed().as_secs_f64(), detector.backend());
    note(format_args!(
        "{events} events in {read} recordings, {seconds:.0} s of audio, at {speed:.0}x real time on {backend}"
    ));
    if read == recordings.len() {
        file.map_or(Ok(()), AtomicFile::commit)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut place = String::new();
    if let Some(mut file) = file {
        file.spare_existing();
        place = format!("; those of the others are in {}", file.path().display());
        file.commit()?;
    }
    bail!("{} of {} recordings gave no result{place}", recordings.len() - read, recordings.len())
}

/// Sums over the recordings that gave a result.
#[derive(Default)]
struct Totals {
    read: usize,
    events: usize,
    seconds: f64,
}

/// Reports recordings that cannot be read, and a backend that fails. Only a failure to write is an error.
fn listen(detector: &Detector, recordings: &[Recording], out: impl Write, format: Format) -> Result<Totals> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} recordings, {eta} left")?;
    let bar = ProgressBar::new(recordings.len() as u64).with_style(style);
    let (mut writer, mut totals) = (Writer::new(out, format)?, Totals::default());
    let outcome = detector.detect_files(recordings, |recording, detection| {
        match detection {
            Ok(detection) => {
                writer.write(&recording.name, &detection.events)?;
                totals.read += 1;
                totals.events += detection.events.len();
                totals.seconds += detection.duration;
            }
            Err(error) => bar.suspend(|| show::error(error)),
        }
        bar.inc(1);
        anyhow::Ok(())
    });
    bar.finish_and_clear();
    if let Err(error) = outcome {
        show::error(error.downcast::<overhear::Error>()?);
    }
    writer.finish()?;
    Ok(totals)
}
