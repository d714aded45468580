//! The decoders, behind one call.

use opus_pure::{MAX_PACKET_SAMPLES, OpusMSDecoder};
use symphonia::core::audio::GenericAudioBufferRef as Samples;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_OPUS, CODEC_ID_PCM_S16LE};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::packet::Packet;

/// Opus counts its samples at this rate, whatever was recorded.
const OPUS_RATE: u32 = 48_000;

pub enum Codec {
    Symphonia(Box<dyn AudioDecoder>),
    /// Mono 16-bit samples, which nearly all field recorders write. They go straight from a packet to floats.
    Plain {
        sample_rate: u32,
    },
    Opus {
        decoder: OpusMSDecoder,
        interleaved: Vec<f32>,
        pre_skip: u16,
    },
}

impl Codec {
    pub fn new(parameters: &AudioCodecParameters) -> Result<Self, String> {
        let is_plain = parameters.codec == CODEC_ID_PCM_S16LE
            && parameters.channels.as_ref().is_some_and(|channels| channels.count() == 1)
            && parameters.bits_per_coded_sample.is_none_or(|bits| bits == 16);
        if let Some(sample_rate) = parameters.sample_rate.filter(|_| is_plain) {
            return Ok(Self::Plain { sample_rate });
        } else if parameters.codec != CODEC_ID_OPUS {
            let decoder =
                symphonia::default::get_codecs().make_audio_decoder(parameters, &AudioDecoderOptions::default());
            return decoder.map(Self::Symphonia).map_err(|fault| fault.to_string());
        }
        // The identification header of RFC 7845, section 5.1. In MP4 it has version 0, and is big-endian.
        let header = parameters.extra_data.as_deref().and_then(|header| header.get(8..19));
        let Some(&[version, channels, skip_0, skip_1, .., gain_0, gain_1, family]) = header else {
            return Err("the Opus header is missing".into());
        };
        let [pre_skip, gain] = [[skip_0, skip_1], [gain_0, gain_1]].map(if version == 0 {
            u16::from_be_bytes
        } else {
            u16::from_le_bytes
        });
        let mut decoder =
            OpusMSDecoder::new(OPUS_RATE as i32, channels.into(), family).map_err(|fault| fault.to_string())?;
        decoder.streams_mut().iter_mut().for_each(|stream| stream.gain_q8 = gain.cast_signed().into());
        Ok(Self::Opus { decoder, interleaved: vec![0.0; MAX_PACKET_SAMPLES * usize::from(channels)], pre_skip })
    }

    /// The seconds at the stream's start that its header says to drop.
    pub fn priming(&self) -> f64 {
        match self {
            Self::Symphonia(_) | Self::Plain { .. } => 0.0,
            Self::Opus { pre_skip, .. } => f64::from(*pre_skip) / f64::from(OPUS_RATE),
        }
    }

    /// Whether the latest samples were floats, and so could be infinite or no numbers.
    pub fn gave_floats(&self) -> bool {
        match self {
            Self::Symphonia(decoder) => matches!(decoder.last_decoded(), Samples::F32(_) | Samples::F64(_)),
            Self::Plain { .. } => false,
            Self::Opus { .. } => true,
        }
    }

    /// The sample rate that the stream's header gives.
    pub fn sample_rate(&self) -> u32 {
        match self {
            Self::Symphonia(decoder) => decoder.codec_params().sample_rate.unwrap_or(0),
            Self::Plain { sample_rate } => *sample_rate,
            Self::Opus { .. } => OPUS_RATE,
        }
    }

    /// Puts each channel's samples in `planes`, and returns their rate.
    pub fn decode(&mut self, packet: &Packet, planes: &mut Vec<Vec<f32>>) -> Result<u32, String> {
        match self {
            Self::Symphonia(decoder) => {
                let audio = decoder.decode(packet).map_err(|fault| fault.to_string())?;
                audio.copy_to_vecs_planar(planes);
                Ok(audio.spec().rate())
            }
            Self::Plain { sample_rate } => {
                planes.resize(1, Vec::new());
                planes[0].clear();
                planes[0].extend(
                    packet.data.as_chunks().0.iter().map(|&bytes| f32::from(i16::from_le_bytes(bytes)) / 32_768.0),
                );
                Ok(*sample_rate)
            }
            Self::Opus { decoder, interleaved, .. } => {
                let frames =
                    decoder.decode(&packet.data, MAX_PACKET_SAMPLES, interleaved).map_err(|fault| fault.to_string())?;
                let (kept, channels) = (frames.saturating_sub(packet.trim_end.get() as usize), decoder.channels());
                planes.resize(channels, Vec::new());
                for (channel, plane) in planes.iter_mut().enumerate() {
                    plane.clear();
                    plane.extend(interleaved[channel..].iter().step_by(channels).take(kept));
                }
                Ok(OPUS_RATE)
            }
        }
    }
}
