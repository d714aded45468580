//! The sound that a report carries.

use std::collections::HashMap;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;

use super::entry::Entry;
use crate::audio;
use crate::error::Result;
use crate::events::{Event, UNKNOWN};
use crate::separate::Separator;

/// An event's position, and its class's sound alone.
type Alone = (usize, Sound);

/// Samples of one byte each, which take 28 MB of the page. A sample of over 200 events gets more in proportion.
const BUDGET: f64 = 21e6;
const BUDGETED_EVENTS: f64 = 200.0;

/// Seconds of context on each side of an event, and the most of the event itself. The first that fits is used.
const CUTS: [(f64, f64); 9] = [
    (2.0, f64::INFINITY),
    (1.5, f64::INFINITY),
    (1.0, f64::INFINITY),
    (1.0, 30.0),
    (1.0, 15.0),
    (1.0, 8.0),
    (1.0, 5.0),
    (1.0, 3.0),
    (0.5, 3.0),
];

/// Above this rate, sound is heard slowed down, so those seconds shrink to as many samples as at the second rate.
const AUDIBLE_RATE: u32 = 48_000;
const USUAL_RATE: f64 = 24_000.0;

/// The seconds on each side of an event that it has when it is alone.
const ALONE_CONTEXT: f64 = 0.3;

/// A stretch of a recording.
#[derive(Debug, Serialize)]
pub struct Sound {
    start: f64,
    end: f64,
    rate: u32,
    emphasis: f32,
    codes: String,
}

impl Sound {
    fn new(samples: &[f32], start: f64, rate: u32) -> Self {
        let (emphasis, codes) = encode(samples);
        Self {
            start,
            end: start + codes.len() as f64 / f64::from(rate),
            rate,
            emphasis,
            codes: BASE64_STANDARD.encode(codes),
        }
    }

    pub fn holds(&self, stretch: Range<f64>) -> bool {
        self.start <= stretch.start && stretch.end <= self.end + 0.01
    }

    pub fn touches(&self, event: &Event) -> bool {
        self.start < event.offset && event.onset < self.end
    }
}

/// What is to be embedded of one recording.
#[derive(Debug)]
pub struct Excerpts<'a> {
    pub context: f64,
    spans: Vec<Range<f64>>,
    rate: u32,
    /// The events that are also to be heard alone, each with its stretch.
    alone: Vec<(&'a Event, Range<f64>)>,
    separator: Option<&'a Separator>,
}

impl<'a> Excerpts<'a> {
    fn new(
        entry: &Entry,
        events: impl IntoIterator<Item = &'a Event>,
        (context, longest): (f64, f64),
        separator: Option<&'a Separator>,
    ) -> Self {
        let rate = entry.features.sample_rate;
        let unit = if rate > AUDIBLE_RATE { USUAL_RATE / f64::from(rate) } else { 1.0 };
        let (context, longest) = (context * unit, longest * unit);
        let span = |event: &Event, context: f64| {
            (event.onset - context).max(0.0)
                ..(event.offset.min(event.onset + longest) + context).min(entry.detection.duration)
        };
        let events: Vec<&Event> = events.into_iter().filter(|event| !span(event, context).is_empty()).collect();
        let known = events.iter().filter(|event| separator.is_some_and(|separator| separator.knows(&event.label)));
        let alone = known.map(|&event| (event, span(event, ALONE_CONTEXT * unit))).collect();
        let mut spans: Vec<_> = events.iter().map(|event| span(event, context)).collect();
        spans.sort_by(|a, b| a.start.total_cmp(&b.start));
        spans.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        Self { context, spans, rate, alone, separator }
    }

    fn samples(&self) -> f64 {
        self.spans.iter().chain(self.alone.iter().map(|(_, span)| span)).map(|span| span.end - span.start).sum::<f64>()
            * f64::from(self.rate)
    }

    /// The stretches, and each event alone with its position among the entry's.
    pub fn read(&self, entry: &Entry) -> Result<(Vec<Sound>, Vec<Alone>)> {
        let (mut sounds, mut alone, events) = (Vec::new(), Vec::new(), &entry.detection.events);
        if self.spans.is_empty() {
            return Ok((sounds, alone));
        }
        let input = audio::Input::file(&entry.path, entry.detection.time_expansion);
        let mut reader = input.open(entry.detection.channel)?;
        let (recorded, rate) = (reader.sample_rate, self.rate.min(reader.sample_rate));
        audio::sparse_excerpts(&mut reader, &self.spans, |index, samples| {
            let (samples, whole) = (audio::resample(&samples, recorded, rate)?, &self.spans[index]);
            sounds.push(Sound::new(&samples, whole.start, rate));
            let own: Vec<_> = self.alone.iter().filter(|(_, span)| whole.contains(&span.start)).collect();
            let Some(separator) = self.separator.filter(|_| !own.is_empty()) else { return Ok(()) };
            let stems = separator.excerpt((&samples, rate), whole.start, events.iter().chain(&entry.others))?;
            for (event, span) in own {
                let [from, to] = [span.start, span.end]
                    .map(|seconds| (((seconds - whole.start) * f64::from(rate)) as usize).min(samples.len()));
                let sound = stems.classes.get(&event.label).map(|stem| Sound::new(&stem[from..to], span.start, rate));
                alone.extend(events.iter().position(|other| std::ptr::eq(other, *event)).zip(sound));
            }
            Ok(())
        })?;
        Ok((sounds, alone))
    }
}

/// Whole recordings if they fit, and otherwise each event with as much round it as fits. Past that, a sample is kept at
/// a lower rate, and other reports keep each class's surest events, in turns.
pub fn plan<'a>(entries: &'a [Entry], sampled: bool, separator: Option<&'a Separator>) -> Vec<Excerpts<'a>> {
    let events = entries.iter().map(|entry| entry.detection.events.len()).sum::<usize>() as f64;
    let budget = if sampled { BUDGET * (events / BUDGETED_EVENTS).max(1.0) } else { BUDGET };
    let samples = |plan: &[Excerpts]| plan.iter().map(Excerpts::samples).sum::<f64>();
    let whole = |entry: &'a Entry| Excerpts {
        spans: Vec::from_iter((entry.detection.duration > 0.0).then_some(0.0..entry.detection.duration)),
        ..Excerpts::new(entry, wanted(entry, sampled), CUTS[0], separator)
    };
    let cut = |cut: (f64, f64)| {
        entries.iter().map(|entry| Excerpts::new(entry, wanted(entry, sampled), cut, separator)).collect()
    };
    let mut plans =
        (!sampled).then(|| entries.iter().map(whole).collect::<Vec<_>>()).into_iter().chain(CUTS.into_iter().map(cut));
    if let Some(plan) = plans.find(|plan| samples(plan) <= budget) {
        return plan;
    }
    let least = CUTS[CUTS.len() - 1];
    if sampled {
        let mut plan: Vec<Excerpts> = cut(least);
        let share = budget / samples(&plan);
        for excerpts in plan.iter_mut().filter(|excerpts| excerpts.rate <= AUDIBLE_RATE) {
            excerpts.rate =
                excerpts.rate.min(((f64::from(excerpts.rate) * share) as u32 / 1000 * 1000).max(USUAL_RATE as u32));
        }
        return plan;
    }
    let numbered = entries.iter().enumerate();
    let mut events: Vec<_> =
        numbered.flat_map(|(at, entry)| wanted(entry, sampled).map(move |one| (at, one))).collect();
    events.sort_by(|a, b| b.1.confidence.unwrap_or(0.0).total_cmp(&a.1.confidence.unwrap_or(0.0)));
    let mut seen: HashMap<&str, usize> = HashMap::new();
    events.sort_by_cached_key(|(_, event)| *seen.entry(&event.label).and_modify(|rank| *rank += 1).or_default());
    let (mut kept, mut left) = (vec![Vec::new(); entries.len()], budget);
    for (at, event) in events {
        left -= Excerpts::new(&entries[at], [event], least, separator).samples();
        if left < 0.0 {
            break;
        }
        kept[at].push(event);
    }
    entries.iter().zip(kept).map(|(entry, events)| Excerpts::new(entry, events, least, separator)).collect()
}

/// Unknown sounds can fill a recording, and must not crowd out the classes.
fn wanted(entry: &Entry, sampled: bool) -> impl Iterator<Item = &Event> {
    entry.detection.events.iter().filter(move |event| sampled || event.label != UNKNOWN)
}

/// Eight bits of μ-law, for each sample less a share of the one before. That share, the emphasis, gives the noise of
/// rounding the sound's own slope, so that wind's rumble does not bury a faint call.
fn encode(samples: &[f32]) -> (f32, Vec<u8>) {
    let product = |lag: usize| samples.iter().zip(samples.iter().skip(lag)).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    let emphasis = (product(1) / product(0).max(1e-30)).clamp(0.0, 0.95) as f32;
    let differences =
        || samples.iter().zip([&0.0].into_iter().chain(samples)).map(|(now, before)| now - emphasis * before);
    let scale = 255.0 / differences().fold(1e-12f32, |peak, difference| peak.max(difference.abs()));
    let code =
        |difference: f32| (128.5 + ((1.0 + scale * difference.abs()).log2() * 127.0 / 8.0).copysign(difference)) as u8;
    (emphasis, differences().map(code).collect())
}
