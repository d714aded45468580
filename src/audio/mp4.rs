//! An MP4 track's edit list, which the demuxer does not apply.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

/// The ticks of encoder priming at the start of the track at some position, if its edit list gives them.
pub fn priming(file: &mut (impl Read + Seek), track: usize) -> Option<u64> {
    let mut within = 0..file.seek(SeekFrom::End(0)).ok()?;
    for (name, position) in [(b"moov", 0), (b"trak", track), (b"edts", 0), (b"elst", 0)] {
        within = child(file, within, name, position)?;
    }
    let [version, _, _, _, count @ ..] = bytes::<8>(file)?;
    let media_time = |_| {
        // Each edit has a duration, a start in the media, and a rate.
        Some(match version {
            0 => i32::from_be_bytes(bytes::<12>(file)?[4..8].try_into().ok()?).into(),
            _ => i64::from_be_bytes(bytes::<20>(file)?[8..16].try_into().ok()?),
        })
    };
    // A start of -1 is an empty edit.
    (0..u32::from_be_bytes(count)).map_while(media_time).find_map(|start| start.try_into().ok())
}

/// The body of the box with this name that has `earlier` namesakes before it. The file is left at its start.
fn child(
    file: &mut (impl Read + Seek),
    mut within: Range<u64>,
    name: &[u8; 4],
    mut earlier: usize,
) -> Option<Range<u64>> {
    while !within.is_empty() {
        file.seek(SeekFrom::Start(within.start)).ok()?;
        let (size, found) = (u32::from_be_bytes(bytes(file)?), bytes::<4>(file)?);
        let end = match size {
            0 => within.end,
            1 => within.start.checked_add(u64::from_be_bytes(bytes(file)?).max(16))?,
            _ => within.start + u64::from(size.max(8)),
        };
        if found == *name {
            if earlier == 0 {
                return Some(file.stream_position().ok()?..end);
            }
            earlier -= 1;
        }
        within.start = end;
    }
    None
}

fn bytes<const N: usize>(file: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).ok().map(|()| bytes)
}
