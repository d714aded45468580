//! Sounds that are no class, and choruses of them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use rand::distr::weighted::WeightedIndex;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::augment::{Augmentation, Mix, decibels, log_uniform};
use super::example::Example;
use super::machines;
use super::noise::Noise;
use super::synthetic;
use super::world::{Sound, World, words};
use crate::features::level;
use crate::guide::Guide;
use crate::matrix::{Matrix, Rows};
use crate::model::{Settings, sigmoid};

/// A sound of at least this many frames can be a background.
pub const BED_FRAMES: usize = 90;

/// The user's clips are cut into parts of about this many frames, so that a long one is drawn more often.
const PART_FRAMES: usize = 160;

/// The most stretches of calls that are kept.
const MAX_CALLS: usize = 400;

/// How many synthetic sounds there are, and how often they are drawn beside the world model's.
const SYNTHETIC: usize = 640;
const SYNTHETIC_SHARE: f32 = 0.35;

/// Synthetic machines are only ever beds.
const MACHINES: usize = 400;

/// Falling water. As a negative it would teach a model of rain to miss rain.
const LIKE_RAIN: &str = "fountain river shower stream waterfall";

/// What a class that sounds like the synthetic tones might be called.
const TONES: &str = "alarm beep buzzer hum siren tone whistle";

#[derive(Clone)]
enum Source<'a> {
    Model(&'a Sound),
    Clip(Example),
    /// Calls of the classes in a recording. Played far from their own pitch, they are other species.
    Calls(Example),
}

/// The sounds of the world model, and the user's clips of other sounds.
pub struct Negatives<'a> {
    world: &'a World,
    pub noise: &'a Noise,
    sources: Vec<Source<'a>>,
    machines: Vec<Example>,
    /// How often each is drawn before any is known to be hard.
    priors: Vec<f32>,
    /// Whether each is long and holds its level, as a stream or an engine does.
    steady: Vec<bool>,
    /// Draws among the long ones, and among all.
    tables: [Option<WeightedIndex<f32>>; 2],
}

/// The world's sounds, but for those named like a class: a model of cats must not learn to ignore them.
pub fn unlike_classes<'a>(world: &'a World, settings: &Settings) -> Vec<&'a Sound> {
    let taken = class_words(settings);
    world.sounds.par_iter().filter(|sound| is_unlike(&sound.name, &taken)).collect()
}

/// The words of the classes' names, and of the sounds that the bands cannot tell from them.
fn class_words(settings: &Settings) -> HashSet<String> {
    let mut all: HashSet<String> = settings.classes.iter().flat_map(|class| words(&class.name)).collect();
    all.extend(words(if all.contains("rain") { LIKE_RAIN } else { "" }));
    all
}

fn is_unlike(name: &str, taken: &HashSet<String>) -> bool {
    words(name).all(|word| !taken.contains(&word))
}

impl<'a> Negatives<'a> {
    /// Takes the clips without a class from `examples`.
    pub fn new(
        world: &'a World,
        sounds: &[&'a Sound],
        examples: &[&Example],
        noise: &'a Noise,
        settings: &Settings,
    ) -> Self {
        let mut frames: HashMap<&str, (f32, f32)> = HashMap::new();
        for sound in sounds {
            let (count, length) = frames.entry(sound.category()).or_default();
            (*count, *length) = (*count + 1.0, *length + sound.frames as f32);
        }
        // A category's share grows as the root of its length, so that small ones are not lost.
        let prior = |sound: &&Sound| frames.get(sound.category()).map_or(0.0, |(count, length)| length.sqrt() / count);
        let (mut priors, mut sources): (Vec<f32>, Vec<_>) =
            sounds.iter().map(|sound| (prior(sound), Source::Model(sound))).unzip();
        let mut synthetic = synthetic::negatives(&noise.features, SYNTHETIC, sounds.len() as u64);
        let taken = class_words(settings);
        if is_unlike(TONES, &taken) {
            let tone = |number: usize| {
                noise.tone(PART_FRAMES, &mut Xoshiro256PlusPlus::seed_from_u64((sounds.len() + number) as u64))
            };
            synthetic.par_extend((0..SYNTHETIC / 2).into_par_iter().map(tone));
        }
        let share = SYNTHETIC_SHARE * priors.iter().sum::<f32>() / SYNTHETIC as f32;
        sources
            .extend(synthetic.iter().filter_map(|power| Example::clip(power, None, usize::MAX, 0)).map(Source::Clip));
        priors.resize(sources.len(), share);
        let synthetic = sounds.len()..sources.len();

        for clip in examples.iter().filter(|example| example.isolated && example.spans.is_empty()) {
            let (frames, parts) = (clip.power.nrows(), (clip.power.nrows() / PART_FRAMES).max(1));
            sources.extend(
                (0..parts).map(|part| Source::Clip(clip.part(part * frames / parts..(part + 1) * frames / parts))),
            );
        }
        let calls = examples
            .iter()
            .filter(|example| !example.isolated)
            .flat_map(|example| example.spans.iter().map(move |span| (example, span.frames.start)));
        for (example, start) in calls.clone().step_by(calls.count().div_ceil(MAX_CALLS).max(1)) {
            let frames = start.saturating_sub(PART_FRAMES / 2)..example.power.nrows().min(start + 2 * PART_FRAMES);
            sources.push(Source::Calls(Example::new(example.power.copy_rows(frames), false, 0)));
        }
        // The user's own get at least half of the draws, and nearly all if they are plenty.
        let (own, total) = ((sources.len() - priors.len()) as f32, priors.iter().sum::<f32>().max(1.0));
        let lengths: Vec<f32> = sources[priors.len()..].iter().map(|source| (source.frames() as f32).sqrt()).collect();
        let scale = total * (1.0 + own / 400.0) / lengths.iter().sum::<f32>();
        priors.extend(lengths.iter().map(|length| length * scale));
        let steady = sources
            .par_iter()
            .enumerate()
            .map(|(number, source)| !synthetic.contains(&number) && source.is_steady(world, noise))
            .collect();
        let machine = |number: usize| {
            let rng = &mut Xoshiro256PlusPlus::seed_from_u64((sounds.len() + number) as u64);
            Example::clip(&machines::machine(noise, PART_FRAMES, rng), None, usize::MAX, 0)
        };
        let count = if is_unlike(machines::NAMES, &taken) { MACHINES } else { 0 };
        let machines = (0..count).into_par_iter().filter_map(machine).collect();
        let mut negatives = Self { world, noise, machines, sources, priors, steady, tables: [None, None] };
        negatives.weigh(&vec![0.0; negatives.sources.len()]);
        negatives
    }

    /// Hard negative mining: a sound that the guide takes for a class is drawn more often. A steady one gains less, since
    /// it may be all but the same as a steady class. Those are seldom events, as their abrupt ends come from the cutting.
    fn weigh(&mut self, hardness: &[f32]) {
        let table = |bed: bool| {
            let weight = |(number, source): (usize, &Source)| {
                self.priors[number]
                    * match (self.steady[number], bed) {
                        (true, true) => 1.5 + 15.0 * hardness[number].min(0.3),
                        (true, false) => 0.1,
                        (false, true) if source.frames() < BED_FRAMES => 0.0,
                        (false, _) => 1.0 + 20.0 * hardness[number].min(0.3),
                    }
            };
            WeightedIndex::new(self.sources.iter().enumerate().map(weight)).ok()
        };
        self.tables = [table(true), table(false)];
    }

    /// Weighs each sound by how much of it the guide takes for a class.
    pub fn mine(&mut self, guide: &Guide, settings: &Settings, seed: u64) {
        let scene = |(number, source): (usize, &Source)| {
            let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed ^ number as u64);
            let mut mix = self.quiet(64, settings.classes.len(), -35.0, rng);
            let (example, how) = self.play(source, 64, source.frames() >= BED_FRAMES, rng);
            mix.add(&example, &how);
            mix.power
        };

        let scenes: Vec<Matrix> = self.sources.par_iter().enumerate().map(scene).collect();
        let hardness = |log_odds: &Matrix| {
            let classes = log_odds.columns().into_iter().take(settings.classes.len());
            classes.map(|class| class.mapv(sigmoid).sum() / class.len() as f32).fold(0.0, f32::max)
        };
        let guidance = guide.run(&scenes.iter().collect::<Vec<_>>());
        self.weigh(&guidance.iter().map(|found| hardness(&found.log_odds)).collect::<Vec<_>>());
    }

    /// A mixture of nothing but hiss, at a level in decibels.
    pub fn quiet(&self, frames: usize, classes: usize, level: f32, rng: &mut impl Rng) -> Mix {
        Mix { power: self.noise.hiss(frames, rng) * decibels(level), labels: Matrix::default((frames, classes)) }
    }

    /// Adds one sound at a level in decibels: a `bed` that lasts throughout, or one that comes at some time.
    pub fn add(&self, mix: &mut Mix, bed: bool, level: f32, rng: &mut impl Rng) {
        let Some(source) = self.draw(bed, rng) else { return };
        let (example, mut how) = self.play(source, mix.power.nrows(), bed, rng);
        how.gain *= decibels(level);
        mix.add(&example, &how);
    }

    /// Adds the background of a place: up to two beds, and often a machine or a rumble.
    pub fn add_beds(&self, mix: &mut Mix, rng: &mut impl Rng) {
        let (frames, beds) = (mix.power.nrows(), [0, 0, 1, 1, 1, 2][rng.random_range(..6usize)]);
        (0..beds).for_each(|_| self.add(mix, true, rng.random_range(-12.0..0.0), rng));
        if let Some(machine) = self.machines.choose(rng).filter(|_| rng.random_bool(0.25)) {
            let mut how = Augmentation::altered(machine, 0..machine.power.nrows(), frames, rng);
            how.throughout(machine.power.nrows(), frames, rng);
            how.gain *= decibels(rng.random_range(-6.0..12.0));
            mix.add(machine, &how);
        } else if rng.random_bool(0.35) {
            mix.power.scaled_add(decibels(rng.random_range(-8.0..14.0)), &self.noise.rumble(frames, rng));
        }
    }

    /// Adds a few sounds that each come once or many times, as in a chorus.
    pub fn add_events(&self, mix: &mut Mix, rng: &mut impl Rng) {
        let frames = mix.power.nrows();
        for _ in 0..[0, 0, 1, 1, 1, 1, 2, 3][rng.random_range(..8usize)] {
            let Some(source) = self.draw(false, rng) else { return };
            let (example, mut how) = self.play(source, frames, false, rng);
            let (gain, length) = (how.gain * decibels(rng.random_range(-8.0..10.0)), example.power.nrows() as f32);
            let most = (3.0 * frames as f32 * how.speed / length).clamp(1.0, 20.0);
            for _ in 0..if rng.random_bool(0.5) { 1 } else { log_uniform(rng, 1.0, most + 1.0) as usize } {
                how.gain = gain * decibels(rng.random_range(-6.0..2.0));
                mix.add(&example, &how);
                how.start = rng.random_range(-(frames as f32) * how.speed..length);
            }
        }
    }

    /// Frames of single sounds, for the mixture of the unknown source.
    pub fn sample(&self, classes: usize, rng: &mut impl Rng) -> Example {
        let mut mix = self.quiet(64, classes, if rng.random_bool(0.2) { 0.0 } else { -40.0 }, rng);
        self.add(&mut mix, true, -3.0, rng);
        Example::new(mix.power, true, 0)
    }

    fn draw(&self, bed: bool, rng: &mut impl Rng) -> Option<&Source<'a>> {
        self.tables[usize::from(!bed)]
            .as_ref()
            .or(self.tables[1].as_ref())
            .map(|table| &self.sources[table.sample(rng)])
    }

    /// A source at a random speed, from an octave down to an octave up.
    fn play<'b>(
        &self,
        source: &'b Source,
        frames: usize,
        bed: bool,
        rng: &mut impl Rng,
    ) -> (Cow<'b, Example>, Augmentation) {
        let ratio = match source {
            Source::Calls(_) => log_uniform(rng, 1.35, 1.9).powi(if rng.random() { 1 } else { -1 }),
            _ if rng.random_bool(0.35) => 1.0,
            _ => log_uniform(rng, 0.5, 2.0),
        };
        let example = match source {
            Source::Clip(clip) | Source::Calls(clip) => Cow::Borrowed(clip),
            Source::Model(sound) => {
                let power = self.world.render(sound, self.noise, ratio, bed.then_some(frames * 5 / 4), rng);
                let level = level::clip_level(&level::totals(&power));
                Cow::Owned(Example::new(power / level, true, 0))
            }
        };
        let mut how = Augmentation::altered(&example, 0..example.power.nrows(), frames, rng);
        if let (Source::Clip(clip) | Source::Calls(clip), true) = (source, ratio != 1.0) {
            how.transpose(clip, ratio, &self.noise.features, &self.noise.centres, rng);
            how.start =
                rng.random_range(..clip.power.nrows()) as f32 - rng.random_range(0.0..frames as f32) * how.speed;
        }
        how.looped = false;
        if bed {
            how.throughout(example.power.nrows(), frames, rng);
        }
        (example, how)
    }
}

/// Whether a sound is long enough for a bed, and mostly within 6 dB of one level.
pub fn holds_level(power: &Matrix) -> bool {
    let totals = level::totals(power);
    let [low, high] = [0.2, 0.8].map(|share| level::quantile(totals.iter().copied(), share));
    power.nrows() >= BED_FRAMES && low > decibels(-6.0) * high
}

impl Source<'_> {
    fn is_steady(&self, world: &World, noise: &Noise) -> bool {
        match self {
            Self::Model(sound) if sound.frames >= BED_FRAMES => {
                holds_level(&world.render(sound, noise, 1.0, Some(128), &mut Xoshiro256PlusPlus::seed_from_u64(0)))
            }
            Self::Clip(clip) => holds_level(&clip.power),
            _ => false,
        }
    }

    fn frames(&self) -> usize {
        match self {
            Self::Model(sound) => sound.frames,
            Self::Clip(clip) | Self::Calls(clip) => clip.power.nrows(),
        }
    }
}
