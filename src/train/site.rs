//! Unlabelled recordings of the user's sites, which may hold the classes.
//!
//! Taken as plain background, they would teach the guide to ignore the very events that are wanted. So a guide that
//! has not learned from them goes first, and whatever it suspects teaches nothing about that class.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rayon::prelude::*;

use super::example::{Example, Exception, Place};
use super::listing::{Entry, Listing, Role};
use crate::audio::Input;
use crate::error::{Error, Result};
use crate::features::{CORE, Extractor, level};
use crate::guide::Guide;
use crate::guide::learn::Label;
use crate::matrix::Rows;
use crate::model::{Settings, sigmoid};

/// A class is suspected above this probability.
const SUSPECT: f32 = 0.5;

/// Frames to each side of a suspect that are left out with it.
const GUARD: usize = 16;

/// About this many stretches of [`CORE`] frames are kept, however much there is: 100 MB at 64 bands.
const MAX_STRETCHES: usize = 256;

/// Stretches from all over the site recordings. One that cannot be read gets a note, unless none can.
pub fn sample(listing: &Listing, extractor: &Extractor, done: impl Fn() -> Result<()> + Sync) -> Result<Vec<Example>> {
    let mut entries: Vec<_> =
        listing.entries.iter().enumerate().filter(|(_, entry)| matches!(entry.role, Role::Site)).collect();
    entries.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
    let (mut sample, each) = (Vec::<Example>::new(), (MAX_STRETCHES / entries.len().max(1)).max(1));
    let read = |&(number, entry): &(usize, &Entry)| {
        let note = |error: Error| {
            if let Input::File { notes, .. } = &entry.input {
                _ = notes.set(vec![format!("left out of the background: {error}")]);
            }
            Vec::new()
        };
        done().map(|()| stretches((number, entry), extractor, each).unwrap_or_else(note))
    };
    // Short files leave room for more of them.
    for entries in entries.chunks(MAX_STRETCHES / 16) {
        if sample.iter().map(|example| example.power.nrows()).sum::<usize>() < MAX_STRETCHES * CORE {
            sample.extend(entries.par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten());
        }
    }
    match entries.first().filter(|_| sample.is_empty()) {
        Some(&entry) => stretches(entry, extractor, 1)
            .and(Err(Error::Invalid("the background recordings are all shorter than a frame".into()))),
        None => Ok(sample),
    }
}

/// Up to `count` stretches, evenly spaced from a random start.
fn stretches((number, entry): (usize, &Entry), extractor: &Extractor, count: usize) -> Result<Vec<Example>> {
    let (mut blocks, length) = (entry.input.open(None)?, CORE as f64 * extractor.features().step());
    let spacing = (blocks.expected_seconds().unwrap_or(0.0) / count as f64).max(length);
    let first = Xoshiro256PlusPlus::seed_from_u64(entry.origin as u64).random::<f64>() * (spacing - length);
    let mut found = Vec::new();
    for start in (0..count).map(|stretch| first + stretch as f64 * spacing) {
        let mut channels = vec![Vec::new()];
        blocks.skip_toward(start);
        while blocks.position() < start + length && blocks.append(&mut channels)? {
            channels.iter_mut().filter(|_| blocks.position() <= start).for_each(Vec::clear);
        }
        let power = extractor.mean_power(&channels, blocks.sample_rate)?;
        if power.nrows() == 0 {
            break;
        }
        let seconds = blocks.position() - channels[0].len() as f64 / f64::from(blocks.sample_rate);
        let place = Some(Place { entry: number, frame: extractor.features().frames_in(seconds) });
        found.push(Example { place, ..Example::recording(&power, entry.origin) });
    }
    Ok(found)
}

/// Marks the frames in which the guide suspects each class.
pub fn mark_suspects(site: &mut [Example], guide: &Guide, settings: &Settings) {
    for examples in site.chunks_mut(64) {
        let guidance = guide.run(&Vec::from_iter(examples.iter().map(|example| &example.power)));
        for (example, guidance) in examples.iter_mut().zip(guidance) {
            let suspects = (0..settings.classes.len()).flat_map(|class| {
                let runs =
                    level::runs(guidance.log_odds.column_cells(class).map(|odds| sigmoid(odds) > SUSPECT), 2 * GUARD);
                let frames = runs.into_iter().map(|run| run.start.saturating_sub(GUARD)..run.end + GUARD);
                frames.map(move |frames| Exception { class: Some(class), frames, label: Label::Unsure })
            });
            example.exceptions = suspects.collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio;
    use crate::features::Features;

    /// A stretch of these is 24.6 s.
    const SHORT: Features = Features { sample_rate: 1000, frame: 32, hop: 16, bands: 2, low_hz: 0.0, high_hz: 450.0 };

    #[test]
    fn the_sample_is_bounded_and_spans_a_long_recording_past_a_broken_one() {
        let folder = tempfile::tempdir().unwrap();
        let tone = |index: usize| {
            0.5 * (index as f32 % 20.0 * std::f32::consts::TAU * if index < 4_000_000 { 0.1 } else { 0.35 }).sin()
        };
        audio::save(&folder.path().join("day.wav"), &(0..8_000_000).map(tone).collect::<Vec<_>>(), 1000).unwrap();
        std::fs::write(folder.path().join("broken.wav"), "").unwrap();
        let mut listing = Listing::default();
        listing.add_background(&[folder.path()]).unwrap();
        let sample = sample(&listing, &Extractor::new(SHORT).unwrap(), || Ok(())).unwrap();
        let high = sample.iter().filter(|example| example.spectrum[1] > example.spectrum[0]).count();
        assert!(
            sample.len() == MAX_STRETCHES / 2 && high.abs_diff(sample.len() / 2) <= 1,
            "{high} of {}",
            sample.len()
        );
        assert!(listing.notes().any(|(path, notes)| path.ends_with("broken.wav") && notes[0].contains("left out")));
    }
}
