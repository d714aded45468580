//! Times of day, as recorders give them.

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

/// What a recorder's clock read, and its offset from UTC if it said. It is written in ISO 8601.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Clock {
    local: DateTime,
    offset_seconds: Option<i32>,
}

impl Clock {
    /// The time some seconds later, to the millisecond.
    pub fn after(self, seconds: f64) -> Self {
        Self { local: self.local.saturating_add(SignedDuration::from_millis((seconds * 1e3).round() as i64)), ..self }
    }

    /// From the `Timestamp` field of GUANO metadata.
    pub fn from_guano(text: &str) -> Option<Self> {
        text.lines().find_map(|line| {
            line.trim_start().strip_prefix("Timestamp:")?.trim_matches(|c: char| c <= ' ').parse().ok()
        })
    }

    /// From an AudioMoth's comment, such as `Recorded at 04:30:00 04/05/2026 (UTC-3:30) by AudioMoth`.
    pub fn from_audiomoth(text: &str) -> Option<Self> {
        let (time, zone) = text.split_once("Recorded at ")?.1.split_once(" (UTC")?;
        let zone = zone.split_once(')')?.0;
        let (hours, minutes) = zone.split_once(':').unwrap_or((zone, "0"));
        let (hours, minutes): (i8, u8) =
            (if hours.is_empty() { 0 } else { hours.parse().ok()? }, minutes.parse().ok()?);
        let offset = 3600 * i32::from(hours) + 60 * i32::from(minutes) * if zone.starts_with('-') { -1 } else { 1 };
        let local = DateTime::strptime("%H:%M:%S%.f %d/%m/%Y", time).ok()?;
        Some(Self { local, offset_seconds: Some(Offset::from_seconds(offset).ok()?.seconds()) })
    }

    /// From a file name that holds a time such as `20260504_043000`, with any one character but a digit in the middle.
    /// The name of a clip, which has an `@`, tells when its recording started and not when it did.
    pub fn from_name(name: &str) -> Option<Self> {
        let numbers: Vec<&str> = name.split(|c: char| !c.is_ascii_digit()).collect();
        let parse = |pair: &[&str]| {
            DateTime::strptime("%Y%m%d %H%M%S", pair.join(" ")).ok().filter(|time| (1970..2200).contains(&time.year()))
        };
        let local = numbers.windows(2).filter(|pair| (pair[0].len(), pair[1].len()) == (8, 6)).find_map(parse)?;
        (!name.contains('@')).then_some(Self { local, offset_seconds: None })
    }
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
        write!(out, "{}", self.local)?;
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
        let guano = |stamp: &str| Clock::from_guano(&format!("GUANO|Version: 1.0\r\nTimestamp: {stamp}\r\n\0"));
        let moth =
            |zone: &str| Clock::from_audiomoth(&format!("Recorded at 04:30:00 04/05/2026 (UTC{zone}) by AudioMoth 24"));
        for (found, zone) in [
            (guano("2026-05-04T04:30:00+01:00"), "+01:00"),
            (guano("2026-05-04 04:30:00+0100"), "+01:00"),
            (guano("2026-05-04T04:30:00Z"), "+00:00"),
            (guano("2026-05-04T04:30:00.250"), ".25"),
            (moth(""), "+00:00"),
            (moth("+1"), "+01:00"),
            (moth("-3:30"), "-03:30"),
            (Clock::from_name("20260504_043000.WAV"), ""),
            (Clock::from_name("S4A09154_0+1_20260504$043000.wav"), ""),
        ] {
            assert_eq!(found.unwrap().to_string(), format!("2026-05-04T04:30:00{zone}"));
        }
        for name in ["20261304_043000.wav", "120260504_043000.wav", "20260504_043000@12.000.wav"] {
            assert_eq!(Clock::from_name(name), None);
        }
        assert_eq!(moth("+1").unwrap().after(70_200.5).to_string(), "2026-05-05T00:00:00.5+01:00");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn mutated_metadata_gives_a_time_that_reads_back_or_none(at in 0usize..80, insert in "[0-9:+/ é-]{0,4}", cut in 0usize..3) {
            let text = "Recorded at 04:30:00 04/05/2026 (UTC-3:30)\nTimestamp: 2026-05-04 04:30:00+0100\n    ";
            let text = format!("{}{insert}{}", &text[..at], &text[at + cut..]);
            for clock in [Clock::from_guano(&text), Clock::from_audiomoth(&text), Clock::from_name(&text)].into_iter().flatten() {
                prop_assert_eq!(clock.to_string().parse::<Clock>().unwrap().local, clock.local);
            }
        }
    }
}
