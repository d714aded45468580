//! The part of `eval` that chooses thresholds.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::files::{Output, table_bytes};
use super::show::table;
use crate::error::within;
use crate::eval::{Curves, Estimate, Point, threshold_for};
use crate::events::{Thresholds, defuse, has_columns};
use crate::file::FileKind;
use crate::lab::plot::{self, Panel};

const COLUMNS: [&str; 8] =
    ["judged", "precision", "precision_low", "precision_high", "recall", "recall_low", "recall_high", "false_per_hour"];

const CURVES: FileKind = FileKind {
    name: "a table of curves",
    starts: |start| has_columns(start, &[&["from_confidence"], &["precision_low"]]),
};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing thresholds")]
pub struct Arguments {
    /// Give each class the lowest threshold at which this share of its events is right [default: 0.9]
    #[arg(long, value_name = "P", conflicts_with = "alarms")]
    precision: Option<f64>,
    /// Write those thresholds, for `detect --thresholds` and `summary --thresholds`
    #[arg(short = 'o', long, visible_alias = "output", value_name = "FILE", conflicts_with = "alarms")]
    thresholds: Option<PathBuf>,
    /// Write each class's precision and recall at every confidence, as .csv or .tsv
    #[arg(long, value_name = "TABLE", conflicts_with = "alarms")]
    curves: Option<PathBuf>,
    /// Draw them, with their 95% intervals
    #[arg(long, value_name = "SVG", conflicts_with = "alarms")]
    plot: Option<PathBuf>,
}

/// The curves, and what is known of the results that they are of.
pub struct Measured {
    pub curves: Curves,
    pub hours: Option<f64>,
    /// Whether the results included doubtful events. Thresholds hold only for events of the kind that was judged.
    pub doubtful: bool,
}

/// The outputs, opened before the work.
pub struct Choice<'a> {
    precision: f64,
    files: [Option<(Output, &'a Path)>; 3],
}

impl Arguments {
    pub fn are_given(&self) -> bool {
        self.precision.is_some() || [&self.thresholds, &self.curves, &self.plot].iter().any(|path| path.is_some())
    }

    pub fn open(&self, inputs: &[&Path]) -> Result<Choice<'_>> {
        let precision = self.precision.unwrap_or(0.9);
        within("the wanted precision", precision, 0.0, 1.0)?;
        let mut files = [None, None, None];
        for (at, (path, kind)) in
            [(&self.thresholds, Thresholds::FILE), (&self.curves, CURVES), (&self.plot, plot::FILE)]
                .into_iter()
                .enumerate()
        {
            let Some(path) = path.as_deref() else { continue };
            let file = Output::create(path, kind, inputs.iter().copied())?;
            let is_taken = files.iter().flatten().any(|(other, _): &(Output, _)| other.path() == file.path());
            ensure!(!is_taken, "{}: each output needs a file of its own", path.display());
            files[at] = Some((file, path));
        }
        Ok(Choice { precision, files })
    }
}

impl Choice<'_> {
    /// Writes the files, and gives the choice as text and as JSON.
    pub fn make(self, measured: &Measured) -> Result<(String, Value)> {
        let Self { precision, files: [thresholds, curves, picture] } = self;
        let detected = || measured.curves.iter().filter(|(_, curve)| !curve.is_empty());
        ensure!(
            detected().next().is_some(),
            "no detected event is known to be right or wrong, so there is nothing to choose from"
        );
        if let Some((file, path)) = thresholds {
            let row = |(name, curve): (&String, &Vec<Point>)| {
                let chosen = threshold_for(curve, precision);
                let threshold = chosen.map_or("Inf".into(), |point| point.threshold.to_string());
                let start = [defuse(name), threshold, measured.doubtful.to_string().to_uppercase()];
                [&start[..], &chosen.map_or_else(|| COLUMNS.map(|_| "NA".into()), |point| measured.cells(point))]
                    .concat()
            };
            let header =
                ["event_label", "threshold", "doubtful"].into_iter().chain(COLUMNS).map(String::from).collect();
            file.write(&table_bytes(path, [header].into_iter().chain(detected().map(row)))?)?;
        }
        if let Some((file, path)) = curves {
            let header = ["event_label", "from_confidence"].into_iter().chain(COLUMNS).map(String::from).collect();
            let rows = detected().flat_map(|(name, curve)| {
                curve
                    .iter()
                    .map(|point| [&[defuse(name), point.threshold.to_string()][..], &measured.cells(point)].concat())
            });
            file.write(&table_bytes(path, [header].into_iter().chain(rows))?)?;
        }
        if let Some((file, _)) = picture {
            let panels: Vec<Panel> = detected().map(|(name, curve)| panel(name, curve, precision)).collect();
            file.write(plot::svg(&panels)?.as_bytes())?;
        }
        let class = |(name, curve): (&String, &Vec<Point>)| {
            let point = |point: &Point| {
                let mut value = json!(point);
                value["threshold"] = json!(point.threshold.to_string().parse::<f64>().ok());
                value["false_per_hour"] = json!(measured.per_hour(point));
                value
            };
            (
                name.clone(),
                json!({ "chosen": threshold_for(curve, precision).map(point), "curve": Vec::from_iter(curve.iter().map(point)) }),
            )
        };
        let classes: Map<_, _> = measured.curves.iter().map(class).collect();
        Ok((measured.text(precision), json!({ "precision": precision, "hours": measured.hours, "classes": classes })))
    }
}

impl Measured {
    fn per_hour(&self, point: &Point) -> Option<f64> {
        self.hours.filter(|&hours| hours > 0.0).map(|hours| point.false_events / hours)
    }

    fn cells(&self, point: &Point) -> [String; 8] {
        let ends =
            |estimate: Option<Estimate>| estimate.map_or([None; 3], |one| [one.value, one.low, one.high].map(Some));
        let numbers = [&ends(Some(point.precision))[..], &ends(point.recall), &[self.per_hour(point)]].concat();
        let number = |at: usize| numbers[at].map_or("NA".into(), |number| format!("{number:.3}"));
        std::array::from_fn(|at| at.checked_sub(1).map_or(point.judged.to_string(), number))
    }

    fn text(&self, precision: f64) -> String {
        let estimate = |one: Option<Estimate>| {
            one.map_or("-".into(), |one| format!("{:.2} ({:.2} to {:.2})", one.value, one.low, one.high))
        };
        let row = |name: &str, threshold: String, point: Option<&Point>| {
            let judged = point.map_or(0, |point| point.judged).to_string();
            let rate = point.and_then(|point| self.per_hour(point)).map_or("-".into(), |rate| format!("{rate:.1}"));
            [
                name.into(),
                threshold,
                judged,
                estimate(point.map(|point| point.precision)),
                estimate(point.and_then(|point| point.recall)),
                rate,
            ]
        };
        let header = ["class", "threshold", "judged", "precision", "recall", "false an hour"];
        let all = self.curves.iter().map(|(name, curve)| {
            row(name, curve.first().map_or("-".into(), |point| format!("{:.3}", point.threshold)), curve.first())
        });
        let chosen = self.curves.iter().filter(|(_, curve)| !curve.is_empty()).map(|(name, curve)| {
            let point = threshold_for(curve, precision);
            row(name, point.map_or("none reaches it".into(), |point| format!("{:.3}", point.threshold)), point)
        });
        format!(
            "With every event, and 95% intervals:\n{}\n\nFor a precision of {precision}:\n{}",
            table(header, all),
            table(header, chosen)
        )
    }
}

fn panel(name: &str, curve: &[Point], precision: f64) -> Panel {
    let title = match threshold_for(curve, precision) {
        Some(point) => format!("{name}: precision {precision} from a confidence of {}", point.threshold),
        None => format!("{name}: no threshold gives precision {precision}"),
    };
    // A point holds for every threshold from just above the one before.
    let steps = |of: fn(&Point) -> Option<Estimate>| -> Vec<(f64, Estimate)> {
        let starts = [curve[0].threshold - 0.01].into_iter().chain(curve.iter().map(|point| point.threshold));
        let ends = starts.zip(curve).flat_map(|(start, point)| [(start, point), (point.threshold, point)]);
        ends.filter_map(|(confidence, point)| Some((f64::from(confidence.max(0.0)), of(point)?))).collect()
    };
    let measures = [("precision", steps(|point| Some(point.precision))), ("recall", steps(|point| point.recall))];
    Panel {
        title,
        axes: ["least confidence kept".into(), "share".into()],
        lines: measures
            .iter()
            .map(|(name, steps)| (name.to_string(), steps.iter().map(|(x, one)| (*x, one.value)).collect()))
            .collect(),
        intervals: measures
            .iter()
            .map(|(_, steps)| steps.iter().map(|(x, one)| (*x, [one.low, one.high])).collect())
            .collect(),
        shares: true,
        ..Panel::default()
    }
}
