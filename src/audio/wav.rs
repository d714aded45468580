//! Finding the audio and the metadata in a WAV file or feed.
//!
//! Recorders that lose power leave length fields at zero or too large, and past 4 GB they write RF64. Symphonia's demuxer
//! takes neither, nor more than 18 channels, so the chunks are walked here, and only the samples go to its decoders.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::invalid;
use super::metadata::Metadata;
use super::packets::Container;
use super::pcm::{FILE_PACKET, FLOAT, Format, INTEGER, LIVE_PACKET};
use super::triggered::Expander;

/// No more than this of a format or metadata chunk is read.
const MAX_CHUNK_BYTES: u64 = 1 << 16;

/// Real files have a handful of chunks.
const MAX_CHUNKS: usize = 1024;

/// Programs that write to a pipe claim at least this length, or none.
const ENDLESS: u64 = 0x7fff_0000;

/// Where the header was never filled in, fewer bytes than this are what a recorder writes to reserve a file.
const STUB_BYTES: u64 = 256;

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

/// Its packets start at or before `from` seconds, at the time that is also returned.
pub fn from_file(mut file: File, path: &Path, from: f64) -> io::Result<(Container, f64)> {
    let end = file.metadata()?.len();
    let (mut at, mut data, mut long_length) = (12, None, None);
    let (mut format, mut metadata) = (Vec::new(), Metadata::default());
    for _ in 0..MAX_CHUNKS {
        let Some((name, mut length)) = chunk_at(&mut file, at)? else { break };
        at += 8;
        match &name {
            b"fmt " if format.is_empty() => format = body(&mut file, length)?,
            b"ds64" => long_length = body(&mut file, length)?.as_chunks().0.get(1).copied().map(u64::from_le_bytes),
            b"data" if data.is_none() => {
                let declared = long_length.filter(|_| length == u64::from(u32::MAX)).unwrap_or(length);
                length = true_length(&mut file, at, declared, end)?;
                data = Some((at, length, declared));
            }
            name if Metadata::CHUNKS.contains(&name) => metadata.add(name, &body(&mut file, length)?),
            _ => {}
        }
        at += length;
        // Some writers leave out the byte that pads an odd length.
        at += u64::from(length % 2 == 1 && (is_chunk(&mut file, at + 1, end)? || !is_chunk(&mut file, at, end)?));
    }
    let (format, (start, length, declared)) = (Format::parse(&format)?, data.unwrap_or((end, 0, 0)));
    let mut notes = Vec::new();
    if length != declared && (1..STUB_BYTES).contains(&length) {
        return Err(invalid("no audio: the recorder reserved this file and never filled it"));
    } else if length != declared && !(ENDLESS..=u32::MAX.into()).contains(&declared) {
        let [declared, length] = [declared, length].map(|bytes| format.seconds(bytes));
        notes.push(format!("its header says {declared:.3} s, but it holds {length:.3} s, which were read"));
    }
    file.seek(SeekFrom::Start(start))?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    let is_named_so = name.strip_suffix("T.WAV").is_some_and(|stem| stem.ends_with(|c: char| c.is_ascii_digit()));
    let (mut retimed, mut passed) = (false, 0);
    let (items, bytes) = if (metadata.triggered || is_named_so) && (format.tag, format.block) == (INTEGER, 2) {
        let (recorded, omitted) = Expander::new(file.by_ref().take(length), start).measure()?;
        retimed = omitted > 0;
        notes.extend(retimed.then(|| "the quiet that this triggered recorder left out was taken as silence".into()));
        file.seek(SeekFrom::Start(start))?;
        (format.packets(Expander::new(file.take(length), start), FILE_PACKET)?, recorded + omitted)
    } else {
        let block = u64::from(format.block);
        passed = ((from / format.seconds(block)) as u64).saturating_mul(block).min(length);
        file.seek(SeekFrom::Start(start + passed))?;
        (format.packets(BufReader::with_capacity(4 * FILE_PACKET, file.take(length - passed)), FILE_PACKET)?, length)
    };
    Ok((Container { items, seconds: Some(format.seconds(bytes)), metadata, retimed, notes }, format.seconds(passed)))
}

/// A WAV stream that cannot be rewound.
pub fn from_pipe(mut pipe: impl Read + Send + Sync + 'static) -> io::Result<Container> {
    if !is_wav(&body(&mut pipe, 12)?) {
        return Err(invalid("it does not start with a WAV header; for raw PCM, give its sample rate"));
    }
    let (mut format, mut bytes) = (Vec::new(), 0);
    while let Some((name, length)) = chunk(&mut pipe)? {
        if &name == b"data" {
            bytes = if (1..ENDLESS).contains(&length) { length } else { u64::MAX };
            break;
        }
        let mut rest = pipe.by_ref().take(length + length % 2);
        if &name == b"fmt " {
            format = body(&mut rest, length)?;
        }
        io::copy(&mut rest, &mut io::sink())?;
    }
    Ok(Container::new(Format::parse(&format)?.packets(pipe.take(bytes), LIVE_PACKET)?, None))
}

pub fn from_raw(
    pipe: impl Read + Send + Sync + 'static,
    Raw { sample_rate, channels, encoding }: Raw,
) -> io::Result<Container> {
    let (tag, bytes) = match encoding {
        Encoding::U8 => (INTEGER, 1),
        Encoding::S16le => (INTEGER, 2),
        Encoding::S24le => (INTEGER, 3),
        Encoding::S32le => (INTEGER, 4),
        Encoding::F32le => (FLOAT, 4),
    };
    let channels = channels.into();
    let format = Format { tag, channels, sample_rate, block: bytes * channels, bits: 8 * bytes };
    Ok(Container::new(format.packets(pipe, LIVE_PACKET)?, None))
}

/// The declared length if the file ends there or goes on with metadata. Otherwise the audio is longer or shorter
/// than declared, and runs to the end.
fn true_length(file: &mut File, start: u64, declared: u64, end: u64) -> io::Result<u64> {
    let after = start.saturating_add(declared);
    let is_right = after <= end && (is_chunk(file, after + declared % 2, end)? || is_chunk(file, after, end)?);
    Ok(if is_right { declared } else { end - start })
}

/// Whether a chunk, a tag or the end of the file is here.
fn is_chunk(file: &mut File, at: u64, end: u64) -> io::Result<bool> {
    Ok(chunk_at(file, at)?.is_none_or(|(name, length)| {
        let is_text = name.iter().all(|byte| (b' '..=b'~').contains(byte));
        let fits = length <= (end - at).clamp(1 << 16, 1 << 24) || &name == b"data";
        name.starts_with(b"ID3") || name.starts_with(b"TAG") || (is_text && fits)
    }))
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
