//! What the user is told about each class.

use std::collections::HashSet;

use super::corpus::Example;
use crate::eval::{Scores, Tally};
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
}

impl ClassReport {
    /// Whether its recordings are few, or its held-out result poor.
    pub fn needs_more(&self) -> bool {
        self.recordings < ENOUGH_RECORDINGS || self.held_out.and_then(|tally| tally.f1()).is_some_and(|f1| f1 < GOOD_F1)
    }
}

pub fn report(settings: &Settings, examples: &[Example], scores: Option<&Scores>) -> Vec<ClassReport> {
    let (mut origins, mut frames) = (vec![HashSet::new(); settings.classes.len()], vec![0; settings.classes.len()]);
    for (example, span) in examples.iter().flat_map(|example| example.spans.iter().map(move |span| (example, span))) {
        origins[span.class].insert(example.origin);
        frames[span.class] += span.frames.len();
    }
    let class = |(index, class): (usize, &crate::model::Class)| ClassReport {
        name: class.name.clone(),
        recordings: origins[index].len(),
        seconds: frames[index] as f64 * settings.features.step(),
        held_out: scores
            .and_then(|scores| scores.segments.classes.get(&class.name))
            .copied()
            .filter(|tally| tally.truth > 0),
    };
    settings.classes.iter().enumerate().map(class).collect()
}
