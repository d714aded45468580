// A frame of the resident filter is `advance` over every tile, `offspring` over every stream, and then `marginals`.

struct Stream {
    key: u32,
    frames: u32,
    guided: u32,
    // The row of its first frame in the answers.
    first_row: u32,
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

// Copies a tile's parents, moves them, scores them and weighs them, without their leaving the registers.
@compute @workgroup_size(TILE)
fn advance(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let number = (dispatch.first + group.x) / TILES;
    let within = (dispatch.first + group.x) % TILES;
    let stream = streams[number];
    let particle = within * TILE + lane;
    let tile = generation(number, stream.frame) + within;
    var log_weight = LOWEST;
    if particle < PARTICLES {
        // The first frame's hypotheses are all injected, so whatever they descend from is harmless.
        let parent = ancestors(generation(number, stream.frame + 1u), particle);
        let input = (stream.frame % WINDOW) * dispatch.streams + number;
        let guidance_at = select(EMPTY, input * 3u * CLASSES, stream.guided != 0u);
        let proposal = propose(parent, child(stream.key, stream.frame), stream.frame, particle, guidance_at);
        var hypothesis = proposal.hypothesis;
        for (var slot = 0u; slot < SLOTS; slot++) {
            planes[(tile * SLOTS + slot) * TILE + lane] = hypothesis[slot];
        }
        log_weight = proposal.prior + TEMPER * log_likelihood(hypothesis, input);
    }
    weigh(tile, lane, log_weight);
}

@compute @workgroup_size(TILE)
fn offspring(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let stream = streams[group.x];
    offspring_counts(generation(group.x, stream.frame), lane, child(child(stream.key, stream.frame), DRAW_COMB));
}
