// Reading the band powers that the host sent up: the layout of src/engine/gpu/powers.rs.

struct Piece {
    // The row of its first frame, in every buffer that has one for each frame.
    first: u32,
    frames: u32,
    // The bands that its recording has.
    bands: u32,
    // Where its powers start. The guide's level in each frame follows them, and then the filter's.
    cell: u32,
}

@group(0) @binding(0) var<storage, read> pieces: array<Piece>;
@group(0) @binding(1) var<storage, read> powers: array<f32>;

fn level(piece: Piece, which: u32, frame: u32) -> f32 {
    return powers[piece.cell + (piece.bands + which) * piece.frames + frame];
}

// The sum of a group of `size` bands.
fn power(piece: Piece, frame: u32, group: u32, size: u32) -> f32 {
    var sum = 0.0;
    for (var band = group * size; band < min(piece.bands, (group + 1u) * size); band++) {
        sum += powers[piece.cell + frame * piece.bands + band];
    }
    return sum;
}

// The twin of `running_floor` in src/features/level.rs, for one cell.
fn running_floor(piece: Piece, frame: u32, group: u32, size: u32) -> f32 {
    let block = frame / SPAN;
    let end = min(piece.frames, (block + max(AHEAD / SPAN, 1u)) * SPAN);
    var lowest = 3e38f;
    for (var first = (block - min(block, max(BEHIND / SPAN, 1u) - 1u)) * SPAN; first < end; first += SPAN) {
        let frames = min(SPAN, end - first);
        var sum = 0.0;
        for (var other = first; other < first + frames; other++) {
            sum += power(piece, other, group, size);
        }
        lowest = min(lowest, sum / f32(frames));
    }
    return lowest;
}
