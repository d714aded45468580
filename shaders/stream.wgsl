// What every stage of the resident filter knows of its streams.

struct Stream {
    key: u32,
    frames: u32,
    guided: u32,
    // The row of its first frame in the answers, and in its input.
    first_row: u32,
    input_row: u32,
    // The bands that it has, and the variance of their floor over its square.
    bands: u32,
    floor_spread: f32,
    // The frame that it has reached.
    frame: u32,
}

// Work is split into dispatches, and each has its own place.
struct Dispatch {
    first: u32,
    streams: u32,
}

@group(0) @binding(7) var<storage, read_write> streams: array<Stream>;
@group(0) @binding(9) var<uniform> dispatch: Dispatch;
