// A frame of the resident filter moves every tile, shares out each stream's children, and reads the answer. Many particles
// take a dispatch for each of those steps. With few, one workgroup owns a stream and runs many frames in `run_frames`.

var<workgroup> owned: Stream;

// Copies a tile's parents, moves them, scores them and weighs them, without their leaving the registers.
fn advance_tile(number: u32, stream: Stream, within: u32, lane: u32) {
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

fn share_children(number: u32, stream: Stream, lane: u32) {
    offspring_counts(generation(number, stream.frame), lane, child(child(stream.key, stream.frame), DRAW_COMB));
}

@compute @workgroup_size(TILE)
fn advance(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let number = (dispatch.first + group.x) / TILES;
    advance_tile(number, streams[number], (dispatch.first + group.x) % TILES, lane);
}

@compute @workgroup_size(TILE)
fn offspring(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    share_children(group.x, streams[group.x], lane);
}

@compute @workgroup_size(TILE)
fn marginals(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    read_answer(group.x, streams[group.x], lane);
}

// The loop's bounds come through workgroup memory, which shows a compiler that every lane reaches its barriers.
@compute @workgroup_size(TILE)
fn run_frames(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let number = dispatch.first + group.x;
    if lane == 0u {
        owned = streams[number];
    }
    var stream = workgroupUniformLoad(&owned);
    for (let end = min(stream.frames, stream.frame + OWNED_FRAMES); stream.frame < end; stream.frame++) {
        for (var within = 0u; within < TILES; within++) {
            advance_tile(number, stream, within, lane);
        }
        storageBarrier();
        share_children(number, stream, lane);
        storageBarrier();
        read_answer(number, stream, lane);
    }
}
