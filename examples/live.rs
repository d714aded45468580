//! Pushes a recording to a listener a few milliseconds at a time, as a microphone would, and prints what it hears.
//!
//!     cargo run --release --example live -- recording.wav

use std::path::PathBuf;

use overhear::audio::Reader;
use overhear::detect::Update;
use overhear::{Detector, Model};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path: PathBuf = std::env::args_os().nth(1).ok_or("name a recording")?.into();
    let mut reader = Reader::open(&path, None)?;
    let detector = Detector::new(Model::built_in()?, &Default::default())?;
    let mut listener = detector.listener(reader.sample_rate())?;
    while let Some(samples) = reader.read()? {
        listener.push(samples)?.into_iter().for_each(show);
    }
    listener.finish()?.into_iter().for_each(show);
    Ok(())
}

fn show(update: Update) {
    match update {
        Update::Start(event) => println!("{:8.2} s  {} starts", event.onset, event.label),
        Update::Stop(event) => println!("{:8.2} s  {} stops", event.offset, event.label),
    }
}
