//! The `learn-world` command, which rebuilds `models/world.model`.

use std::path::PathBuf;

use anyhow::Result;

use super::files::{Output, ensure_searched, find};
use crate::train::world::World;
use crate::train::world::fit::fit;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder with a sub-folder of recordings for each category of sound
    folder: PathBuf,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
}

pub fn run(Arguments { folder, output }: &Arguments) -> Result<()> {
    let (recordings, unsearched) = find(std::slice::from_ref(folder))?;
    ensure_searched(unsearched)?;
    Output::create(output, World::FILE, [])?.write(&fit(&recordings)?.to_bytes())
}
