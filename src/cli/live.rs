//! A live feed on standard input.

use std::io;

use crate::audio::{Encoding, Raw, Reader};
use crate::pipeline::{Recogniser, Stages, Update};
use anyhow::Result;

use super::show::{note, print};

#[derive(clap::Args)]
#[command(next_help_heading = "A live feed without a WAV header")]
pub struct Pipe {
    /// Its sample rate
    #[arg(long, value_name = "HZ")]
    pub raw_rate: Option<u32>,
    /// How its samples are stored
    #[arg(long, value_enum, default_value_t, requires = "raw_rate")]
    raw_encoding: Encoding,
    /// How many channels it has
    #[arg(long, value_name = "N", default_value_t = 1, requires = "raw_rate")]
    raw_channels: u8,
}

impl Pipe {
    /// Prints a recogniser's updates on the feed.
    pub fn listen(&self, channel: Option<usize>, recogniser: &Recogniser<impl Stages>) -> Result<()> {
        let raw = self.raw_rate.map(|sample_rate| Raw {
            sample_rate,
            channels: self.raw_channels,
            encoding: self.raw_encoding,
        });
        let mut reader = Reader::from_pipe(io::stdin(), raw, channel)?;
        let mut listener = recogniser.listener(reader.sample_rate())?;
        note(format_args!("listening at {} Hz on {}", reader.sample_rate(), recogniser.backend()));
        // Standard output is flushed at the end of each line.
        let say = |updates: Vec<Update>| {
            updates.iter().try_for_each(|update| anyhow::Ok(print(serde_json::to_string(update)?)?))
        };
        while let Some(samples) = reader.read_channels()? {
            say(listener.push_channels(samples)?)?;
        }
        reader.notes().iter().for_each(|text| note(format_args!("warning: the live feed: {text}")));
        say(listener.finish()?)
    }
}
