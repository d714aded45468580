//! The `find` command.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::files::{LabelColumn, is_standard};
use super::job::{Job, Task};
use super::show::note;
use crate::audio;
use crate::find::{Examples, Finder};
use crate::pipeline::Options;

const EXAMPLES: &str = "Examples:
  overhear find cards --examples dawn.selections.txt -o candidates.html
  overhear find cards --examples dawn.selections.txt --examples verdicts.tsv -o candidates.tsv
  overhear find cards --examples clips --min-confidence 0.5";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Boxes round a few calls in any format of labels, a verdict table, or a folder of clips; it can be given again
    #[arg(long, value_name = "FILE", required = true)]
    examples: Vec<PathBuf>,
    #[command(flatten)]
    column: LabelColumn,
    #[command(flatten)]
    job: Job,
    #[command(flatten)]
    encoder: super::encoder::Arguments,
}

pub fn run(Arguments { examples: paths, column, job, encoder }: &Arguments) -> Result<()> {
    ensure!(
        !job.inputs.iter().any(|input| is_standard(input)),
        "a search learns from its recordings, so it takes no live feed: train a model for that"
    );
    // What cannot be searched is told by the job.
    let (searched, mut examples) = (audio::find(&job.inputs, &mut Vec::new())?, Examples::default());
    paths.iter().try_for_each(|path| examples.read(path, &searched, column.name.as_deref()))?;
    examples.warnings().iter().for_each(|warning| note(format_args!("warning: {warning}")));
    examples.encoder = encoder.open()?;
    let protected = paths.iter().map(PathBuf::as_path).chain(examples.paths()).collect();
    job.run(Task { model: None, options: Options::default(), protected }, |options| {
        Finder::new(&examples, &searched, options)
    })
}
