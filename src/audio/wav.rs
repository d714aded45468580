//! An adapter that shows the decoder a WAV file's audio under a header that it accepts.
//!
//! Recorders that lose power leave length fields at zero or too large, and past 4 GB they write RF64. The decoder
//! takes neither. It does take "length unknown", so the adapter finds the audio's true extent and says that.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};

use crate::clock::Clock;

/// No more than this of a format or metadata chunk is read.
const MAX_CHUNK_BYTES: u64 = 1 << 16;

/// Real files have a handful of chunks.
const MAX_CHUNKS: usize = 1024;

/// Programs that write to a pipe claim at least this length, or none.
const ENDLESS: u64 = 0x7fff_0000;

/// Audio as a plain WAV stream.
pub struct Wav {
    pub stream: Box<dyn Read + Send + Sync>,
    /// The format tag, which names the codec.
    pub tag: u16,
    /// Its length by the header's bytes per second, if it has one.
    pub seconds: Option<f64>,
    pub start_time: Option<Clock>,
}

/// How the samples of headerless audio are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// Unsigned 8-bit
    U8,
    /// Signed 16-bit, little-endian
    #[default]
    S16le,
    /// Signed 24-bit in three bytes, little-endian
    S24le,
    /// Signed 32-bit, little-endian
    S32le,
    /// 32-bit float, little-endian
    F32le,
}

/// What headerless audio does not say of itself.
#[derive(Clone, Copy, Debug)]
pub struct Raw {
    /// In hertz.
    pub sample_rate: u32,
    /// How many are interleaved.
    pub channels: u8,
    /// How samples are stored.
    pub encoding: Encoding,
}

/// Whether these first bytes announce a little-endian WAV file.
pub fn is_wav(start: &[u8]) -> bool {
    matches!(start.get(..4), Some(b"RIFF" | b"RF64" | b"BW64")) && start.get(8..12) == Some(b"WAVE")
}

pub fn from_file(mut file: File) -> io::Result<Wav> {
    let end = file.metadata()?.len();
    let (mut at, mut data, mut long_length) = (12, None, None);
    let (mut format, mut guano, mut comment) = (Vec::new(), None, None);
    for _ in 0..MAX_CHUNKS {
        let Some((name, mut length)) = chunk_at(&mut file, at)? else { break };
        at += 8;
        match &name {
            b"fmt " if format.is_empty() => format = body(&mut file, length)?,
            b"ds64" => long_length = body(&mut file, length)?.as_chunks().0.get(1).copied().map(u64::from_le_bytes),
            b"guan" => guano = Clock::from_guano(&String::from_utf8_lossy(&body(&mut file, length)?)),
            b"LIST" => comment = comment.or(Clock::from_audiomoth(&String::from_utf8_lossy(&body(&mut file, length)?))),
            b"data" if data.is_none() => {
                let declared = long_length.filter(|_| length == u64::from(u32::MAX)).unwrap_or(length);
                length = true_length(&mut file, at, declared, end)?;
                data = Some((at, length));
            }
            _ => {}
        }
        at += length + length % 2;
    }
    let (start, length) = data.unwrap_or((end, 0));
    file.seek(SeekFrom::Start(start))?;
    Ok(Wav { start_time: guano.or(comment), ..wrap(format, file, Some(length))? })
}

/// A WAV stream that cannot be rewound.
pub fn from_pipe(mut pipe: impl Read + Send + Sync + 'static) -> io::Result<Wav> {
    if !is_wav(&body(&mut pipe, 12)?) {
        return Err(invalid("it does not start with a WAV header; for raw PCM, give its sample rate"));
    }
    let mut format = Vec::new();
    while let Some((name, length)) = chunk(&mut pipe)? {
        if &name == b"data" {
            return wrap(format, pipe, Some(length).filter(|length| (1..ENDLESS).contains(length)));
        }
        let mut rest = pipe.by_ref().take(length + length % 2);
        if &name == b"fmt " {
            format = body(&mut rest, length)?;
        }
        io::copy(&mut rest, &mut io::sink())?;
    }
    wrap(format, pipe, Some(0))
}

pub fn from_raw(
    pipe: impl Read + Send + Sync + 'static,
    Raw { sample_rate, channels, encoding }: Raw,
) -> io::Result<Wav> {
    let (tag, bytes) = match encoding {
        Encoding::U8 => (1, 1),
        Encoding::S16le => (1, 2),
        Encoding::S24le => (1, 3),
        Encoding::S32le => (1, 4),
        Encoding::F32le => (3, 4),
    };
    let (pair, block) = (|low: u32, high: u32| low | high << 16, bytes * u32::from(channels));
    let format = [pair(tag, channels.into()), sample_rate, sample_rate.saturating_mul(block), pair(block, 8 * bytes)];
    wrap(format.map(u32::to_le_bytes).concat(), pipe, None)
}

/// Puts a header of unknown length, with the given format chunk, before the whole blocks in `length` bytes of audio.
fn wrap(mut format: Vec<u8>, audio: impl Read + Send + Sync + 'static, length: Option<u64>) -> io::Result<Wav> {
    let Some(&fields) = format.as_chunks().0.first_chunk::<8>() else {
        return Err(invalid("its WAV header is cut short or has no format chunk"));
    };
    let [tag, channels, rate_low, rate_high, speed_low, speed_high, block, _] = fields.map(u16::from_le_bytes);
    if channels == 0 || block == 0 || (rate_low, rate_high) == (0, 0) {
        return Err(invalid("its WAV header gives no channels, sample rate or sample size"));
    }
    // PCM, float, A-law and mu-law need no extension, but writers differ over it, and the decoder is strict.
    if [1, 3, 6, 7].contains(&tag) {
        format.splice(16.., [0, 0]);
    }
    let (unknown, format_length) = (&u32::MAX.to_le_bytes()[..], (format.len() as u32).to_le_bytes());
    format.resize(format.len().next_multiple_of(2), 0);
    let header = [b"RIFF", unknown, b"WAVEfmt ", &format_length, &format, b"data", unknown].concat();
    let seconds =
        length.map(|length| length as f64 / (f64::from(speed_low) + 65_536.0 * f64::from(speed_high)).max(1000.0));
    let audio = audio.take(length.map_or(u64::MAX, |length| length - length % u64::from(block)));
    Ok(Wav { stream: Box::new(Cursor::new(header).chain(audio)), tag, seconds, start_time: None })
}

/// The declared length if the file ends there or goes on with metadata. Otherwise the audio is longer or shorter
/// than declared, and runs to the end.
fn true_length(file: &mut File, start: u64, declared: u64, end: u64) -> io::Result<u64> {
    if declared >= end - start {
        return Ok(end - start);
    }
    // Some writers leave out the byte that pads an odd length.
    for after in [start + declared + declared % 2, start + declared] {
        let metadata = match chunk_at(file, after)? {
            None => true,
            Some((name, _)) if name.starts_with(b"ID3") || name.starts_with(b"TAG") => true,
            Some((name, length)) => {
                name.iter().all(|byte| (b' '..=b'~').contains(byte)) && length <= (end - after).clamp(1 << 16, 1 << 24)
            }
        };
        if metadata {
            return Ok(declared);
        }
    }
    Ok(end - start)
}

fn chunk_at(file: &mut File, at: u64) -> io::Result<Option<([u8; 4], u64)>> {
    file.seek(SeekFrom::Start(at))?;
    chunk(file)
}

/// The next chunk's name and length.
fn chunk(from: &mut impl Read) -> io::Result<Option<([u8; 4], u64)>> {
    Ok(body(from, 8)?.as_chunks().0.first_chunk().map(|&[name, length]| (name, u32::from_le_bytes(length).into())))
}

fn body(from: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(MAX_CHUNK_BYTES) as usize);
    from.take(length.min(MAX_CHUNK_BYTES)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn invalid(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}
