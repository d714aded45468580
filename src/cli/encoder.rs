//! The options that name a pretrained encoder.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::encoder::{Description, Encoder};

const HEADING: &str = "A pretrained encoder (BirdNET 2.4, Perch 2.0 and YAMNet need only the file)";

#[derive(clap::Args)]
#[group(id = "encoding")]
pub struct Arguments {
    /// An ONNX model from a window of samples to an embedding, class scores, or both
    #[arg(id = "encoder", long, value_name = "FILE", help_heading = HEADING)]
    pub path: Option<PathBuf>,
    /// The sample rate that it takes
    #[arg(long, value_name = "HZ", requires = "encoder", help_heading = HEADING)]
    encoder_rate: Option<u32>,
    /// The length of a window, if its input has no fixed one
    #[arg(long, value_name = "S", requires = "encoder", help_heading = HEADING)]
    encoder_seconds: Option<f64>,
    /// The peak that each window is scaled to [default: 0.5]
    #[arg(long, value_name = "X", requires = "encoder", help_heading = HEADING)]
    encoder_peak: Option<f32>,
    /// The output that is its embedding [default: "embedding", or the only one]
    #[arg(long, value_name = "NAME", requires = "encoder", help_heading = HEADING)]
    encoder_embedding: Option<String>,
    /// The output that has its classes' probabilities or logits
    #[arg(long, value_name = "NAME", requires = "encoder", help_heading = HEADING)]
    encoder_scores: Option<String>,
}

impl Arguments {
    pub fn open(&self) -> Result<Option<Arc<Encoder>>> {
        let description = Description {
            sample_rate: self.encoder_rate,
            seconds: self.encoder_seconds,
            peak: self.encoder_peak,
            embedding: self.encoder_embedding.clone(),
            scores: self.encoder_scores.clone(),
        };
        Ok(self.path.as_ref().map(|path| Encoder::open(path, &description)).transpose()?.map(Arc::new))
    }
}
