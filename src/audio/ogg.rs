//! Keeping times right across damage in an Ogg file.
//!
//! Only a page's end has a timestamp, its granule position. The demuxer starts each page where the last one that it saw
//! ended, so it stamps the page after a hole too early. A pass over the pages finds the holes.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Seek};

use symphonia::core::checksum::Crc32;
use symphonia::core::io::Monitor;
use symphonia::core::units::Duration;

use super::packets::Item;

/// The bytes of a page's header, up to its table of segments (RFC 3533, section 6).
const HEADER: usize = 27;

/// A file's pages, less those that are damaged.
pub struct Pages<R> {
    file: BufReader<R>,
    page: Vec<u8>,
    /// The bytes of `page` that have been read out.
    given: usize,
}

impl<R: Read + Seek> Pages<R> {
    pub fn new(file: R) -> Self {
        Self { file: BufReader::with_capacity(1 << 16, file), page: Vec::new(), given: 0 }
    }

    /// Moves to the next page whose checksum is right, and returns false if there is none.
    fn advance(&mut self) -> io::Result<bool> {
        loop {
            self.page.clear();
            self.given = 0;
            self.file.skip_until(b'O')?;
            if self.file.fill_buf()?.is_empty() {
                return Ok(false);
            }
            self.page.push(b'O');
            if self.read_page()? {
                return Ok(true);
            }
            self.file.seek_relative(1 - self.page.len() as i64)?;
        }
    }

    fn read_page(&mut self) -> io::Result<bool> {
        let whole = self.append(HEADER - 1)?
            && self.page.starts_with(b"OggS")
            && self.append(self.page[HEADER - 1].into())?
            && self.append(self.page[HEADER..].iter().map(|&length| usize::from(length)).sum())?;
        Ok(whole && {
            let mut checksum = Crc32::new(0);
            [&self.page[..22], &[0; 4], &self.page[26..]].iter().for_each(|part| checksum.process_buf_bytes(part));
            checksum.crc() == u32::from_le_bytes(self.field(22))
        })
    }

    fn append(&mut self, bytes: usize) -> io::Result<bool> {
        Ok(self.file.by_ref().take(bytes as u64).read_to_end(&mut self.page)? == bytes)
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|byte| self.page[at + byte])
    }
}

impl<R: Read + Seek> Read for Pages<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.given == self.page.len() && !self.advance()? {
            return Ok(0);
        }
        let count = (&self.page[self.given..]).read(out)?;
        self.given += count;
        Ok(count)
    }
}

/// What the pages' headers tell.
#[derive(Default)]
pub struct Survey {
    /// The length of all streams together.
    pub granules: u64,
    /// By a stream's serial number and the end of the page before a hole: the end of the page after it.
    holes: HashMap<(u32, i64), i64>,
}

pub fn survey(file: impl Read + Seek) -> io::Result<Survey> {
    #[derive(Default)]
    struct Progress {
        sequence: u32,
        granule: i64,
        broken: bool,
    }
    let (mut pages, mut survey, mut streams) = (Pages::new(file), Survey::default(), HashMap::<u32, Progress>::new());
    while pages.advance()? {
        let [serial, sequence] = [14, 18].map(|at| u32::from_le_bytes(pages.field(at)));
        let (granule, stream) = (i64::from_le_bytes(pages.field(6)), streams.entry(serial).or_default());
        stream.broken |= sequence > stream.sequence.saturating_add(1);
        stream.sequence = sequence;
        // A page in which no packet ends has a position of -1.
        if granule >= 0 {
            if std::mem::take(&mut stream.broken) {
                survey.holes.insert((serial, stream.granule), granule);
            } else {
                survey.granules = survey.granules.saturating_add((granule - stream.granule).max(0) as u64);
            }
            stream.granule = granule;
        }
    }
    Ok(survey)
}

impl Survey {
    /// Moves the packets of the page after each hole, so that they end where the page says.
    pub fn retime(mut self, items: impl Iterator<Item = io::Result<Item>>) -> impl Iterator<Item = io::Result<Item>> {
        let (mut items, mut page) = (items.peekable(), VecDeque::new());
        std::iter::from_fn(move || {
            if let Some(Ok(Item::Packet(first))) = items.peek()
                && page.is_empty()
                && let Some(end) = self.holes.remove(&(first.track_id, first.pts.get()))
            {
                let inside = |item: &io::Result<Item>| matches!(item, Ok(Item::Packet(next)) if next.pts.get() < end);
                while let Some(Ok(Item::Packet(packet))) = items.next_if(inside) {
                    page.push_back(packet);
                }
                let reached = page.back().map_or(end, |last| last.pts.saturating_add(last.block_dur()).get());
                let shift = Duration::new(end.saturating_sub(reached).max(0) as u64);
                page.iter_mut().for_each(|packet| packet.pts = packet.pts.saturating_add(shift));
            }
            let mut item = page.pop_front().map(|packet| Ok(Item::Packet(packet))).or_else(|| items.next())?;
            // The demuxer also trims a page whose timestamp is a little early, though only the last page has padding.
            if let (Ok(Item::Packet(packet)), Some(Ok(Item::Packet(next)))) = (&mut item, items.peek())
                && next.trim_end.is_zero()
            {
                packet.trim_end = Duration::ZERO;
            }
            Some(item)
        })
    }
}
