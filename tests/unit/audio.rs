use std::f32::consts::TAU;
use std::fs;
use std::path::{Path, PathBuf};

use crate::audio::{self, Reader, Resampler};
use crate::features::{Extractor, Features};
use proptest::prelude::*;

use super::common::seeded;
use crate::matrix::Rows;

pub fn tone(hz: f32, rate: u32, samples: usize) -> Vec<f32> {
    (0..samples)
        .map(|index| 0.5 * (TAU * (f64::from(hz) * index as f64 / f64::from(rate)).fract() as f32).sin())
        .collect()
}

pub fn chunk(name: &[u8; 4], declared: u32, body: &[u8]) -> Vec<u8> {
    [name, &declared.to_le_bytes()[..], body, &vec![0; body.len() % 2]].concat()
}

pub fn format(tag: u16, channels: u16, bits: u16) -> Vec<u8> {
    let block = channels * bits / 8;
    let rates = [8000u32.to_le_bytes(), (8000 * u32::from(block)).to_le_bytes()].concat();
    chunk(
        b"fmt ",
        16,
        &[&tag.to_le_bytes()[..], &channels.to_le_bytes(), &rates, &block.to_le_bytes(), &bits.to_le_bytes()].concat(),
    )
}

pub fn riff(magic: &[u8; 4], declared: u32, chunks: &[&[u8]]) -> Vec<u8> {
    [&magic[..], &declared.to_le_bytes(), b"WAVE", &chunks.concat()].concat()
}

pub fn read(bytes: &[u8], channel: Option<usize>) -> crate::Result<Vec<f32>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Reader::open(file.path(), channel)?.read_all()
}

pub fn ramp() -> (Vec<u8>, Vec<f32>) {
    let values = || (-1500..1500i16).map(|value| value * 20);
    (values().flat_map(i16::to_le_bytes).collect(), values().map(|value| f32::from(value) / 32768.0).collect())
}

#[test]
fn compressed_formats_keep_their_length_level_and_timing() {
    for extension in [".flac", ".mp3", ".ogg", ".aiff", ".m4a", ".opus", ".webm", "-ms.wav", "-ima.wav"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/tone{extension}"));
        let samples = audio::load(&path, 16_000).unwrap();
        let power = samples[4400..7600].iter().map(|sample| sample * sample).sum::<f32>() / 3200.0;
        assert!(samples.len().abs_diff(8000) <= 320, "{extension}: {} samples", samples.len());
        assert!(samples.iter().position(|sample| sample.abs() > 0.25).unwrap().abs_diff(4000) < 16, "{extension}");
        assert!((power / 0.125 - 1.0).abs() < 0.12, "{extension}: {power}");
    }
}

#[test]
fn wrong_length_fields_lose_no_audio_and_add_none() {
    let (bytes, samples) = ramp();
    let (pcm, data) = (format(1, 1, 16), |declared: u32| chunk(b"data", declared, &bytes));
    let ds64 = chunk(
        b"ds64",
        28,
        &[[0; 8], 6000u64.to_le_bytes(), [0; 8]].concat().into_iter().chain([0; 4]).collect::<Vec<_>>(),
    );
    let notes = chunk(b"guan", 11, b"GUANO|V:1.0");
    let cases = [
        ("intact", riff(b"RIFF", 6036, &[&pcm, &data(6000)])),
        ("zero", riff(b"RIFF", 0, &[&pcm, &data(0)])),
        ("too large", riff(b"RIFF", 6080, &[&pcm, &data(6044)])),
        ("too small", riff(b"RIFF", 36, &[&pcm, &data(2000)])),
        ("unknown", riff(b"RIFF", u32::MAX, &[&pcm, &data(u32::MAX)])),
        ("cut in a sample", riff(b"RIFF", 9000, &[&pcm, &data(9000), &[7]])),
        ("odd chunk first", riff(b"RIFF", 6056, &[&pcm, &notes, &data(6000)])),
        ("notes last", riff(b"RIFF", 6056, &[&pcm, &data(6000), &notes])),
        ("RF64", riff(b"RF64", u32::MAX, &[&ds64, &pcm, &data(u32::MAX), &notes])),
    ];
    for (case, file) in cases {
        assert!(read(&file, None).unwrap() == samples, "{case}");
    }
}

#[test]
fn channels_are_picked_and_bad_floats_are_silence() {
    let floats: Vec<u8> =
        [0.5, 0.25, f32::NAN, f32::INFINITY, -1.0, 0.0].into_iter().flat_map(f32::to_le_bytes).collect();
    let file = riff(b"RIFF", 60, &[&format(3, 2, 32), &chunk(b"data", 24, &floats)]);
    assert_eq!(read(&file, Some(0)).unwrap(), [0.5, 0.0, -1.0]);
    assert_eq!(read(&file, Some(1)).unwrap(), [0.25, 0.0, 0.0]);
    assert!(read(&file, Some(2)).unwrap_err().to_string().contains("no channel 3"));
}

#[test]
fn every_sample_encoding_is_read() {
    let cases: [(u16, u16, &[u8], f32); 7] = [
        (1, 8, &[192], 0.5),
        (1, 24, &[0, 0, 64], 0.5),
        (1, 32, &[0, 0, 0, 64], 0.5),
        (3, 64, &0.5f64.to_le_bytes(), 0.5),
        (6, 8, &[0xaa], 32_256.0 / 32_768.0),
        (7, 8, &[0x80], 32_124.0 / 32_768.0),
        (7, 8, &[0xff], 0.0),
    ];
    for (tag, bits, sample, expected) in cases {
        let data = chunk(b"data", 4 * sample.len() as u32, &sample.repeat(4));
        assert_eq!(
            read(&riff(b"RIFF", 0, &[&format(tag, 1, bits), &data]), None).unwrap(),
            [expected; 4],
            "tag {tag}, {bits} bits"
        );
    }
}

#[test]
fn metadata_wins_over_the_name_for_the_start_time() {
    let folder = tempfile::tempdir().unwrap();
    let text = |name: &[u8; 4], text: &str| chunk(name, text.len() as u32, text.as_bytes());
    let comment = b"Recorded at 02:00:00 04/05/2026 (UTC) by AudioMoth";
    let list = chunk(
        b"LIST",
        12 + comment.len() as u32,
        &[&b"INFO"[..], &chunk(b"ICMT", comment.len() as u32, comment)].concat(),
    );
    let guano = text(b"guan", "GUANO|Version: 1.0\nTimestamp: 2026-05-04 03:00:00+0100");
    for (before, after, expected) in
        [(&[][..], &[][..], "01:00:00"), (&list, &[], "02:00:00+00:00"), (&list, &guano, "03:00:00+01:00")]
    {
        let path = folder.path().join("20260504_010000.WAV");
        fs::write(&path, riff(b"RIFF", 0, &[&format(1, 1, 16), before, &chunk(b"data", 6000, &ramp().0), after]))
            .unwrap();
        assert_eq!(
            Reader::open(&path, None).unwrap().start_time().unwrap().to_string(),
            format!("2026-05-04T{expected}")
        );
    }
}

#[test]
fn files_without_audio_are_named_as_such() {
    let cases = [
        (Vec::new(), "empty"),
        (vec![0; 5000], "zero bytes"),
        (riff(b"RIFF", 36, &[&format(1, 1, 16), &chunk(b"data", 0, &[])]), "no samples"),
        (riff(b"RIFF", 36, &[&format(1, 0, 16)]), "no channels"),
        (riff(b"RIFF", 4, &[]), "cut short"),
        (riff(b"RIFX", 4, &[]), "RIFX"),
        (b"shopping list\n".repeat(50), "not audio"),
    ];
    for (file, cause) in cases {
        let message = read(&file, None).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn folders_give_their_audio_in_order_under_distinct_names() {
    let root = tempfile::tempdir().unwrap();
    for name in ["a/b é.WAV", "a/._b.wav", "a/CONFIG.TXT", "a/day/x.flac", "a/x.wav", "c/x.wav", "c/.cache/y.wav"] {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let inputs: [PathBuf; 3] = ["a", "c", "a/x.wav"].map(|name| root.path().join(name));
    let names: Vec<String> =
        audio::find(&inputs, &mut Vec::new()).unwrap().into_iter().map(|recording| recording.name).collect();
    assert_eq!(names, ["a/x.wav", "b é.WAV", "c/x.wav", "day/x.flac"]);
}

#[test]
fn a_tones_power_lands_in_its_band_at_any_rate_and_offset() {
    let features = Features { sample_rate: 16_000, frame: 1024, hop: 512, bands: 40, low_hz: 0.0, high_hz: 7600.0 };
    let (extractor, hz) = (Extractor::new(features).unwrap(), features.frequency(21.0));
    for rate in [8000, 16_000, 22_050, 44_101, 192_000] {
        let samples: Vec<f32> = tone(hz, rate, rate as usize).iter().map(|sample| sample + 0.3).collect();
        let power = extractor.power(&samples, rate).unwrap();
        assert_eq!(power.nrows(), 30);
        assert!((power.row_slice(15).iter().sum::<f32>() / 0.125 - 1.0).abs() < 0.01, "{rate} Hz");
        assert!(power[[15, 20]] > 0.11, "{rate} Hz");
    }
    let aliasing = extractor.power(&tone(11_000.0, 48_000, 48_000), 48_000).unwrap();
    assert!(aliasing.row_slice(15).iter().sum::<f32>() < 1e-9);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn resampling_in_any_pieces_keeps_a_tone_in_place(
        from in prop::sample::select(vec![8000u32, 11_025, 16_000, 32_000, 44_100, 48_000, 250_000]),
        to in prop::sample::select(vec![8000u32, 16_000, 24_000, 48_000]),
        piece in 1usize..5000,
    ) {
        let (mut resampler, mut out) = (Resampler::new(from, to).unwrap(), Vec::new());
        tone(200.0, from, from as usize).chunks(piece).for_each(|piece| resampler.push(piece, &mut out));
        resampler.finish(&mut out);
        prop_assert_eq!(out.len(), to as usize);
        for (found, expected) in out.iter().zip(tone(200.0, to, to as usize - 1000)).skip(1000) {
            // A shift of one sample at 8 kHz would be an error of 0.08.
            prop_assert!((found - expected).abs() < 0.06, "{} for {}", found, expected);
        }
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_mutated_wav_header_never_panics(changes in prop::collection::vec((0usize..48, prop_oneof![any::<u8>(), 0u8..18, Just(255)]), 1..5), cut in 0usize..6100) {
        let mut file = riff(b"RIFF", 6036, &[&format(1, 1, 16), &chunk(b"data", 6000, &ramp().0)]);
        changes.into_iter().for_each(|(at, byte)| file[at] = byte);
        file.truncate(cut);
        if let Ok(samples) = read(&file, None) {
            prop_assert!(samples.iter().all(|sample| sample.is_finite()));
        }
    }
}

#[test]
fn skipping_ahead_gives_the_samples_that_reading_on_does() {
    let (folder, data) =
        (tempfile::tempdir().unwrap(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data"));
    let wav = folder.path().join("ramp.wav");
    crate::audio::save(&wav, &Vec::from_iter((0..40_000).map(|at| at as f32 / 65_536.0)), 8000).unwrap();
    for (path, jumps) in [(wav, true), (data.join("pips.flac"), true), (data.join("pips.ogg"), false)] {
        let open = || crate::audio::Reader::open(&path, None).unwrap();
        let (all, mut reader) = (open().read_all().unwrap(), open());
        reader.skip_toward(1e9);
        let skipped = (reader.position() * f64::from(reader.sample_rate())).round() as usize;
        assert!((skipped > 0) == jumps && reader.read_all().unwrap() == all[skipped..], "{path:?} from {skipped}");
    }
}
