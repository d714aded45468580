//! The `eval` command.

use std::path::{Path, PathBuf};

use crate::audio::Reader;
use crate::eval::{AlarmErrors, Scores, Tallies, Tally, alarm_errors, evaluate, word_error_rate};
use crate::events::{Table, UNNAMED, check_spelling, read_table_by};
use anyhow::Result;
use serde_json::{Map, Value, json};

use super::files::find;
use super::show::{self, note, print, share, table};

type Measure = fn(&Tally) -> Option<f64>;
const MEASURES: [(&str, Measure); 4] =
    [("f1", Tally::f1), ("error_rate", Tally::error_rate), ("precision", Tally::precision), ("recall", Tally::recall)];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear eval truth.tsv found.tsv")]
pub struct Arguments {
    /// The true events: a DCASE table, a Raven table or an Audacity track, or a folder of them
    truth: PathBuf,
    /// The detected events, likewise
    detected: PathBuf,
    /// The column of TRUTH that holds the labels [default: event_label, Species, Annotation or the like]
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// Also give the word error rate
    #[arg(long)]
    words: bool,
    /// Give deletions, insertions and total error for each recording instead, as alarms are scored
    #[arg(long, conflicts_with = "words")]
    alarms: bool,
    /// The recordings, whose length turns insertions into false alarms per hour
    #[arg(long, value_name = "INPUT", requires = "alarms")]
    audio: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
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
    let (truth, found) =
        (named_events(&arguments.truth, arguments.label_column.as_deref())?, named_events(&arguments.detected, None)?);
    check_spelling(truth.values().chain(found.values()).flatten().map(|event| &event.label))
        .map_err(anyhow::Error::msg)?;
    let scores = evaluate(&truth, &found)?;
    if let (0, Some(one), Some(other)) = (scores.shared_recordings, truth.keys().next(), found.keys().next()) {
        note(format_args!("warning: the tables share no recording: one names {one:?}, and the other {other:?}"));
    }
    if arguments.alarms {
        return alarms(arguments, alarm_errors(&truth, &found)?);
    }
    let words = if arguments.words { word_error_rate(&truth, &found)? } else { None };
    if arguments.json {
        return show::json(&json!({
            "right_count": scores.counting.right_count(),
            "right_classes": scores.counting.right_classes(),
            "word_error_rate": words,
            "segments": tallies_json(&scores.segments),
            "events": tallies_json(&scores.events),
        }));
    }
    print(report(&scores))?;
    Ok(words.map_or(Ok(()), |rate| print(format_args!("word error rate: {rate:.3}")))?)
}

fn alarms(arguments: &Arguments, mut rows: Vec<(&str, AlarmErrors)>) -> Result<()> {
    let sum = |of: fn(&AlarmErrors) -> u64| rows.iter().map(|(_, errors)| of(errors)).sum();
    let all = AlarmErrors {
        alarms: sum(|errors| errors.alarms),
        deletions: sum(|errors| errors.deletions),
        insertions: sum(|errors| errors.insertions),
    };
    let seconds = find(arguments.audio.as_slice())?
        .0
        .into_iter()
        .map(|recording| Reader::open(&recording.path, None)?.skip_to_end());
    let seconds = seconds.sum::<Result<f64, _>>()?;
    let per_hour = (seconds > 0.0).then(|| all.insertions as f64 * 3600.0 / seconds);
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

fn tallies_json(tallies: &Tallies) -> Value {
    let measures = |tally: &Tally| {
        let mut value = json!(tally);
        MEASURES.iter().for_each(|(name, measure)| value[name] = json!(measure(tally)));
        value
    };
    let mut value = measures(&tallies.overall);
    value["classes"] =
        tallies.classes.iter().map(|(name, tally)| (name.clone(), measures(tally))).collect::<Map<_, _>>().into();
    value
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
