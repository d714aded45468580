//! The `summary` command.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::files::{Expansion, LabelColumn, Output, ensure_searched, find, is_standard, table_bytes};
use super::show::{count, note, print, table};
use crate::events::{
    Event, Names, Table, Thresholds, Verdict, check_spelling, has_columns, is_reviewed_mark, read_table, read_table_by,
};
use crate::file::FileKind;
use crate::output::{By, Measure, Summary, Survey};

const FILE: FileKind = FileKind {
    name: "a summary",
    starts: |start| {
        let group: &[&str] = &["site", "recording", "month", "week", "day", "night", "hour"];
        let is_ours = has_columns(start, &[&["event_label"], group]) || start.starts_with(b"event_label");
        is_ours && !has_columns(start, &[&["onset", "threshold"]])
    },
};

const EXAMPLES: &str = "Examples:
  overhear summary found.tsv --by site,day,hour -o activity.csv
  overhear summary found.tsv --thresholds thresholds.tsv --by site,week --matrix -o occupancy.csv
  overhear summary birdnet-tables --audio cards -o days.csv";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A table of events, or a folder of them
    results: PathBuf,
    /// What to group by, with commas between [default: site,day, or site if a recording has no start time]
    #[arg(long, value_enum, value_delimiter = ',')]
    by: Vec<By>,
    /// Where to write it, as .csv or .tsv [default: standard output]
    #[arg(short, long, value_name = "TABLE")]
    output: Option<PathBuf>,
    /// Write a row for each site and class, and a column for each occasion, as occupancy models take
    #[arg(long, value_enum, value_name = "OF", num_args = 0..=1, default_missing_value = "presence")]
    matrix: Option<Measure>,
    /// Keep only this class; it can be given again
    #[arg(long, value_name = "NAME")]
    class: Vec<String>,
    /// Leave out events below their class's threshold in this table, as `eval` writes it
    #[arg(long, value_name = "FILE")]
    thresholds: Option<PathBuf>,
    /// Leave out events of lower confidence
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_confidence: f32,
    /// Correct the events by this verdict table
    #[arg(long, value_name = "FILE")]
    verdicts: Option<PathBuf>,
    /// Take a site to be only the first N folders of its name
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    site_depth: Option<u8>,
    /// Tell days and hours in this zone, such as +2 or -3:30, where a recorder names its own
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = zone)]
    utc_offset: Option<i32>,
    /// The table of recordings; it can be given again [default: the one beside RESULTS]
    #[arg(long, value_name = "FILE")]
    recordings: Vec<PathBuf>,
    /// The recordings themselves, for results that have no such table; it can be given again
    #[arg(long, value_name = "INPUT", conflicts_with = "recordings")]
    audio: Vec<PathBuf>,
    #[command(flatten)]
    expansion: Expansion,
    #[command(flatten)]
    column: LabelColumn,
}

fn zone(text: &str) -> Result<i32, &'static str> {
    let signed = if text.starts_with(|c: char| c.is_ascii_digit()) { format!("+{text}") } else { text.into() };
    crate::clock::offset(&signed).ok_or("write it as +2 or -3:30")
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { ref results, ref class, min_confidence, .. } = arguments;
    crate::error::within("the least confidence", min_confidence, 0.0, 1.0)?;
    let output = arguments.output.as_deref().filter(|path| !is_standard(path));
    let inputs =
        [results].into_iter().chain(&arguments.thresholds).chain(&arguments.verdicts).chain(&arguments.recordings);
    let file = output.map(|path| Output::create(path, FILE, inputs.map(PathBuf::as_path))).transpose()?;
    let thresholds = arguments.thresholds.as_deref().map(Thresholds::read).transpose()?.unwrap_or_default();
    let mut events = read_table_by(results, arguments.column.name.as_deref())?;
    let (survey, unsearched) = survey(arguments, &events)?;
    if let Some(path) = &arguments.verdicts {
        add_verdicts(&mut events, read_table(path)?, &survey, path)?;
    }
    let labels = events.values().flatten().map(|event| &event.label).collect::<rustc_hash::FxHashSet<_>>();
    let is_known = |name: &String| labels.contains(name) || survey.runs().iter().any(|run| run.classes.contains(name));
    if let Some(name) = thresholds.0.keys().find(|name| !is_known(name) && !thresholds.bar(name)) {
        // Only a model's list of classes tells a slip from a class that was never found.
        let problem = format!("there is a threshold for {name:?}, and the results have no such class");
        ensure!(survey.runs().iter().any(|run| run.classes.is_empty()), problem);
        check_spelling(labels.iter().copied().chain(thresholds.0.keys())).map_err(anyhow::Error::msg)?;
        note(format_args!("warning: {problem}"));
    }
    let labels: BTreeSet<String> = labels.into_iter().cloned().collect();
    for name in thresholds.0.keys().filter(|name| thresholds.bar(name)) {
        note(format_args!("warning: no event of {name:?} can pass its threshold, so the class is left out"));
    }
    let passes = |event: &Event| {
        thresholds.keep(&event.label, event.confidence)
            && event.confidence.is_none_or(|confidence| confidence >= min_confidence)
    };
    for events in events.values_mut() {
        // A reviewer's word outweighs a threshold.
        events.retain_mut(|event| match event.review.take().map(|review| review.verdict) {
            Some(Verdict::Class(class)) => {
                event.label = class;
                true
            }
            Some(verdict @ (Verdict::Right | Verdict::Wrong)) => verdict == Verdict::Right,
            _ => passes(event),
        });
    }
    let untimed = survey.recordings.iter().filter(|one| one.read && one.start.is_none()).count();
    let usual: &[By] = if untimed == 0 || arguments.matrix.is_some() { &[By::Site, By::Day] } else { &[By::Site] };
    let by = if arguments.by.is_empty() { usual } else { &arguments.by };
    let is_wanted = |name: &str| {
        (class.is_empty() || class.iter().any(|own| own == name)) && !thresholds.bar(name) && !is_reviewed_mark(name)
    };
    let summary = Summary::new(&events, labels, &survey, by, is_wanted)?;
    if let Some(absent) = class.iter().find(|name| !summary.classes().contains(name)) {
        bail!("{}: there is no class {absent:?}", results.display());
    }
    let rows: Box<dyn Iterator<Item = Vec<String>>> = match arguments.matrix {
        Some(measure) => Box::new(summary.matrix(measure)?),
        None => Box::new(summary.long()),
    };
    if by.iter().any(|by| ![By::Site, By::Recording].contains(by)) {
        warn_of_clocks(&survey, untimed);
    }
    match file.zip(output) {
        Some((file, path)) => file.write(&table_bytes(path, rows)?)?,
        None if arguments.output.is_none() && io::stdout().is_terminal() => {
            let rows: Vec<_> = rows.collect();
            print(table(rows[0].iter().map(String::as_str), rows[1..].iter()))?;
        }
        None => io::Write::write_all(&mut io::stdout(), &table_bytes(Path::new("-"), rows)?)?,
    }
    ensure_searched(unsearched)
}

/// The recordings, with their sites and clocks as asked for, and how many paths could not be searched for more.
fn survey(arguments: &Arguments, events: &Table) -> Result<(Survey, usize)> {
    let (mut survey, unsearched) = if !arguments.audio.is_empty() {
        let (recordings, unsearched) = find(&arguments.audio)?;
        (Survey::of_audio(&recordings, arguments.expansion.factor), unsearched)
    } else if !arguments.recordings.is_empty() {
        (Survey::read(&arguments.recordings)?, 0)
    } else if let Some(survey) = Survey::of_results(&arguments.results)? {
        (survey, 0)
    } else {
        note(format_args!(
            "warning: there is no {}, so recordings without events are missing, and minutes unknown: give them with --audio",
            Survey::beside(&arguments.results).display()
        ));
        (Survey::of_events(events), 0)
    };
    let unread = survey.recordings.iter().filter(|one| !one.read).count();
    if unread > 0 {
        note(format_args!("warning: no time is counted for {} that could not be read", count(unread, "recording")));
    }
    for one in &mut survey.recordings {
        let depth = arguments.site_depth.map_or(usize::MAX, usize::from);
        one.site = one.site.split('/').take(depth).collect::<Vec<_>>().join("/");
        one.start = one.start.map(|start| arguments.utc_offset.map_or(start, |offset| start.in_zone(offset)));
    }
    Ok((survey, unsearched))
}

fn warn_of_clocks(survey: &Survey, untimed: usize) {
    if untimed > 0 {
        note(format_args!("warning: the day and hour are NA for {} with no start time", count(untimed, "recording")));
    }
    if survey.recordings.iter().filter_map(|one| one.start?.offset_seconds()).collect::<BTreeSet<_>>().len() > 1 {
        note("warning: the recorders name different zones, and each keeps its own: --utc-offset gives them one");
    }
}

/// Gives events their verdicts, and adds those that the reviewer drew.
fn add_verdicts(events: &mut Table, verdicts: Table, survey: &Survey, path: &Path) -> Result<()> {
    let known: BTreeSet<String> = events.keys().cloned().collect();
    let with_events = Names::new(known.iter().map(String::as_str));
    let surveyed = Names::new(survey.recordings.iter().map(|one| one.name.as_str()));
    let mut strangers = 0;
    for (name, rows) in verdicts {
        if rows.iter().any(|row| row.review.is_none()) {
            bail!("{}: it has no column called verdict", path.display());
        }
        let home = with_events.find(&name)?.map(|at| with_events.name(at));
        let Some(home) = home.or(surveyed.find(&name)?.map(|at| surveyed.name(at))) else {
            strangers += rows.len();
            continue;
        };
        let own = events.entry(home.to_owned()).or_default();
        let positions: HashMap<_, _> = own.iter().enumerate().map(|(at, event)| (event.key(), at)).collect();
        let places: Vec<Option<usize>> = rows.iter().map(|row| positions.get(&row.key()).copied()).collect();
        for (row, place) in rows.into_iter().zip(places) {
            let is_true = row.verdict().is_some_and(|verdict| verdict.class(&row.label).is_some());
            match place {
                Some(at) => own[at].review = row.review,
                None if row.confidence.is_none() && is_true => own.push(row),
                None => strangers += 1,
            }
        }
    }
    if strangers > 0 {
        note(format_args!("warning: left out {} on events that the results lack", count(strangers, "verdict")));
    }
    Ok(())
}
