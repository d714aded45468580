//! Tests through the public library and the command line. They share one binary, which links once.

mod alarms;
mod cli;
#[path = "../common/mod.rs"]
mod common;
mod detect;
#[cfg(feature = "encoder")]
mod encoder;
mod find;
mod golden;
mod inputs;
mod layers;
mod outputs;
mod recordings;
mod report;
mod results;
mod review;
mod separate;
mod words;
