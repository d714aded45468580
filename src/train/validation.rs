//! Recordings with known answers, made from the examples that were set aside.

use rand::prelude::*;

use super::corpus::Example;
use super::scenes::Pool;
use crate::events::Event;
use crate::features::level;
use crate::matrix::{Matrix, Rows};
use crate::model::Settings;

/// Frames in a mixed scene.
const SCENE: usize = 1024;

/// Each clip is heard in about this many different mixtures.
const HEARINGS: usize = 5;

/// Past this many frames of each kind, more would cost time and settle nothing further.
const MAX_FRAMES: usize = 48 * SCENE;

pub struct ValidationScene {
    pub power: Matrix,
    pub truth: Vec<Event>,
}

/// Recordings stand as they are, and clips are mixed into scenes.
pub fn scenes(examples: &[&Example], hiss: &Matrix, settings: &Settings, rng: &mut impl Rng) -> Vec<ValidationScene> {
    let event = |class: usize, frames: std::ops::Range<usize>| {
        Event::new(
            settings.features.boundary(frames.start),
            settings.features.boundary(frames.end),
            &settings.classes[class].name,
        )
    };
    let (clips, mut recordings): (Vec<&Example>, Vec<&Example>) = examples.iter().partition(|example| example.isolated);
    let (mut scenes, mut frames) = (Vec::new(), 0);
    recordings.shuffle(rng);
    for example in recordings {
        if frames < MAX_FRAMES {
            frames += example.power.nrows();
            scenes.push(ValidationScene {
                power: example.power.clone(),
                truth: example.spans.iter().map(|span| event(span.class, span.frames.clone())).collect(),
            });
        }
    }
    let (pool, mut turn) = (Pool::new(&clips, &[], hiss, settings), 0);
    let wanted = if clips.is_empty() { 0 } else { (HEARINGS * clips.len()).max(100) };
    while turn < wanted && scenes.len() * SCENE < MAX_FRAMES {
        let scene = pool.scene(SCENE, &mut turn, rng);
        let events = |class: usize| {
            level::runs(scene.sounding.column_cells(class), 0).into_iter().map(move |run| event(class, run))
        };
        scenes.push(ValidationScene {
            truth: (0..settings.classes.len()).flat_map(events).collect(),
            power: scene.power,
        });
    }
    scenes
}
