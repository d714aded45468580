//! Scoring detected events against the truth. Segment and event measures are those of sed_eval.

mod alarms;
mod curves;
mod matching;
mod segments;
mod stems;

use std::collections::{BTreeMap, HashMap};

pub use alarms::{AlarmErrors, alarm_errors};
pub use curves::{Curves, Estimate, Point, curves_from_truth, curves_from_verdicts, threshold_for};
use serde::Serialize;
use serde_json::{Map, Value, json};
pub use stems::si_sdr;

use crate::error::{Error, Result};
use crate::events::{Event, Names, Table, UNNAMED, check_spelling, is_reviewed_mark};

/// The length of a segment, in seconds.
const SEGMENT: f64 = 1.0;

/// The length of the steps in which sources are counted, in seconds.
const COUNT_STEP: f64 = 0.1;

type Measure = fn(&Tally) -> Option<f64>;
pub(crate) const MEASURES: [(&str, Measure); 4] =
    [("f1", Tally::f1), ("error_rate", Tally::error_rate), ("precision", Tally::precision), ("recall", Tally::recall)];

/// Counts of segments or of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// In the truth.
    pub truth: u64,
    /// Detected.
    pub found: u64,
    /// In both.
    pub hits: u64,
    /// Detected at the right time, under the wrong class.
    pub substitutions: u64,
}

impl Tally {
    /// The share of what was detected that is true. Like the other measures, it is absent where it would be 0 / 0.
    pub fn precision(&self) -> Option<f64> {
        ratio(self.hits, self.found)
    }

    /// The share of the truth that was detected.
    pub fn recall(&self) -> Option<f64> {
        ratio(self.hits, self.truth)
    }

    /// The harmonic mean of precision and recall.
    pub fn f1(&self) -> Option<f64> {
        ratio(2 * self.hits, self.truth + self.found)
    }

    /// Substitutions, deletions and insertions, over the truth.
    pub fn error_rate(&self) -> Option<f64> {
        ratio(self.truth + self.found - 2 * self.hits - self.substitutions, self.truth)
    }
}

/// A tally over all classes, and one for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tallies {
    /// Micro-averaged.
    pub overall: Tally,
    /// By class name.
    pub classes: BTreeMap<String, Tally>,
}

impl Tallies {
    fn add(&mut self, label: &str, truth: u64, found: u64, hits: u64) {
        for tally in [&mut self.overall, self.classes.entry(label.to_owned()).or_default()] {
            tally.truth += truth;
            tally.found += found;
            tally.hits += hits;
        }
    }
}

/// The paper's two measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counting {
    /// Time steps in which either side has a source.
    pub steps: u64,
    /// Those with the right number of sources.
    pub right_counts: u64,
    /// Those with exactly the right classes.
    pub right_sets: u64,
}

impl Counting {
    /// Adds `steps` in which `truth` classes sound, `found` are detected, and `hits` of them agree.
    pub fn add(&mut self, steps: u64, truth: usize, found: usize, hits: usize) {
        self.steps += if truth + found > 0 { steps } else { 0 };
        self.right_counts += if truth > 0 && truth == found { steps } else { 0 };
        self.right_sets += if truth > 0 && truth == found && truth == hits { steps } else { 0 };
    }

    /// How often the number of sources is right.
    pub fn right_count(&self) -> Option<f64> {
        ratio(self.right_counts, self.steps)
    }

    /// How often the classes are right, given that their number is.
    pub fn right_classes(&self) -> Option<f64> {
        ratio(self.right_sets, self.right_counts)
    }
}

/// Every measure, summed over recordings.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Scores {
    /// By segments of one second.
    pub segments: Tallies,
    /// By events, whose onsets must agree within 0.2 s, and offsets within that or half the true length.
    pub events: Tallies,
    /// By steps of 0.1 s.
    pub counting: Counting,
    /// Recordings that both tables name.
    pub shared_recordings: usize,
}

impl Scores {
    /// Every count and measure, overall and by class.
    pub fn to_json(&self) -> Value {
        json!({
            "right_count": self.counting.right_count(),
            "right_classes": self.counting.right_classes(),
            "segments": tallies_json(&self.segments),
            "events": tallies_json(&self.events),
        })
    }

    /// Adds one recording.
    pub fn add(&mut self, truth: &[Event], found: &[Event]) {
        segments::tally(truth, found, &mut self.segments);
        segments::count(truth, found, &mut self.counting);
        matching::tally(truth, found, &mut self.events);
    }
}

/// Scores two tables. A recording that only one of them names has no events in the other.
pub fn evaluate(truth: &Table, found: &Table) -> Result<Scores> {
    let (mut scores, pairs) = (Scores::default(), pairs(truth, found)?);
    pairs.iter().for_each(|(_, [truth, found])| scores.add(truth, found));
    scores.shared_recordings = truth.len() + found.len() - pairs.len();
    Ok(scores)
}

/// Leaves out what lies past a mark that says how far a recording was labelled. Gives each one's name and time.
pub(crate) fn cut_at_marks(truth: &mut Table, found: &mut Table) -> Result<Vec<(String, f64)>> {
    let mut marks = Vec::new();
    for (name, events) in truth {
        let mark =
            events.extract_if(.., |event| is_reviewed_mark(&event.label)).map(|mark| mark.offset).reduce(f64::max);
        events.retain(|event| mark.is_none_or(|mark| event.onset < mark));
        marks.extend(mark.map(|mark| (name.clone(), mark)));
    }
    let listed: Vec<String> = found.keys().filter(|_| !marks.is_empty()).cloned().collect();
    let names = Names::new(listed.iter().map(String::as_str));
    for (name, mark) in &marks {
        let events = names.find(name)?.and_then(|at| found.get_mut(names.name(at)));
        events.into_iter().for_each(|events| events.retain(|event| event.onset < *mark));
    }
    Ok(marks)
}

/// As [`evaluate`], for tables as people write them: without unlabelled events, and only as far as the truth was reviewed.
pub fn evaluate_labelled(mut truth: Table, mut found: Table) -> Result<Scores> {
    if truth.values().flatten().any(|event| event.review.is_some()) {
        return Err(Error::Invalid(
            "verdicts say nothing of the rest of a recording, so they cannot stand for its truth".into(),
        ));
    }
    truth.values_mut().chain(found.values_mut()).for_each(|events| events.retain(|event| event.label != UNNAMED));
    check_spelling(truth.values().chain(found.values()).flatten().map(|event| &event.label)).map_err(Error::Invalid)?;
    cut_at_marks(&mut truth, &mut found)?;
    evaluate(&truth, &found)
}

fn tallies_json(tallies: &Tallies) -> Value {
    let measures = |tally: &Tally| {
        let mut value = json!(tally);
        MEASURES.iter().for_each(|(name, measure)| value[name] = json!(measure(tally)));
        value
    };
    let mut value = measures(&tallies.overall);
    value["classes"] =
        tallies.classes.iter().map(|(name, tally)| (name.clone(), measures(tally))).collect::<Map<_, _>>().into();
    value
}

/// The word error rate: substitutions, deletions and insertions in each recording's sequence of labels, over the true
/// words. Its time grows with the square of the words in one recording.
pub fn word_error_rate(truth: &Table, found: &Table) -> Result<Option<f64>> {
    let errors = pairs(truth, found)?.into_iter().map(|(_, lists)| {
        let [truth, found] =
            lists.map(|events| in_order(events).into_iter().map(|event| &event.label).collect::<Vec<_>>());
        strsim::generic_levenshtein(&truth, &found) as u64
    });
    Ok(ratio(errors.sum(), truth.values().map(|events| events.len() as u64).sum()))
}

fn in_order(events: &[Event]) -> Vec<&Event> {
    let mut events: Vec<&Event> = events.iter().collect();
    events.sort_by(|a, b| a.onset.total_cmp(&b.onset));
    events
}

/// A recording's name, and its true and its detected events.
type Pair<'a> = (&'a str, [&'a [Event]; 2]);

fn pairs<'a>(truth: &'a Table, found: &'a Table) -> Result<Vec<Pair<'a>>> {
    let mut left = [truth, found].map(|table| table.keys().map(String::as_str).collect::<Vec<_>>());
    let mut partners = HashMap::new();
    // Names that are each other's best match pair off. That can settle others, as `day/a.wav` does for `a.wav`.
    loop {
        let [ours, theirs] = left.each_ref().map(|names| Names::new(names.iter().copied()));
        let (before, mut doubt, mut taken) = (partners.len(), None, vec![false; left[1].len()]);
        for (position, &name) in left[0].iter().enumerate() {
            let both_ways = |index: usize| Ok((ours.find(theirs.name(index))? == Some(position)).then_some(index));
            match theirs.find(name).and_then(|index| index.map_or(Ok(None), both_ways)) {
                Ok(Some(index)) => {
                    partners.insert(name, theirs.name(index));
                    taken[index] = true;
                }
                Ok(None) => {}
                Err(error) => doubt = doubt.or(Some(error)),
            }
        }
        let mut taken = taken.into_iter();
        left[0].retain(|name| !partners.contains_key(name));
        left[1].retain(|_| taken.next() == Some(false));
        match doubt {
            Some(error) if partners.len() == before => return Err(error),
            Some(_) => {}
            None => break,
        }
    }
    let partner = |name: &str| partners.get(name).map_or(&[][..], |&other| &found[other]);
    let paired = truth.iter().map(|(name, events)| (name.as_str(), [events, partner(name)]));
    Ok(paired.chain(left[1].iter().map(|&name| (name, [&[][..], &found[name]]))).collect())
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
