//! Recordings with known answers, made from the takes that were set aside.

use rand::prelude::*;

use super::corpus::Take;
use super::scenes::Pool;
use crate::events::Event;
use crate::features::level;
use crate::grid::Grid;
use crate::model::Settings;

/// Frames in a mixed scene.
const SCENE: usize = 1024;

/// Each clip is heard in about this many different mixtures.
const HEARINGS: usize = 5;

/// Past this many frames of each kind, more would cost time and settle nothing further.
const MAX_FRAMES: usize = 48 * SCENE;

pub struct Trial {
    pub power: Grid,
    pub truth: Vec<Event>,
}

/// Recordings stand as they are, and clips are mixed into scenes.
pub fn trials(takes: &[&Take], hiss: &Grid, settings: &Settings, rng: &mut impl Rng) -> Vec<Trial> {
    let event = |class: usize, frames: std::ops::Range<usize>| {
        Event::new(
            settings.features.boundary(frames.start),
            settings.features.boundary(frames.end),
            &settings.classes[class].name,
        )
    };
    let (clips, mut recordings): (Vec<&Take>, Vec<&Take>) = takes.iter().partition(|take| take.isolated);
    let (mut trials, mut frames) = (Vec::new(), 0);
    recordings.shuffle(rng);
    for take in recordings {
        if frames < MAX_FRAMES {
            frames += take.power.len();
            trials.push(Trial {
                power: take.power.clone(),
                truth: take.spans.iter().map(|span| event(span.class, span.frames.clone())).collect(),
            });
        }
    }
    let (pool, mut turn) = (Pool::new(&clips, &[], hiss, settings), 0);
    let wanted = if clips.is_empty() { 0 } else { (HEARINGS * clips.len()).max(100) };
    while turn < wanted && trials.len() * SCENE < MAX_FRAMES {
        let scene = pool.scene(SCENE, &mut turn, rng);
        let events =
            |class: usize| level::runs(scene.sounding.column(class), 0).into_iter().map(move |run| event(class, run));
        trials.push(Trial { truth: (0..settings.classes.len()).flat_map(events).collect(), power: scene.power });
    }
    trials
}
