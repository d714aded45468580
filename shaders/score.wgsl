// Scores hypotheses that the host sampled: a workgroup for each tile, an invocation for each hypothesis.

@group(0) @binding(2) var<storage, read> frame_of_tile: array<u32>;
@group(0) @binding(3) var<storage, read> planes: array<u32>;
@group(0) @binding(4) var<storage, read_write> scores: array<f32>;

@compute @workgroup_size(TILE)
fn score(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let tile = group.x;
    var hypothesis: Hypothesis;
    for (var slot = 0u; slot < SLOTS; slot++) {
        if NARROW == 0u {
            hypothesis[slot] = planes[(tile * SLOTS + slot) * TILE + lane];
        } else {
            let pair = planes[(tile * ((SLOTS + 1u) / 2u) + slot / 2u) * TILE + lane];
            let source = (pair >> (16u * (slot % 2u))) & 0xffffu;
            let row = source >> GAIN_BITS;
            let word = ((row / COMPONENTS) << 16u) | ((row % COMPONENTS) << 8u) | (source - (row << GAIN_BITS));
            hypothesis[slot] = select(word, EMPTY, source == 0xffffu);
        }
    }
    scores[tile * TILE + lane] = log_likelihood(hypothesis, frame_of_tile[tile]);
}
