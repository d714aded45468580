//! Labelled scenes, mixed from clips of single sources.

use std::ops::Range;
use std::path::{Path, PathBuf};

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::StandardNormal;

use crate::audio::{self, Reader, Skipped};
use crate::error::{Error, Result, within};
use crate::events::Event;
use crate::features::level;

/// Clips are judged, and placed, in blocks of this many seconds.
const BLOCK: f64 = 0.02;

/// The power of a source before its random gain: -26 dB of full scale.
const LEVEL: f32 = 0.0025;

/// The power of the hiss under every scene: 40 dB below that.
const HISS: f32 = LEVEL * 1e-4;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub seconds: f64,
    pub max_sources: usize,
    /// Each source's level is up to this many decibels above or below the usual.
    pub spread_db: f32,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub struct Scene {
    pub samples: Vec<f32>,
    /// Where each clip is within 25 dB of its peak, with pauses of up to a second bridged.
    pub events: Vec<Event>,
}

/// Makes scenes from a folder that holds a sub-folder of clips for each class.
#[derive(Debug)]
pub struct Mixer {
    /// A background folder has no label.
    folders: Vec<(Option<String>, Vec<PathBuf>)>,
    sample_rate: u32,
    options: Shape,
}

impl Mixer {
    pub fn new(folder: &Path, options: Shape, skipped: &mut Vec<Skipped>) -> Result<Self> {
        within("a scene's length in seconds", options.seconds, 1.0, 3600.0)?;
        within("the number of simultaneous sources", options.max_sources, 1, 16)?;
        within("the spread of levels in decibels", options.spread_db, 0.0, 40.0)?;
        let label = |name: String| (!audio::is_background_folder(&name)).then_some(name);
        let folders: Vec<_> =
            audio::class_folders(folder, skipped)?.into_iter().map(|(name, clips)| (label(name), clips)).collect();
        let mut sample_rate = 0;
        for clip in folders.iter().flat_map(|(_, clips)| clips) {
            sample_rate = sample_rate.max(Reader::open(clip, None)?.sample_rate());
        }
        Ok(Self { folders, sample_rate, options })
    }

    /// The highest sample rate among the clips, which the scenes have.
    pub fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    /// The scene with some number, which is always the same for the same options and clips.
    pub fn scene(&self, number: u64) -> Result<Scene> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.options.seed.rotate_left(32) ^ number);
        let block = (BLOCK * f64::from(self.sample_rate)) as usize;
        let seconds = |blocks: usize| (blocks * block) as f64 / f64::from(self.sample_rate);
        let length = (self.options.seconds * f64::from(self.sample_rate)) as usize;
        let mut samples: Vec<f32> = (0..length).map(|_| HISS.sqrt() * rng.sample::<f32, _>(StandardNormal)).collect();
        let (mut events, mut busy_until) = (Vec::new(), vec![0; self.folders.len()]);
        let mut start = rng.random_range(0..25);
        while start < length / block {
            let idle: Vec<usize> = (0..busy_until.len()).filter(|&folder| busy_until[folder] <= start).collect();
            if let Some(&folder) =
                idle.choose(&mut rng).filter(|_| busy_until.len() - idle.len() < self.options.max_sources)
            {
                let (label, clips) = &self.folders[folder];
                let (clip, runs) = self.clip(&clips[rng.random_range(..clips.len())], block)?;
                let gain = 10f32.powf(self.options.spread_db * rng.random_range(-1.0..=1.0) / 20.0);
                samples[start * block..].iter_mut().zip(&clip).for_each(|(sum, sample)| *sum += gain * sample);
                busy_until[folder] = start + clip.len().div_ceil(block);
                for run in runs.iter().filter(|run| start + run.start < length / block) {
                    let offset = seconds(start + run.end).min(self.options.seconds);
                    events.extend(label.iter().map(|label| Event::new(seconds(start + run.start), offset, label)));
                }
            }
            start += rng.random_range(10..200);
        }
        let peak = samples.iter().fold(0.99f32, |peak, sample| peak.max(sample.abs()));
        samples.iter_mut().for_each(|sample| *sample *= 0.99 / peak);
        events.sort_by(|a, b| a.onset.total_cmp(&b.onset));
        Ok(Scene { samples, events })
    }

    /// A clip at the usual level, without the silence at its ends, and the blocks in which it sounds.
    fn clip(&self, path: &Path, block: usize) -> Result<(Vec<f32>, Vec<Range<usize>>)> {
        let samples = audio::load(path, self.sample_rate)?;
        let offset = samples.iter().sum::<f32>() / samples.len().max(1) as f32;
        let totals: Vec<f32> = samples
            .chunks(block)
            .map(|part| part.iter().map(|x| (x - offset).powi(2)).sum::<f32>() / block as f32)
            .collect();
        let runs = level::runs(level::sounding(&totals), (level::PAUSE / BLOCK) as usize);
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else {
            return Err(Error::content(path, "this clip is silent"));
        };
        let gain = (LEVEL / level::clip_level(&totals)).sqrt();
        let sounding = &samples[first.start * block..samples.len().min(last.end * block)];
        let clip = sounding.iter().map(|sample| gain * (sample - offset)).collect();
        Ok((clip, runs.iter().map(|run| run.start - first.start..run.end - first.start).collect()))
    }
}
