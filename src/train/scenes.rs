//! Mixtures of takes. Powers add, so a mixture is a sum of band powers and needs no audio.

use std::f32::consts::PI;

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::corpus::Take;
use crate::grid::Grid;
use crate::guide::learn::Example;
use crate::knob;

/// Frames in a training example.
fn frames_() -> usize {
    knob("FRAMES", 128.0) as usize
}

/// Takes to draw mixtures from.
pub struct Pool<'a> {
    /// For each class, the takes that hold it.
    by_class: Vec<Vec<&'a Take>>,
    /// Those that hold no class: the user's clips, and synthetic ones.
    others: [Vec<&'a Take>; 2],
    recordings: Vec<&'a Take>,
    hiss: &'a Grid,
}

/// How a take is laid into a mixture.
struct Placement {
    /// The take's frame that falls on the mixture's first.
    start: f32,
    /// Frames of the take for each of the mixture.
    speed: f32,
    /// Bands by which it moves down.
    shift: f32,
    /// The gain of each band.
    gains: Vec<f32>,
    /// The level of a room's echo, and the share of it that lasts from one frame to the next.
    echo: [f32; 2],
    /// Its swings in level over time are raised to this power.
    contrast: f32,
}

impl<'a> Pool<'a> {
    pub fn new(takes: &[&'a Take], strangers: &'a [Take], hiss: &'a Grid, classes: usize) -> Self {
        let those = |wanted: &dyn Fn(&Take) -> bool| takes.iter().copied().filter(|take| wanted(take)).collect();
        Self {
            by_class: (0..classes).map(|class| those(&|take| take.has(class))).collect(),
            others: [those(&|take| take.isolated && take.spans.is_empty()), strangers.iter().collect()],
            recordings: those(&|take| !take.isolated),
            hiss,
        }
    }

    /// A short mixture in which every source is altered, as another individual or microphone might sound.
    pub fn example(&self, rng: &mut impl Rng) -> Example {
        if rng.random_bool(knob("PNOISE", 0.03).into()) {
            return self.background(frames_(), rng.random_range(-6.0..3.0), rng);
        }
        let hiss = if rng.random_bool(0.1) { -80.0 } else { rng.random_range(-45.0..-15.0) };
        let mut example = self.background(frames_(), hiss, rng);
        let mut sources = rng.random_range(1..=knob("NSRC", 4.0) as usize);
        if let Some(take) = self.recordings.choose(rng) {
            sources = rng.random_range(1..=knob("NREC", 2.0) as usize);
            if rng.random_bool(knob("PREC", 0.7).into()) {
                self.alter(&mut example, take, rng);
            }
        }
        if rng.random_bool(if self.others[0].is_empty() { knob("PUNK", 0.15).into() } else { 0.6 }) {
            let own = !self.others[0].is_empty() && rng.random_bool(0.8);
            self.others[usize::from(!own)].choose(rng).inspect(|take| self.alter(&mut example, take, rng));
            sources = rng.random_range(0..=sources.min(2));
        }
        for takes in self.by_class.sample(rng, sources) {
            for _ in 0..1 + usize::from(rng.random_bool(knob("TWICE", 0.0).into())) {
                takes.choose(rng).inspect(|take| self.alter(&mut example, take, rng));
            }
        }
        let all = example.power.width();
        let bands =
            if rng.random_bool(knob("PMISS", 0.15).into()) { rng.random_range(all.div_ceil(3)..=all) } else { all };
        let gain = decibels(rng.random_range(knob("LLO", -9.0)..knob("LHI", 5.0)));
        Example { power: Grid::from_fn(frames_(), bands, |frame, band| gain * example.power[frame][band]), ..example }
    }

    /// Clips as they are, one starting every second or two, with up to three at once. Each class's turn comes round
    /// in order, counted by `turn`.
    pub fn scene(&self, frames: usize, turn: &mut usize, rng: &mut impl Rng) -> Example {
        let mut scene = self.background(frames, -35.0, rng);
        let kinds: Vec<&Vec<&Take>> =
            self.by_class.iter().chain(&self.others[..1]).filter(|takes| !takes.is_empty()).collect();
        let (mut busy_until, mut start) = (vec![0; kinds.len()], rng.random_range(0..32));
        while start < frames && !kinds.is_empty() {
            let kind = (*turn + rng.random_range(..kinds.len().min(4))) % kinds.len();
            if busy_until[kind] <= start && busy_until.iter().filter(|&&end| end > start).count() < 3 {
                let take = kinds[kind][rng.random_range(..kinds[kind].len())];
                let gains = vec![decibels(rng.random_range(-6.0..6.0)); take.power.width()];
                add(
                    &mut scene,
                    take,
                    &Placement { start: -(start as f32), speed: 1.0, shift: 0.0, gains, echo: [0.0; 2], contrast: 1.0 },
                );
                busy_until[kind] = start + take.power.len() + 16;
                *turn += 1;
            }
            start += rng.random_range(8..128);
        }
        scene
    }

    /// Coloured noise, at a level in decibels.
    fn background(&self, frames: usize, level: f32, rng: &mut impl Rng) -> Example {
        let (bands, start) = (self.hiss.width(), rng.random_range(..self.hiss.len()));
        let (mut gains, tilt) =
            (colour(bands, rng.random_range(0.0..8.0), rng), rng.random_range(-40.0..15.0) / bands as f32);
        gains.iter_mut().enumerate().for_each(|(band, gain)| *gain *= decibels(tilt * band as f32));
        let scale = decibels(level) / gains.iter().sum::<f32>();
        let power = Grid::from_fn(frames, bands, |frame, band| {
            scale * gains[band] * self.hiss[(start + frame) % self.hiss.len()][band]
        });
        Example { power, sounding: Grid::filled(frames, self.by_class.len() + 1, false) }
    }

    /// Adds a take at a random place, speed, pitch, colour and level.
    fn alter(&self, example: &mut Example, take: &Take, rng: &mut impl Rng) {
        let bands = take.power.width();
        let focus = take.spans.choose(rng).map_or(0..take.power.len(), |span| span.frames.clone());
        let speed = (knob("STRETCH", 0.15) * rng.random_range(-1f32..1.0)).exp();
        let landing = rng.random_range(0.0..frames_() as f32) * speed;
        let mut gains = colour(bands, knob("COL", 4.0), rng);
        if knob("RIPPLE", 0.0) > 0.0 {
            let (size, period, phase) =
                (knob("RIPPLE", 0.0) * rng.random::<f32>(), rng.random_range(0.3..1.5), rng.random_range(0.0..6.3));
            gains
                .iter_mut()
                .enumerate()
                .for_each(|(band, gain)| *gain *= decibels(size * (band as f32 * period + phase).sin()));
        }
        let mean: Vec<f32> = (0..bands).map(|band| take.power.column(band).step_by(4).sum::<f32>() + 1e-9).collect();
        let scale = decibels(rng.random_range(-6.0..6.0)) * mean.iter().sum::<f32>()
            / mean.iter().zip(&gains).map(|(a, b)| a * b).sum::<f32>();
        gains.iter_mut().for_each(|gain| *gain *= scale);
        let shift = knob("SHIFT", 2.5) * bands as f32 / 64.0 * rng.random_range(-1.0..1.0);
        let echo = if rng.random_bool(knob("ECHO", 0.3).into()) {
            [decibels(rng.random_range(-15.0..0.0)), rng.random_range(0.3..0.85)]
        } else {
            [0.0; 2]
        };
        let contrast = 1.0 + knob("CONTRAST", 0.25) * rng.random_range(-1.0..1.0);
        add(
            example,
            take,
            &Placement { start: rng.random_range(focus) as f32 - landing, speed, shift, gains, echo, contrast },
        );
    }
}

/// A clip has ends, but a recording goes round, since its background never starts or stops. Whatever is no class is
/// marked in the last column.
fn add(example: &mut Example, take: &Take, placement: &Placement) {
    let (frames, bands, unknown) = (take.power.len() as isize, take.power.width(), example.sounding.width() - 1);
    let taps: Vec<(usize, f32)> = (0..bands)
        .map(|band| (band as f32 + placement.shift).clamp(0.0, (bands - 1) as f32))
        .map(|position| (position as usize, position.fract()))
        .collect();
    let ([wet, kept], mut tail) = (placement.echo, vec![0.0; bands]);
    for (frame, (power, sounding)) in example.power.rows_mut().zip(example.sounding.rows_mut()).enumerate() {
        let from = (placement.start + frame as f32 * placement.speed).floor() as isize;
        if take.isolated && !(0..frames).contains(&from) {
            continue;
        }
        let from = from.rem_euclid(frames) as usize;
        let source = &take.power[from];
        let swing = (source.iter().sum::<f32>() + 0.003).powf(placement.contrast - 1.0);
        for (((power, tail), gain), &(band, upper)) in power.iter_mut().zip(&mut tail).zip(&placement.gains).zip(&taps)
        {
            let direct = swing * gain * (source[band] + upper * (source[(band + 1).min(bands - 1)] - source[band]));
            *power += direct + wet * *tail;
            *tail += (1.0 - kept) * (direct + 1e-20 - *tail);
        }
        take.spans.iter().filter(|span| span.frames.contains(&from)).for_each(|span| sounding[span.class] = true);
        sounding[unknown] |= !take.isolated || take.spans.is_empty();
    }
}

/// Gains that vary smoothly over the bands, by about `depth` decibels.
fn colour(bands: usize, depth: f32, rng: &mut impl Rng) -> Vec<f32> {
    let waves = [1f32, 2.0, 3.0, 4.0, 5.0]
        .map(|order| (order, 0.7 * depth / order.sqrt() * rng.sample::<f32, _>(StandardNormal)));
    let gain =
        |band: usize| waves.iter().map(|(order, size)| size * (PI * order * band as f32 / bands as f32).cos()).sum();
    (0..bands).map(|band| decibels(gain(band))).collect()
}

fn decibels(level: f32) -> f32 {
    10f32.powf(level / 10.0)
}
