//! Each class's own time scale: a syllable of birdsong and an hour of rain need different rules.

use super::example::Example;
use crate::features::{Features, level};
use crate::model::{Rule, Settings};

/// How a class's training events are laid out in time, in frames.
#[derive(Clone, Copy, Debug)]
pub struct Durations {
    /// The median length.
    typical: f32,
    /// The length that nine in ten exceed.
    short: f32,
    /// The pause between events that four in five exceed, up to the pause that ends any event.
    pause: f32,
}

/// The shares of its timing that become every class's rule.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub blur: f32,
    pub gap: f32,
    pub shortest: f32,
}

/// Longer events call for no slower a rule than this many frames do.
const SLOWEST: f32 = 160.0;

pub fn durations(examples: &[&Example], classes: usize, features: &Features) -> Vec<Durations> {
    let (mut lengths, mut pauses) = (vec![Vec::new(); classes], vec![Vec::new(); classes]);
    for example in examples {
        let mut spans: Vec<_> = example.spans.iter().collect();
        spans.sort_by_key(|span| (span.class, span.frames.start));
        spans.iter().for_each(|span| lengths[span.class].push(span.frames.len() as f32));
        for pair in spans.windows(2).filter(|pair| pair[0].class == pair[1].class) {
            pauses[pair[0].class].push(pair[1].frames.start.saturating_sub(pair[0].frames.end) as f32);
        }
    }
    let longest_pause = features.frames_in(level::PAUSE) as f32;
    let timing = |(lengths, pauses): (Vec<f32>, Vec<f32>)| Durations {
        typical: level::quantile(lengths.iter().copied(), 0.5).min(SLOWEST),
        short: level::quantile(lengths.iter().copied(), 0.1).min(SLOWEST / 3.0),
        // Where no example shows a pause, a short call is taken to be followed by one of its own length.
        pause: if pauses.is_empty() {
            level::quantile(lengths.iter().copied(), 0.5)
        } else {
            level::quantile(pauses, 0.2)
        }
        .min(longest_pause),
    };
    lengths.into_iter().zip(pauses).map(timing).collect()
}

impl Scale {
    /// What serves most sounds, and where calibration starts.
    pub const USUAL: Self = Self { blur: 0.025, gap: 1.0, shortest: 0.3 };

    /// Sets every class's rule, but for its threshold.
    pub fn apply(self, durations: &[Durations], settings: &mut Settings) {
        for (class, timing) in settings.classes.iter_mut().zip(durations) {
            let [blur, gap, shortest] =
                [self.blur * timing.typical, self.gap * timing.pause, self.shortest * timing.short]
                    .map(|frames| frames.round() as usize);
            class.rule = Rule { blur, gap, shortest, ..class.rule };
        }
    }
}
