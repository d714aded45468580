//! Choosing frames, bands and pieces from the examples.

use super::spectrogram::View;
use crate::encoder::Encoder;
use crate::error::{Error, Result, within};
use crate::events::Event;
use crate::features::{CORE, Features, USABLE, level};
use crate::pipeline::Plan;

/// The seconds that an example can last.
pub const LENGTHS: [f64; 2] = [0.0002, 60.0];

/// A class's usual call is at most this many frames long.
const MAX_FRAMES: f64 = 40.0;

/// Calls this many lengths apart are in one bout, as long as that is within so many seconds.
const BOUT: f64 = 25.0;
const LONGEST_BOUT: f64 = 8.0;

/// A piece has at most about this many frames, and its margins this many.
const MAX_CORE: usize = 1 << 15;
const MAX_MARGIN: usize = 1 << 15;

/// How one class is looked at.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// Its position among the views.
    pub view: usize,
    /// The frames in its usual call, and to each side of a call in its bout.
    pub length: f32,
    pub bout: f32,
}

#[derive(Clone, Debug)]
pub struct Layout {
    /// The first has the finest frames, and is the plan's.
    pub views: Vec<View>,
    pub scales: Vec<Scale>,
    pub plan: Plan,
}

impl Layout {
    /// For each class's examples, recorded at some rate.
    pub fn new(classes: &[Vec<&Event>], sample_rate: u32, encoder: Option<&Encoder>) -> Result<Self> {
        let (rate, all) = (f64::from(sample_rate), || classes.iter().flatten());
        for event in all() {
            let name = format!("the length of the example of {:?} at {} s, in seconds,", event.label, event.onset);
            within(&name, event.offset - event.onset, LENGTHS[0], LENGTHS[1])?;
        }
        let (top, bottom) = (USABLE * sample_rate as f32 / 2.0, if rate > 1e5 { rate as f32 / 32.0 } else { 100.0 });
        if let Some(Event { label, onset, .. }) = all().find(|event| event.band_hz.is_some_and(|[low, _]| low >= top)) {
            let problem =
                format!("the box of {label:?} at {onset} s lies above what a recording at {sample_rate} Hz holds");
            return Err(Error::Invalid(problem));
        }
        let low_hz =
            all().filter_map(|event| event.band_hz).fold(bottom, |lowest, [low, _]| lowest.min(low / 2.0)).max(0.0);
        let high_hz = all()
            .map(|event| event.band_hz.map_or(top, |[_, high]| 10.0 * high))
            .fold(low_hz + 50.0, f32::max)
            .min(top);
        let view = |events: &Vec<&Event>| {
            let seconds =
                f64::from(level::quantile(events.iter().map(|event| (event.offset - event.onset) as f32), 0.5));
            let widths = events.iter().filter_map(|event| event.band_hz).map(|[low, high]| high - low);
            // A narrow box needs longer frames than speech would, to have several bins.
            let longest = widths.reduce(f32::max).map_or(0.04, |width| (8.0 / f64::from(width)).max(0.04));
            let frame = 1 << ((seconds / 5.0).min(longest) * rate).log2().round().clamp(7.0, 15.0) as usize;
            let hop = if seconds * rate < 4.0 * frame as f64 { frame / 4 } else { frame / 2 };
            let features = Features { sample_rate, frame, hop, bands: (frame / 2).min(96), low_hz, high_hz };
            (View { features, pool: (seconds / features.step() / MAX_FRAMES).ceil() as usize }, seconds)
        };
        let chosen: Vec<(View, f64)> = classes.iter().map(view).collect();
        let mut views: Vec<View> = chosen.iter().map(|(view, _)| *view).collect();
        views.sort_by_key(|view| (view.features.hop, view.features.frame, view.pool));
        views.dedup();
        let features = views[0].features;
        let bout = |seconds: f64| {
            (BOUT * seconds).min(LONGEST_BOUT).min(MAX_MARGIN as f64 / 4.0 * features.step()).max(2.0 * seconds)
        };
        let scale = |&(view, seconds): &(View, f64)| Scale {
            view: views.partition_point(|other| {
                (other.features.hop, other.features.frame, other.pool)
                    < (view.features.hop, view.features.frame, view.pool)
            }),
            length: ((seconds / view.step()) as f32).max(2.0),
            bout: (bout(seconds) / view.step()) as f32,
        };
        let margin = features
            .frames_in(
                chosen
                    .iter()
                    .map(|&(_, seconds)| bout(seconds))
                    .fold(encoder.map_or(0.0, |encoder| encoder.settings.seconds() / 2.0), f64::max),
            )
            .max(16);
        if margin > MAX_MARGIN {
            return Err(Error::Invalid("the classes differ too much in length: search for the longest apart".into()));
        }
        let core = (8 * margin).min(MAX_CORE).min(features.frames_in(60.0)).max(CORE).max(2 * margin);
        let samples = encoder.is_some() || views.iter().any(|view| view.features != features);
        let plan = Plan { features, core, margin, history: margin, samples, batch_size: 1 };
        Ok(Self { scales: chosen.iter().map(scale).collect(), views, plan })
    }
}
