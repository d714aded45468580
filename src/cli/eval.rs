//! The `eval` command.

use std::path::PathBuf;

use anyhow::Result;
use overhear::eval::{Scores, Tallies, Tally, evaluate, word_error_rate};
use overhear::events::read_table;
use serde_json::{Map, Value, json};

use super::show::{self, note, print, share, table};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear eval truth.tsv found.tsv")]
pub struct Arguments {
    /// The true events: a DCASE table, a Raven table or an Audacity track, or a folder of them
    truth: PathBuf,
    /// The detected events, likewise
    detected: PathBuf,
    /// Also give the word error rate
    #[arg(long)]
    words: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (truth, found) = (read_table(&arguments.truth)?, read_table(&arguments.detected)?);
    let scores = evaluate(&truth, &found)?;
    if let (0, Some(one), Some(other)) = (scores.shared_recordings, truth.keys().next(), found.keys().next()) {
        note(format_args!("warning: the tables share no recording: one names {one:?}, and the other {other:?}"));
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

fn tallies_json(tallies: &Tallies) -> Value {
    let measures = |tally: &Tally| {
        let mut value = json!(tally);
        for (name, measure) in [
            ("f1", tally.f1()),
            ("error_rate", tally.error_rate()),
            ("precision", tally.precision()),
            ("recall", tally.recall()),
        ] {
            value[name] = json!(measure);
        }
        value
    };
    let mut value = measures(&tallies.overall);
    value["classes"] =
        tallies.classes.iter().map(|(name, tally)| (name.clone(), measures(tally))).collect::<Map<_, _>>().into();
    value
}

fn report(scores: &Scores) -> String {
    let row = |name: &str, segments: &Tally, events: &Tally| {
        let [a, b, c, d, e, f] = [
            segments.f1(),
            segments.error_rate(),
            segments.precision(),
            segments.recall(),
            events.f1(),
            events.error_rate(),
        ]
        .map(share);
        [name.to_owned(), a, b, c, d, e, f]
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
