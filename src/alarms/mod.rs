//! Detecting alarms whatever else is going on, with the two systems of Ellis and Barker's "Machine recognition of
//! sounds in mixtures": a sinusoid model, and a network on global features.

mod classifier;
#[doc(hidden)]
pub mod examples;
mod groups;
mod terms;
mod tracks;

use std::sync::Arc;

use terms::HUM;
use tracks::{TRACKING, Track};

use crate::audio;
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::features::{CORE, Extractor, Features, MARGIN, level};
use crate::matrix::{Matrix, Rows};
use crate::model::{Class, Confidence, Model, Rule, sigmoid};
use crate::pipeline::tones::Tone;
use crate::pipeline::{
    Detail, FrameScores, Inferred, Kind, Legend, Mark, Options, Piece, Plan, Recogniser, Stages, ThresholdDecoder,
};
use crate::sounds::Sounds;
use crate::sounds::normalise::Normalised;

/// The label of every event, and the class that a model must have.
const LABEL: &str = "alarm";

/// The frames of results where there is no model.
pub(crate) const WITHOUT_MODEL: Features = Features { frame: 1024, hop: 512, bands: 64, low_hz: 40.0, ..TRACKING };

/// Pauses of up to this many seconds do not end an alarm. A smoke alarm's three-pulse pattern rests for 1.5 s.
const PAUSE: f64 = 1.7;

/// The network alone places the ends of a beep less exactly, so a pause can seem this much longer to it.
const NET_SLACK: f64 = 0.4;

/// An alarm lasts at least this many seconds.
const SHORTEST: f64 = 0.7;

/// A track's evidence counts for this many seconds to each side when it is combined with the network's.
const SPREAD: f64 = 0.2;

/// The weights of the network's log-odds and of the sinusoids', and the bias, for each method. Combined, sure
/// sinusoids outweigh a network that has never heard their kind of alarm, and a network alone raises none.
const WEIGHTS: [[f32; 3]; 3] = [[0.0, 1.0, -0.5], [1.0, 0.0, -1.8], [0.3, 0.8, -0.5]];

/// Those biases suit a model with one level for each piece, which has heard few other sounds and is too sure. A model
/// with a local level has heard many, so its log-odds get this back.
const LOCAL_BIAS: f32 = 1.8;

/// Which system listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Tracks of spectral peaks, grouped and judged; it needs no model
    Sinusoids,
    /// A model from training, on an `alarm` and a `background` folder
    Net,
    /// Both, since they fail in different places
    Combined,
}

/// Finds smoke alarms, timers, phones and sirens.
pub type AlarmDetector = Recogniser<Alarms>;

impl AlarmDetector {
    /// Takes a model that has a class called `alarm`, unless the method is sinusoids. By default the method is the
    /// combination where there is a model. A `sensitivity` above 0.5 misses fewer alarms, and gives more false ones.
    pub fn new(model: Option<Model>, method: Option<Method>, sensitivity: f32, options: &Options) -> Result<Self> {
        within("the sensitivity", sensitivity, 0.01, 0.99)?;
        let method = method.unwrap_or(if model.is_some() { Method::Combined } else { Method::Sinusoids });
        let features = model.as_ref().map_or(WITHOUT_MODEL, |model| model.settings.features);
        let class = model.as_ref().and_then(|model| model.classes().position(|name| name.eq_ignore_ascii_case(LABEL)));
        let net = match (method, model.zip(class)) {
            (Method::Sinusoids, _) => None,
            (_, Some((mut model, class))) => {
                // The sinusoids keep other sounds out, and an alarm is wanted most where it is among them.
                model.settings.guide.iter_mut().for_each(|guide| guide.wariness = 0.0);
                Some((Sounds::new(model, options)?, class))
            }
            (_, None) => {
                return Err(Error::Invalid(
                    "this method needs a model that was trained on an `alarm` and a `background` folder".into(),
                ));
            }
        };
        let gap = features.frames_in(if method == Method::Net { PAUSE + NET_SLACK } else { PAUSE });
        let rule = Rule { threshold: 1.0 - sensitivity, gap, shortest: features.frames_in(SHORTEST), ..Rule::PLAIN };
        let (tracking, marked) = (Extractor::new(TRACKING)?, matches!(options.detail, Detail::Spectrogram { .. }));
        Self::with_stages(Alarms { net, method, features, tracking, rule, marked }, options)
    }
}

/// The stages of an [`AlarmDetector`].
pub struct Alarms {
    /// The network, and the position of its alarm class.
    net: Option<(Sounds, usize)>,
    method: Method,
    features: Features,
    tracking: Extractor,
    rule: Rule,
    marked: bool,
}

/// What is known of a piece before the network has run.
pub struct Tracked {
    net: Option<Normalised>,
    /// For each frame of the core: its power, and the best chance of any group of tracks.
    totals: Vec<f32>,
    chances: Vec<f32>,
    tones: Vec<Tone>,
    marks: Option<Matrix<Mark>>,
}

impl Alarms {
    fn margin(&self) -> usize {
        MARGIN.max(self.features.frames_in(2.0))
    }

    fn combine(&self, tracked: &Tracked, net: Option<(&Matrix, usize)>) -> Inferred<FrameScores> {
        let [of_net, of_tracks, bias] = WEIGHTS[self.method as usize];
        let wary =
            self.net.as_ref().is_some_and(|(net, _)| matches!(net.model.settings.level, level::Level::Local { .. }));
        let bias = if wary { bias + of_net * LOCAL_BIAS } else { bias };
        let reach = if self.method == Method::Combined { self.features.frames_in(SPREAD) } else { 0 };
        let log_odds = |chance: f32| ((chance + 0.005) / (1.005 - chance)).ln();
        let presence = Matrix::from_shape_fn((tracked.totals.len(), 1), |(frame, _)| {
            let near = tracked.chances[frame.saturating_sub(reach)..].iter().take(frame.min(reach) + reach + 1);
            let tracks = log_odds(near.fold(0f32, |best, &chance| best.max(chance)));
            let net = net.map_or(0.0, |(presence, class)| log_odds(presence[[frame, class]]));
            f32::from(tracked.totals[frame] > level::SILENCE) * sigmoid(of_net * net + of_tracks * tracks + bias)
        });
        let (totals, tones, marks) = (tracked.totals.clone(), tracked.tones.clone(), tracked.marks.clone());
        let scores = FrameScores { support: presence.clone(), presence: presence.clone(), totals, own: None, tones };
        Inferred { scores, probabilities: presence, marks }
    }
}

impl Stages for Alarms {
    type Features = Tracked;
    type Decoder = ThresholdDecoder;

    fn plan(&self) -> Plan {
        let (features, net) = (self.features, self.net.as_ref().map(|(net, _)| net.plan()));
        let history = features.frames_in(TRACKING.boundary(HUM.1) + 0.5).max(net.map_or(0, |net| net.history));
        let (margin, batch_size) = (self.margin(), net.map_or(1, |net| net.batch_size));
        Plan { features, core: CORE, margin, history, samples: true, batch_size }
    }

    fn legend(&self) -> Legend {
        Legend::new(Kind::Alarms, self.features, [LABEL.into()])
    }

    fn features(&self, piece: Piece) -> Result<Tracked> {
        let (features, core) = (&self.features, piece.core.clone());
        let analyse = |first: usize| {
            let samples =
                audio::resample(&piece.samples[first * features.hop..], features.sample_rate, TRACKING.sample_rate)?;
            Ok::<_, Error>((first, tracks::analyse(&self.tracking, &samples)))
        };
        // A live feed's longer past matters only to a tone that has lasted through the margin, and so may be a hum.
        let (mut first, mut analysis) = analyse(core.start.saturating_sub(self.margin()))?;
        let lasted =
            |track: &Track| track.start == 0 && features.frame_at(TRACKING.boundary(track.end())) >= self.margin();
        if first > 0 && analysis.tracks.iter().any(|track| lasted(track) && track.peaks[0].hz < HUM.0) {
            (first, analysis) = analyse(0)?;
        }
        let (mut chances, mut tones) = (vec![0f32; core.len()], Vec::new());
        let mut marks = self.marked.then(|| Matrix::<Mark>::default((core.len(), features.bands)));
        let groups = groups::groups(&analysis.tracks);
        let judged = groups.iter().zip(classifier::chances(&analysis, &groups));
        for (number, (group, chance)) in judged.enumerate().filter(|(_, (_, chance))| self.marked || *chance > 0.0) {
            let mark = Mark::new(number, (chance > self.rule.threshold).then_some(0));
            for (rank, track) in group.tracks.iter().enumerate() {
                for (frame, peak) in (track.start..).zip(&track.peaks) {
                    let [from, to] =
                        [frame, frame + 1].map(|frame| first + features.frame_at(TRACKING.boundary(frame)));
                    for row in (from.max(core.start)..to.max(from + 1).min(core.end)).map(|frame| frame - core.start) {
                        chances[row] = chances[row].max(if rank == 0 { chance } else { 0.0 });
                        let tone = Tone { frame: row, hz: peak.hz, weight: peak.power * chance };
                        tones.extend((chance > 0.02).then_some(tone));
                        if let Some(marks) = &mut marks {
                            let band = ((features.position(peak.hz) - 0.5) as usize).min(features.bands - 1);
                            marks[[row, band]] = marks[[row, band]].max(mark);
                        }
                    }
                }
            }
        }
        tones.sort_by_key(|tone| tone.frame);
        let totals = level::totals(&piece.power.copy_rows(core));
        let net = self.net.as_ref().map(|(net, _)| net.features(piece)).transpose()?;
        Ok(Tracked { net, totals, chances, tones, marks })
    }

    fn infer(&self, batch: &[&Tracked]) -> Result<Vec<Inferred<FrameScores>>> {
        let Some((net, class)) = &self.net else {
            return Ok(batch.iter().map(|piece| self.combine(piece, None)).collect());
        };
        let inferred = net.infer(&batch.iter().filter_map(|piece| piece.net.as_ref()).collect::<Vec<_>>())?;
        Ok(batch
            .iter()
            .zip(inferred)
            .map(|(piece, net)| self.combine(piece, Some((&net.probabilities, *class))))
            .collect())
    }

    fn decoder(&self) -> ThresholdDecoder {
        ThresholdDecoder::new(
            self.features,
            Arc::new([Class { name: LABEL.into(), rule: self.rule }]),
            Confidence::PLAIN,
        )
    }

    fn fingerprint(&self) -> String {
        let net = self.net.as_ref().map(|(net, _)| net.fingerprint());
        format!("{:?} {:?} {net:?} {}", self.method, self.rule, crc32fast::hash(classifier::FILE))
    }

    fn backend(&self) -> (Backend, Option<&str>) {
        self.net.as_ref().map_or_else(|| (Backend::cpu(), None), |(net, _)| net.backend())
    }
}
