//! The `report` command.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::files::{LabelColumn, Notes, Output, Reading, ensure_searched, find};
use super::show::{self, count, note};
use crate::events::{Names, is_reviewed_mark, read_table_by};
use crate::model::Model;
use crate::output::{Redraw, Report, Run, Survey};
use crate::pipeline::Kind;
use crate::separate::Separator;

/// Past this many hours, a report of everything is slow to make and too coarse to review.
const LONG_HOURS: f64 = 24.0;

const EXAMPLES: &str = "Examples:
  overhear report found.tsv cards -o report.html
  overhear report found.tsv cards --sample 30 -o review.html
  overhear report birdnet-tables cards --sample 30 -o review.html";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A table of events or of verdicts, or a folder of them
    results: PathBuf,
    /// The recordings that it names, or folders to search for them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where to write the report, or - for standard output
    #[arg(short, long, value_name = "HTML")]
    output: PathBuf,
    /// Keep this many events of each class, spread over confidence and recordings
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    sample: Option<u32>,
    /// Decides which events the sample has
    #[arg(long, value_name = "N", default_value_t = 0, requires = "sample")]
    seed: u64,
    /// Keep only this class; it can be given again
    #[arg(long, value_name = "NAME")]
    class: Vec<String>,
    /// Leave out events of lower confidence
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_confidence: f32,
    /// The model whose classes these are, so that each event can be heard alone [default: the built-in one, if it found them]
    #[arg(short, long)]
    model: Option<PathBuf>,
    /// Keep the sound at this rate at most [default: the model's, or 32000, or an ultrasonic recording's own]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1000..=1_000_000))]
    sample_rate: Option<u32>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    column: LabelColumn,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { ref results, ref inputs, ref output, sample, seed, ref class, min_confidence, reading, .. } =
        arguments;
    crate::error::within("the least confidence", min_confidence, 0.0, 1.0)?;
    let (recordings, unsearched) = find(inputs)?;
    let read = recordings.iter().map(|recording| recording.path.as_path()).chain([results.as_path()]);
    let file = Output::create(output, Report::FILE, read)?;
    let table = read_table_by(results, arguments.column.name.as_deref())?;
    if let Some(absent) = class.iter().find(|&name| !table.values().flatten().any(|event| event.label == *name)) {
        bail!("{}: no event is of the class {absent:?}", results.display());
    }
    let known = Survey::of_results(results)?;
    let names = Names::new(recordings.iter().map(|recording| recording.name.as_str()));
    // Without a table of recordings, nothing says that one without events was listened to.
    let mut lists = vec![None; recordings.len()];
    for one in known.iter().flat_map(|survey| &survey.recordings).filter(|one| one.read) {
        names.find(&one.name)?.into_iter().for_each(|at| lists[at] = Some(Vec::new()));
    }
    let mut absent = Vec::new();
    for (name, mut events) in table {
        events.retain(|event| {
            let is_wanted = (class.is_empty() || class.contains(&event.label)) && !is_reviewed_mark(&event.label);
            is_wanted && event.confidence.is_none_or(|confidence| confidence >= min_confidence)
        });
        match names.find(&name)? {
            Some(at) => lists[at].get_or_insert_default().extend(events),
            None => absent.extend((!events.is_empty()).then_some(name)),
        }
    }
    if let Some(first) = absent.first() {
        ensure!(
            lists.iter().any(Option::is_some),
            "{} names {first:?}, and no recording that is among the inputs",
            results.display()
        );
        let recordings = count(absent.len(), "recording");
        note(format_args!(
            "warning: the inputs lack {recordings} with events, such as {first:?}, so the report does too"
        ));
    }
    lists.iter_mut().flatten().for_each(|events| events.sort_by(|a, b| a.onset.total_cmp(&b.onset)));
    let listed: Vec<_> =
        recordings.iter().zip(lists).filter_map(|(recording, events)| Some((recording, events?))).collect();
    let mut survey = known.unwrap_or_else(|| {
        let mut survey = Survey::new(&recordings, Run::default());
        survey.recordings.iter_mut().for_each(|one| (one.read, one.note) = (true, String::new()));
        survey
    });
    let run = survey.runs().first().map_or_else(Run::default, |&run| run.clone());
    let built_in = (run.model == "built-in" && run.kind() == Kind::Sounds).then(Model::built_in);
    let model = arguments.model.as_ref().map(Model::load).or(built_in).transpose()?;
    survey.separator = model.as_ref().map(Separator::quickest).transpose()?.map(Into::into);
    let how = Redraw {
        channel: reading.channel().or(run.option("--channel").and_then(|channel| (channel as usize).checked_sub(1))),
        time_expansion: reading.expansion.factor.or(run.option("--time-expansion")),
        sample_rate: arguments.sample_rate.or(run.sample_rate.filter(|rate| crate::audio::RATES.contains(rate))),
        sample: sample.map(|size| size as usize),
        seed,
    };
    if sample.is_none() && crate::audio::estimate_seconds(&recordings, how.time_expansion) > LONG_HOURS * 3600.0 {
        note("all the recordings will be read; for a quick report to review, add --sample 30");
    }
    let (mut report, mut page) = (Report::new(run.kind(), run.classes.iter().filter(|_| class.is_empty())), Vec::new());
    report.redraw(listed, &how);
    report.write(&mut page, &survey, file.path().and_then(Path::parent))?;
    Notes::print_all(report.notes());
    report.failures.iter().for_each(|(_, cause)| show::error(cause));
    ensure!(report.failures.is_empty() || report.notes().next().is_some(), "no recording could be read");
    file.write(&page)?;
    note(format_args!(
        "wrote {} to {}, {:.1} MB",
        count(report.events(), "event"),
        output.display(),
        page.len() as f64 / 1e6
    ));
    ensure!(report.failures.is_empty(), "the report lacks the sound of {}", count(report.failures.len(), "recording"));
    ensure_searched(unsearched)
}
