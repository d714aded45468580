//! A pretrained encoder that the user brings, such as BirdNET, Perch or YAMNet: any ONNX model from a window of samples
//! to an embedding, class scores, or both.

#[cfg_attr(not(feature = "encoder"), path = "absent.rs")]
mod runtime;

use std::ops::Range;
use std::path::Path;

use runtime::Runtime;

use crate::audio;
use crate::error::{Error, Result, within};
use crate::model::{EncoderOutput, EncoderSettings, MAX_WIDTH, Values, sigmoid};

/// ONNX files are protocol buffers, which cannot be larger.
const MAX_BYTES: u64 = 1 << 31;

/// A class's probability counts by its logarithm above about this, and for next to nothing below.
const LEAST_PROBABILITY: f32 = 0.02;

/// An encoder that is known by its window and by the widths of its embedding or its scores.
struct Known {
    window: usize,
    sample_rate: u32,
    peak: f32,
    widths: [usize; 2],
    scores: Values,
}

/// YAMNet, BirdNET 2.4 and Perch 2.0. The first two take any level, so for them a peak only makes the level not matter.
const KNOWN: [Known; 3] = [
    Known { window: 15_600, sample_rate: 16_000, peak: 0.5, widths: [1024, 521], scores: Values::Probabilities },
    Known { window: 144_000, sample_rate: 48_000, peak: 0.5, widths: [1024, 6522], scores: Values::Logits },
    Known { window: 160_000, sample_rate: 32_000, peak: 0.25, widths: [1536, 14_795], scores: Values::Softmax },
];

/// What cannot be told from an encoder's file. BirdNET, Perch and YAMNet need none of it.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// The rate of the samples that it takes, in hertz.
    pub sample_rate: Option<u32>,
    /// The seconds in a window, where its input has no fixed length.
    pub seconds: Option<f64>,
    /// The peak that each window is scaled to. By default it is 0.5.
    pub peak: Option<f32>,
    /// The name of the output that is its embedding. By default that is `embedding`, or the only one.
    pub embedding: Option<String>,
    /// The name of the output that has its classes' probabilities or logits.
    pub scores: Option<String>,
}

/// An encoder that is ready to run.
pub struct Encoder {
    runtime: Runtime,
    pub(crate) settings: EncoderSettings,
}

impl std::fmt::Debug for Encoder {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.settings.fmt(out)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let metadata = path.metadata().map_err(Error::io(path))?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(Error::content(path, "an encoder is an ONNX file of at most 2 GB"));
    }
    std::fs::read(path).map_err(Error::io(path))
}

impl Encoder {
    /// Reads an ONNX file, and tries it on one window.
    pub fn open(path: &Path, description: &Description) -> Result<Self> {
        let (bytes, refuse) = (read(path)?, |problem: String| Error::content(path, problem));
        let (size, crc32) = (bytes.len() as u64, crc32fast::hash(&bytes));
        let runtime = Runtime::load(bytes).map_err(refuse)?;
        let shape = runtime.shape();
        let Some((&fixed, _)) =
            shape.split_last().filter(|(_, outer)| outer.len() < 3 && outer.iter().all(|size| size.unwrap_or(1) == 1))
        else {
            let sizes: Vec<String> =
                shape.iter().map(|size| size.map_or("any".into(), |size| size.to_string())).collect();
            return Err(refuse(format!(
                "an encoder takes one window of samples, and this takes [{}]",
                sizes.join(", ")
            )));
        };
        let known = KNOWN.iter().find(|known| Some(known.window) == fixed);
        let unknown = |what: &str| refuse(format!("this is not BirdNET 2.4, Perch 2.0 or YAMNet, so give its {what}"));
        let no_rate = || unknown("sample rate with --encoder-rate");
        let sample_rate = description.sample_rate.or(known.map(|known| known.sample_rate)).ok_or_else(no_rate)?;
        let given = description.seconds.map(|seconds| (seconds * f64::from(sample_rate)).round() as usize);
        let window = fixed.or(given).ok_or_else(|| unknown("window's length with --encoder-seconds"))?;
        let peak = description.peak.or(known.map(|known| known.peak)).unwrap_or(0.5);
        let path = std::path::absolute(path).map_err(Error::io(path))?.to_string_lossy().into_owned().into();
        let mut settings = EncoderSettings { path, bytes: size, crc32, sample_rate, window, peak, outputs: Vec::new() };
        settings.check_input().map_err(|cause| refuse(cause.to_string()))?;

        let (names, probe) =
            (runtime.outputs(), Vec::from_iter((0..window).map(|at| peak * ((at * at % 7919) as f32).sin())));
        let values = runtime.run(&probe, &names).map_err(refuse)?;
        let named = |name: &String| {
            let absent = || refuse(format!("it has no output {name:?}, only {names:?}"));
            names.iter().position(|own| own == name).ok_or_else(absent)
        };
        let wide =
            |kind: usize| known.and_then(|known| values.iter().position(|values| values.len() == known.widths[kind]));
        if description.sample_rate.is_none() && wide(0).or(wide(1)).is_none() {
            return Err(no_rate());
        }
        let scores = description.scores.as_ref().map(named).transpose()?.or(wide(1));
        let usual = names.iter().position(|name| *name == "embedding").or(wide(0)).or((names.len() == 1).then_some(0));
        let embedding =
            description.embedding.as_ref().map(named).transpose()?.or(usual.filter(|&at| Some(at) != scores));
        let kind = |at: usize| {
            let are_chances = values[at].iter().all(|value| (0.0..=1.0).contains(value));
            let own = known.filter(|_| wide(1) == Some(at)).map_or(Values::Logits, |known| known.scores);
            (at, if are_chances { Values::Probabilities } else { own })
        };
        for (at, kind) in embedding.map(|at| (at, Values::Embedding)).into_iter().chain(scores.map(kind)) {
            let name = format!("the number of floats in the output {:?}", names[at]);
            within(&name, values[at].len(), 1, MAX_WIDTH).map_err(|cause| refuse(cause.to_string()))?;
            settings.outputs.push(EncoderOutput { name: names[at].into(), width: values[at].len(), values: kind });
        }
        if settings.outputs.is_empty() {
            return Err(refuse(format!(
                "name one of its outputs, {names:?}, with --encoder-embedding or --encoder-scores"
            )));
        }
        Ok(Self { runtime, settings })
    }

    /// The encoder that a model was trained with: where the model says, or else at `moved`.
    pub(crate) fn reopen(settings: &EncoderSettings, moved: Option<&Path>) -> Result<Self> {
        let (path, EncoderSettings { bytes, crc32, .. }) = (moved.unwrap_or(&settings.path), settings);
        let needed = |problem: &str| {
            let file = format!("{} ({bytes} bytes, CRC-32 {crc32:08x})", audio::tail(&settings.path, 1));
            Error::content(
                path,
                format!("{problem}, and the model needs its encoder {file}: say where that is with --encoder"),
            )
        };
        let size = path.metadata().map_err(|_| needed("there is no such file"))?.len();
        let same = (size == *bytes).then(|| read(path)).transpose()?.filter(|own| crc32fast::hash(own) == *crc32);
        let runtime = Runtime::load(same.ok_or_else(|| needed("this is another file"))?)
            .map_err(|problem| Error::content(path, problem))?;
        Ok(Self { runtime, settings: settings.clone() })
    }

    /// The windows over `wanted`, which each moment has `overlap` of. They keep within `length` samples at some rate.
    pub(crate) fn windows(
        &self,
        wanted: Range<usize>,
        length: usize,
        sample_rate: u32,
        overlap: usize,
    ) -> Vec<Range<usize>> {
        let size = ((self.settings.seconds() * f64::from(sample_rate)).round() as usize).max(overlap);
        let ends = (wanted.start..wanted.end + size - size / overlap)
            .step_by(size / overlap)
            .map(|start| start + size / overlap);
        let mut windows: Vec<_> =
            ends.map(|end| end.max(size).min(length)).map(|end| end.saturating_sub(size)..end).collect();
        windows.dedup();
        windows
    }

    /// What it makes of at most a window of samples: its embedding at unit length, and then its compressed scores.
    pub(crate) fn encode(&self, samples: &[f32], sample_rate: u32) -> Result<Vec<f32>> {
        let EncoderSettings { window, peak, ref outputs, ref path, .. } = self.settings;
        let mean = samples.iter().sum::<f32>() / samples.len().max(1) as f32;
        let mut samples = audio::resample(
            &Vec::from_iter(samples.iter().map(|sample| sample - mean)),
            sample_rate,
            self.settings.sample_rate,
        )?;
        samples.resize(window, 0.0);
        let scale = peak / samples.iter().fold(1e-6, |most: f32, sample| most.max(sample.abs()));
        samples.iter_mut().for_each(|sample| *sample *= scale);
        let names: Vec<&str> = outputs.iter().map(|output| output.name.as_str()).collect();
        let mut all = Vec::new();
        for (mut values, output) in self
            .runtime
            .run(&samples, &names)
            .map_err(|problem| Error::content(path, problem))?
            .into_iter()
            .zip(outputs)
        {
            if values.len() != output.width {
                return Err(Error::content(
                    path,
                    format!("its output {:?} has {} values, not {}", output.name, values.len(), output.width),
                ));
            }
            // Digital silence makes some encoders divide by zero.
            let is_sound = values.iter().all(|value| value.abs() < 1e15);
            let most = values.iter().copied().fold(f32::MIN, f32::max);
            let sum: f32 = values
                .iter()
                .map(|value| if output.values == Values::Softmax { (value - most).exp() } else { value * value })
                .sum();
            let compressed = |chance: f32| (chance.clamp(0.0, 1.0) / LEAST_PROBABILITY).ln_1p();
            let feature = |value: f32| match output.values {
                _ if !is_sound => 0.0,
                Values::Embedding => value / (sum + 1e-20).sqrt(),
                Values::Probabilities => compressed(value),
                Values::Logits => compressed(sigmoid(value)),
                Values::Softmax => compressed((value - most).exp() / sum),
            };
            values.iter_mut().for_each(|value| *value = feature(*value));
            all.extend(values);
        }
        Ok(all)
    }
}
