//! The `detect` command.

use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use overhear::audio::{self, Recording};
use overhear::detect::Options;
use overhear::filter::MAX_PARTICLES;
use overhear::results::{Batch, Destination, Format, Legend, Record, Shard, Writer};
use overhear::{Detector, Model};

use super::backend::{Choice, Device};
use super::live::{self, Pipe};
use super::run::{Totals, listen};
use super::show::note;
use super::summary::Summary;

const EXAMPLES: &str = "Examples:
  overhear detect dawn.wav                          a timeline, with the built-in model
  overhear detect cards -m birds.model -o found.tsv     a table; the same command resumes it
  overhear detect cards -m birds.model -o report.html
  arecord -f S16_LE -r 16000 | overhear detect -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Recordings, folders to search for them, or - for a live feed on standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A model from `overhear train` [default: the built-in one, of ten everyday sounds]
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// Where to write the results [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// How to write them [default: by the output's extension; else a summary on a terminal, and tsv elsewhere]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Leave out events of lower confidence: fewer false ones, and more missed
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_confidence: f32,
    /// Listen to this channel alone, counting from 1 [default: the mean of all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    channel: Option<u16>,
    /// Take only the Ith of N shares of the recordings, counting from 1; `overhear merge` joins the results
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Hypotheses per frame [default: the model's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_PARTICLES as i64))]
    particles: Option<u32>,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Cut long recordings into streams of this many seconds [default: 1,536 frames]
    #[arg(long, value_name = "S")]
    stream_seconds: Option<f64>,
    /// Where the filter runs
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    pipe: Pipe,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let model = arguments.model.as_deref().map_or_else(Model::built_in, Model::load)?;
    let mut options = Options {
        particles: arguments.particles.map(|particles| particles as usize),
        seed: arguments.seed,
        channel: arguments.channel.map(|channel| usize::from(channel) - 1),
        min_confidence: arguments.min_confidence,
        stream_seconds: arguments.stream_seconds,
        ..Options::default()
    };
    if arguments.inputs.iter().any(|input| input == Path::new("-")) {
        let plain = arguments.output.is_none()
            && arguments.shard.is_none()
            && arguments.format.is_none_or(|format| format == Format::Jsonl);
        ensure!(
            arguments.inputs.len() == 1 && plain,
            "a live feed must be the only input, and gives JSON lines on standard output"
        );
        let channel = options.channel;
        return live::run(
            &arguments.device.detector(arguments.backend, model, options, (1, 0.0))?,
            &arguments.pipe,
            channel,
        );
    }
    ensure!(arguments.pipe.raw().is_none(), "--raw-rate is for a live feed: give - as the input");

    let recordings = audio::find(&arguments.inputs)?;
    let seconds = audio::estimate_seconds(&recordings);
    let format = arguments.format.or_else(|| Format::of(arguments.output.as_deref()?));
    options.detail = format.unwrap_or(Format::Tsv).detail(model.settings.features.frames_in(seconds));
    let inputs = recordings.iter().map(|recording| recording.path.as_path()).chain(arguments.model.as_deref());
    let destination = arguments
        .output
        .as_deref()
        .map(|path| Destination::new(path, format.unwrap_or(Format::Tsv), recordings.len(), inputs));
    let (destination, legend, detail) = (destination.transpose()?, Legend::of(&model), options.detail);
    let detector = arguments.device.detector(arguments.backend, model, options, (recordings.len(), seconds))?;

    let Some(destination) = destination else {
        let share: Vec<Recording> =
            arguments.shard.unwrap_or(Shard::WHOLE).deal(&recordings).map(|(_, recording)| recording.clone()).collect();
        return conclude(&to_standard_output(&detector, &share, format, &legend)?, share.len());
    };
    let run = format!("{} {:?}", detector.fingerprint(), arguments.backend);
    let mut batch = Batch::open(destination, &recordings, arguments.shard, &run, detail, legend)?;
    let (pending, all) = (batch.pending(), arguments.shard.unwrap_or(Shard::WHOLE).deal(&recordings).count());
    if pending.len() < all {
        note(format_args!("resuming: {} of {all} recordings were already done", all - pending.len()));
    }
    let mut totals = listen(&detector, &pending, |record| Ok(batch.add(record)?))?;
    totals.read += all - pending.len();
    if let Some(previous) = batch.finish()? {
        note(format_args!("the earlier result is kept as {}", previous.display()));
    }
    conclude(&totals, all)
}

fn to_standard_output(
    detector: &Detector,
    recordings: &[Recording],
    format: Option<Format>,
    legend: &Legend,
) -> Result<Totals> {
    if format.is_none() && io::stdout().is_terminal() {
        let mut summary = Summary::default();
        let totals = listen(detector, recordings, |record: Record| {
            summary.add(record);
            Ok(())
        })?;
        summary.print()?;
        return Ok(totals);
    }
    let format = format.unwrap_or(Format::Tsv);
    ensure!(
        format.per_recording().is_none() || recordings.len() <= 1,
        "this format has a file for each recording, so name a folder with -o"
    );
    let mut writer = Writer::new(BufWriter::new(io::stdout()), format, legend)?;
    let totals = listen(detector, recordings, |record| Ok(writer.write(&record)?))?;
    writer.finish(None)?;
    Ok(totals)
}

/// A lone failure has had its line already.
fn conclude(totals: &Totals, recordings: usize) -> Result<()> {
    match recordings - totals.read {
        0 => Ok(()),
        1 if recordings == 1 => bail!(super::Reported),
        failed => bail!("{failed} of {recordings} recordings gave no result, and were passed over"),
    }
}
