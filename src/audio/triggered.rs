//! The files of an AudioMoth that records only when triggered, with the quiet that it left out put back as silence.

use std::io::{self, BufReader, Read};

/// The file is in blocks of this many bytes, counting from its start.
const BLOCK: u64 = 512;

/// The recorder starts a new file before one would expand to 4 GiB.
const MAX_BLOCKS: u32 = 1 << 23;

/// A file's audio, expanded.
pub struct Expander<R> {
    audio: BufReader<R>,
    /// The position in the file.
    at: u64,
    block: Vec<u8>,
    given: usize,
    /// The bytes of silence to give before the next block.
    zeros: u64,
}

impl<R: Read> Expander<R> {
    /// `audio` starts at the byte `at` of its file.
    pub fn new(audio: R, at: u64) -> Self {
        Self { audio: BufReader::with_capacity(1 << 16, audio), at, block: Vec::new(), given: 0, zeros: 0 }
    }

    /// The bytes of audio that were recorded, and those that were left out.
    pub fn measure(mut self) -> io::Result<(u64, u64)> {
        let (mut recorded, mut omitted) = (0, 0);
        while self.advance()? {
            (recorded, omitted) = (recorded + self.block.len() as u64, omitted + self.zeros);
        }
        Ok((recorded, omitted))
    }

    fn advance(&mut self) -> io::Result<bool> {
        self.block.clear();
        let count = self.audio.by_ref().take(BLOCK - self.at % BLOCK).read_to_end(&mut self.block)?;
        (self.at, self.given, self.zeros) = (self.at + count as u64, 0, BLOCK * u64::from(stands_for(&self.block)));
        if self.zeros > 0 {
            self.block.clear();
        }
        Ok(count > 0)
    }
}

impl<R: Read> Read for Expander<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.zeros == 0 && self.given == self.block.len() {
            self.advance()?;
        }
        let silent = io::repeat(0).take(self.zeros).read(out)?;
        let heard = (&self.block[self.given..]).read(out)?;
        (self.zeros, self.given) = (self.zeros - silent as u64, self.given + heard);
        Ok(silent + heard)
    }
}

/// The number of quiet blocks that this one stands for, or 0 if it is audio. Such a block has 32 samples of +1 or -1,
/// which are the number's bits from the lowest up, and then zeros.
fn stands_for(block: &[u8]) -> u32 {
    let Some((bits, rest)) = block.split_at_checked(64).filter(|_| block.len() as u64 == BLOCK) else { return 0 };
    let number = bits.as_chunks().0.iter().rev().try_fold(0, |number: u32, &sample| match i16::from_le_bytes(sample) {
        1 => Some(number << 1 | 1),
        -1 => Some(number << 1),
        _ => None,
    });
    number.filter(|&number| number <= MAX_BLOCKS && rest.iter().all(|&byte| byte == 0)).unwrap_or(0)
}
