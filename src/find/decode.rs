//! From the scores of a piece's candidates to events.

use crate::events::Event;
use crate::model::sigmoid;
use crate::pipeline::Decoder;

/// The share of its bout's score that a candidate gains, and of a rival's lead that it loses.
const BOUT_WEIGHT: f32 = 0.25;
const RIVAL_WEIGHT: f32 = 0.2;

/// Confidence is a half at this score, and its log-odds rise with this slope.
const EVEN_SCORE: f32 = 0.68;
const SLOPE: f32 = 5.0;

/// A place that may hold a class.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// Its middle and its class's usual length, in seconds.
    pub time: f64,
    pub seconds: f64,
    /// 0 for an ordinary candidate, and 1 for an ordinary example.
    pub score: f32,
}

/// Those within some seconds of a time, of candidates that are in order.
fn near(all: &[Candidate], time: f64, reach: f64) -> &[Candidate] {
    &all[all.partition_point(|one| one.time < time - reach)..all.partition_point(|one| one.time <= time + reach)]
}

/// Calls come in bouts, so a candidate gains from the best two others within `reach` seconds.
pub fn with_bouts(all: &[Candidate], reach: f64) -> Vec<Candidate> {
    let supported = |own: &Candidate| {
        let others =
            near(all, own.time, reach).iter().filter(|other| (other.time - own.time).abs() > 0.7 * own.seconds);
        let (best, second) = others
            .fold((0f32, 0f32), |(best, second), other| (best.max(other.score), second.max(best.min(other.score))));
        Candidate { score: own.score + BOUT_WEIGHT * best.midpoint(second).min(2.0 * own.score.max(0.0)), ..*own }
    };
    all.iter().map(supported).collect()
}

/// The confidence of one of the candidates of all classes. It loses where another class explains the place better.
pub fn confidence(own: &Candidate, classes: &[Vec<Candidate>]) -> f32 {
    let rivals = classes
        .iter()
        .flat_map(|all| near(all, own.time, 0.35 * (own.seconds + all.first().map_or(0.0, |one| one.seconds))));
    let lead = rivals.fold(0f32, |lead, rival| lead.max(rival.score - own.score));
    sigmoid(SLOPE * (own.score - RIVAL_WEIGHT * lead - EVEN_SCORE))
}

/// Joins the candidates of a recording's pieces. Both pieces give one that lies near a cut, and the surer is kept.
#[derive(Debug, Default)]
pub struct Joiner {
    closed: Vec<Event>,
    latest: Vec<Event>,
}

impl Decoder for Joiner {
    type Input = Vec<Event>;

    fn push(&mut self, events: &Vec<Event>) {
        let mut earlier = std::mem::take(&mut self.latest);
        let end = earlier.iter().fold(0.0, |end, event| event.offset.max(end));
        for event in events {
            let is_twin = |old: &Event| {
                old.label == event.label
                    && 2.0 * (old.offset.min(event.offset) - old.onset.max(event.onset))
                        > (old.offset - old.onset).min(event.offset - event.onset)
            };
            match (event.onset < end).then(|| earlier.iter().rposition(is_twin)).flatten() {
                Some(twin) if earlier[twin].confidence >= event.confidence => {}
                Some(twin) => earlier[twin] = event.clone(),
                None => self.latest.push(event.clone()),
            }
        }
        self.closed.extend(earlier);
    }

    fn take_closed(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.closed)
    }

    fn finish(&mut self, duration: f64) -> Vec<Event> {
        let all = self.take_closed().into_iter().chain(std::mem::take(&mut self.latest));
        all.map(|event| Event { offset: event.offset.min((duration * 1e5).round() / 1e5), ..event })
            .filter(|event| event.onset < event.offset)
            .collect()
    }
}
