//! The sound that a report carries.

use std::collections::HashMap;
use std::io::Cursor;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rayon::prelude::*;
use serde::Serialize;

use super::Entry;
use crate::audio::{self, Reader};
use crate::error::Result;
use crate::events::Event;

/// Samples of one byte each, which take 12 MB of the page.
const BUDGET: f64 = 9e6;

/// Where not everything fits, an event is heard for at most this many seconds.
const SNIPPET: f64 = 3.0;

/// Seconds heard before and after an event.
const PAD: f64 = 0.15;

/// Above this rate, sound is played ten times slower, as a bat detector does.
const AUDIBLE_RATE: u32 = 48_000;

/// A stretch of a recording, as an 8-bit WAV file.
#[derive(Debug, Serialize)]
pub struct Sound {
    start: f64,
    end: f64,
    /// Seconds of playing for each second of the recording.
    slowed: u32,
    wav: String,
}

impl Sound {
    pub fn has(&self, event: &Event) -> bool {
        (self.start..self.end).contains(&event.onset)
    }
}

/// The sounds of each recording. One that can no longer be read has none, and its events are still shown.
pub fn embed(entries: &[Entry], sample_rate: u32) -> Vec<Vec<Sound>> {
    let spans = choose(entries, BUDGET / f64::from(sample_rate));
    entries.par_iter().zip(spans).map(|(entry, spans)| read(entry, &spans, sample_rate).unwrap_or_default()).collect()
}

/// Every event whole, if that fits in `seconds`. Otherwise the start of each class's surest events, in turns.
fn choose(entries: &[Entry], mut seconds: f64) -> Vec<Vec<Range<f64>>> {
    let span =
        |event: &Event, longest: f64| (event.onset - PAD).max(0.0)..event.offset.min(event.onset + longest) + PAD;
    let all = |entry: &Entry| joined(entry.detection.events.iter().map(|event| span(event, f64::MAX)).collect());
    let whole: Vec<_> = entries.iter().map(all).collect();
    if whole.iter().flatten().map(|span| span.end - span.start).sum::<f64>() <= seconds {
        return whole;
    }
    let numbered = entries.iter().enumerate();
    let mut events: Vec<_> =
        numbered.flat_map(|(at, entry)| entry.detection.events.iter().map(move |one| (at, one))).collect();
    events.sort_by(|a, b| b.1.confidence.unwrap_or(0.0).total_cmp(&a.1.confidence.unwrap_or(0.0)));
    let mut seen: HashMap<&str, usize> = HashMap::new();
    let mut ranked: Vec<_> = events
        .into_iter()
        .map(|(index, event)| (*seen.entry(&event.label).and_modify(|rank| *rank += 1).or_default(), index, event))
        .collect();
    ranked.sort_by_key(|ranked| ranked.0);
    let mut spans = vec![Vec::new(); entries.len()];
    for (_, index, event) in ranked {
        let span = span(event, SNIPPET);
        seconds -= span.end - span.start;
        if seconds < 0.0 {
            break;
        }
        spans[index].push(span);
    }
    spans.into_iter().map(joined).collect()
}

fn joined(mut spans: Vec<Range<f64>>) -> Vec<Range<f64>> {
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    spans
}

fn read(entry: &Entry, spans: &[Range<f64>], sample_rate: u32) -> Result<Vec<Sound>> {
    if spans.is_empty() {
        return Ok(Vec::new());
    }
    let mut reader = Reader::open_expanded(&entry.path, entry.detection.channel, entry.detection.time_expansion)?;
    let (recorded, mut sounds) = (reader.sample_rate(), Vec::new());
    let slowed = if sample_rate > AUDIBLE_RATE { 10 } else { 1 };
    audio::excerpts(&mut reader, spans, |index, samples| {
        let resampled = audio::resample(&samples, recorded, sample_rate)?;
        let wav = encode(&resampled, sample_rate / slowed).expect("writing to memory cannot fail");
        let Range { start, end } = spans[index];
        sounds.push(Sound { start, end, slowed, wav: BASE64_STANDARD.encode(wav) });
        Ok(())
    })?;
    Ok(sounds)
}

/// At its own full scale, since eight bits have no range to spare.
fn encode(samples: &[f32], sample_rate: u32) -> hound::Result<Vec<u8>> {
    let scale = 127.0 / samples.iter().fold(1e-6f32, |peak, sample| peak.max(sample.abs()));
    let mut bytes = Cursor::new(Vec::with_capacity(samples.len() + 44));
    let spec = hound::WavSpec { channels: 1, sample_rate, bits_per_sample: 8, sample_format: hound::SampleFormat::Int };
    let mut writer = hound::WavWriter::new(&mut bytes, spec)?;
    samples.iter().try_for_each(|sample| writer.write_sample((sample * scale + 0.5f32.copysign(*sample)) as i8))?;
    writer.finalize()?;
    Ok(bytes.into_inner())
}
