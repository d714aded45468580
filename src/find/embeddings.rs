//! What a pretrained encoder makes of a stretch of audio.

use rayon::prelude::*;

use crate::encoder::Encoder;
use crate::error::Result;

/// The time of each window's middle, and its values at unit length. Without an encoder there are none.
#[derive(Debug, Default)]
pub struct Embeddings(Vec<(f64, Vec<f32>)>);

impl Embeddings {
    /// Of samples that start at some time, for the seconds that are `wanted`.
    pub fn new(
        encoder: Option<&Encoder>,
        (samples, sample_rate): (&[f32], u32),
        start: f64,
        wanted: [f64; 2],
    ) -> Result<Self> {
        let Some(encoder) = encoder else { return Ok(Self::default()) };
        let (rate, width) = (f64::from(sample_rate), encoder.settings.outputs[0].width);
        let [from, to] = wanted.map(|seconds| (((seconds - start) * rate) as usize).min(samples.len()));
        let embedding = |window: std::ops::Range<usize>| {
            let mut values = encoder.encode(&samples[window.clone()], sample_rate)?;
            let scale = 1.0 / (values[..width].iter().map(|value| value * value).sum::<f32>() + 1e-9).sqrt();
            values[..width].iter_mut().for_each(|value| *value *= scale);
            // Scores count in full only where the encoder recognises something.
            let scale = 1.5 / (values[width..].iter().map(|value| value * value).sum::<f32>() + 4.0).sqrt();
            values[width..].iter_mut().for_each(|value| *value *= scale);
            Ok((start + (window.start + window.end) as f64 / 2.0 / rate, values))
        };
        let windows = encoder.windows(from..to.max(from + 1), samples.len(), sample_rate, 2);
        windows.into_par_iter().with_max_len(1).map(embedding).collect::<Result<_>>().map(Self)
    }

    /// That of the window whose middle is nearest to a time.
    pub fn at(&self, seconds: f64) -> &[f32] {
        let nearest = self.0.iter().min_by(|a, b| (a.0 - seconds).abs().total_cmp(&(b.0 - seconds).abs()));
        nearest.map_or(&[], |(_, values)| values)
    }
}
