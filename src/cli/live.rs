//! A live feed on standard input.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use crate::audio::{Encoding, Raw, Reader};
use crate::clock::Clock;
use crate::output::{FeedClips, WallClock};
use crate::pipeline::{Recogniser, Stages, Update};
use anyhow::{Result, ensure};
use serde::Serialize;

use super::files::ensure_folder;
use super::show::{self, note, print};

#[derive(clap::Args)]
#[command(next_help_heading = "A live feed")]
pub struct Pipe {
    /// Save each event's sound, with a second on each side, in a sub-folder for its class
    #[arg(long, value_name = "DIR")]
    save_clips: Option<PathBuf>,
    /// When its first sample was recorded, such as 2026-05-04T04:30:00+01:00 [default: by this computer's clock]
    #[arg(long, value_name = "TIME")]
    start_time: Option<Clock>,
    /// Its sample rate, if it has no WAV header
    #[arg(long, value_name = "HZ")]
    raw_rate: Option<u32>,
    /// How its samples are then stored
    #[arg(long, value_enum, default_value_t, requires = "raw_rate")]
    raw_encoding: Encoding,
    /// How many channels it then has
    #[arg(long, value_name = "N", default_value_t = 1, requires = "raw_rate")]
    raw_channels: u8,
}

/// An update as it is printed.
#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    update: Update,
    #[serde(skip_serializing_if = "Option::is_none")]
    clip: Option<String>,
}

/// Gives updates their times and clips, and prints them.
struct Announcer {
    start: Option<Clock>,
    wall: WallClock,
    clips: Option<FeedClips>,
    /// The time of each class that is sounding, so that its stop has the same as its start.
    onsets: HashMap<String, Clock>,
}

impl Announcer {
    fn say(&mut self, updates: Vec<Update>) -> Result<()> {
        for mut update in updates {
            let is_start = matches!(update, Update::Start(_));
            let (Update::Start(event) | Update::Stop(event)) = &mut update;
            let now =
                || self.start.map(|start| start.after(event.onset)).or_else(|| Clock::local(self.wall.at(event.onset)));
            event.clock_time = self.onsets.remove(&event.label).or_else(now);
            let mut clip = None;
            if is_start {
                self.onsets.extend(event.clock_time.map(|time| (event.label.clone(), time)));
                self.clips.iter_mut().for_each(|clips| clips.start(event));
            } else if let Some((clips, time)) = self.clips.as_mut().zip(event.clock_time) {
                // A full disk must not end the listening.
                clip = clips.stop(event, time).map_err(show::error).ok().map(|path| path.display().to_string());
            }
            // Standard output is flushed at the end of each line.
            print(serde_json::to_string(&Line { update, clip })?)?;
        }
        Ok(())
    }
}

impl Pipe {
    pub fn ensure_unused(&self) -> Result<()> {
        let given = [
            ("raw-rate", self.raw_rate.is_some()),
            ("save-clips", self.save_clips.is_some()),
            ("start-time", self.start_time.is_some()),
        ];
        given.into_iter().try_for_each(|(name, is_given)| {
            ensure!(!is_given, "--{name} is for a live feed: give - as the input");
            Ok(())
        })
    }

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
        let (rate, mut heard) = (reader.sample_rate(), 0);
        self.save_clips.as_deref().map_or(Ok(()), ensure_folder)?;
        let clips = self.save_clips.as_deref().map(|folder| FeedClips::new(folder, rate)).transpose()?;
        let start = self.start_time.or(reader.start_time());
        let mut announcer = Announcer { start, wall: WallClock::default(), clips, onsets: HashMap::new() };
        while let Some(samples) = reader.read_channels()? {
            heard += samples[0].len() as u64;
            announcer.wall.arrived(heard as f64 / f64::from(rate), jiff::Timestamp::now().as_duration().as_secs_f64());
            announcer.clips.iter_mut().for_each(|clips| clips.push(samples));
            announcer.say(listener.push_channels(samples)?)?;
        }
        reader.notes().iter().for_each(|text| note(format_args!("warning: the live feed: {text}")));
        announcer.say(listener.finish()?)
    }
}
