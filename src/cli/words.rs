//! The `words` commands.

use std::path::{Path, PathBuf};

use crate::audio;
use crate::model::WordModel;
use crate::output::Format;
use crate::pipeline::Options;
use crate::train::train_words;
use crate::words::{Method, Search, WordDecoder, read_mask};
use anyhow::{Result, ensure};

use super::files::{Notes, Output, find};
use super::job::{Job, Task};
use super::show::{count, note};
use super::train::Material;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Learn words from labelled recordings or class folders
    #[command(after_help = "Example:\n  overhear words train recordings --labels words.tsv -o digits.model")]
    Train(Train),
    /// Find the words in recordings
    #[command(
        after_help = "Examples:\n  overhear words decode noisy -m digits.model -o found.tsv\n  overhear words decode both.wav -m first.model -m second.model -o report.html"
    )]
    Decode(Decode),
}

#[derive(clap::Args)]
pub struct Train {
    /// Also learn the words mixed with these recordings of noise, for decoding with --method plain
    #[arg(long, value_name = "DIR")]
    noise: Option<PathBuf>,
    #[command(flatten)]
    material: Material,
}

#[derive(clap::Args)]
pub struct Decode {
    /// A model from `overhear words train`; give two for two sources that sound at once
    #[arg(short, long, required = true)]
    model: Vec<PathBuf>,
    #[command(flatten)]
    job: Job,
    /// How noise is dealt with
    #[arg(long, value_enum, default_value_t)]
    method: Method,
    /// Mask each cell wholly or not at all
    #[arg(long)]
    hard_mask: bool,
    /// Let a masked cell say nothing, rather than that the word is below it
    #[arg(long)]
    full_marginalisation: bool,
    /// A mask of your own for one recording, laid out as --format frames writes it; needs --method missing-data
    #[arg(long, value_name = "TSV")]
    mask: Option<PathBuf>,
    /// Take all labellings of the fragments as equally likely
    #[arg(long)]
    uniform_prior: bool,
    /// Keep this many hypotheses in each frame, however far behind they are [default: a beam that suits the method]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Train(arguments) => train(arguments),
        Command::Decode(arguments) => decode(arguments),
    }
}

fn train(Train { noise, material }: &Train) -> Result<()> {
    let listing = material.listing(&[])?;
    ensure!(
        listing.partly_reviewed() == 0,
        "words are learned from clips and fully labelled recordings, not from verdicts"
    );
    let noise: Vec<PathBuf> = find(noise.as_slice())?.0.into_iter().map(|recording| recording.path).collect();
    let inputs = listing.paths().chain(material.tables()).chain(noise.iter().map(PathBuf::as_path));
    let file = Output::create(&material.output, WordModel::FILE, inputs)?;

    let model = train_words(&listing, &noise, &material.options())?;
    Notes::print_all(listing.notes());
    file.write(&model.to_bytes())?;
    let (words, features) = (count(model.vocabulary.words.len(), "word"), model.vocabulary.features);
    note(format_args!("wrote {words} to {}: {features}", material.output.display()));
    Ok(())
}

fn decode(arguments: &Decode) -> Result<()> {
    let &Decode { ref job, method, hard_mask, full_marginalisation, uniform_prior, tokens, .. } = arguments;
    let named = |path: &PathBuf| {
        Ok((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), WordModel::load(path)?))
    };
    let models = arguments.model.iter().map(named).collect::<Result<Vec<_>>>()?;
    let features = models[0].1.vocabulary.features;
    ensure!(job.format() != Some(Format::Counts), "the counts format is for `detect`");
    let protected: Vec<&Path> = arguments.model.iter().chain(&arguments.mask).map(PathBuf::as_path).collect();
    if arguments.mask.is_some() {
        let recordings = audio::find(&job.inputs, &mut Vec::new())?.len();
        ensure!(recordings == 1, "a mask belongs to one recording, and there are {recordings}");
    }
    let mask = arguments.mask.as_deref().map(|path| read_mask(path, features.bands)).transpose()?;
    let search = Search { method, hard_mask, full_marginalisation, mask, uniform_prior, tokens };
    let task = Task { model: None, options: Options::default(), protected };
    job.run(task, |options| WordDecoder::new(models.clone(), search.clone(), options))
}
