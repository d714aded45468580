//! Events, seconds and presence by place and time, with zeros where nothing was found.

use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;
use jiff::civil::{Date, date};
use rustc_hash::FxHashMap;

use super::survey::{Run, Survey, Surveyed};
use crate::error::{Error, Result};
use crate::events::{Event, Names, Table, check_spelling, defuse};

const HOUR_MS: i64 = 3_600_000;
const EPOCH: Date = date(1970, 1, 1);

/// Spreadsheets hold little more than this many columns.
const MAX_OCCASIONS: usize = 16_000;

/// How R and pandas both spell a missing value.
const MISSING: &str = "NA";

/// What rows can be grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Site,
    Recording,
    Month,
    Week,
    Day,
    Night,
    Hour,
}

/// What a matrix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Presence,
    Events,
    Seconds,
    Minutes,
}

impl By {
    pub fn name(self) -> &'static str {
        ["site", "recording", "month", "week", "day", "night", "hour"][self as usize]
    }

    /// The number of the period that holds an hour, both counted from 1970.
    fn period(self, hour: i64) -> i64 {
        match self {
            Self::Month => {
                Some(day(hour.div_euclid(24))).map_or(0, |day| 12 * i64::from(day.year()) + i64::from(day.month()) - 1)
            }
            // 1970 began on a Thursday.
            Self::Week => (hour.div_euclid(24) + 3).div_euclid(7),
            Self::Night => (hour - 12).div_euclid(24),
            _ => hour.div_euclid(24),
        }
    }

    fn label(self, period: i64) -> String {
        match self {
            Self::Month => format!("{}-{:02}", period / 12, period % 12 + 1),
            Self::Week => day(7 * period - 3).to_string(),
            _ => day(period).to_string(),
        }
    }
}

fn day(number: i64) -> Date {
    EPOCH.saturating_add(number.days())
}

/// A place's position, a period, and an hour of the day. Those not asked for, or not known, are absent.
type Key = (usize, Option<i64>, Option<i64>);

/// Times are whole milliseconds, as in tables of events, so that the sums are exact.
#[derive(Clone, Debug, Default)]
struct Cell {
    read: bool,
    /// Whether one of its recordings has no known length.
    unmeasured: bool,
    recorded_ms: i64,
    /// Events and milliseconds, by the position of their class.
    found: FxHashMap<usize, (u64, i64)>,
    /// The positions of the runs that listened to it.
    runs: BTreeSet<usize>,
}

pub struct Summary {
    by: Vec<By>,
    period: Option<By>,
    /// Each one's site and recording, as far as those are asked for.
    places: Vec<[String; 2]>,
    classes: Vec<String>,
    /// For each run, whether it looked for each class.
    sought: Vec<Vec<bool>>,
    cells: BTreeMap<Key, Cell>,
}

impl Summary {
    /// An event is counted where it starts, and its seconds where they fall. The classes are the `wanted` ones among
    /// those of the events, of the survey, and `labels`.
    pub fn new(
        events: &Table,
        labels: BTreeSet<String>,
        survey: &Survey,
        by: &[By],
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut periods = by.iter().copied().filter(|by| [By::Month, By::Week, By::Day, By::Night].contains(by));
        let (period, hourly) = (periods.next(), by.contains(&By::Hour));
        if periods.next().is_some() || (1..by.len()).any(|at| by[..at].contains(&by[at])) {
            return Err(Error::Invalid(
                "group by each thing once, and by one of month, week, day and night at most".into(),
            ));
        }
        let place = |one: &Surveyed| {
            [(By::Site, &one.site), (By::Recording, &one.name)]
                .map(|(own, text)| if by.contains(&own) { text.clone() } else { String::new() })
        };
        let places = Vec::from_iter(survey.recordings.iter().map(place).collect::<BTreeSet<_>>());
        let runs = survey.runs();
        let labels = events
            .values()
            .flatten()
            .map(|event| &event.label)
            .chain(&labels)
            .chain(runs.iter().flat_map(|run| &run.classes));
        let mut classes = Vec::from_iter(
            labels.collect::<rustc_hash::FxHashSet<_>>().into_iter().filter(|label| wanted(label)).cloned(),
        );
        classes.sort();
        check_spelling(&classes).map_err(Error::Invalid)?;
        let positions: FxHashMap<&str, usize> = classes.iter().map(String::as_str).zip(0..).collect();
        let mut cells = FxHashMap::<Key, Cell>::default();
        for (one, events) in survey.recordings.iter().zip(by_recording(events, survey)?) {
            let place = places.binary_search(&place(one)).expect("every place is listed");
            let run = runs.iter().position(|run| **run == *one.run).expect("every run is listed");
            let start = one.start.filter(|_| hourly || period.is_some()).map(|start| start.local_ms());
            let key = |hour: Option<i64>| {
                (
                    place,
                    period.zip(hour).map(|(by, hour)| by.period(hour)),
                    hour.filter(|_| hourly).map(|hour| hour.rem_euclid(24)),
                )
            };
            let length = one.duration.map(milliseconds);
            let mut listened = |hour: Option<i64>, ms: i64| {
                let cell = cells.entry(key(hour)).or_default();
                (cell.read, cell.recorded_ms) = (cell.read || one.read, cell.recorded_ms + ms);
                cell.unmeasured |= one.read && length.is_none();
                cell.runs.extend(one.read.then_some(run));
            };
            match length {
                Some(length) => by_hours(start, 0, length, i64::MAX, listened),
                None => {
                    let last = events.iter().map(|event| milliseconds(event.offset)).max().unwrap_or(0);
                    by_hours(start, 0, last, i64::MAX, |hour, _| listened(hour, 0));
                }
            }
            for (event, &class) in events.iter().filter_map(|event| Some((event, positions.get(event.label.as_str())?)))
            {
                let mut count = 1;
                by_hours(
                    start,
                    milliseconds(event.onset),
                    milliseconds(event.offset),
                    length.unwrap_or(i64::MAX),
                    |hour, ms| {
                        let found = cells.entry(key(hour)).or_default().found.entry(class).or_default();
                        *found = (found.0 + std::mem::take(&mut count), found.1 + ms);
                    },
                );
            }
        }
        // A class that no model knows came from a verdict, and could have been named anywhere.
        let is_listed = |class: &String| runs.iter().any(|run| run.classes.contains(class));
        let seeks = |run: &&Run| {
            classes
                .iter()
                .map(|class| run.classes.is_empty() || run.classes.contains(class) || !is_listed(class))
                .collect()
        };
        let sought = runs.iter().map(seeks).collect();
        Ok(Self { by: by.into(), period, places, classes, sought, cells: cells.into_iter().collect() })
    }

    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    fn value(&self, cell: Option<&Cell>, class: usize, measure: Measure) -> String {
        let is_known =
            |cell: &&Cell| cell.found.contains_key(&class) || cell.runs.iter().any(|&run| self.sought[run][class]);
        let Some(cell) = cell.filter(is_known) else {
            return if measure == Measure::Minutes { "0.000" } else { MISSING }.into();
        };
        let (events, ms) = cell.found.get(&class).copied().unwrap_or_default();
        match measure {
            Measure::Presence => u8::from(events > 0 || ms > 0).to_string(),
            Measure::Events => events.to_string(),
            Measure::Seconds => format!("{}.{:03}", ms / 1000, ms % 1000),
            Measure::Minutes if cell.unmeasured => MISSING.into(),
            Measure::Minutes => format!("{:.3}", cell.recorded_ms as f64 / 60_000.0),
        }
    }

    fn text(&self, by: By, (place, period, hour): Key) -> String {
        match by {
            By::Site | By::Recording => defuse(&self.places[place][by as usize]),
            By::Hour => hour.map_or(MISSING.into(), |hour| hour.to_string()),
            _ => period.map_or(MISSING.into(), |period| by.label(period)),
        }
    }

    /// A header, and a row for each class in each group that has a recording.
    pub fn long(&self) -> impl Iterator<Item = Vec<String>> {
        let measures = ["event_label", "events", "seconds", "presence", "minutes_recorded"];
        let header = self.by.iter().map(|by| by.name()).chain(measures).map(String::from).collect();
        let rows = self.cells.iter().flat_map(move |(&key, cell)| {
            let group: Vec<String> = self.by.iter().map(|&by| self.text(by, key)).collect();
            self.classes.iter().enumerate().map(move |(class, name)| {
                let measures = [Measure::Events, Measure::Seconds, Measure::Presence, Measure::Minutes];
                group
                    .iter()
                    .cloned()
                    .chain([defuse(name)])
                    .chain(measures.map(|measure| self.value(Some(cell), class, measure)))
                    .collect()
            })
        });
        [header].into_iter().chain(rows)
    }

    /// A header, and for each class a row for each place, with a column for each occasion from the first to the last.
    pub fn matrix(&self, measure: Measure) -> Result<impl Iterator<Item = Vec<String>>> {
        let is_timed = |(_, period, hour): &Key| period.is_some() || hour.is_some();
        if self.period.is_none() && !self.by.contains(&By::Hour) {
            return Err(Error::Invalid("a matrix needs occasions: add day, night, week, month or hour to --by".into()));
        } else if self.cells.iter().any(|(key, cell)| cell.read && !is_timed(key)) {
            let remedy = "give them one in the table of recordings";
            return Err(Error::Invalid(format!("some recordings have no start time, and so no occasion: {remedy}")));
        }
        let timed = || self.cells.keys().filter(|key| is_timed(key));
        let hours: BTreeSet<Option<i64>> = timed().map(|key| key.2).collect();
        let periods: Vec<Option<i64>> =
            match timed().filter_map(|key| key.1).min().zip(timed().filter_map(|key| key.1).max()) {
                Some((first, last)) => (first..=last).map(Some).collect(),
                None => vec![None],
            };
        let label = |(period, hour): (Option<i64>, Option<i64>)| {
            let parts =
                [self.period.zip(period).map(|(by, period)| by.label(period)), hour.map(|hour| format!("{hour:02}h"))];
            parts.into_iter().flatten().collect::<Vec<_>>().join("_")
        };
        if periods.len() * hours.len() > MAX_OCCASIONS {
            let [first, last] = [periods[0], periods[periods.len() - 1]].map(|period| label((period, None)));
            let problem = format!("from {first} to {last} there are over {MAX_OCCASIONS} occasions");
            return Err(Error::Invalid(format!(
                "{problem}: use longer ones, or look for a recorder whose clock was reset"
            )));
        }
        // A night's hours run from noon.
        let mut hours = Vec::from_iter(hours);
        hours.sort_by_key(|hour| hour.map(|hour| if self.period == Some(By::Night) { (hour + 12) % 24 } else { hour }));
        let occasions: Vec<_> =
            periods.iter().flat_map(|&period| hours.iter().map(move |&hour| (period, hour))).collect();
        let places = || self.by.iter().copied().filter(|by| [By::Site, By::Recording].contains(by));
        let names = places().map(By::name).chain(["event_label"]).map(String::from);
        let header = names.chain(occasions.iter().copied().map(label)).collect();
        let rows = (0..self.classes.len() * self.places.len()).map(move |row| {
            let (class, place) = (row / self.places.len(), row % self.places.len());
            let values = occasions
                .iter()
                .map(|&(period, hour)| self.value(self.cells.get(&(place, period, hour)), class, measure));
            places()
                .map(|by| self.text(by, (place, None, None)))
                .chain([defuse(&self.classes[class])])
                .chain(values)
                .collect()
        });
        Ok([header].into_iter().chain(rows))
    }
}

/// The events of each of the survey's recordings.
fn by_recording<'a>(events: &'a Table, survey: &Survey) -> Result<Vec<Vec<&'a Event>>> {
    let names = Names::new(survey.recordings.iter().map(|one| one.name.as_str()));
    let mut lists = vec![Vec::new(); survey.recordings.len()];
    for (name, events) in events.iter().filter(|(_, events)| !events.is_empty()) {
        let at = names.find(name)?.filter(|&at| survey.recordings[at].read);
        let unknown = || Error::Invalid(format!("{name:?} has events, and is not among the recordings that were read"));
        lists[at.ok_or_else(unknown)?].extend(events);
    }
    Ok(lists)
}

fn milliseconds(seconds: f64) -> i64 {
    (seconds * 1e3).round() as i64
}

/// Visits the hour and the length of each part of a stretch, and one part at least. What lies past the recording's
/// `length`, as the last of BirdNET's windows can, goes to the recording's last hour.
fn by_hours(start: Option<i64>, mut from: i64, to: i64, length: i64, mut visit: impl FnMut(Option<i64>, i64)) {
    let Some(start) = start else { return visit(None, to - from) };
    loop {
        let hour = (start + from.min(length - 1).max(0)).div_euclid(HOUR_MS);
        let turn = (hour + 1) * HOUR_MS - start;
        let end = if turn >= length { to } else { to.min(turn) };
        visit(Some(hour), end - from);
        if end == to {
            return;
        }
        from = end;
    }
}
