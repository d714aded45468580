//! Writing a stem: a WAV file of floats, which becomes RF64 past 4 GB. No library writes that.

use std::io::{self, Seek, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::file::{AtomicFile, FileKind};

/// Editors write their own headers, so a file with this chunk at this place is a stem as it was written.
const MARK: &[u8] = b"LIST\x20\0\0\0INFOISFT\x14\0\0\0overhear separate\0\0\0";
const MARK_AT: usize = 86;

#[derive(Debug)]
pub struct StemWriter {
    file: AtomicFile,
    sample_rate: u32,
    channels: usize,
    samples: u64,
}

impl StemWriter {
    pub const FILE: FileKind = FileKind {
        name: "a stem as overhear wrote it",
        starts: |start| start.get(MARK_AT..).is_some_and(|rest| rest.starts_with(MARK)),
    };

    pub fn create(path: &Path, sample_rate: u32) -> Result<Self> {
        let mut writer = Self { file: AtomicFile::create(path, Self::FILE)?, sample_rate, channels: 1, samples: 0 };
        writer.file.write_all(&header(sample_rate, 1, 0)).map_err(Error::io(path))?;
        Ok(writer)
    }

    /// Appends `length` interleaved samples: those given, and then silence.
    pub fn write(&mut self, samples: &[f32], length: usize, channels: usize) -> Result<()> {
        (self.samples, self.channels) = (self.samples + length as u64, channels);
        let mut bytes: Vec<u8> = samples.iter().flat_map(|sample| sample.to_le_bytes()).collect();
        bytes.resize(4 * length, 0);
        self.file.write_all(&bytes).map_err(|cause| Error::io(self.file.path())(cause))
    }

    pub fn commit(mut self) -> Result<()> {
        let header = header(self.sample_rate, self.channels as u16, self.samples);
        let written: io::Result<()> = self.file.rewind().and_then(|()| self.file.write_all(&header));
        written.map_err(Error::io(self.file.path()))?;
        self.file.commit()
    }
}

/// As EBU Tech 3306 has it: a short file has `JUNK` where a long one has its sizes in 64 bits.
fn header(sample_rate: u32, channels: u16, samples: u64) -> Vec<u8> {
    let (data, frames) = (4 * samples, samples / u64::from(channels));
    let whole = data + (MARK_AT + MARK.len()) as u64;
    let is_long = whole >= u64::from(u32::MAX);
    let size = |bytes: u64| if is_long { u32::MAX } else { bytes as u32 }.to_le_bytes();
    let [form, sizes] = if is_long { [b"RF64", b"ds64"] } else { [b"RIFF", b"JUNK"] };
    let parts: [&[u8]; 20] = [
        form,
        &size(whole),
        b"WAVE",
        sizes,
        b"\x1c\0\0\0",
        &whole.to_le_bytes(),
        &data.to_le_bytes(),
        &frames.to_le_bytes(),
        &[0; 4],
        b"fmt \x12\0\0\0\x03\0",
        &channels.to_le_bytes(),
        &sample_rate.to_le_bytes(),
        &(sample_rate.saturating_mul(4 * u32::from(channels))).to_le_bytes(),
        &channels.saturating_mul(4).to_le_bytes(),
        b"\x20\0\0\0",
        b"fact\x04\0\0\0",
        &size(frames),
        MARK,
        b"data",
        &size(data),
    ];
    parts.concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::Reader;

    #[test]
    fn a_stem_reads_back_whether_short_or_past_four_gigabytes() {
        let path = &tempfile::tempdir().unwrap().keep().join("dog.wav");
        let mut writer = StemWriter::create(path, 48_000).unwrap();
        writer.write(&[0.25, -1.5], 4, 2).unwrap();
        writer.commit().unwrap();
        let mut plain = hound::WavReader::open(path).unwrap();
        assert_eq!((plain.spec().channels, plain.spec().sample_rate), (2, 48_000));
        assert_eq!(plain.samples().collect::<Result<Vec<f32>, _>>().unwrap(), [0.25, -1.5, 0.0, 0.0]);
        assert!((StemWriter::FILE.starts)(&std::fs::read(path).unwrap()));

        let (samples, mut file) = (2 * 48_000 * 12_000, std::fs::File::create(path).unwrap());
        file.write_all(&header(48_000, 2, samples)).unwrap();
        file.set_len(file.metadata().unwrap().len() + 4 * samples).unwrap();
        assert_eq!(Reader::open_expanded(path, None, None).unwrap().expected_seconds(), Some(12_000.0));
        std::fs::remove_dir_all(path.parent().unwrap()).unwrap();
    }
}
