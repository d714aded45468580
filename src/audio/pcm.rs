//! The samples of a WAV file or a raw feed, as packets for the decoder.

use std::io::{self, Read};

use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use super::invalid;
use super::packets::{Item, Items, Stream};

/// The tags of a format chunk.
pub const INTEGER: u16 = 1;
pub const FLOAT: u16 = 3;
const MS_ADPCM: u16 = 2;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
const IMA_ADPCM: u16 = 0x11;
const EXTENSIBLE: u16 = 0xfffe;

/// The bytes in a packet: few for a live feed, which waits for them, and for a file as many as stay in the cache.
pub const LIVE_PACKET: usize = 1 << 10;
pub const FILE_PACKET: usize = 1 << 15;

/// A WAV file's format chunk.
#[derive(Clone, Copy)]
pub struct Format {
    pub tag: u16,
    pub channels: u16,
    pub sample_rate: u32,
    /// The bytes that hold a sample of every channel or, in ADPCM, a run of them.
    pub block: u16,
    pub bits: u16,
}

impl Format {
    pub fn parse(chunk: &[u8]) -> io::Result<Self> {
        let Some(&fields) = chunk.as_chunks().0.first_chunk::<8>() else {
            return Err(invalid("its WAV header is cut short or has no format chunk"));
        };
        let [tag, channels, rate_low, rate_high, _, _, block, bits] = fields.map(u16::from_le_bytes);
        // The identifier of an extensible format starts with the plain tag.
        let inner = chunk.as_chunks().0.get(12).filter(|_| tag == EXTENSIBLE);
        let (tag, sample_rate) =
            (inner.copied().map_or(tag, u16::from_le_bytes), u32::from(rate_high) << 16 | u32::from(rate_low));
        // Some writers give a block too small for its samples.
        let least = if [INTEGER, FLOAT].contains(&tag) { channels.saturating_mul(bits.div_ceil(8)) } else { 0 };
        Ok(Self { tag, channels, sample_rate, block: block.max(least), bits })
    }

    /// The length of some bytes of audio.
    pub fn seconds(&self, bytes: u64) -> f64 {
        bytes as f64 / f64::from(self.block) * self.frames_per_block() as f64 / f64::from(self.sample_rate)
    }

    fn frames_per_block(&self) -> u64 {
        let bytes = u64::from(self.block / self.channels.max(1));
        // Each channel's run has a header, which holds its first samples, and then two samples to the byte.
        match self.tag {
            MS_ADPCM => 2 * bytes.saturating_sub(7) + 2,
            IMA_ADPCM => 2 * bytes.saturating_sub(4) + 1,
            _ => 1,
        }
    }

    /// For packets of up to this many blocks.
    fn parameters(&self, blocks: usize) -> io::Result<AudioCodecParameters> {
        let &Self { tag, channels, sample_rate, block, bits } = self;
        if channels == 0 || block == 0 || sample_rate == 0 {
            return Err(invalid("its WAV header gives no channels, sample rate or sample size"));
        }
        let mut parameters = AudioCodecParameters::new();
        // Samples of 12 or 20 bits fill their bytes from the top, so the width alone says how to read them.
        let codec = match (tag, block / channels, block % channels) {
            (INTEGER, 1, 0) => CODEC_ID_PCM_U8,
            (INTEGER, 2, 0) => CODEC_ID_PCM_S16LE,
            (INTEGER, 3, 0) => CODEC_ID_PCM_S24LE,
            (INTEGER, 4, 0) => {
                // But ALSA's S24_LE fills four bytes from the bottom.
                parameters.with_bits_per_coded_sample(if bits == 24 { 24 } else { 32 });
                CODEC_ID_PCM_S32LE
            }
            (FLOAT, 4, 0) => CODEC_ID_PCM_F32LE,
            (FLOAT, 8, 0) => CODEC_ID_PCM_F64LE,
            (A_LAW, 1, 0) => CODEC_ID_PCM_ALAW,
            (MU_LAW, 1, 0) => CODEC_ID_PCM_MULAW,
            (MS_ADPCM, 8.., 0) if bits == 4 => CODEC_ID_ADPCM_MS,
            (IMA_ADPCM, width @ 8.., 0) if bits == 4 && (channels == 1 || width % 4 == 0) => CODEC_ID_ADPCM_IMA_WAV,
            _ => {
                let codec = match tag {
                    0x31 => "GSM".into(),
                    0x50 | 0x55 => "MPEG".into(),
                    _ => format!("format {tag:#06x}, {bits} bits in blocks of {block} bytes"),
                };
                return Err(invalid(format!("this WAV audio ({codec}) cannot be read")));
            }
        };
        let frames = self.frames_per_block();
        parameters.for_codec(codec).with_sample_rate(sample_rate).with_channels(Channels::Discrete(channels));
        parameters.with_frames_per_block(frames).with_max_frames_per_packet(blocks as u64 * frames);
        Ok(parameters)
    }

    /// The whole blocks in `audio`, about `bytes` at a time.
    pub fn packets(&self, mut audio: impl Read + Send + Sync + 'static, bytes: usize) -> io::Result<Items> {
        let blocks = bytes.div_ceil(self.block.max(1).into());
        let stream = Item::Stream(Stream { parameters: self.parameters(blocks)?, timing: None });
        let (block, frames) = (usize::from(self.block), self.frames_per_block());
        let size = block * blocks;
        let mut packet = move || {
            let mut bytes = Vec::with_capacity(size);
            let blocks = audio.by_ref().take(size as u64).read_to_end(&mut bytes)? / block;
            bytes.truncate(blocks * block);
            let length = Duration::new(blocks as u64 * frames);
            Ok((blocks > 0).then(|| Item::Packet(Packet::new(0, Timestamp::ZERO, length, bytes))))
        };
        Ok(Box::new([Ok(stream)].into_iter().chain(std::iter::from_fn(move || packet().transpose()))))
    }
}
