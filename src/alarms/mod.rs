//! Detecting alarms whatever else is going on, with the two systems of Ellis and Barker's "Machine recognition of
//! sounds in mixtures": a sinusoid model, and a network on global features.

mod groups;
mod tracks;

use std::ops::ControlFlow;

use crate::audio::{self, Recording};
use crate::clock::Clock;
use crate::detect::detection::{self, Details};
use crate::detect::judge::Heard;
use crate::detect::live::{Ear, Window};
use crate::detect::pipeline::{self, Analysis, Plan};
use crate::detect::tones::Tone;
use crate::detect::tracker::{Frames, Tracker};
use crate::detect::{Detail, Detection, Detector, Listener, Recogniser};
use crate::engine::Backend;
use crate::error::{Error, Result, within};
use crate::features::{CORE, Extractor, Features, MARGIN, Piece, level};
use crate::grid::Grid;
use crate::model::{Class, Confidence, Rule, sigmoid};

/// The label of every event, and the class that a model must have.
pub const LABEL: &str = "alarm";

/// The frames that sinusoids are tracked in, and those of results where there is no model.
const TRACKING: Features =
    Features { sample_rate: 16_000, frame: 512, hop: 256, bands: 1, low_hz: 0.0, high_hz: 7600.0 };
const WITHOUT_MODEL: Features = Features { frame: 1024, hop: 512, bands: 64, low_hz: 40.0, ..TRACKING };

/// Pauses of up to this many seconds do not end an alarm. A smoke alarm's three-pulse pattern rests for 1.5 s.
const PAUSE: f64 = 1.7;

/// The network alone places the ends of a beep less exactly, so a pause can seem this much longer to it.
const NET_SLACK: f64 = 0.4;

/// An alarm lasts at least this many seconds.
const SHORTEST: f64 = 0.7;

/// A track's evidence counts for this many seconds to each side when it is combined with the network's.
const SPREAD: f64 = 0.4;

/// The weights of the network's log-odds and of the sinusoids', and the bias, for each method.
const WEIGHTS: [[f32; 3]; 3] = [[0.0, 1.0, -0.3], [1.0, 0.0, -1.8], [0.4, 0.7, -1.2]];

/// Which system listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// Tracks of spectral peaks, grouped and judged; it needs no model
    Sinusoids,
    /// A model from `overhear train`, on an `alarm` and a `background` folder
    Net,
    /// Both, since they fail in different places
    Combined,
}

/// How to listen.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The system. By default it is the combination where there is a model, and otherwise sinusoids.
    pub method: Option<Method>,
    /// From 0 to 1: higher misses fewer alarms, and gives more false ones.
    pub sensitivity: f32,
    /// The one channel to listen to, from 0, instead of the mean of all.
    pub channel: Option<usize>,
    /// Events of lower confidence are left out.
    pub min_confidence: f32,
    /// What to keep besides events. A spectrogram has two bytes for each band: the levels, and then 0 where there is
    /// no track, or 1 to 63 by its group, plus 64 if that was taken for an alarm.
    pub detail: Detail,
}

impl Default for Options {
    fn default() -> Self {
        Self { method: None, sensitivity: 0.5, channel: None, min_confidence: 0.0, detail: Detail::Events }
    }
}

/// An alarm detector.
pub struct Monitor {
    /// The network, and the position of its alarm class.
    net: Option<(Detector, usize)>,
    method: Method,
    extractor: Extractor,
    tracking: Extractor,
    class: [Class; 1],
    options: Options,
}

/// What is known of a piece before the network's filter has run.
pub(crate) struct Observed {
    net: Option<Heard>,
    /// For each frame of the core: its power, and the best chance of any group of tracks.
    totals: Vec<f32>,
    chances: Vec<f32>,
    tones: Vec<Tone>,
    picture: Option<Grid<u8>>,
}

impl Monitor {
    /// The frames and bands of its results, with a model of these features or with none.
    pub fn features(model: Option<Features>) -> Features {
        model.unwrap_or(WITHOUT_MODEL)
    }

    /// Takes a detector for a model that has a class called `alarm`, unless the method is sinusoids alone.
    pub fn new(net: Option<Detector>, options: Options) -> Result<Self> {
        within("the sensitivity", options.sensitivity, 0.01, 0.99)?;
        within("the least confidence", options.min_confidence, 0.0, 1.0)?;
        let method = options.method.unwrap_or(if net.is_some() { Method::Combined } else { Method::Sinusoids });
        let features = Self::features(net.as_ref().map(|net| net.model().settings.features));
        let with_class = |net: Detector| {
            let class = net.model().settings.classes.iter().position(|class| class.name.eq_ignore_ascii_case(LABEL));
            Some((net, class?))
        };
        let net = net.filter(|_| method != Method::Sinusoids).and_then(with_class);
        if net.is_none() && method != Method::Sinusoids {
            return Err(Error::Invalid(
                "this method needs a model that was trained on an `alarm` and a `background` folder".into(),
            ));
        }
        let rule = Rule {
            blur: 0,
            threshold: 1.0 - options.sensitivity,
            gap: features.frames_in(if method == Method::Net { PAUSE + NET_SLACK } else { PAUSE }),
            shortest: features.frames_in(SHORTEST),
        };
        let class = [Class { name: LABEL.into(), rule }];
        Ok(Self {
            net,
            method,
            extractor: Extractor::new(features)?,
            tracking: Extractor::new(TRACKING)?,
            class,
            options,
        })
    }

    /// Listens to mono samples, with full scale at 1.
    pub fn detect(&self, samples: &[f32], sample_rate: u32) -> Result<Detection> {
        pipeline::run_on_samples(self, samples, sample_rate)
    }

    /// Starts listening to a live feed of mono samples at some rate.
    pub fn listener(&self, sample_rate: u32) -> Result<Listener<'_>> {
        Listener::new(self, self.plan(), self.keeper().0, sample_rate, self.options.min_confidence)
    }

    fn observe(&self, window: &Window) -> Result<Observed> {
        let (features, core) = (self.extractor.features(), window.core.clone());
        let net = self.net.as_ref().map(|(net, _)| net.observe(window));
        let pictured = matches!(self.options.detail, Detail::Spectrogram { .. });
        let (mut chances, mut marks) =
            (vec![0f32; core.len()], Grid::filled(if pictured { core.len() } else { 0 }, features.bands, 0u8));
        let samples = audio::resample(window.samples, features.sample_rate, TRACKING.sample_rate)?;
        let ((tracks, totals), mut tones) = (tracks::find(&self.tracking, &samples), Vec::new());
        for (number, group) in
            groups::groups(&tracks, &totals).iter().enumerate().filter(|(_, group)| pictured || group.chance > 0.0)
        {
            let mark = 1 + (number % 63) as u8 + 64 * u8::from(group.chance > self.class[0].rule.threshold);
            for (rank, track) in group.tracks.iter().enumerate() {
                for (frame, peak) in (track.start..).zip(&track.peaks) {
                    let [from, to] = [frame, frame + 1].map(|frame| features.frame_at(TRACKING.boundary(frame)));
                    for row in
                        (from..to.max(from + 1)).filter(|frame| core.contains(frame)).map(|frame| frame - core.start)
                    {
                        chances[row] = chances[row].max(if rank == 0 { group.chance } else { 0.0 });
                        tones.extend((group.chance > 0.02).then_some(Tone {
                            frame: row,
                            hz: peak.hz,
                            weight: peak.power * group.chance,
                        }));
                        let band = ((features.position(peak.hz) - 0.5) as usize).min(features.bands - 1);
                        marks.rows_mut().nth(row).into_iter().for_each(|row| row[band] = row[band].max(mark));
                    }
                }
            }
        }
        tones.sort_by_key(|tone| tone.frame);
        let power = window.power.slice(core);
        let picture = pictured.then(|| detection::levels(&power).beside(&marks));
        Ok(Observed { net, totals: level::totals(&power), chances, tones, picture })
    }

    fn combine(&self, observed: &Observed, net: Option<(&Frames, usize)>) -> Frames {
        let [of_net, of_tracks, bias] = WEIGHTS[self.method as usize];
        let reach = if self.method == Method::Combined { self.extractor.features().frames_in(SPREAD) } else { 0 };
        let log_odds = |chance: f32| ((chance + 0.005) / (1.005 - chance)).ln();
        let presence = Grid::from_fn(observed.totals.len(), 1, |frame, _| {
            let tracks = observed.chances[frame.saturating_sub(reach)..]
                .iter()
                .take(frame.min(reach) + reach + 1)
                .fold(0f32, |best, &chance| best.max(chance));
            let net = net.map_or(0.0, |(frames, class)| log_odds(frames.presence[frame][class]));
            f32::from(observed.totals[frame] > level::SILENCE)
                * sigmoid(of_net * net + of_tracks * log_odds(tracks) + bias)
        });
        Frames { support: presence.clone(), presence, totals: observed.totals.clone(), tones: observed.tones.clone() }
    }
}

impl Analysis for Monitor {
    type Heard = Observed;
    type Judged = Frames;
    type Keeper<'a> = (Tracker<'a>, Details);

    fn plan(&self) -> Plan {
        let (features, streams) = (*self.extractor.features(), 6 * rayon::current_num_threads());
        let margin = MARGIN.max(features.frames_in(2.0));
        Plan {
            features,
            core: CORE,
            margin,
            channel: self.options.channel,
            streams: self.net.as_ref().map_or(streams, |(net, _)| net.plan().streams),
        }
    }

    fn hear(&self, Piece { number, samples, core, .. }: Piece, sample_rate: u32) -> Result<(usize, Observed)> {
        let features = self.extractor.features();
        let samples = audio::resample(&samples, sample_rate, features.sample_rate)?;
        let power = self.extractor.power(&samples, features.sample_rate)?;
        let core = core.start.min(power.len())..core.end.min(power.len());
        Ok((core.len(), self.observe(&Window { number, samples: &samples, power: &power, sample_rate, core })?))
    }

    fn judge(&self, observed: &[&Observed]) -> Result<Vec<Frames>> {
        let Some((net, class)) = &self.net else {
            return Ok(observed.iter().map(|observed| self.combine(observed, None)).collect());
        };
        let frames = net.judge(&observed.iter().filter_map(|observed| observed.net.as_ref()).collect::<Vec<_>>())?;
        Ok(observed
            .iter()
            .zip(&frames)
            .map(|(observed, frames)| self.combine(observed, Some((frames, *class))))
            .collect())
    }

    fn keeper(&self) -> Self::Keeper<'_> {
        (Tracker::new(*self.extractor.features(), &self.class, Confidence::PLAIN), Details::new(self.options.detail))
    }

    fn keep(&self, (tracker, details): &mut Self::Keeper<'_>, observed: &Observed, frames: Frames) {
        tracker.push(&frames);
        details.push_piece(&frames.presence, observed.picture.as_ref());
    }

    fn finish(&self, (mut tracker, details): Self::Keeper<'_>, duration: f64, start_time: Option<Clock>) -> Detection {
        details.into_detection(
            tracker.finish(duration),
            duration,
            start_time,
            self.options.channel,
            self.options.min_confidence,
        )
    }
}

impl Ear for Monitor {
    fn extractor(&self) -> &Extractor {
        &self.extractor
    }

    fn answer(&self, window: &Window) -> Result<Vec<Frames>> {
        self.judge(&[&self.observe(window)?])
    }
}

impl Recogniser for Monitor {
    fn detect_files(
        &self,
        recordings: &[Recording],
        progress: impl FnMut(f64),
        done: impl FnMut(&Recording, Result<Detection>) -> ControlFlow<()>,
    ) -> Result<()> {
        pipeline::run(self, recordings, progress, done)
    }

    fn fingerprint(&self) -> String {
        format!("{:?} {:?}", self.options, self.net.as_ref().map(|(net, _)| net.fingerprint()))
    }

    fn backend(&self) -> Backend {
        self.net.as_ref().map_or_else(Backend::cpu, |(net, _)| net.backend())
    }

    fn fell_back(&self) -> Option<&str> {
        self.net.as_ref()?.0.fell_back()
    }
}
