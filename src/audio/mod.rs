//! Recordings: finding, decoding, resampling and writing them.

mod codec;
mod container;
mod decoder;
mod downmix;
mod excerpt;
mod find;
mod input;
mod metadata;
mod mp4;
mod mpeg;
mod ogg;
mod packets;
mod pcm;
mod reader;
mod resample;
mod stem;
mod triggered;
mod wav;

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;

pub use downmix::downmix;
pub(crate) use excerpt::{excerpts, sparse_excerpts};
pub(crate) use find::{
    EXTENSIONS, class_folders, class_of_folder, files_below, has_extension, is_background, is_background_folder,
    name_order, tail,
};
pub use find::{Recording, Skipped, find};
pub use input::Input;
pub(crate) use input::{Blocks, Summary};
pub use reader::Reader;
pub(crate) use resample::Resampler;
pub(crate) use stem::StemWriter;
pub use wav::{Encoding, Raw};

use crate::error::{Error, Result};
use crate::file::{AtomicFile, FileKind};

/// The sample rates, in hertz, that can be read.
pub(crate) const RATES: RangeInclusive<u32> = 1_000..=1_000_000;

/// What [`save`] writes.
const WAV: FileKind = FileKind { name: "a WAV file", starts: wav::is_wav };

/// Float files may exceed full scale, but a sample that is NaN or would make a power infinite counts as silence.
pub(crate) fn sanitise(sample: f32) -> f32 {
    if sample.abs() < 1e10 { sample } else { 0.0 }
}

/// A fault in a file's content.
fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// Whether a path has the extension of audio that can be read.
pub fn is_audio(path: &Path) -> bool {
    has_extension(path, EXTENSIONS)
}

/// A whole recording as mono samples at `sample_rate`.
pub fn load(path: &Path, sample_rate: u32) -> Result<Vec<f32>> {
    Input::file(path, None).load(sample_rate)
}

/// Mono samples at another rate.
pub(crate) fn resample(samples: &[f32], from: u32, to: u32) -> Result<Vec<f32>> {
    let (mut resampler, mut out) = (Resampler::new(from, to)?, Vec::new());
    samples.chunks(1 << 15).for_each(|piece| resampler.push(piece, &mut out));
    resampler.finish(&mut out);
    Ok(out)
}

/// Roughly how many seconds some recordings hold, from their sizes and a few of their headers.
pub(crate) fn estimate_seconds(recordings: &[Recording], time_expansion: Option<u32>) -> f64 {
    let bytes = |recording: &Recording| recording.path.metadata().map_or(0.0, |metadata| metadata.len() as f64);
    let known = |recording: &Recording| {
        Some((Reader::open_expanded(&recording.path, None, time_expansion).ok()?.expected_seconds()?, bytes(recording)))
    };
    let sample = recordings.iter().step_by(recordings.len().div_ceil(8).max(1)).filter_map(known);
    // The start of the sum is one second of 16-bit audio at 16 kHz, which stands if no header tells.
    let (seconds, size) = sample.fold((1.0, 32_000.0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
    recordings.iter().map(bytes).sum::<f64>() * seconds / size
}

/// Writes mono samples as a 16-bit WAV file. It replaces no other kind of file.
pub fn save(path: &Path, samples: &[f32], sample_rate: u32) -> Result<()> {
    let mut file = AtomicFile::create(path, WAV)?;
    let spec =
        hound::WavSpec { channels: 1, sample_rate, bits_per_sample: 16, sample_format: hound::SampleFormat::Int };
    let mut write = || {
        let mut writer = hound::WavWriter::new(&mut file, spec)?;
        samples.iter().try_for_each(|sample| writer.write_sample((sample * 32768.0).round() as i16))?;
        writer.finalize()
    };
    write().map_err(|cause| Error::content(path, cause))?;
    file.commit()
}
