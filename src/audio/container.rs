//! Telling what kind of file a recording is, whatever its name, and opening it as packets.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::well_known::{
    FORMAT_ID_ADTS, FORMAT_ID_FLAC, FORMAT_ID_ISOMP4, FORMAT_ID_MKV, FORMAT_ID_MP3,
};
use symphonia::core::formats::{FormatReader, SeekMode, SeekTo, Track};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};
use symphonia::core::units::Timestamp;

use super::packets::{Container, Demuxer, Item, Items, Timing, audio_track, tick};
use super::{invalid, mp4, mpeg, ogg, wav};

/// The first bytes of audio that cannot be decoded, and its name. A search inside would find false MP3 frames.
const REFUSED: [(&[u8], &str); 8] = [
    (b"RIFX", "big-endian WAV (RIFX)"),
    (b"riff\x2e\x91", "Wave64"),
    (b"\x30\x26\xb2\x75", "Windows Media (WMA)"),
    (b"#!AMR", "AMR"),
    (b"wvpk", "WavPack"),
    (b"MAC ", "Monkey's Audio"),
    (b".snd", "Sun AU"),
    (b"WAac", "Wildlife Acoustics WAC"),
];

const UNKNOWN: &str =
    "this is not audio in a format that can be read (WAV, AIFF, CAF, FLAC, MP3, AAC, M4A, Ogg, Opus or WebM)";

/// Phones and browsers stamp packets by the wall clock, which strays from the sample count by up to this many seconds.
const JITTER: f64 = 0.05;

/// The most seconds of lost audio that are made up with silence in one place.
const MAX_GAP: f64 = 3600.0;

pub fn open(path: &Path) -> io::Result<Container> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    file.by_ref().take(4096).read_to_end(&mut start)?;
    file.rewind()?;
    if start.is_empty() {
        Err(invalid("no audio: the file is empty"))
    } else if start.iter().all(|&byte| byte == 0) {
        Err(invalid("no audio: the file starts with nothing but zero bytes"))
    } else if let Some((_, name)) = REFUSED.iter().find(|(magic, _)| start.starts_with(magic)) {
        Err(invalid(format!("{name} cannot be read: convert it to ordinary WAV or FLAC")))
    } else if wav::is_wav(&start) {
        Ok(wav::from_file(file, path, 0.0)?.0)
    } else if start.starts_with(b"OggS") {
        open_ogg(file)
    } else {
        let refusal = match start.get(..8) {
            Some([b'f', b'L', b'a', b'C', ..]) => {
                "no audio: this FLAC file is damaged or ends before its first samples"
            }
            Some([.., b'f', b't', b'y', b'p']) => {
                "this MP4 file is damaged, or its recorder stopped before finishing it"
            }
            _ => UNKNOWN,
        };
        open_other(probe(Box::new(file), refusal)?, path)
    }
}

/// The packets from about `seconds` on, and their exact start, if the file is a WAV or a FLAC whose place can be found.
pub fn open_near(path: &Path, seconds: f64) -> Option<(Items, f64)> {
    let (mut file, mut start) = (File::open(path).ok()?, [0; 12]);
    file.read_exact(&mut start).and_then(|()| file.rewind()).ok()?;
    if wav::is_wav(&start) {
        return wav::from_file(file, path, seconds).ok().map(|(container, start)| (container.items, start));
    }
    let mut format = probe(Box::new(Some(file).filter(|_| start.starts_with(b"fLaC"))?), UNKNOWN).ok()?;
    let (track_id, tick) = audio_track(format.as_ref()).and_then(|(track, _)| Some((track.id, tick(track)?)))?;
    let found =
        format.seek(SeekMode::Accurate, SeekTo::Timestamp { ts: Timestamp::new((seconds / tick) as i64), track_id });
    let start = found.ok()?.actual_ts.get() as f64 * tick;
    Some((Box::new(Demuxer::new(format, move |_| Some(Timing { tick, start, jitter: 1e-4, max_gap: MAX_GAP }))), start))
}

fn open_ogg(mut file: File) -> io::Result<Container> {
    let survey = ogg::survey(&mut file)?;
    file.rewind()?;
    let refusal = "no audio: this Ogg file is damaged or ends before its first samples";
    let format = probe(Box::new(ReadOnlySource::new(ogg::Pages::new(file))), refusal)?;
    let seconds = audio_track(format.as_ref()).and_then(|(track, _)| Some(tick(track)? * survey.granules as f64));
    let timing = |track: &Track| {
        // The Vorbis decoder drops its own priming.
        let is_opus = track.codec_params.as_ref()?.audio()?.codec == CODEC_ID_OPUS;
        let priming = track.delay.filter(|_| is_opus).unwrap_or(0);
        Some(Timing { tick: tick(track)?, start: f64::from(priming) * tick(track)?, jitter: JITTER, max_gap: MAX_GAP })
    };
    Ok(Container::new(Box::new(survey.retime(Demuxer::new(format, timing))), seconds))
}

fn open_other(format: Box<dyn FormatReader>, path: &Path) -> io::Result<Container> {
    let (track, _) = audio_track(format.as_ref()).ok_or_else(|| invalid(UNKNOWN))?;
    let seconds = track.duration.zip(tick(track)).map(|(ticks, tick)| ticks.get() as f64 * tick);
    let max_gap = seconds.filter(|&seconds| seconds > 0.0).unwrap_or(MAX_GAP).min(MAX_GAP);
    let timed =
        |start: u64, jitter: f64| tick(track).map(|tick| Timing { tick, start: start as f64 * tick, jitter, max_gap });
    let timing = match format.format_info().format {
        kind @ (FORMAT_ID_MP3 | FORMAT_ID_ADTS) => {
            let (track, file) = (track.clone(), File::open(path)?);
            let frames = mpeg::Frames::new(Demuxer::new(format, |_| None), file, &track, kind == FORMAT_ID_MP3);
            return Ok(Container::new(Box::new(frames), seconds));
        }
        FORMAT_ID_FLAC => timed(0, 1e-4),
        FORMAT_ID_MKV if seconds.is_none() => {
            // Browsers write no length, so the demuxer always meets the end unawares.
            let timing = timed(0, JITTER);
            let items = Demuxer::new(format, move |_| timing).filter(|item| !matches!(item, Ok(Item::CutShort)));
            return Ok(Container::new(Box::new(items), None));
        }
        FORMAT_ID_MKV => timed(0, JITTER),
        FORMAT_ID_ISOMP4 => {
            let position = format.tracks().iter().position(|other| other.id == track.id).unwrap_or(0);
            timed(mp4::priming(&mut File::open(path)?, position).unwrap_or(0), JITTER)
        }
        _ => None,
    };
    Ok(Container::new(Box::new(Demuxer::new(format, move |_| timing)), seconds))
}

/// `refusal` is what to say if no demuxer takes it.
fn probe(source: Box<dyn MediaSource>, refusal: &str) -> io::Result<Box<dyn FormatReader>> {
    let source = MediaSourceStream::new(source, Default::default());
    match symphonia::default::get_probe().probe(&Hint::new(), source, Default::default(), Default::default()) {
        Ok(format) if audio_track(format.as_ref()).is_some() => Ok(format),
        Ok(_) => Err(invalid("no audio: it has no sound track in a codec that can be read")),
        Err(Fault::IoError(cause)) if cause.raw_os_error().is_some() => Err(cause),
        Err(Fault::DecodeError(detail)) => Err(invalid(format!("{refusal} ({detail})"))),
        Err(_) => Err(invalid(refusal)),
    }
}
