//! Recordings as recorders, phones and failing cards leave them.

use std::fs;
use std::path::Path;

use crate::audio::{self, Reader};
use proptest::prelude::*;
use rand::RngExt;

use super::audio::{chunk, format, ramp, read, riff, tone};
use super::common::{rng, seeded};

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)).unwrap()
}

/// The samples of a file, and its reader at the end.
fn open(name: &str, bytes: &[u8], time_expansion: Option<u32>) -> (Vec<f32>, Reader) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    let mut reader = Reader::open_expanded(&folder.path().join(name), None, time_expansion).unwrap();
    (reader.read_all().unwrap(), reader)
}

/// When each tone starts, the length, and the notes.
fn onsets(bytes: &[u8]) -> (Vec<f64>, f64, String) {
    let (samples, reader) = open("file", bytes, None);
    let rate = f64::from(reader.sample_rate());
    let loud = (0..samples.len()).filter(|&index| samples[index].abs() > 0.25).map(|index| index as f64 / rate);
    let mut last = -1.0;
    (
        loud.filter(|&time| time - std::mem::replace(&mut last, time) > 0.2).collect(),
        reader.position(),
        reader.notes().join("; "),
    )
}

fn sized(name: &[u8; 4], body: &[u8]) -> Vec<u8> {
    chunk(name, body.len() as u32, body)
}

fn mono(before: &[u8], data: &[u8], after: &[u8]) -> Vec<u8> {
    riff(b"RIFF", 0, &[&format(1, 1, 16), before, &sized(b"data", data), after])
}

#[test]
fn undamaged_files_are_whole_and_give_no_note() {
    for name in ["pips.ogg", "pips.opus", "pips.flac", "pips.mp3", "pips.aac"] {
        let (onsets, seconds, notes) = onsets(&fixture(name));
        assert!(onsets.len() == 6 && (6.0..6.2).contains(&seconds) && notes.is_empty(), "{name}: {seconds} s, {notes}");
    }
    for name in ["tone.mp3", "tone.m4a", "tone.webm", "tone.aiff", "tone-ms.wav"] {
        assert_eq!(onsets(&fixture(name)).2, "", "{name}");
    }
}

#[test]
fn events_keep_their_times_wherever_the_damage_is() {
    for (name, header) in [("pips.ogg", 2700), ("pips.opus", 200), ("pips.flac", 8400)] {
        let (whole, mut noted) = (fixture(name), 0);
        for at in (header..whole.len() * 4 / 5).step_by(97) {
            for removed in [false, true] {
                let mut bytes = whole.clone();
                bytes.splice(at..at + 60, vec![0x55; if removed { 0 } else { 60 }]);
                let (onsets, seconds, notes) = onsets(&bytes);
                // A tone whose start was lost resumes within its quarter of a second.
                let late = onsets.iter().filter(|&&onset| (onset.fract() - 0.75).abs() > 0.01).count();
                assert!(
                    late <= 1 && onsets.iter().all(|onset| !(0.03..0.74).contains(&onset.fract())),
                    "{name} at {at}: {onsets:?}"
                );
                assert!((seconds - 6.0).abs() < 0.04 || notes.contains("cut short"), "{name} at {at}: {seconds} s");
                assert!(!notes.is_empty(), "{name} at {at}");
                noted += usize::from(notes.contains("taken as silence"));
            }
        }
        assert!(noted > 10, "{name}");
    }
}

#[test]
fn damage_without_timestamps_and_a_lost_end_are_said() {
    for name in ["pips.mp3", "pips.aac"] {
        let mut bytes = fixture(name);
        let middle = bytes.len() / 2;
        bytes[middle..middle + 500].fill(0);
        let (onsets, _, notes) = onsets(&bytes);
        assert!(onsets.len() >= 5 && notes.contains("times after it may be early"), "{name}: {notes}");
    }
    for name in ["pips.ogg", "pips.flac", "tone.mp3"] {
        let bytes = fixture(name);
        assert!(onsets(&bytes[..bytes.len() * 4 / 5]).2.contains("cut short"), "{name}");
    }
    let cut = riff(b"RIFF", 0, &[&format(1, 1, 16), &chunk(b"data", 16_000, &ramp().0)]);
    assert!(onsets(&cut).2.contains("says 1.000 s, but it holds 0.375 s"));
}

#[test]
fn joined_files_are_read_to_the_end() {
    // An MP3's later parts keep their priming and padding.
    for (parts, second, tolerance) in [
        (["tone.mp3", "tone.mp3"], 0.75, 0.15),
        (["tone.mp3", "pips.mp3"], 1.25, 0.25),
        (["tone.ogg", "tone.ogg"], 0.75, 0.02),
        (["tone.ogg", "pips.ogg"], 1.25, 0.02),
        (["tone.opus", "pips.opus"], 1.25, 0.002),
        (["pips.opus", "tone.ogg"], 1.75, 0.002),
    ] {
        let (onsets, seconds, notes) = onsets(&parts.map(fixture).concat());
        let (length, count) = if parts.concat().contains("pips") { (6.5, 7) } else { (1.0, 2) };
        assert!(onsets.len() == count && (onsets[1] - second).abs() < tolerance, "{parts:?}: {onsets:?}");
        assert!(
            (seconds - length).abs() < 0.02 + 1.5 * tolerance && !notes.contains("damage"),
            "{parts:?}: {seconds} s, {notes}"
        );
    }
}

#[test]
fn a_triggered_audiomoth_gets_its_quiet_back() {
    let bits = (0..32).flat_map(|bit| if 125 >> bit.min(30) & 1 == 1 { 1i16 } else { -1 }.to_le_bytes());
    let marker: Vec<u8> = bits.chain([0; 448]).collect();
    let comment = sized(b"LIST", b"INFOICMT Recorded by AudioMoth. Amplitude threshold was 512.");
    for (name, before, quiet) in
        [("20260504_043000T.WAV", &[][..], 32_000), ("a.wav", &comment, 32_000), ("a.wav", &[], 256)]
    {
        let lead = vec![7; 512 - 44 - before.len()];
        let (samples, reader) = open(name, &mono(before, &[&lead[..], &marker, &ramp().0].concat(), &[]), None);
        assert!(samples[lead.len() / 2 + quiet..] == ramp().1, "{name}");
        assert_eq!(
            (reader.expected_seconds(), reader.notes().len()),
            (Some(reader.position()), usize::from(quiet > 256))
        );
    }
}

#[test]
fn time_expansion_is_undone() {
    let guano = |fields: &str| sized(b"guan", format!("GUANO|Version: 1.0\n{fields}").as_bytes());
    for (after, option, rate) in [
        (guano("TE: 10\nSamplerate: 80000"), None, 80_000),
        (guano("TE: 10"), Some(20), 80_000),
        (guano("TE: 1\nSamplerate: 384000"), Some(10), 8000),
        (sized(b"wamd", &[15, 0, 2, 0, 0, 0, 8, 0]), None, 64_000),
        (Vec::new(), Some(10), 80_000),
    ] {
        let (_, reader) = open("a.wav", &mono(&[], &ramp().0, &after), option);
        assert_eq!((reader.sample_rate(), reader.position()), (rate, 3000.0 / f64::from(rate)));
        assert_eq!(reader.notes().len(), usize::from(rate != 8000));
    }
}

#[test]
fn odd_sample_sizes_and_many_channels_are_read() {
    let file = |channels: u16, width: u16, bits: u8, frame: &[u8]| {
        let mut header = format(1, channels, 8 * width);
        header[22] = bits;
        riff(b"RIFF", 0, &[&header, &sized(b"data", &frame.repeat(4))])
    };
    for (width, bits, sample) in
        [(2, 12, &[0, 0xc0][..]), (3, 20, &[0, 0, 0xc0]), (4, 24, &[0, 0, 0xc0, 0xff]), (4, 24, &[0, 0, 0xc0, 0])]
    {
        assert_eq!(read(&file(1, width, bits, sample), None).unwrap(), [-0.5; 4], "{bits} bits");
    }
    let frame: Vec<u8> = (0..64).flat_map(|channel| [0, channel]).collect();
    assert_eq!(read(&file(64, 2, 16, &frame), Some(32)).unwrap(), [0.25; 4]);
}

#[test]
fn start_times_are_found_in_every_kind_of_chunk() {
    let bext = sized(b"bext", &[&[0; 320][..], b"2026-05-0404:30:00", &[0; 264]].concat());
    let wamd =
        sized(b"wamd", &[&[0, 0, 2, 0, 0, 0, 1, 0, 5, 0, 24, 0, 0, 0][..], b"2026-05-04 04:30:00+1:00"].concat());
    let guano = sized(b"guan", b"GUANO|Version: 1.0\r\nTimestamp: 2026-05-04T04:30:00\r\n\0");
    let unpadded = riff(b"RIFF", 0, &[&format(1, 1, 8), &sized(b"data", &[128; 999])[..1007], &guano]);
    for (name, file, end) in [
        ("a.wav", mono(&bext, &ramp().0, &[]), "04:30:00"),
        ("20260504_010000.wav", mono(&bext, &ramp().0, &[]), "01:00:00"),
        ("20260504_010000.wav", mono(&[], &ramp().0, &wamd), "04:30:00+01:00"),
        ("a.wav", unpadded, "04:30:00"),
    ] {
        assert_eq!(open(name, &file, None).1.start_time().map(String::from), Some(format!("2026-05-04T{end}")));
    }
}

#[test]
fn stubs_and_other_audio_are_named() {
    for (file, cause) in [
        (riff(b"RIFF", 28, &[&format(1, 1, 16), &chunk(b"data", 44, &[0; 108])]), "no audio"),
        (fixture("tone.flac")[..60].to_vec(), "no audio"),
        (fixture("tone.m4a")[..1000].to_vec(), "MP4"),
        ([&b"\x30\x26\xb2\x75"[..], &fixture("tone.mp3")].concat(), "WMA"),
        (b"#!AMR\n<<<<".to_vec(), "AMR"),
    ] {
        let message = read(&file, None).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_downmix_cancels_nothing_and_keeps_each_channels_own_sounds() {
    let mut random = rng(1);
    let noise: Vec<f32> = (0..16_016).map(|_| random.random_range(-0.5..0.5)).collect();
    let (first, power) =
        (noise[16..].to_vec(), |samples: &[f32]| samples.iter().map(|sample| sample * sample).sum::<f32>());
    let error = |found: &[f32], expected: &[f32]| {
        assert_eq!(found.len(), expected.len());
        power(&found.iter().zip(expected).map(|(a, b)| a - b).collect::<Vec<_>>()) / power(expected)
    };
    for (delay, sign, most) in [(0, 1.0, 1e-9), (0, -1.0, 1e-9), (2, 1.0, 0.03), (8, 1.0, 0.03), (16, -1.0, 0.03)] {
        let channels = [first.clone(), noise[16 - delay..][..16_000].iter().map(|sample| sign * sample).collect()];
        assert!(error(&audio::downmix(&channels, 16_000), &first) < most, "{delay} samples, times {sign}");
    }
    let apart = [tone(500.0, 16_000, 16_000), tone(3000.0, 16_000, 16_000)];
    let mean: Vec<f32> = apart[0].iter().zip(&apart[1]).map(|(a, b)| (a + b) / 2.0).collect();
    assert!(error(&audio::downmix(&apart, 16_000), &mean) < 1e-3);

    let opposed: Vec<u8> = first.iter().flat_map(|sample| [*sample, -sample]).flat_map(f32::to_le_bytes).collect();
    assert!(
        error(&read(&riff(b"RIFF", 0, &[&format(3, 2, 32), &sized(b"data", &opposed)]), None).unwrap(), &first) < 1e-9
    );
}

#[cfg(unix)]
#[test]
fn bad_entries_of_a_folder_are_named_and_the_rest_is_found() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("a.wav"), "").unwrap();
    for (link, target) in
        [("notes.pdf", "gone"), ("b.wav", "gone"), ("card", "gone"), ("up", "."), ("me", "me"), (".x", "gone")]
    {
        std::os::unix::fs::symlink(target, root.path().join(link)).unwrap();
    }
    let mut skipped = Vec::new();
    assert_eq!(audio::find(&[root.path()], &mut skipped).unwrap().len(), 1);
    let expected = [("b.wav", true), ("card", true), ("me", true), ("notes.pdf", false), ("up", false)];
    assert_eq!(skipped.len(), expected.len());
    skipped.sort_by_key(|entry| entry.error.to_string());
    for (entry, (name, is_loss)) in skipped.iter().zip(expected) {
        assert!(
            entry.error.to_string().contains(&format!("{name}: this link")) && entry.is_loss == is_loss,
            "{entry:?}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_mutated_compressed_file_never_panics(
        name in prop::sample::select(vec!["tone.mp3", "tone.ogg", "tone.flac", "tone.m4a", "tone.opus", "tone.webm", "tone.aiff", "pips.aac", "tone-ms.wav", "tone-ima.wav"]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let mut file = fixture(name);
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut file) = byte);
        if let Ok(samples) = read(&file, None) {
            prop_assert!(samples.iter().all(|sample| sample.is_finite()));
        }
    }
}
