//! The `eval` command.

use std::path::{Path, PathBuf};

use crate::eval::{
    AlarmErrors, MEASURES, Scores, Tally, alarm_errors, curves_from_truth, curves_from_verdicts, cut_at_marks,
    evaluate, word_error_rate,
};
use crate::events::{Names, Table, UNNAMED, check_spelling, read_table_by};
use crate::output::Survey;
use anyhow::{Result, bail, ensure};
use serde_json::{Map, json};

use super::files::find;
use super::show::{self, note, print, share, table};
use super::thresholds::{self, Measured};

const EXAMPLES: &str = "Examples:
  overhear eval truth.tsv found.tsv
  overhear eval verdicts.tsv found.tsv --precision 0.9 --thresholds thresholds.tsv --plot curves.svg
  overhear eval --stems parts stems";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The true events: a DCASE table, a Raven table or an Audacity track, or a folder of them; or a verdict table
    truth: PathBuf,
    /// The detected events, likewise; verdicts can do without them
    detected: Option<PathBuf>,
    /// The column of TRUTH that holds the labels [default: event_label, Species, Annotation or the like]
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// Also give the word error rate
    #[arg(long)]
    words: bool,
    /// Give deletions, insertions and total error for each recording instead, as alarms are scored
    #[arg(long, conflicts_with = "words")]
    alarms: bool,
    /// Score stems instead: TRUTH and DETECTED are folders, with a sub-folder of files named by class for each recording
    #[arg(long, requires = "detected", conflicts_with_all = ["words", "alarms"])]
    stems: bool,
    /// The recordings, whose length gives false events an hour [default: as the table beside DETECTED lists them]
    #[arg(long, value_name = "INPUT")]
    audio: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    thresholds: thresholds::Arguments,
}

fn named_events(path: &Path, column: Option<&str>) -> Result<Table> {
    let mut table = read_table_by(path, column)?;
    let unnamed: usize =
        table.values_mut().map(|events| events.extract_if(.., |event| event.label == UNNAMED).count()).sum();
    if unnamed > 0 {
        note(format_args!("warning: {}: events without a label, left out: {unnamed}", path.display()));
    }
    Ok(table)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if let Some(separated) = arguments.detected.as_deref().filter(|_| arguments.stems) {
        return super::eval_stems::run(&arguments.truth, separated, arguments.json);
    }
    let inputs: Vec<&Path> = [&arguments.truth].into_iter().chain(&arguments.detected).map(PathBuf::as_path).collect();
    let choice = arguments.thresholds.open(&inputs)?;
    let mut truth = named_events(&arguments.truth, arguments.label_column.as_deref())?;
    let found = arguments.detected.as_deref().map(|path| named_events(path, None)).transpose()?;
    let labels = truth.values().chain(found.iter().flat_map(Table::values)).flatten().map(|event| &event.label);
    check_spelling(labels).map_err(anyhow::Error::msg)?;
    let reviews = || truth.values().flatten().map(|event| event.review.as_deref());
    if reviews().any(|review| review.is_some()) {
        ensure!(reviews().all(|review| review.is_some()), "give verdict tables or true events, and not both at once");
        ensure!(!arguments.words && !arguments.alarms, "--words and --alarms need all the true events, not verdicts");
        let (hours, doubtful) = effort(arguments, &[])?;
        let doubtful = doubtful || reviews().flatten().any(|review| review.doubtful);
        let (text, value) =
            choice.make(&Measured { curves: curves_from_verdicts(&truth, found.as_ref())?, hours, doubtful })?;
        let caveat =
            "Recall is among the true events that the verdicts tell of, so it is high if few missed ones were drawn.";
        return if arguments.json {
            show::json(&json!({ "thresholds": value }))
        } else {
            Ok(print(format_args!("{text}\n\n{caveat}"))?)
        };
    }
    let Some(mut found) = found else {
        bail!("{} has no verdicts, so give the detected events after it", arguments.truth.display())
    };
    let marks = cut_at_marks(&mut truth, &mut found)?;
    let scores = evaluate(&truth, &found)?;
    if let (0, Some(one), Some(other)) = (scores.shared_recordings, truth.keys().next(), found.keys().next()) {
        note(format_args!("warning: the tables share no recording: one names {one:?}, and the other {other:?}"));
    }
    if arguments.alarms {
        return alarms(arguments, alarm_errors(&truth, &found)?, effort(arguments, &marks)?.0);
    }
    let words = if arguments.words { word_error_rate(&truth, &found)? } else { None };
    let chosen = arguments.thresholds.are_given().then(|| {
        let (hours, doubtful) = effort(arguments, &marks)?;
        choice.make(&Measured { curves: curves_from_truth(&truth, &found)?, hours, doubtful })
    });
    let (text, value) = chosen.transpose()?.unzip();
    if arguments.json {
        let mut all = scores.to_json();
        (all["word_error_rate"], all["thresholds"]) = (json!(words), json!(value));
        return show::json(&all);
    }
    print(report(&scores))?;
    text.map_or(Ok(()), |text| print(format_args!("\n{text}")))?;
    Ok(words.map_or(Ok(()), |rate| print(format_args!("word error rate: {rate:.3}")))?)
}

/// The hours that were listened to, up to any marks, and whether the results include doubtful events.
fn effort(arguments: &Arguments, marks: &[(String, f64)]) -> Result<(Option<f64>, bool)> {
    let known = arguments.detected.as_deref().map(Survey::of_results).transpose()?.flatten();
    let doubtful = known.iter().flat_map(Survey::runs).any(|run| run.has("--doubtful"));
    let survey = match &arguments.audio {
        Some(_) => Some(Survey::of_audio(&find(arguments.audio.as_slice())?.0, None)),
        None => known,
    };
    let Some(survey) = survey else { return Ok((None, doubtful)) };
    let (names, mut unlabelled) = (Names::new(survey.recordings.iter().map(|one| one.name.as_str())), 0.0);
    for (name, mark) in marks {
        unlabelled +=
            names.find(name)?.and_then(|at| survey.recordings[at].duration).map_or(0.0, |all| (all - mark).max(0.0));
    }
    for one in survey.recordings.iter().filter(|one| !one.read && arguments.audio.is_some()) {
        note(format_args!("warning: {} counts for no time: {}", one.name, one.note));
    }
    Ok((survey.seconds().map(|seconds| (seconds - unlabelled) / 3600.0).filter(|&hours| hours > 0.0), doubtful))
}

fn alarms(arguments: &Arguments, mut rows: Vec<(&str, AlarmErrors)>, hours: Option<f64>) -> Result<()> {
    let sum = |of: fn(&AlarmErrors) -> u64| rows.iter().map(|(_, errors)| of(errors)).sum();
    let all = AlarmErrors {
        alarms: sum(|errors| errors.alarms),
        deletions: sum(|errors| errors.deletions),
        insertions: sum(|errors| errors.insertions),
    };
    let per_hour = hours.map(|hours| all.insertions as f64 / hours);
    if arguments.json {
        let recordings: Map<_, _> = rows.iter().map(|(name, errors)| (name.to_string(), json!(errors))).collect();
        return show::json(
            &json!({ "recordings": recordings, "all": all, "total_error": all.total(), "false_alarms_per_hour": per_hour }),
        );
    }
    rows.push(("(all)", all));
    let row = |(name, errors): (&str, AlarmErrors)| {
        [
            name.to_owned(),
            format!("{} / {}", errors.deletions, errors.alarms),
            errors.insertions.to_string(),
            share(errors.total()),
        ]
    };
    print(table(["recording", "deletions", "insertions", "total error"], rows.into_iter().map(row)))?;
    Ok(per_hour.map_or(Ok(()), |rate| print(format_args!("false alarms per hour: {rate:.1}")))?)
}

fn report(scores: &Scores) -> String {
    let row = |name: &str, segments: &Tally, events: &Tally| {
        let measures = MEASURES.iter().map(|(_, of)| of(segments)).chain([events.f1(), events.error_rate()]);
        [name.to_owned()].into_iter().chain(measures.map(share)).collect::<Vec<_>>()
    };
    let classes = scores.events.classes.iter();
    let rows = classes
        .map(|(name, events)| row(name, &scores.segments.classes.get(name).copied().unwrap_or_default(), events));
    let rows = rows.chain([row("(all)", &scores.segments.overall, &scores.events.overall)]);
    format!(
        "{}\n\nright count: {}\nright classes, given the count: {}",
        table(["class", "segment F1", "error rate", "precision", "recall", "event F1", "event error rate"], rows),
        share(scores.counting.right_count()),
        share(scores.counting.right_classes()),
    )
}
