//! MP3 and raw AAC files, which are frames end to end, with no timestamps and no sure length.
//!
//! The demuxer passes over damage without a word, and trims an MP3 to a length that it guessed, or to that of the first
//! of several joined parts. So each frame is found again in the file, to see what lay before it, and the end is trimmed
//! only where it proves to be the end.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read};

use symphonia::core::formats::Track;
use symphonia::core::packet::Packet;
use symphonia::core::units::Duration;

use super::packets::{Item, Stream};

/// Items that are looked at before the first of them is given. An encoder's padding is shorter.
const AHEAD: usize = 10;

/// What a joint between two parts starts with: tags, or a frame that holds the part's length.
const JOINTS: [&[u8]; 5] = [b"ID3", b"TAG", b"Xing", b"Info", b"VBRI"];

/// The most bytes of an ADTS header, which is not part of its packet.
const ADTS_HEADER: usize = 9;

pub struct Frames<I> {
    items: std::iter::Fuse<I>,
    queue: VecDeque<Item>,
    file: BufReader<File>,
    /// The bytes from the end of one frame to the end of the next.
    span: Vec<u8>,
    /// The bytes still to come of a tag, in which a picture can look like frames.
    tag: usize,
    is_mp3: bool,
    stream: Option<Stream>,
    /// That of the last MP3 frame given.
    signature: Option<[u8; 3]>,
    /// The samples of padding at the end, and the time at which they start, while the header can be believed.
    end: Option<(u32, u64)>,
    /// The time at the end of the last frame read, once there is one.
    reached: Option<i64>,
}

impl<I: Iterator<Item = io::Result<Item>>> Frames<I> {
    pub fn new(items: I, file: File, track: &Track, is_mp3: bool) -> Self {
        Self {
            items: items.fuse(),
            queue: VecDeque::new(),
            file: BufReader::new(file),
            span: Vec::new(),
            tag: 0,
            is_mp3,
            stream: None,
            signature: None,
            end: track.padding.zip(track.num_frames),
            reached: None,
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        while self.queue.len() < AHEAD {
            match self.items.next().transpose()? {
                Some(Item::Packet(packet)) => self.admit(packet)?,
                // What was passed over shows when the next frame is found.
                Some(Item::Damage) => {}
                Some(other) => self.queue.push_back(other),
                None => {
                    if let Some(((_, end), reached)) = self.end.zip(self.reached)
                        && reached < end as i64
                    {
                        self.end = None;
                        self.queue.push_back(Item::CutShort);
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    fn admit(&mut self, packet: Packet) -> io::Result<()> {
        self.span.resize(packet.data.len(), 0);
        self.file.read_exact(&mut self.span)?;
        while !self.span.ends_with(&packet.data) {
            let mut byte = [0];
            self.file.read_exact(&mut byte)?;
            self.span.extend(byte);
        }
        let passed = &self.span[..self.span.len() - packet.data.len()];
        let is_first = self.reached.replace(packet.pts.saturating_add(packet.dur).get()).is_none();
        let start = &passed[..passed.len().min(48)];
        let is_joint = self.tag > 0 || JOINTS.iter().any(|mark| start.windows(mark.len()).any(|bytes| bytes == *mark));
        // An ID3v1 tag of 128 bytes may end one part, before the ID3v2 tag that starts the next.
        let v1 = if passed.starts_with(b"TAG") { 128 } else { 0 };
        if let Some([b'I', b'D', b'3', _, _, _, size @ ..]) = passed.get(v1..v1 + 10) {
            self.tag = v1 + 10 + size.iter().fold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f));
        }
        let in_tag = self.tag > passed.len();
        self.tag = self.tag.saturating_sub(self.span.len());
        if passed.len() > if self.is_mp3 { 0 } else { ADTS_HEADER } && !is_joint && !is_first {
            self.queue.push_back(Item::Damage);
        }
        self.end.take_if(|(padding, _)| packet.trim_end.get() > u64::from(*padding));
        self.queue.extend((!in_tag).then_some(Item::Packet(packet)));
        Ok(())
    }

    /// An MP3 frame unlike the last starts a new part if the next are like it. Otherwise it is no frame.
    fn check(&mut self, mut packet: Packet) -> Item {
        let own = signature(&packet);
        if self.is_mp3 && *self.signature.get_or_insert(own) != own {
            let alike = |item: &Item| matches!(item, Item::Packet(next) if signature(next) == own);
            let Some(stream) = self.stream.clone().filter(|_| self.queue.iter().take(3).all(alike)) else {
                return Item::Damage;
            };
            self.signature = Some(own);
            self.queue.push_front(Item::Packet(packet));
            return Item::Stream(stream);
        }
        if self.end.is_none() {
            packet.trim_end = Duration::ZERO;
        }
        Item::Packet(packet)
    }
}

impl<I: Iterator<Item = io::Result<Item>>> Iterator for Frames<I> {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(cause) = self.fill() {
            return Some(Err(cause));
        }
        Some(Ok(match self.queue.pop_front()? {
            Item::Packet(packet) => self.check(packet),
            Item::Stream(stream) => Item::Stream(self.stream.insert(stream).clone()),
            other => other,
        }))
    }
}

/// From an MP3 frame's header: its version and layer, its sample rate, and whether it is mono.
fn signature(packet: &Packet) -> [u8; 3] {
    packet
        .data
        .first_chunk()
        .map_or([0; 3], |[_, kind, rate, mode]| [kind & 0x1e, rate & 0x0c, u8::from(mode >> 6 == 3)])
}
