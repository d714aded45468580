//! From packets to samples that keep their times, whatever is missing between them.

use std::io;

use symphonia::core::packet::Packet;

use super::codec::Codec;
use super::packets::{Item, Items, Stream, Timing};
use super::{RATES, invalid, sanitise};

/// A first timestamp later than this many seconds is that of a capture from a broadcast, and not of a lost start.
const MAX_LOST_START: f64 = 30.0;

/// Silence is given this many samples at a time.
const SILENT_BLOCK: usize = 1 << 14;

/// What went wrong so far. Times are in seconds.
#[derive(Default)]
struct Damage {
    /// Where silence first stands in for audio, and how much does in all.
    silenced: Option<(f64, f64)>,
    /// Where audio of unknown length was first lost.
    unmeasured: Option<f64>,
    cut_short: bool,
    bad_samples: bool,
    /// Why the last packet that failed did.
    cause: Option<String>,
}

pub struct Decoder {
    items: Items,
    codec: Codec,
    timing: Option<Timing>,
    /// Where timestamp 0 of this stream falls in the recording, once its first packet is seen.
    origin: Option<f64>,
    /// The seconds of priming still to drop.
    priming: f64,
    /// The seconds accounted for, those still to be given included.
    position: f64,
    /// The seconds of silence to give before `decoded`.
    silence: f64,
    decoded: Vec<Vec<f32>>,
    /// Whether `decoded` is still to be given.
    waiting: bool,
    /// Those of the latest samples, and 0 before any.
    channels: usize,
    sample_rate: u32,
    damage: Damage,
}

impl Decoder {
    pub fn new(mut items: Items) -> io::Result<Self> {
        let Some(Item::Stream(stream)) = items.next().transpose()? else { return Err(invalid("no audio")) };
        let codec = codec(&stream)?;
        Ok(Self {
            items,
            sample_rate: checked(codec.sample_rate())?,
            codec,
            timing: stream.timing,
            origin: None,
            priming: 0.0,
            position: 0.0,
            silence: 0.0,
            decoded: Vec::new(),
            waiting: false,
            channels: 0,
            damage: Damage::default(),
        })
    }

    /// That of the latest samples.
    pub fn sample_rate(&self) -> u32 {
        self.sample_rate
    }

    /// Swaps each channel's next samples into `planes`, and returns false at the end.
    pub fn read(&mut self, planes: &mut Vec<Vec<f32>>) -> io::Result<bool> {
        while !self.waiting {
            match self.items.next().transpose()? {
                Some(Item::Packet(packet)) => self.decode(&packet)?,
                Some(Item::Stream(stream)) => {
                    (self.codec, self.timing, self.origin) = (codec(&stream)?, stream.timing, None)
                }
                Some(Item::Damage) if self.timing.is_some() => {}
                Some(Item::Damage) => _ = self.damage.unmeasured.get_or_insert(self.position),
                Some(Item::CutShort) => self.damage.cut_short = true,
                None => break,
            }
        }
        if self.channels == 0 {
            let failure = self.damage.cause.as_ref().map(|cause| format!("none of it can be decoded ({cause})"));
            return Err(invalid(failure.unwrap_or("no audio: it holds no samples".into())));
        }
        let rate = f64::from(self.sample_rate);
        let silent = ((self.silence * rate).round() as usize).min(SILENT_BLOCK);
        if silent > 0 {
            self.silence -= silent as f64 / rate;
            *planes = vec![vec![0.0; silent]; self.channels];
            return Ok(true);
        }
        std::mem::swap(planes, &mut self.decoded);
        Ok(std::mem::take(&mut self.waiting))
    }

    fn decode(&mut self, packet: &Packet) -> io::Result<()> {
        self.follow_timestamp(packet);
        match self.codec.decode(packet, &mut self.decoded) {
            Ok(sample_rate) => self.sample_rate = checked(sample_rate)?,
            Err(cause) => {
                let tick = self.timing.map_or(1.0 / f64::from(self.sample_rate), |timing| timing.tick);
                self.lose((packet.dur.get() as f64 * tick).min(1.0));
                self.damage.cause = Some(cause);
                return Ok(());
            }
        }
        let (rate, frames) = (f64::from(self.sample_rate), self.decoded.first().map_or(0, Vec::len));
        let dropped = ((self.priming * rate).round() as usize).min(frames);
        for plane in &mut self.decoded {
            plane.drain(..dropped);
            // This fold has no branch, so it runs on vectors.
            if self.codec.gave_floats() && plane.iter().fold(false, |bad, &sample| bad | (sanitise(sample) != sample)) {
                plane.iter_mut().for_each(|sample| *sample = sanitise(*sample));
                self.damage.bad_samples = true;
            }
        }
        self.priming -= dropped as f64 / rate;
        self.position += (frames - dropped) as f64 / rate;
        self.waiting = frames > dropped;
        if self.waiting {
            self.channels = self.decoded.len();
        }
        Ok(())
    }

    /// Makes up with silence for any audio that should have come before this packet.
    fn follow_timestamp(&mut self, packet: &Packet) {
        let Some(Timing { tick, start, jitter, max_gap }) = self.timing else { return };
        let time = packet.pts.saturating_add(packet.trim_start).get() as f64 * tick - start;
        let origin = self.origin.get_or_insert_with(|| {
            self.priming = if time < jitter { (-time).max(self.codec.priming()).min(1.0) } else { 0.0 };
            self.position - if time > MAX_LOST_START { time } else { 0.0 }
        });
        let gap = *origin + time - self.position;
        if !(-1.0..max_gap).contains(&gap) {
            *origin -= gap;
            if gap > 0.0 {
                self.damage.unmeasured.get_or_insert(self.position);
            }
        } else if gap > jitter {
            self.lose(gap);
        }
    }

    fn lose(&mut self, seconds: f64) {
        self.damage.silenced.get_or_insert((self.position, 0.0)).1 += seconds;
        self.silence += seconds;
        self.position += seconds;
    }

    /// What has been skipped or guessed so far. Times in the file are `expansion` times the true ones.
    pub fn notes(&self, expansion: f64) -> impl Iterator<Item = String> {
        let Damage { silenced, unmeasured, cut_short, bad_samples, .. } = self.damage;
        let time = |seconds: f64| format!("{:.2} s", seconds / expansion);
        [
            silenced.map(|(first, all)| {
                format!(
                    "{} of audio is damaged or missing, first at {}, and was taken as silence",
                    time(all),
                    time(first)
                )
            }),
            unmeasured.map(|first| format!("damage at {} was skipped, so times after it may be early", time(first))),
            cut_short.then(|| format!("it is cut short or damaged, and ends after {}", time(self.position))),
            bad_samples.then(|| "samples that are not finite numbers were taken as silence".into()),
        ]
        .into_iter()
        .flatten()
    }
}

fn codec(stream: &Stream) -> io::Result<Codec> {
    Codec::new(&stream.parameters)
        .map_err(|cause| invalid(format!("its codec cannot be read ({cause}): convert it to WAV or FLAC")))
}

pub fn checked(sample_rate: u32) -> io::Result<u32> {
    let problem = || format!("its sample rate, {sample_rate} Hz, is not from {} to {}", RATES.start(), RATES.end());
    if RATES.contains(&sample_rate) { Ok(sample_rate) } else { Err(invalid(problem())) }
}
