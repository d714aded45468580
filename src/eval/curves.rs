//! Precision and recall against confidence, from the truth or from verdicts.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::pairs;
use crate::error::{Error, Result};
use crate::events::{Event, Table, Verdict, stratum};

/// Labels' edges are uncertain by about this many seconds.
const COLLAR: f64 = 0.1;

/// The normal deviate of a 95% interval.
const Z: f64 = 1.96;

/// A share, and its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The share.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

/// How a class fares when only its events of at least some confidence are kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    /// That confidence.
    pub threshold: f32,
    /// The kept events that are known to be right or wrong.
    pub judged: usize,
    /// The share of kept events that are right.
    pub precision: Estimate,
    /// The share of true events that are found, if there are any.
    pub recall: Option<Estimate>,
    /// The kept events that are wrong, scaled up from a sample to the whole results.
    pub false_events: f64,
}

/// For each class, a point at each confidence that its events have, from the lowest up.
pub type Curves = BTreeMap<String, Vec<Point>>;

/// The point with the most recall among those of at least some precision.
pub fn threshold_for(curve: &[Point], precision: f64) -> Option<&Point> {
    curve.iter().find(|point| point.precision.value >= precision - 1e-9)
}

/// An event, and the number of events that it stands for.
#[derive(Clone, Copy, Debug)]
struct Case {
    confidence: f32,
    weight: f64,
    right: bool,
}

/// A class's detected events, and its true ones, each with the confidence at which it is found.
#[derive(Default)]
struct Cases {
    detected: Vec<Case>,
    real: Vec<Case>,
}

const MISSED: f32 = f32::NEG_INFINITY;

/// A detected event is right if true events of its class cover half of it, or it covers half of one. A true event is
/// found if a right one overlaps it.
pub fn curves_from_truth(truth: &Table, found: &Table) -> Result<Curves> {
    let mut all: BTreeMap<&str, Cases> = BTreeMap::new();
    for (name, lists) in pairs(truth, found)? {
        let mut by_class: BTreeMap<&str, [Vec<&Event>; 2]> = BTreeMap::new();
        for (side, events) in lists.into_iter().enumerate() {
            events.iter().for_each(|event| by_class.entry(&event.label).or_default()[side].push(event));
        }
        for (label, [truth, found]) in by_class {
            let (cases, truth) = (all.entry(label).or_default(), Stretches::new(truth));
            let mut best = vec![MISSED; truth.events.len()];
            for event in found {
                let confidence = event.confidence.ok_or_else(|| no_confidence(name, event))?;
                let near: Vec<usize> = truth.near(event).collect();
                let right = matches(event, near.iter().map(|&at| truth.events[at]));
                near.iter().filter(|_| right).for_each(|&at| best[at] = best[at].max(confidence));
                cases.detected.push(Case { confidence, weight: 1.0, right });
            }
            cases.real.extend(best.into_iter().map(|confidence| Case { confidence, weight: 1.0, right: true }));
        }
    }
    Ok(curves(all))
}

/// Whether a detected event is right, given the true ones of its class, in order of onset.
fn matches<'a>(event: &Event, truth: impl Iterator<Item = &'a Event>) -> bool {
    let (mut covered, mut from) = (0.0, event.onset);
    for real in truth {
        let inside = event.offset.min(real.offset) - event.onset.max(real.onset);
        if inside >= (real.offset - real.onset) / 2.0 {
            return true;
        }
        let to = event.offset.min(real.offset + COLLAR);
        covered += (to - from.max(real.onset - COLLAR)).max(0.0);
        from = from.max(to);
    }
    covered > 0.0 && covered >= (event.offset - event.onset) / 2.0
}

/// Events in order of onset, in which to look up those near another.
struct Stretches<'a> {
    events: Vec<&'a Event>,
    /// The latest offset so far.
    reach: Vec<f64>,
}

impl<'a> Stretches<'a> {
    fn new(mut events: Vec<&'a Event>) -> Self {
        events.sort_by(|a, b| a.onset.total_cmp(&b.onset));
        let latest = |reach: &mut f64, event: &&Event| {
            *reach = reach.max(event.offset);
            Some(*reach)
        };
        Self { reach: events.iter().scan(0.0, latest).collect(), events }
    }

    fn near(&self, event: &Event) -> impl Iterator<Item = usize> {
        let (from, to) = (event.onset - COLLAR, event.offset + COLLAR);
        let later = self.reach.partition_point(|&reach| reach <= from)..self.events.len();
        later.take_while(move |&at| self.events[at].onset < to).filter(move |&at| self.events[at].offset > from)
    }
}

fn no_confidence(name: &str, event: &Event) -> Error {
    Error::Invalid(format!("thresholds need confidences, and the event at {} s in {name:?} has none", event.onset))
}

/// From verdicts on some events, for all the results that they are from.
///
/// In each class and tenth of confidence, the judged events stand for all: as many as `found` has, or else as the
/// verdict table says. A right event with no confidence was missed. Recall counts only the true events that the
/// verdicts tell of.
pub fn curves_from_verdicts(verdicts: &Table, found: Option<&Table>) -> Result<Curves> {
    let (mut judged, mut all) = (Vec::new(), BTreeMap::<&str, Cases>::new());
    let mut sizes: HashMap<(&str, usize), f64> = HashMap::new();
    for event in found.into_iter().flat_map(Table::values).flatten() {
        *sizes.entry((&event.label, stratum(event.confidence))).or_default() += 1.0;
    }
    let (no_results, mut strangers) = (Table::new(), 0);
    for (name, [rows, results]) in pairs(verdicts, found.unwrap_or(&no_results))? {
        let results: HashMap<_, _> = results.iter().map(|event| (event.key(), event.confidence)).collect();
        let right = Stretches::new(rows.iter().filter(|event| event.verdict() == Some(&Verdict::Right)).collect());
        for (event, review) in rows.iter().filter_map(|event| Some((event, event.review.as_deref()?))) {
            let (label, verdict, result) = (event.label.as_str(), &review.verdict, results.get(&event.key()));
            let Some(confidence) = result.copied().flatten().or(event.confidence) else {
                if *verdict == Verdict::Wrong {
                    return Err(no_confidence(name, event));
                }
                let missed = Case { confidence: MISSED, weight: 1.0, right: true };
                verdict.class(label).into_iter().for_each(|class| all.entry(class).or_default().real.push(missed));
                continue;
            };
            if *verdict == Verdict::Right || verdict.rejects() {
                strangers += usize::from(found.is_some() && result.is_none());
                let group = (label, stratum(Some(confidence)));
                if let Some(size) = review.stratum_size.filter(|_| found.is_none()) {
                    sizes.entry(group).and_modify(|known| *known = known.max(size)).or_insert(size);
                }
                let is_found = |class: &&str| right.near(event).any(|at| right.events[at].label == *class);
                let other = verdict.class(label).filter(|class| verdict.rejects() && !is_found(class));
                let case = Case { confidence, weight: review.weight.unwrap_or(1.0), right: !verdict.rejects() };
                judged.push((group, case, other));
            }
        }
    }
    if 2 * strangers > judged.len() {
        let problem = format!("{strangers} of the {} verdicts are on events that the results lack", judged.len());
        return Err(Error::Invalid(format!("{problem}: give the results that were reviewed")));
    }
    let mut sums: HashMap<(&str, usize), (f64, f64)> = HashMap::new();
    for (group, case, _) in &judged {
        let (weight, count) = sums.entry(*group).or_default();
        (*weight, *count) = (*weight + case.weight, *count + 1.0);
    }
    // A tenth with no verdict is counted with the next one down that has some, which is no more likely to be right.
    let mut totals: HashMap<(&str, usize), f64> = HashMap::new();
    for (&(label, own), size) in &sizes {
        let below = (0..=own).rev().find(|&tenth| sums.contains_key(&(label, tenth)));
        below.into_iter().for_each(|tenth| *totals.entry((label, tenth)).or_default() += size);
    }
    for (group, mut case, other) in judged {
        let (weight, count) = sums[&group];
        case.weight *= totals.get(&group).map_or(1.0, |total| total.max(count) / weight);
        let cases = all.entry(group.0).or_default();
        cases.detected.push(case);
        cases.real.extend(case.right.then_some(case));
        let missed = Case { confidence: MISSED, right: true, ..case };
        other.into_iter().for_each(|class| all.entry(class).or_default().real.push(missed));
    }
    Ok(curves(all))
}

fn curves(all: BTreeMap<&str, Cases>) -> Curves {
    all.into_iter().map(|(label, cases)| (label.to_owned(), curve(cases))).collect()
}

fn curve(Cases { mut detected, mut real }: Cases) -> Vec<Point> {
    [&mut detected, &mut real]
        .into_iter()
        .for_each(|cases| cases.sort_by(|a, b| b.confidence.total_cmp(&a.confidence)));
    let (mut kept, mut truth, mut points) = (Sums::default(), Sums::default(), Vec::new());
    real.iter().for_each(|case| truth.add(Case { right: false, ..*case }));
    let mut real = real.iter().peekable();
    for equals in detected.chunk_by(|a, b| a.confidence == b.confidence) {
        let threshold = equals[0].confidence;
        equals.iter().for_each(|&case| kept.add(case));
        while let Some(case) = real.next_if(|case| case.confidence >= threshold) {
            truth.right += case.weight;
        }
        let (recall, false_events) = ((truth.cases > 0).then(|| truth.share()), kept.weight - kept.right);
        points.push(Point { threshold, judged: kept.cases, precision: kept.share(), recall, false_events });
    }
    points.reverse();
    points
}

#[derive(Default)]
struct Sums {
    cases: usize,
    weight: f64,
    squares: f64,
    right: f64,
}

impl Sums {
    fn add(&mut self, Case { weight, right, .. }: Case) {
        self.cases += 1;
        self.weight += weight;
        self.squares += weight * weight;
        self.right += if right { weight } else { 0.0 };
    }

    /// With Wilson's interval, at Kish's effective sample size.
    fn share(&self) -> Estimate {
        let (value, spread) = ((self.right / self.weight).min(1.0), Z * Z * self.squares / self.weight.powi(2));
        let (centre, half) = (value + spread / 2.0, (spread * (value * (1.0 - value) + spread / 4.0)).sqrt());
        Estimate {
            value,
            low: ((centre - half) / (1.0 + spread)).max(0.0),
            high: ((centre + half) / (1.0 + spread)).min(1.0),
        }
    }
}
