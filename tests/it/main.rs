//! Tests through the public library and the command line. They share one binary, which links once.

mod alarms;
mod audio;
mod cells;
mod cli;
mod common;
mod detect;
mod engine;
mod eval;
mod filter;
mod golden;
mod model;
mod report;
mod results;
mod search;
mod support;
mod tables;
mod train;
mod words;
