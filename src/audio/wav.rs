//! An adapter that shows the decoder a WAV file's audio under a header that it accepts.
//!
//! Recorders that lose power leave length fields at zero or too large, and past 4 GB they write RF64. The decoder
//! takes neither. It does take "length unknown", so the adapter finds the audio's true extent and says that.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};

/// Longer than any real format chunk.
const MAX_FORMAT_BYTES: u64 = 1024;

/// Real files have a handful of chunks before their audio.
const MAX_CHUNKS: usize = 4096;

/// A file's audio as a plain WAV stream.
pub struct Wav {
    pub stream: io::Chain<Cursor<Vec<u8>>, io::Take<File>>,
    /// The format tag, which names the codec.
    pub tag: u16,
    /// Its length, by the header's bytes per second.
    pub seconds: f64,
}

/// Whether these first bytes of a file announce a little-endian WAV file.
pub fn is_wav(start: &[u8]) -> bool {
    matches!(start.get(..4), Some(b"RIFF" | b"RF64" | b"BW64")) && start.get(8..12) == Some(b"WAVE")
}

pub fn adapt(mut file: File) -> io::Result<Wav> {
    let invalid = |problem: &str| io::Error::new(io::ErrorKind::InvalidData, problem);
    let end = file.metadata()?.len();
    let (mut at, mut format, mut data, mut long_length) = (12, Vec::new(), None, None);
    for _ in 0..MAX_CHUNKS {
        let Some((name, mut length)) = chunk_header(&mut file, at, end)? else { break };
        at += 8;
        match &name {
            b"fmt " if length <= MAX_FORMAT_BYTES => _ = file.by_ref().take(length).read_to_end(&mut format)?,
            b"ds64" if at + 16 <= end => {
                let mut sizes = [[0; 8]; 2];
                file.read_exact(sizes.as_flattened_mut())?;
                long_length = Some(u64::from_le_bytes(sizes[1]));
            }
            b"data" => {
                length = true_length(
                    &mut file,
                    at,
                    long_length.filter(|_| length == u64::from(u32::MAX)).unwrap_or(length),
                    end,
                )?;
                data = Some((at, length));
            }
            _ => {}
        }
        if data.is_some() && !format.is_empty() {
            break;
        }
        at += length + length % 2;
    }
    if format.len() < 16 {
        return Err(invalid("its WAV header is cut short or has no format chunk"));
    }
    let field = |at: usize| u16::from_le_bytes([format[at], format[at + 1]]);
    let (tag, channels, block) = (field(0), field(2), u64::from(field(12)));
    if channels == 0 || block == 0 || format[4..8] == [0; 4] {
        return Err(invalid("its WAV header gives no channels, sample rate or sample size"));
    }
    let (start, length) = data.unwrap_or((end, 0));
    let seconds = length as f64 / (f64::from(field(8)) + 65_536.0 * f64::from(field(10))).max(1000.0);
    let unknown = &u32::MAX.to_le_bytes()[..];
    let format_length = (format.len() as u32).to_le_bytes();
    format.resize(format.len().next_multiple_of(2), 0);
    let header = [b"RIFF", unknown, b"WAVEfmt ", &format_length, &format, b"data", unknown].concat();
    file.seek(SeekFrom::Start(start))?;
    Ok(Wav { stream: Cursor::new(header).chain(file.take(length - length % block)), tag, seconds })
}

/// The declared length if the file ends there or goes on with metadata. Otherwise all the rest is audio.
fn true_length(file: &mut File, start: u64, declared: u64, end: u64) -> io::Result<u64> {
    if declared >= end - start {
        return Ok(end - start);
    }
    // Some writers leave out the byte that pads an odd length.
    for after in [start + declared + declared % 2, start + declared] {
        let metadata = match chunk_header(file, after, end)? {
            None => true,
            Some((name, _)) if name.starts_with(b"ID3") || name.starts_with(b"TAG") => true,
            Some((name, length)) => {
                name.iter().all(|byte| (b' '..=b'~').contains(byte)) && length <= (end - after).max(1 << 16)
            }
        };
        if metadata {
            return Ok(declared);
        }
    }
    Ok(end - start)
}

fn chunk_header(file: &mut File, at: u64, end: u64) -> io::Result<Option<([u8; 4], u64)>> {
    if at + 8 > end {
        return Ok(None);
    }
    let mut header = [[0; 4]; 2];
    file.seek(SeekFrom::Start(at))?;
    file.read_exact(header.as_flattened_mut())?;
    Ok(Some((header[0], u32::from_le_bytes(header[1]).into())))
}
