//! What recorders say of a recording in a WAV file's chunks.

use super::RATES;
use crate::clock::Clock;

/// The fields of a `wamd` chunk that are read.
const WAMD_TIMESTAMP: u16 = 0x05;
const WAMD_TIME_EXPANSION: u16 = 0x0f;

/// Where a `bext` chunk has its date, in 10 characters, and then its time, in 8 (EBU Tech 3285).
const BEXT_DATE: usize = 320;

#[derive(Default)]
pub struct Metadata {
    guano: Option<Clock>,
    wamd: Option<Clock>,
    comment: Option<Clock>,
    bext: Option<Clock>,
    time_expansion: Option<u32>,
    /// GUANO's `Samplerate`, which is that before any expansion.
    true_rate: Option<u32>,
    /// Whether an AudioMoth's comment says that it recorded only when triggered.
    pub triggered: bool,
}

impl Metadata {
    pub const CHUNKS: [&[u8; 4]; 4] = [b"guan", b"wamd", b"LIST", b"bext"];

    pub fn add(&mut self, name: &[u8; 4], body: &[u8]) {
        let text = String::from_utf8_lossy(body);
        match name {
            b"guan" => {
                let fields = || text.lines().filter_map(|line| line.split_once(':'));
                let field =
                    |key: &str| Some(fields().find(|field| field.0.trim() == key)?.1.trim_matches(|c| c <= ' '));
                let number = |key: &str| Some(field(key)?.parse::<f64>().ok()?.round() as u32);
                self.guano = field("Timestamp").and_then(Clock::from_stamp);
                self.time_expansion = number("TE").or(self.time_expansion);
                self.true_rate = number("Samplerate");
            }
            b"wamd" => self.add_wamd(body),
            b"LIST" if text.contains("AudioMoth") => {
                self.comment = Clock::from_audiomoth(&text);
                self.triggered = text.contains("threshold") || text.contains("trigger");
            }
            b"bext" => {
                let part = |from: usize, length: usize| str::from_utf8(body.get(from..from + length)?).ok();
                let stamp = part(BEXT_DATE, 10).zip(part(BEXT_DATE + 10, 8));
                self.bext = stamp.and_then(|(date, time)| Clock::from_stamp(&format!("{date} {time}")));
            }
            _ => {}
        }
    }

    /// Each field is a 16-bit tag, a 32-bit length and a value.
    fn add_wamd(&mut self, mut body: &[u8]) {
        while let Some((&[low, high, length @ ..], rest)) = body.split_first_chunk::<6>()
            && let Some((value, rest)) = rest.split_at_checked(u32::from_le_bytes(length) as usize)
        {
            match (u16::from_le_bytes([low, high]), value) {
                (WAMD_TIMESTAMP, _) => self.wamd = Clock::from_stamp(&String::from_utf8_lossy(value)),
                (WAMD_TIME_EXPANSION, &[low, high]) => {
                    self.time_expansion.get_or_insert(u16::from_le_bytes([low, high]).into());
                }
                _ => {}
            }
            body = rest;
        }
    }

    /// A name comes before `bext`, in which editors put the time at which they saved the file.
    pub fn start_time(&self, name: &str) -> Option<Clock> {
        self.guano.or(self.wamd).or(self.comment).or_else(|| Clock::from_name(name)).or(self.bext)
    }

    /// The rate at which the sound was sampled, if the time expansion is given, for a file that plays at `stored`.
    pub fn sample_rate(&self, stored: u32) -> Option<u32> {
        let factor = self.time_expansion.filter(|&factor| factor > 0)?;
        let product = stored.saturating_mul(factor);
        // Some detectors give a factor for playback, and store the true rate. Others round the stored one.
        let stated =
            self.true_rate.filter(|&rate| rate.abs_diff(product) < factor || (rate == stored && rate >= 96_000));
        Some(stated.unwrap_or(if RATES.contains(&product) { product } else { stored }))
    }
}
