//! A report's recordings from a table of events, without detecting again.

use rayon::prelude::*;

use super::entry::Entry;
use super::sample;
use crate::audio::{Input, Reader, Recording};
use crate::error::{Error, Result};
use crate::events::Event;
use crate::features::{CORE, Cutter, Extractor, Features, MARGIN};
use crate::matrix::Rows;
use crate::pipeline::{Detection, Spectrogram, append_pooled, levels};

/// Without a model to say, sound is kept at the first rate at most, unless it was recorded above the second, for bats.
const USUAL_RATE: u32 = 32_000;
const ULTRASONIC_RATE: u32 = 96_000;

/// How recordings are read, and which of their events are kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Redraw {
    pub channel: Option<usize>,
    pub time_expansion: Option<u32>,
    /// The highest rate to keep.
    pub sample_rate: Option<u32>,
    /// The events of each class to keep, if not all.
    pub sample: Option<usize>,
    pub seed: u64,
}

impl Redraw {
    /// An entry for each recording, or for each that has an event in the sample, or else why it cannot be read.
    /// `pooling` gives the frames in a spectrogram's column from the frames in all.
    pub(super) fn entries<'a>(
        &self,
        recordings: Vec<(&'a Recording, Vec<Event>)>,
        pooling: impl Fn(usize) -> usize,
    ) -> Vec<(&'a Recording, Result<Entry>)> {
        let Some(size) = self.sample else {
            let mut entries: Vec<_> =
                recordings.into_par_iter().map(|(one, events)| (one, self.open(one, events, Vec::new()))).collect();
            let opened = entries.iter().filter_map(|(_, entry)| entry.as_ref().ok());
            let pool = pooling(opened.map(|entry| entry.features.frames_in(entry.detection.duration)).sum());
            entries.par_iter_mut().for_each(|(_, entry)| {
                if let Some(cause) = entry.as_mut().ok().and_then(|entry| draw(entry, pool).err()) {
                    *entry = Err(cause);
                }
            });
            return entries;
        };
        let chosen =
            sample::choose(&recordings.iter().map(|(_, events)| &events[..]).collect::<Vec<_>>(), size, self.seed);
        let sampled = recordings.into_par_iter().zip(chosen).filter(|(_, chosen)| !chosen.is_empty());
        let entry =
            |((recording, events), chosen): ((&'a Recording, Vec<Event>), std::collections::BTreeMap<usize, f64>)| {
                let (mut kept, mut others) = (Vec::new(), Vec::new());
                for (at, mut event) in events.into_iter().enumerate() {
                    let Some(weight) = chosen.get(&at) else {
                        others.push(event);
                        continue;
                    };
                    let review = event.review.get_or_insert_default();
                    review.weight = Some(weight * review.weight.unwrap_or(1.0));
                    kept.push(event);
                }
                (recording, self.open(recording, kept, others))
            };
        sampled.map(entry).collect()
    }

    fn open(&self, Recording { name, path }: &Recording, events: Vec<Event>, others: Vec<Event>) -> Result<Entry> {
        let &Self { channel, time_expansion, .. } = self;
        let mut reader = Reader::open_expanded(path, channel, time_expansion)?;
        let highest = events.iter().filter_map(|event| event.band_hz).fold(0.0, |highest, [_, high]| high.max(highest));
        let usual = if reader.sample_rate() > ULTRASONIC_RATE || 2.0 * highest > USUAL_RATE as f32 {
            u32::MAX
        } else {
            USUAL_RATE
        };
        let sample_rate = reader.sample_rate().min(self.sample_rate.unwrap_or(usual));
        let frame = if sample_rate > 20_000 { 1024 } else { 512 };
        let features =
            Features { sample_rate, frame, hop: frame / 2, bands: 64, low_hz: 50.0, high_hz: sample_rate as f32 / 2.0 };
        let last = events.iter().fold(0.0, |last, event| event.offset.max(last));
        let stated = reader.expected_seconds().filter(|&seconds| seconds >= last && !reader.is_retimed());
        let duration = stated.map_or_else(|| reader.skip_to_end(), Ok)?;
        if let Some(Event { onset, .. }) = events.iter().find(|event| event.onset > duration) {
            return Err(Error::content(
                path,
                format!("an event starts at {onset} s, but the recording lasts {duration:.3} s"),
            ));
        }
        let start_time =
            events.iter().find_map(|event| Some(event.clock_time?.after(-event.onset))).or(reader.start_time());
        let (retimed, notes) = (reader.is_retimed(), reader.notes());
        let detection =
            Detection { duration, start_time, channel, time_expansion, retimed, notes, events, ..Detection::default() };
        Ok(Entry { name: name.clone(), path: path.clone(), detection, others, features })
    }
}

/// Reads the whole recording, for its spectrogram and its true length.
fn draw(Entry { path, detection, features, .. }: &mut Entry, pool: usize) -> Result<()> {
    let (input, extractor) = (Input::file(&*path, detection.time_expansion), Extractor::new(*features)?);
    let mut blocks = input.open(detection.channel)?;
    let (mut cutter, mut picture, mut frames) =
        (Cutter::new(*features, blocks.sample_rate, CORE, MARGIN), Spectrogram::default(), 0);
    loop {
        let (cut, last) = cutter.read(&mut blocks)?;
        let power = extractor.mean_power(&cut.channels, blocks.sample_rate)?;
        let core = cut.core.start.min(power.nrows())..cut.core.end.min(power.nrows());
        append_pooled(&mut picture.levels, &levels(&power.copy_rows(core.clone())), frames, pool);
        frames += core.len();
        if last {
            let summary = blocks.summary();
            (detection.duration, detection.notes, detection.spectrogram) =
                (summary.duration, summary.notes, Some(picture));
            return Ok(());
        }
    }
}
