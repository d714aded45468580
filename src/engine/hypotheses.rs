//! The index matrices, packed the same way for every backend.

use bytemuck::{Pod, Zeroable};

/// Hypotheses are stored, scored and resampled in tiles of this many: one GPU workgroup.
pub const TILE: usize = 256;

pub const MAX_SOURCES: usize = 16;

/// The range of a source's gain, in doublings of power (3 dB).
pub const GAINS: std::ops::RangeInclusive<i8> = -16..=8;

/// A slot that holds no source. It sorts after every source.
pub(crate) const EMPTY: u32 = u32::MAX;

/// Added to a gain before it is packed.
pub(crate) const GAIN_BIAS: i32 = 16;

/// One column of an index matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// Which class sounds.
    pub class: u16,
    /// Which of that class's Gaussians it follows in this frame.
    pub component: u8,
    /// Its power is the Gaussian's times 2 to this power.
    pub gain: i8,
}

impl Source {
    pub(crate) fn pack(self) -> u32 {
        u32::from(self.class) << 16 | u32::from(self.component) << 8 | (i32::from(self.gain) + GAIN_BIAS) as u32
    }

    pub(crate) fn unpack(word: u32) -> Self {
        Self { class: (word >> 16) as u16, component: (word >> 8) as u8, gain: ((word & 255) as i32 - GAIN_BIAS) as i8 }
    }
}

/// One 32-bit word for each hypothesis of a tile, aligned for the widest vector loads.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Plane(pub [u32; TILE]);

impl Plane {
    #[inline(always)]
    pub fn floats(&self) -> &[f32; TILE] {
        bytemuck::cast_ref(&self.0)
    }

    #[inline(always)]
    pub fn floats_mut(&mut self) -> &mut [f32; TILE] {
        bytemuck::cast_mut(&mut self.0)
    }
}

///
/// Each tile is `slots` planes, and plane `k` holds every hypothesis's `k`th source. A hypothesis's sources are
/// sorted by class, with the empty slots last, so births and deaths need no branches.
#[derive(Clone, Debug)]
pub struct Hypotheses {
    len: usize,
    slots: usize,
    pub(crate) planes: Vec<Plane>,
}

impl Hypotheses {
    /// `len` empty hypotheses, each with room for `slots` sources.
    pub(crate) fn new(len: usize, slots: usize) -> Self {
        Self { len, slots, planes: vec![Plane([EMPTY; TILE]); len.div_ceil(TILE) * slots] }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    /// The sources of one hypothesis, in order of class.
    #[inline]
    pub fn get(&self, index: usize) -> impl Iterator<Item = Source> {
        self.planes[index / TILE * self.slots..][..self.slots]
            .iter()
            .map(move |plane| plane.0[index % TILE])
            .take_while(|&word| word != EMPTY)
            .map(Source::unpack)
    }

    /// Replaces one hypothesis by packed words, which must be sorted.
    pub(crate) fn set(&mut self, index: usize, words: &[u32]) {
        for (slot, plane) in self.planes[index / TILE * self.slots..][..self.slots].iter_mut().enumerate() {
            plane.0[index % TILE] = words.get(slot).copied().unwrap_or(EMPTY);
        }
    }
}
