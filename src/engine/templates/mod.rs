//! Template scores: how well each of many small spectrograms fits at every frame of a long one.
//!
//! The model is Gaussian, with the template as its mean. The likelihood at the best gain, offset and variance rises with
//! Pearson's correlation, so that is the score, and no hypothesis is spent on those three.

mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod reference;

use ndarray::{ArrayView2, s};

use super::Backend;
use crate::error::{Result, same_size, within};
use crate::matrix::{Matrix, Rows};

/// The hypotheses that share a template's length, and so its pass over the spectrogram.
pub const VARIANTS: usize = 3;

/// Frames are scored in blocks of this many: four of the widest vectors, or one workgroup.
const BLOCK: usize = 64;

/// This is added to the variance of the cells, so that a faint ripple cannot match.
const LEAST_VARIANCE: f32 = 0.05;

/// Mesa's software device ends a shader's loops after 65,535 iterations.
const MAX_CELLS: usize = 1 << 15;

/// Some hypotheses of one length.
#[derive(Clone, Debug)]
pub struct Template {
    frames: usize,
    /// By band and then frame. Each variant's have a mean of 0, and the norm that is its prior.
    weights: Vec<[f32; VARIANTS]>,
}

impl Template {
    /// Each variant has a row for each frame, and a prior from 0 to 1 that scales its score.
    pub fn new(variants: [(Matrix, f32); VARIANTS]) -> Self {
        let (frames, bands) = variants[0].0.dim();
        let standard = variants.map(|(cells, prior)| {
            let centred = &cells - cells.sum() / cells.len() as f32;
            &centred * (prior / (centred.iter().map(|cell| cell * cell).sum::<f32>().sqrt() + 1e-9))
        });
        let weight = |at: usize| standard.each_ref().map(|cells| cells[[at % frames, at / frames]]);
        Self { frames, weights: (0..frames * bands).map(weight).collect() }
    }
}

/// A spectrogram as the kernels read it: a row for each band, and then the sums and the sums of squares over them.
/// Zeros stand before its first frame and after its last.
struct Padded {
    rows: Matrix,
    /// The zeros before.
    lead: usize,
    /// The frames to score: whole blocks.
    frames: usize,
}

impl Padded {
    fn new(levels: ArrayView2<f32>, longest: usize) -> Self {
        let ((length, bands), lead) = (levels.dim(), longest / 2);
        let frames = length.next_multiple_of(BLOCK);
        let mut rows = Matrix::zeros((bands + 2, frames + longest));
        rows.slice_mut(s![..bands, lead..lead + length]).assign(&levels.t());
        for (frame, cells) in (lead..).zip(levels.rows()) {
            (rows[[bands, frame]], rows[[bands + 1, frame]]) = (cells.sum(), cells.dot(&cells));
        }
        Self { rows, lead, frames }
    }
}

/// Templates on a backend.
#[derive(Debug)]
pub struct TemplateEngine {
    backend: Backend,
    bands: usize,
    templates: Vec<Template>,
    #[cfg(feature = "gpu")]
    gpu: Option<gpu::Gpu>,
}

impl TemplateEngine {
    pub fn new(backend: &Backend, bands: usize, templates: Vec<Template>) -> Result<Self> {
        within("the number of templates", templates.len(), 1, 1 << 12)?;
        for template in &templates {
            same_size("cells in a template", template.weights.len(), template.frames * bands)?;
            within("the number of cells in a template", template.weights.len(), 1, MAX_CELLS)?;
        }
        Ok(Self {
            #[cfg(feature = "gpu")]
            gpu: backend.adapter().map(|adapter| gpu::Gpu::new(adapter, bands, &templates)).transpose()?,
            backend: backend.clone(),
            bands,
            templates,
        })
    }

    /// A row for each template, with the score of its best variant when its middle frame lies on each row of `levels`.
    /// Rows may have spare columns at the end.
    pub fn score(&self, levels: ArrayView2<f32>) -> Result<Matrix> {
        same_size("bands", levels.ncols(), self.bands)?;
        if let Backend::Reference = self.backend {
            let score = |(template, frame): (usize, usize)| reference::score(&self.templates[template], levels, frame);
            return Ok(Matrix::from_shape_fn((self.templates.len(), levels.nrows()), score).mapv(|score| score as f32));
        }
        let padded = Padded::new(levels, self.templates.iter().map(|template| template.frames).max().unwrap_or(0));
        let mut scores = Matrix::zeros((self.templates.len(), padded.frames));
        #[cfg(feature = "gpu")]
        if let Some(gpu) = &self.gpu {
            return gpu.score(&padded, &mut scores).map(|()| scores);
        }
        cpu::score(self.backend.simd(), &self.templates, &padded, scores.cells_mut());
        Ok(scores)
    }
}
