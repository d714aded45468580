//! Recordings in and results out, for every command that recognises.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use crate::audio::{self, Recording};
use crate::events::Thresholds;
use crate::output::{Batch, Destination, Format, Record, Shard, Survey};
use crate::pipeline::{Detail, Kind, Legend, Options, Recogniser, Stages};
use anyhow::{Result, bail, ensure};
use clap::CommandFactory;

use super::backend::{Choice, Device};
use super::files::{Reading, ensure_searched, find, is_standard, say_kept, standard_writer};
use super::live::Pipe;
use super::run::{Totals, listen};
use super::settings::describe;
use super::show::note;
use super::terminal::Summary;
use crate::lab::bench::Size;
use crate::model::Model;
use crate::separate::Separator;

#[derive(clap::Args)]
pub struct Job {
    /// Recordings, or folders to search for them, or - for a live feed
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// Where to write the results, or - [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// How to write them [default: by the output's extension; else a summary on a terminal, and tsv elsewhere]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Leave out events of lower confidence: fewer false ones, and more missed
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_confidence: f32,
    /// Keep each class's events from its threshold in this table on, as `eval` writes it; a low one finds more than usual
    #[arg(long, value_name = "FILE")]
    thresholds: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// Take only the Ith of N shares of the recordings, counting from 1; `overhear merge` joins the results
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Where likelihoods are scored
    #[arg(long, value_enum, default_value = "auto")]
    backend: Choice,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    pipe: Pipe,
}

/// What a command brings to its job.
pub struct Task<'a> {
    /// The model whose filter sets the work, if there is one.
    pub model: Option<&'a Model>,
    pub options: Options,
    /// Files that are read besides the recordings.
    pub protected: Vec<&'a Path>,
}

impl Job {
    pub fn format(&self) -> Option<Format> {
        self.format.or_else(|| Format::of(self.output.as_deref()?))
    }

    /// Runs the recogniser that `make` readies over the recordings or the live feed.
    pub fn run<S: Stages>(&self, task: Task, make: impl Fn(&Options) -> crate::Result<Recogniser<S>>) -> Result<()> {
        let (channel, time_expansion) = (self.reading.channel(), self.reading.expansion.factor);
        let Task { model, options, mut protected } = task;
        let thresholds = self.thresholds.as_deref().map(Thresholds::read).transpose()?.unwrap_or_default();
        protected.extend(self.thresholds.as_deref());
        for name in thresholds.0.keys().filter(|name| thresholds.bar(name)) {
            note(format_args!("warning: no event of {name:?} can pass its threshold, so the class is left out"));
        }
        let options = Options { channel, time_expansion, min_confidence: self.min_confidence, thresholds, ..options };
        let open = |detail: Detail, recordings: usize, seconds: f64| {
            let job = model.map(|model| Size::of_job(model, &options, recordings, seconds));
            self.device.open(self.backend, job, Options { detail, ..options.clone() }, &make)
        };
        let output = self.output.as_deref().filter(|path| !is_standard(path));
        if self.inputs.iter().any(|input| is_standard(input)) {
            let plain =
                output.is_none() && self.shard.is_none() && self.format.is_none_or(|format| format == Format::Jsonl);
            ensure!(
                self.inputs.len() == 1 && plain,
                "a live feed must be the only input, and gives JSON lines on standard output"
            );
            ensure!(time_expansion.is_none(), "--time-expansion is for files: give a feed's true rate with --raw-rate");
            return self.pipe.listen(channel, &open(Detail::Events, 1, 0.0)?);
        }
        self.pipe.ensure_unused()?;
        let (recordings, unsearched) = find(&self.inputs)?;
        let (seconds, format) =
            (audio::estimate_seconds(&recordings, time_expansion), self.format().unwrap_or(Format::Tsv));
        let inputs = recordings.iter().map(|recording| recording.path.as_path()).chain(protected.iter().copied());
        let names: Vec<&str> = recordings.iter().map(|recording| recording.name.as_str()).collect();
        let destination = output.map(|path| Destination::new(path, format, &names, inputs)).transpose()?;
        let mut recogniser = open(format.detail(0), recordings.len(), seconds)?;
        let legend = recogniser.front.stages.legend();
        let detail = format.detail(legend.features.frames_in(seconds));
        recogniser.set_detail(detail);
        let share: Vec<Recording> =
            self.shard.unwrap_or(Shard::WHOLE).deal(&recordings).map(|(_, recording)| recording.clone()).collect();
        let mut survey = Survey::new(&recordings, describe(super::Arguments::command(), &legend, &options.thresholds));
        if let Some(model) = model.filter(|_| format == Format::Html && legend.kind == Kind::Sounds) {
            survey.separator = Some(Separator::quickest(model)?.into());
        }
        survey.recordings.retain(|one| share.binary_search_by(|own| audio::name_order(&own.name, &one.name)).is_ok());
        let Some(destination) = destination else {
            let format = self.format.or(self.output.as_ref().map(|_| format));
            return conclude(
                &to_standard_output(&recogniser, &share, format, &legend, &mut survey)?,
                share.len(),
                unsearched,
            );
        };

        let (run, chosen) = (recogniser.fingerprint(), recogniser.backend().name());
        let required = (self.backend != Choice::Auto).then_some(chosen);
        let mut batch = Batch::open(destination, &recordings, self.shard, (&run, required), detail, legend)?;
        let pending = batch.pending();
        let resumed = share.len() - pending.len();
        if resumed > 0 {
            note(format_args!("resuming: {resumed} of {} recordings were already done", share.len()));
        }
        if let Some(first) = batch.first_backend().filter(|&first| first != chosen && !pending.is_empty()) {
            match self.device.reopen(first, Options { detail, ..options.clone() }, &make) {
                Ok(same) => recogniser = same,
                Err(cause) => {
                    note(format_args!("warning: the run began on {first} and goes on with {chosen}, since {cause}"))
                }
            }
        }
        let mut totals =
            listen(&recogniser, &pending, &mut survey, |record| Ok(batch.add(record, &recogniser.backend())?))?;
        totals.read += resumed;
        say_kept(batch.finish(&mut survey, unsearched > 0)?);
        conclude(&totals, share.len(), unsearched)
    }
}

fn to_standard_output(
    recogniser: &Recogniser<impl Stages>,
    recordings: &[Recording],
    format: Option<Format>,
    legend: &Legend,
    survey: &mut Survey,
) -> Result<Totals> {
    if format.is_none() && io::stdout().is_terminal() {
        let mut summary = Summary::default();
        let totals = listen(recogniser, recordings, survey, |record: Record| {
            summary.add(record);
            Ok(())
        })?;
        summary.print()?;
        return Ok(totals);
    }
    let mut writer = standard_writer(format.unwrap_or(Format::Tsv), legend, recordings.len())?;
    let totals = listen(recogniser, recordings, survey, |record| Ok(writer.write(&record)?))?;
    writer.finish(survey, None)?;
    Ok(totals)
}

/// A lone failure has had its line already.
fn conclude(totals: &Totals, recordings: usize, unsearched: usize) -> Result<()> {
    match recordings - totals.read {
        0 => ensure_searched(unsearched),
        1 if recordings == 1 => bail!(super::Reported),
        failed => bail!("{failed} of {recordings} recordings gave no result, and were passed over"),
    }
}
