//! Writing records in any format.

use std::io::{self, Write};
use std::path::Path;

use super::report::Report;
use super::survey::Survey;
use super::{Format, Record, frames, raven, tables};
use crate::pipeline::Legend;

/// Writes records to one stream, as they come.
pub struct Writer<'a, W: Write> {
    out: W,
    format: Format,
    legend: &'a Legend,
    /// The events and the seconds of audio so far.
    before: (usize, f64),
    report: Report,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(mut out: W, format: Format, legend: &'a Legend) -> io::Result<Self> {
        match format {
            Format::Tsv | Format::Csv => tables::row(&mut out, format, tables::header(legend)),
            Format::Raven => tables::row(&mut out, format, raven::HEADER),
            Format::Counts => tables::row(&mut out, format, frames::COUNTS_HEADER),
            Format::Jsonl | Format::Audacity | Format::Frames | Format::Html => Ok(()),
        }?;
        Ok(Self {
            out,
            format,
            legend,
            before: (0, 0.0),
            report: Report::new(legend.kind, legend.classes.iter().map(|(name, _)| name)),
        })
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let (out, detection) = (&mut self.out, &record.detection);
        match self.format {
            Format::Tsv | Format::Csv => tables::delimited(out, self.format, self.legend, record)?,
            Format::Jsonl => tables::jsonl(out, self.legend.kind, record)?,
            Format::Audacity => tables::audacity(out, record)?,
            Format::Raven => raven::selections(out, self.legend, record, self.before)?,
            Format::Frames => frames::probabilities(out, self.legend, record)?,
            Format::Counts => frames::counts(out, self.legend, record)?,
            Format::Html => {
                self.report.add(&record.name, Path::new(&record.path), detection.clone(), self.legend.features)
            }
        }
        self.before = (self.before.0 + detection.events.len(), self.before.1 + detection.duration);
        Ok(())
    }

    /// Ends the output, and gives the stream back. A report links to recordings from `folder`, where it will be kept.
    pub fn finish(mut self, survey: &Survey, folder: Option<&Path>) -> io::Result<W> {
        if self.format == Format::Html {
            self.report.write(&mut self.out, survey, folder)?;
        }
        self.out.flush()?;
        Ok(self.out)
    }
}
