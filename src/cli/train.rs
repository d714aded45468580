//! The `train` command.

use std::path::{Path, PathBuf};

use crate::eval::Tally;
use crate::model::Model;
use crate::train::{ClassReport, Counts, Listing, Options, Overrides, Preset, Progress, Trained, Unlabelled, train};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::files::{Expansion, LabelColumn, Notes, Output};
use super::show::{note, print, share, table};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  overhear train clips -o garden.model\n  overhear train recordings --labels raven-tables -o birds.model\n  overhear train clips cards --labels verdicts.tsv -o better.model"
)]
pub struct Arguments {
    /// Unlabelled recordings from your sites, to learn their background from; they may hold the wanted sounds
    #[arg(long, value_name = "DIR", conflicts_with_all = ["no_guide", "preset"])]
    background: Vec<PathBuf>,
    /// The family of settings
    #[arg(long, value_enum, default_value_t)]
    preset: Preset,
    /// Train in seconds, without the guide network, and lose accuracy
    #[arg(long)]
    no_guide: bool,
    /// Batches that the guide learns from [default: by the amount of material]
    #[arg(long, value_name = "N", conflicts_with = "no_guide")]
    steps: Option<usize>,
    /// Also write the model as calibrated with the likelihood's weight at zero, to measure what the likelihood adds
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["no_guide", "preset"])]
    ablation: Option<PathBuf>,
    #[command(flatten)]
    material: Material,
    #[command(flatten)]
    encoder: super::encoder::Arguments,
}

/// What every kind of training is given.
#[derive(clap::Args)]
pub struct Material {
    /// Folders with a sub-folder of clips for each class, and recordings that --labels names
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where to write the model, or - for standard output
    #[arg(short, long, value_name = "MODEL")]
    pub output: PathBuf,
    /// The events in the recordings: a DCASE table, a Raven table, an Audacity track or a verdict table, or a folder of them; it can be given again
    #[arg(long, value_name = "FILE")]
    labels: Vec<PathBuf>,
    #[command(flatten)]
    column: LabelColumn,
    #[command(flatten)]
    expansion: Expansion,
    /// What a recording that the labels do not name is taken for
    #[arg(long, value_enum, default_value_t)]
    unlabelled: Unlabelled,
    /// Decides every random choice
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The sample rate to work at
    #[arg(long, value_name = "HZ", help_heading = FEATURES)]
    sample_rate: Option<u32>,
    /// The length of a frame; frames overlap by half
    #[arg(long, value_name = "MS", help_heading = FEATURES)]
    frame_ms: Option<f64>,
    /// The number of mel bands
    #[arg(long, value_name = "N", help_heading = FEATURES)]
    bands: Option<usize>,
    /// The lowest frequency to listen to
    #[arg(long, value_name = "HZ", help_heading = FEATURES)]
    low_hz: Option<f32>,
    /// The highest frequency to listen to
    #[arg(long, value_name = "HZ", help_heading = FEATURES)]
    high_hz: Option<f32>,
}

const FEATURES: &str = "Features (chosen from the data by default)";

fn is_table(path: &Path) -> bool {
    path.is_file()
        && path
            .extension()
            .is_some_and(|end| ["tsv", "csv", "txt", "jsonl"].iter().any(|own| end.eq_ignore_ascii_case(own)))
}

impl Material {
    /// The tables of labels and of verdicts, which can stand among the inputs too.
    pub fn tables(&self) -> impl Iterator<Item = &Path> {
        self.labels.iter().chain(self.inputs.iter().filter(|input| is_table(input))).map(PathBuf::as_path)
    }

    /// Finds the files, and says how labelled recordings were taken.
    pub fn listing(&self, background: &[PathBuf]) -> Result<Listing> {
        let labels: Vec<PathBuf> = self.tables().map(PathBuf::from).collect();
        let inputs: Vec<PathBuf> = self.inputs.iter().filter(|input| !is_table(input)).cloned().collect();
        ensure!(!inputs.is_empty(), "give the recordings that the tables name, too");
        ensure!(!labels.is_empty() || self.unlabelled == Unlabelled::Skip, "--unlabelled goes with --labels");
        let mut listing = Listing::from_inputs(&inputs, &labels, self.column.name.as_deref(), self.unlabelled)?;
        let Counts { classes, labelled, empty, skipped } = listing.counts();
        if !background.is_empty() {
            listing.add_background(background)?;
        }
        listing.set_time_expansion(self.expansion.factor);
        listing.warnings().iter().for_each(|warning| note(format_args!("warning: {warning}")));
        if labels.is_empty() {
            return Ok(listing);
        }
        if listing.unnamed_events() > 0 {
            note(format_args!("warning: events without a label, taken for no class: {}", listing.unnamed_events()));
        }
        note(format_args!(
            "{classes} classes: {labelled} files with events, {empty} empty, {skipped} left out as not yet reviewed"
        ));
        if listing.partly_reviewed() > 0 {
            note(format_args!(
                "{} of them are known only in part, and teach only what was reviewed",
                listing.partly_reviewed()
            ));
        } else if skipped > 0 {
            note("if those were reviewed and hold none of the classes, add --unlabelled empty");
        }
        Ok(listing)
    }

    pub fn options(&self) -> Options {
        let &Self { sample_rate, frame_ms, bands, low_hz, high_hz, seed, .. } = self;
        Options { overrides: Overrides { sample_rate, frame_ms, bands, low_hz, high_hz }, seed, ..Options::default() }
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { preset, no_guide, steps, ref material, .. } = arguments;
    let listing = material.listing(&arguments.background)?;
    let create = |path: &PathBuf| Output::create(path, Model::FILE, listing.paths().chain(material.tables()));
    let (file, ablation) = (create(&material.output)?, arguments.ablation.as_ref().map(create).transpose()?);
    ensure!(ablation.as_ref().is_none_or(|other| other.path() != file.path()), "--ablation needs a file of its own");
    let options = Options {
        preset,
        no_guide,
        steps,
        ablate: ablation.is_some(),
        encoder: arguments.encoder.open()?,
        ..material.options()
    };
    let bar = progress_bar()?;
    let trained = train(&listing, &options, |progress| show_progress(&bar, progress));
    bar.finish_and_clear();
    Notes::print_all(listing.notes());
    let Trained { model, ablated, report } = trained?;
    for (model, file) in [(&model, file)].into_iter().chain(ablated.as_ref().zip(ablation)) {
        let bytes = model.to_bytes_at(file.path());
        file.write(&bytes)?;
    }
    note(format_args!("wrote {} classes to {}: {}", report.len(), material.output.display(), model.settings.features));
    Ok(print(summary(&report))?)
}

fn summary(report: &[ClassReport]) -> String {
    let row = |class: &ClassReport| {
        let [precision, recall] =
            [Tally::precision, Tally::recall].map(|measure| share(class.held_out.as_ref().and_then(measure)));
        let advice = if class.needs_more() { "needs more examples" } else { "" };
        let (recordings, seconds) = (class.recordings.to_string(), format!("{:.0}", class.seconds));
        [
            class.name.clone(),
            recordings,
            seconds,
            precision,
            recall,
            class.false_per_hour.map_or("-".into(), |rate| format!("{rate:.0}")),
            advice.into(),
        ]
    };
    let rows =
        table(["class", "recordings", "seconds", "precision", "recall", "false/hour", ""], report.iter().map(row));
    format!(
        "{rows}\nPrecision and recall are over 1 s segments of recordings that were set aside; a dash means that none was.\nFalse events are counted in those recordings and in other sounds that were set aside."
    )
}

const LOG_INTERVAL: std::time::Duration = std::time::Duration::from_secs(15);

/// It shows only on a terminal. A log gets a line from [`show_progress`] every so often.
pub fn progress_bar() -> Result<ProgressBar> {
    Ok(ProgressBar::new(0).with_style(ProgressStyle::with_template("{msg:18} {wide_bar} {pos}/{len}, {eta} left")?))
}

pub fn show_progress(bar: &ProgressBar, Progress { stage, done, total }: Progress) {
    if bar.message() != stage {
        bar.reset();
        bar.set_message(stage);
    }
    if bar.is_hidden() && bar.elapsed() > LOG_INTERVAL {
        note(format_args!("{stage}: {done} of {total}"));
        bar.reset_elapsed();
    }
    bar.set_length(total as u64);
    bar.set_position(done as u64);
}
