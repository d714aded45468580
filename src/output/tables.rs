//! The formats that are a plain list of events.

use std::io::{self, Write};

use serde::Serialize;

use super::{Format, Record};
use crate::events::{Event, defuse, seconds_text, unquoted};
use crate::pipeline::{Kind, Legend};

pub fn header(&Legend { kind, levels, .. }: &Legend) -> impl Iterator<Item = &'static str> + use<> {
    let own: &[&str] = match kind {
        Kind::Alarms => &["frequencies_hz", "period_s"],
        Kind::Calls => &["low_hz", "high_hz"],
        _ if levels => &["source_db", "snr_db"],
        Kind::Sounds | Kind::Words => &[],
    };
    "filename onset offset event_label confidence level_db clock_time".split(' ').chain(own.iter().copied())
}

/// Writes rows of cells, quoted where they need to be.
pub fn rows<C: AsRef<[u8]>>(
    out: &mut impl Write,
    format: Format,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = C>>,
) -> io::Result<()> {
    let mut table =
        csv::WriterBuilder::new().delimiter(if format == Format::Csv { b',' } else { b'\t' }).from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| table.write_record(row))?;
    out.write_all(&table.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

pub fn row(out: &mut impl Write, format: Format, cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> io::Result<()> {
    rows(out, format, [cells])
}

pub fn delimited(out: &mut impl Write, format: Format, legend: &Legend, record: &Record) -> io::Result<()> {
    let decibels = |level: Option<f32>| level.map(|level| format!("{level:.1}")).unwrap_or_default();
    let cells = |event: &Event| {
        [
            defuse(&record.name),
            seconds_text(event.onset),
            seconds_text(event.offset),
            defuse(&event.label),
            event.confidence.map(|confidence| format!("{confidence:.3}")).unwrap_or_default(),
            decibels(event.level_db),
            event.clock_time.map(|clock| format!("{clock:.3}")).unwrap_or_default(),
        ]
        .into_iter()
        .chain(match legend.kind {
            Kind::Alarms => vec![
                event.frequencies_hz.iter().map(f32::to_string).collect::<Vec<_>>().join(" "),
                event.period_s.map(|period| format!("{period:.2}")).unwrap_or_default(),
            ],
            Kind::Calls => event.band_hz.map_or_else(Default::default, |band| band.map(|hz| hz.to_string())).into(),
            _ if legend.levels => [event.source_db, event.snr_db].map(decibels).into(),
            Kind::Sounds | Kind::Words => Vec::new(),
        })
    };
    rows(out, format, record.detection.events.iter().map(cells))
}

pub fn jsonl(out: &mut impl Write, kind: Kind, record: &Record) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        filename: &'a str,
        #[serde(flatten)]
        event: &'a Event,
        #[serde(skip_serializing_if = "Option::is_none")]
        low_hz: Option<f32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        high_hz: Option<f32>,
    }
    let mut closing: Vec<&Event> = record.detection.events.iter().collect();
    closing.sort_by(|a, b| a.offset.total_cmp(&b.offset));
    closing.into_iter().try_for_each(|event| {
        let [low_hz, high_hz] = event.band_hz.filter(|_| kind == Kind::Calls).map_or([None; 2], |band| band.map(Some));
        writeln!(out, "{}", serde_json::to_string(&Line { filename: &record.name, event, low_hz, high_hz })?)
    })
}

pub fn audacity(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let mut events = record.detection.events.iter();
    events.try_for_each(|event| writeln!(out, "{:.6}\t{:.6}\t{}", event.onset, event.offset, unquoted(&event.label)))
}
