//! The `info` command.

use std::path::{Path, PathBuf};

use crate::audio::Reader;
use crate::model::{FORMAT_VERSION, Model, WordModel};
use anyhow::Result;
use serde_json::{Value, json};

use super::files::{Expansion, Notes};
use super::show::{self, plain, print};
use crate::matrix::Rows;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  overhear info 20260504_043000.WAV --json")]
pub struct Arguments {
    /// A recording or a model [default: the built-in model]
    file: Option<PathBuf>,
    #[command(flatten)]
    expansion: Expansion,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let facts = match &arguments.file {
        None => model(&Model::built_in()?),
        Some(path) if Model::is_at(path) => match WordModel::load(path) {
            Ok(model) => words(&model),
            Err(_) => model(&Model::load(path)?),
        },
        Some(path) => recording(path, arguments.expansion.factor)?,
    };
    if arguments.json {
        return show::json(
            &facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect::<serde_json::Map<_, _>>(),
        );
    }
    let mut shown = facts.iter().filter(|(name, _)| *name != "settings");
    shown.try_for_each(|(name, value)| Ok(print(format_args!("{name:15} {}", plain(&text(value))))?))
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "unknown".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// The duration is that of the audio that can be decoded, whatever the header says.
fn recording(path: &Path, time_expansion: Option<u32>) -> Result<Vec<(&'static str, Value)>> {
    let mut reader = Reader::open_expanded(path, None, time_expansion)?;
    let duration = reader.skip_to_end()?;
    Notes::default().print(path, &reader.notes());
    Ok(vec![
        ("kind", json!("recording")),
        ("duration_s", json!(duration)),
        ("sample_rate", json!(reader.sample_rate())),
        ("channels", json!(reader.channels())),
        ("start_time", json!(reader.start_time())),
    ])
}

fn model(model: &Model) -> Vec<(&'static str, Value)> {
    let settings = &model.settings;
    vec![
        ("kind", json!("model")),
        ("format_version", json!(FORMAT_VERSION)),
        ("classes", json!(settings.classes.iter().map(|class| &class.name).collect::<Vec<_>>())),
        ("sample_rate", json!(settings.features.sample_rate)),
        ("features", json!(settings.features.to_string())),
        ("guide_weights", json!(model.guide.iter().map(|layer| layer.cells().len()).sum::<usize>())),
        (
            "encoder",
            json!(
                settings.evidence.as_ref().map_or("none".into(), |evidence| evidence
                    .encoder
                    .path
                    .display()
                    .to_string())
            ),
        ),
        ("particles", json!(settings.particles)),
        ("settings", json!(settings)),
    ]
}

fn words(WordModel { vocabulary, .. }: &WordModel) -> Vec<(&'static str, Value)> {
    vec![
        ("kind", json!("word model")),
        ("format_version", json!(FORMAT_VERSION)),
        ("classes", json!(vocabulary.words.iter().map(|word| &word.name).collect::<Vec<_>>())),
        ("sample_rate", json!(vocabulary.features.sample_rate)),
        ("features", json!(vocabulary.features.to_string())),
        ("settings", json!(vocabulary)),
    ]
}
