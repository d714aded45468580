//! Arguments, progress and exit codes: the only code that prints.

mod alarms;
mod backend;
mod bench;
mod bench_job;
mod clips;
mod demo;
mod detect;
mod encoder;
mod eval;
mod eval_stems;
mod files;
mod find;
mod info;
mod job;
mod live;
mod merge;
mod mix;
mod report;
mod run;
mod separate;
mod settings;
mod show;
mod simulate;
mod summary;
mod terminal;
mod thresholds;
mod train;
mod values;
mod words;
mod world;

use std::ffi::OsString;
use std::io;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use show::note;

/// Counts and names the overlapping sounds in a one-microphone recording.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, help_heading = "Everywhere", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

const EXAMPLES: &str = "Examples:
  overhear demo
  overhear find recordings --examples dawn.selections.txt -o candidates.html
  overhear train clips -o garden.model
  overhear detect recordings -m garden.model -o found.tsv
  overhear report found.tsv recordings --sample 30 -o review.html
  overhear eval verdicts.tsv found.tsv --thresholds thresholds.tsv
  overhear summary found.tsv --thresholds thresholds.tsv -o days.csv";

#[derive(Subcommand)]
enum Command {
    /// Synthesise a dog and a bird, learn them, and find them in a scene
    Demo(demo::Arguments),
    /// Find a call from a few examples of it
    Find(find::Arguments),
    /// Learn classes from clips
    Train(train::Arguments),
    /// Find the sounds in recordings
    Detect(detect::Arguments),
    /// Write each source of a recording alone, or remove one
    Separate(separate::Arguments),
    /// Learn and recognise words, in noise
    #[command(subcommand)]
    Words(words::Command),
    /// Find smoke alarms, timers, phones and sirens
    Alarms(alarms::Arguments),
    /// Describe a recording or a model
    Info(info::Arguments),
    /// Make a report to review, from any table of events
    Report(report::Arguments),
    /// Count events by site, day and hour, with zeros and minutes recorded
    Summary(summary::Arguments),
    /// Cut events into class folders of clips, to review and to train on
    Clips(clips::Arguments),
    /// Join the results of shards
    Merge(merge::Arguments),
    /// Score detected events against the truth or verdicts, and choose thresholds
    Eval(eval::Arguments),
    /// Mix labelled scenes from clips
    Mix(mix::Arguments),
    /// Repeat the paper's simulation: its Tables 1 and 2 and Figure 2
    Simulate(simulate::Arguments),
    /// List the processor and the GPU adapters
    Devices,
    /// Time the backends
    Bench(bench::Arguments),
    /// Learn the model of other sounds that is built into the program
    #[command(hide = true)]
    LearnWorld(world::Arguments),
    /// Print a script that completes commands in a shell
    #[command(after_help = "Example:\n  source <(overhear completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// A failure whose cause has already been printed.
#[derive(Debug, thiserror::Error)]
#[error("see above")]
struct Reported;

/// Runs the `overhear` command on these arguments, of which the first is its name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments =
        match Arguments::try_parse_from(settings::COMMAND_LINE.get_or_init(|| arguments.into_iter().collect())) {
            Ok(arguments) => arguments,
            Err(error) if error.kind() == ErrorKind::ValueValidation => {
                note(error.to_string().lines().next().unwrap_or_default());
                return 2;
            }
            Err(error) => error.exit(),
        };
    match run(arguments) {
        Ok(()) => 0,
        Err(error) if error.is::<Reported>() => 1,
        // Whoever was reading has all that they wanted.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            show::error(format!("{error:#}"));
            1
        }
    }
}

fn run(Arguments { command, threads }: Arguments) -> Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, usize::from)).build_global()?;
    match command {
        Command::Find(arguments) => find::run(&arguments),
        Command::Detect(arguments) => detect::run(&arguments),
        Command::Separate(arguments) => separate::run(&arguments),
        Command::Words(command) => words::run(&command),
        Command::Alarms(arguments) => alarms::run(&arguments),
        Command::Info(arguments) => info::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Summary(arguments) => summary::run(&arguments),
        Command::Clips(arguments) => clips::run(&arguments),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Train(arguments) => train::run(&arguments),
        Command::Eval(arguments) => eval::run(&arguments),
        Command::Mix(arguments) => mix::run(&arguments),
        Command::Simulate(arguments) => simulate::run(&arguments),
        Command::LearnWorld(arguments) => world::run(&arguments),
        Command::Devices => backend::list(),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "overhear", &mut script);
            Ok(show::print(String::from_utf8(script)?)?)
        }
    }
}
