//! Recordings in and results out, for every command that recognises.

use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use overhear::audio::{self, Recording};
use overhear::detect::{Detail, Recogniser};
use overhear::features::Features;
use overhear::results::{Batch, Destination, Format, Legend, Record, Shard, Writer};

use super::run::{Totals, listen};
use super::show::note;
use super::summary::Summary;

#[derive(clap::Args)]
pub struct Job {
    /// Recordings, or folders to search for them; `detect` and `alarms` also take - for a live feed
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// Where to write the results [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// How to write them [default: by the output's extension; else a summary on a terminal, and tsv elsewhere]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// Leave out events of lower confidence: fewer false ones, and more missed
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    pub min_confidence: f32,
    /// Listen to this channel alone, counting from 1 [default: the mean of all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    channel: Option<u16>,
    /// Take only the Ith of N shares of the recordings, counting from 1; `overhear merge` joins the results
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
}

impl Job {
    /// Counting from 0.
    pub fn channel(&self) -> Option<usize> {
        self.channel.map(|channel| usize::from(channel) - 1)
    }

    pub fn format(&self) -> Option<Format> {
        self.format.or_else(|| Format::of(self.output.as_deref()?))
    }

    /// `make` is given the detail that the format needs, and the number and seconds of the recordings. The output may
    /// be none of `protected`, and work is not resumed from another `backend`.
    pub fn run<R: Recogniser>(
        &self,
        features: Features,
        protected: &[&Path],
        backend: impl std::fmt::Debug,
        make: impl FnOnce(Detail, (usize, f64)) -> Result<(R, Legend)>,
    ) -> Result<()> {
        let recordings = audio::find(&self.inputs)?;
        let (seconds, format) = (audio::estimate_seconds(&recordings), self.format().unwrap_or(Format::Tsv));
        let inputs = recordings.iter().map(|recording| recording.path.as_path()).chain(protected.iter().copied());
        let destination =
            self.output.as_deref().map(|path| Destination::new(path, format, recordings.len(), inputs)).transpose()?;
        let detail = format.detail(features.frames_in(seconds));
        let (recogniser, legend) = make(detail, (recordings.len(), seconds))?;
        let share: Vec<Recording> =
            self.shard.unwrap_or(Shard::WHOLE).deal(&recordings).map(|(_, recording)| recording.clone()).collect();
        let Some(destination) = destination else {
            return conclude(&to_standard_output(&recogniser, &share, self.format, &legend)?, share.len());
        };

        let run = format!("{} {backend:?}", recogniser.fingerprint());
        let mut batch = Batch::open(destination, &recordings, self.shard, &run, detail, legend)?;
        let pending = batch.pending();
        let resumed = share.len() - pending.len();
        if resumed > 0 {
            note(format_args!("resuming: {resumed} of {} recordings were already done", share.len()));
        }
        let mut totals = listen(&recogniser, &pending, |record| Ok(batch.add(record)?))?;
        totals.read += resumed;
        if let Some(previous) = batch.finish()? {
            note(format_args!("the earlier result is kept as {}", previous.display()));
        }
        conclude(&totals, share.len())
    }
}

fn to_standard_output(
    recogniser: &impl Recogniser,
    recordings: &[Recording],
    format: Option<Format>,
    legend: &Legend,
) -> Result<Totals> {
    if format.is_none() && io::stdout().is_terminal() {
        let mut summary = Summary::default();
        let totals = listen(recogniser, recordings, |record: Record| {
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
    let totals = listen(recogniser, recordings, |record| Ok(writer.write(&record)?))?;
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
