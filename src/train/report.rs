//! What the user is told about each class.

use std::collections::{HashMap, HashSet};

use super::example::Example;
use super::validation::ValidationScene;
use crate::eval::{Scores, Tally};
use crate::events::Event;
use crate::model::Settings;

/// With fewer recordings, a model has heard too few individuals and places to be trusted on new ones.
const ENOUGH_RECORDINGS: usize = 8;

/// A class with a lower held-out F1 is wrong about as often as right.
const GOOD_F1: f64 = 0.6;

/// One class's material and held-out result.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassReport {
    /// Its name.
    pub name: String,
    /// The separate recordings that hold it.
    pub recordings: usize,
    /// How long it sounds in them.
    pub seconds: f64,
    /// Its one-second segments in the material that was set aside, if any of it was.
    pub held_out: Option<Tally>,
    /// Its false events an hour, in the recordings and other sounds that were set aside.
    pub false_per_hour: Option<f64>,
}

/// How a model did on the validation scenes.
pub struct HeldOut {
    scores: Scores,
    false_per_hour: HashMap<String, f64>,
}

impl HeldOut {
    /// An event is false if it touches no true one of its class.
    pub fn new(scenes: &[ValidationScene], found: &[Vec<Event>], settings: &Settings) -> Self {
        let mut scores = Scores::default();
        scenes.iter().zip(found).for_each(|(scene, found)| scores.add(&scene.truth, found));
        let (sparse, mut false_per_hour) = (scenes.iter().zip(found).filter(|(scene, _)| scene.sparse), HashMap::new());
        let hours =
            sparse.clone().map(|(scene, _)| settings.features.boundary(scene.power.nrows())).sum::<f64>() / 3600.0;
        for (scene, event) in sparse.flat_map(|(scene, events)| events.iter().map(move |event| (scene, event))) {
            let touches =
                |truth: &Event| truth.label == event.label && truth.onset < event.offset && event.onset < truth.offset;
            *false_per_hour.entry(event.label.clone()).or_default() +=
                f64::from(!scene.truth.iter().any(touches)) / hours;
        }
        Self { scores, false_per_hour }
    }
}

impl ClassReport {
    /// Whether its recordings are few, or its held-out result poor.
    pub fn needs_more(&self) -> bool {
        self.recordings < ENOUGH_RECORDINGS || self.held_out.and_then(|tally| tally.f1()).is_some_and(|f1| f1 < GOOD_F1)
    }
}

pub fn report(settings: &Settings, examples: &[Example], held_out: Option<&HeldOut>) -> Vec<ClassReport> {
    let (mut origins, mut frames) = (vec![HashSet::new(); settings.classes.len()], vec![0; settings.classes.len()]);
    for (example, span) in examples.iter().flat_map(|example| example.spans.iter().map(move |span| (example, span))) {
        origins[span.class].insert(example.origin);
        frames[span.class] += span.frames.len();
    }
    let class = |(index, class): (usize, &crate::model::Class)| ClassReport {
        name: class.name.clone(),
        recordings: origins[index].len(),
        seconds: frames[index] as f64 * settings.features.step(),
        false_per_hour: held_out.map(|all| all.false_per_hour.get(&class.name).copied().unwrap_or(0.0)),
        held_out: held_out
            .and_then(|all| all.scores.segments.classes.get(&class.name))
            .copied()
            .filter(|tally| tally.truth > 0),
    };
    settings.classes.iter().enumerate().map(class).collect()
}
