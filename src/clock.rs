//! Times of day, as recorders give them.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, Unit};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

/// What a recorder's clock read, and its offset from UTC if it said. It is written in ISO 8601, with as
/// many decimals as it needs, or as the format's precision asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Clock {
    local: DateTime,
    offset_seconds: Option<i32>,
}

impl Clock {
    /// The time some seconds later, to the millisecond.
    pub fn after(self, seconds: f64) -> Self {
        let local = self.local.saturating_add(SignedDuration::from_millis((seconds * 1e3).round() as i64));
        Self { local: local.round(Unit::Millisecond).unwrap_or(local), ..self }
    }

    /// The present zone's time at a Unix time.
    pub(crate) fn local(seconds: f64) -> Option<Self> {
        let time = Timestamp::from_millisecond((seconds * 1e3).round() as i64).ok()?;
        let offset = jiff::tz::TimeZone::system().to_offset(time);
        Some(Self { local: offset.to_datetime(time), offset_seconds: Some(offset.seconds()) })
    }

    /// Milliseconds from the start of 1970, on the recorder's own clock.
    pub(crate) fn local_ms(self) -> i64 {
        self.local.duration_since(jiff::civil::date(1970, 1, 1).into()).as_millis() as i64
    }

    pub(crate) fn offset_seconds(self) -> Option<i32> {
        self.offset_seconds
    }

    /// The same moment at another offset from UTC, if its own is known.
    pub(crate) fn in_zone(self, offset: i32) -> Self {
        self.offset_seconds
            .map_or(self, |own| Self { offset_seconds: Some(offset), ..self.after(f64::from(offset - own)) })
    }

    /// From a recorder's metadata: ISO 8601, or the same with other separators or a zone such as `+1:00`.
    pub fn from_stamp(text: &str) -> Option<Self> {
        text.parse().ok().or_else(|| Self::search(text))
    }

    /// From an AudioMoth's comment, such as `Recorded at 04:30:00 04/05/2026 (UTC-3:30) by AudioMoth`. Early firmware
    /// names no zone, and knew none but UTC.
    pub fn from_audiomoth(text: &str) -> Option<Self> {
        static COMMENT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"Recorded at (\S+ \d+/\d+/\d+)(?: \(UTC([^)]*)\))?"));
        let found = COMMENT.captures(text)?;
        let local = DateTime::strptime("%H:%M:%S%.f %d/%m/%Y", &found[1]).ok()?;
        Some(Self { local, offset_seconds: Some(offset(found.get(2).map_or("", |zone| zone.as_str()))?) })
    }

    /// From a file's name. That of a clip, which has an `@`, tells when its recording started and not when it did.
    pub fn from_name(name: &str) -> Option<Self> {
        let stem = Some(name.rsplit_once('.').map_or(name, |(stem, _)| stem)).filter(|stem| !stem.contains('@'))?;
        Self::search(stem).or_else(|| Self::from_soundtrap(stem)).or_else(|| Self::from_hexadecimal(stem))
    }

    /// The first date in `text` that has its year first and a time of day after it, with any fraction and zone.
    fn search(text: &str) -> Option<Self> {
        static TIME: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?x) ^(\d{4}) [-_.:/]? (\d\d) [-_.:/]? (\d\d)
                (?: -birdnet-(?:RTSP_\d+-)? | \x20at\x20 | \D )?
                (\d\d) [-_.:h\x20]? (\d\d) [-_.:m\x20]? (\d\d) (?: \.(\d{1,9}) )?
                (?: [_(\x20]? (Z | UTC | [+-] (?: \d\d?: | 0\d | 1[0-4] ) (?:00|15|30|45) ) (?: $ | [^[:alnum:].] | \.\D ) | $ | \D )",
            )
        });
        let digit = |at: usize| text.as_bytes()[at].is_ascii_digit();
        (0..text.len()).filter(|&at| digit(at) && (at == 0 || !digit(at - 1))).find_map(|at| {
            let found = TIME.captures(&text[at..])?;
            let digits: String = (1..=6).map(|group| &found[group]).collect();
            let fraction = found.get(7).map_or("0", |fraction| fraction.as_str());
            let local = DateTime::strptime("%Y%m%d%H%M%S%.f", format!("{digits}.{fraction}")).ok()?;
            let offset_seconds = found.get(8).and_then(|zone| offset(zone.as_str()));
            (1970..2200).contains(&local.year()).then_some(Self { local, offset_seconds })
        })
    }

    /// A serial number, a dot, and a time whose year has two digits.
    fn from_soundtrap(stem: &str) -> Option<Self> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d\.(\d{12})(?:$|\D)"));
        Self::search(&format!("20{}", &NAME.captures(stem)?[1]))
    }

    /// An early AudioMoth's Unix time. Eight digits with no letter are more likely a counter.
    fn from_hexadecimal(stem: &str) -> Option<Self> {
        let is_one = stem.len() == 8 && !stem.contains(char::is_lowercase) && stem.contains(char::is_alphabetic);
        let time = Timestamp::from_second(i64::from_str_radix(stem, 16).ok().filter(|_| is_one)?).ok()?;
        let local = Offset::UTC.to_datetime(time);
        (2016..2038).contains(&local.year()).then_some(Self { local, offset_seconds: Some(0) })
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The seconds in a zone such as `Z`, `+1`, `-3:30` or `+1000`.
pub(crate) fn offset(zone: &str) -> Option<i32> {
    let Some(size) = zone.strip_prefix(['+', '-']) else { return ["", "Z", "UTC"].contains(&zone).then_some(0) };
    let (hours, minutes) = size.split_once(':').or(size.split_at_checked(2)).unwrap_or((size, ""));
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, if minutes.is_empty() { 0 } else { minutes.parse().ok()? });
    let seconds = (3600 * i32::from(hours) + 60 * i32::from(minutes)) * if zone.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(seconds).ok().map(Offset::seconds)
}

impl FromStr for Clock {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pieces = Pieces::parse(text)?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Ok(Self {
            local,
            offset_seconds: pieces.offset().as_ref().map(PiecesOffset::to_numeric_offset).map(Offset::seconds),
        })
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.local, out)?;
        let Some(offset) = self.offset_seconds else { return Ok(()) };
        write!(out, "{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, offset.abs() / 3600, offset.abs() / 60 % 60)
    }
}

impl From<Clock> for String {
    fn from(clock: Clock) -> Self {
        clock.to_string()
    }
}

impl TryFrom<String> for Clock {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_recorders_way_of_writing_a_time() {
        let moth =
            |zone: &str| Clock::from_audiomoth(&format!("Recorded at 04:30:00 04/05/2026{zone} by AudioMoth 24"));
        let (stamp, name) = (Clock::from_stamp, Clock::from_name);
        for (case, (found, end)) in [
            (stamp("2026-05-04T04:30:00+01:00"), "+01:00"),
            (stamp("2026-05-04 04:30:00+0100"), "+01:00"),
            (stamp("2026-05-04 04:30:00+1:00"), "+01:00"),
            (stamp("2026-05-04 04:30:00-3:30\0"), "-03:30"),
            (stamp("2026-05-04T04:30:00Z"), "+00:00"),
            (stamp("2026-05-04T04:30:00.250"), ".25"),
            (stamp("2026:05:04 04-30-00"), ""),
            (moth(""), "+00:00"),
            (moth(" (UTC)"), "+00:00"),
            (moth(" (UTC+1)"), "+01:00"),
            (moth(" (UTC+10)"), "+10:00"),
            (moth(" (UTC-3:30)"), "-03:30"),
            (name("20260504_043000.WAV"), ""),
            (name("20260504_043000T.WAV"), ""),
            (name("20260504043000.3gp"), ""),
            (name("S4A09154_0+1_20260504$043000.wav"), ""),
            (name("12345678_20260504_043000-0001.wav"), ""),
            (name("20260504_043000-043100.wav"), ""),
            (name("20260504_043000_Zone2.wav"), ""),
            (name("SwiftOne_20260504_043000Z.wav"), "+00:00"),
            (name("SwiftOne_20260504_043000_-0500.wav"), "-05:00"),
            (name("S20260504T043000.250000+1000_E20260504T043100.250000+1000_-10.0+140.0.wav"), ".25+10:00"),
            (name("birdnet_2026-05-04_04-30-00.wav"), ""),
            (name("2026-05-04-birdnet-04:30:00.wav"), ""),
            (name("2026-05-04-birdnet-RTSP_1-04:30:00.wav"), ""),
            (name("5001.260504043000.wav"), ""),
            (name("69F820C8.WAV"), "+00:00"),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(found.map(String::from), Some(format!("2026-05-04T04:30:00{end}")), "case {case}");
        }
        for text in
            ["20261304_043000", "120260504_043000", "20260504_043000@12.000", "60000001", "DEADBEEF", "20260504"]
        {
            assert_eq!(name(&format!("{text}.wav")), None, "{text}");
        }
        let later = moth(" (UTC+1)").unwrap().after(70_200.5);
        assert_eq!(format!("{later} {later:.3}"), "2026-05-05T00:00:00.5+01:00 2026-05-05T00:00:00.500+01:00");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn mutated_metadata_gives_a_time_that_reads_back_or_none(at in 0usize..80, insert in "[0-9:+/ é-]{0,4}", cut in 0usize..3) {
            let text = "Recorded at 04:30:00 04/05/2026 (UTC-3:30)\nTimestamp: 2026-05-04 04:30:00+0100\n    ";
            let text = format!("{}{insert}{}", &text[..at], &text[at + cut..]);
            for clock in [Clock::from_stamp(&text), Clock::from_audiomoth(&text), Clock::from_name(&text)].into_iter().flatten() {
                prop_assert_eq!(clock.to_string().parse::<Clock>().unwrap().local, clock.local);
            }
        }
    }
}
