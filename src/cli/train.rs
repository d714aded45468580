//! The `train` command.

use std::path::PathBuf;

use anyhow::Result;
use overhear::AtomicFile;
use overhear::train::{Options, Preset, train};

use super::show::note;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder with a sub-folder of clips for each class
    folder: PathBuf,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// The family of settings
    #[arg(long, value_enum, default_value_t)]
    preset: Preset,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let file = AtomicFile::create(&arguments.output)?;
    let model = train(&arguments.folder, &Options { preset: arguments.preset, seed: arguments.seed })?;
    model.save(file)?;
    note(format_args!("wrote {} classes to {}", model.settings.classes.len(), arguments.output.display()));
    Ok(())
}
