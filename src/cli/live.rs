//! A live feed on standard input.

use std::io;

use anyhow::{Result, ensure};
use overhear::audio::{Encoding, Raw, Reader};
use overhear::detect::{Listener, Update};
use overhear::engine::Backend;
use overhear::results::Format;

use super::job::Job;
use super::show::{note, print};

#[derive(clap::Args)]
#[command(next_help_heading = "A live feed without a WAV header")]
pub struct Pipe {
    /// Its sample rate
    #[arg(long, value_name = "HZ")]
    raw_rate: Option<u32>,
    /// How its samples are stored
    #[arg(long, value_enum, default_value_t, requires = "raw_rate")]
    raw_encoding: Encoding,
    /// How many channels it has
    #[arg(long, value_name = "N", default_value_t = 1, requires = "raw_rate")]
    raw_channels: u8,
}

impl Pipe {
    /// Whether a job's input is the feed. Options that do not go with its input are refused.
    pub fn is_input(&self, job: &Job) -> Result<bool> {
        let live = job.inputs.iter().any(|input| input.as_os_str() == "-");
        let plain =
            job.output.is_none() && job.shard.is_none() && job.format.is_none_or(|format| format == Format::Jsonl);
        ensure!(
            !live || (job.inputs.len() == 1 && plain),
            "a live feed must be the only input, and gives JSON lines on standard output"
        );
        ensure!(live || self.raw_rate.is_none(), "--raw-rate is for a live feed: give - as the input");
        Ok(live)
    }

    /// Prints the updates of the listener that `start` makes for the feed's sample rate.
    pub fn listen<'a>(
        &self,
        job: &Job,
        backend: &Backend,
        start: impl FnOnce(u32) -> overhear::Result<Listener<'a>>,
    ) -> Result<()> {
        let raw = self.raw_rate.map(|sample_rate| Raw {
            sample_rate,
            channels: self.raw_channels,
            encoding: self.raw_encoding,
        });
        let mut reader = Reader::from_pipe(io::stdin(), raw, job.channel())?;
        let mut listener = start(reader.sample_rate())?;
        note(format_args!("listening at {} Hz on {backend}", reader.sample_rate()));
        // Standard output is flushed at the end of each line.
        let say = |updates: Vec<Update>| {
            updates.iter().try_for_each(|update| anyhow::Ok(print(serde_json::to_string(update)?)?))
        };
        while let Some(samples) = reader.read()? {
            say(listener.push(samples)?)?;
        }
        say(listener.finish()?)
    }
}
