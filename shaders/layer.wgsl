// One layer of the guide: the twin of `forward` in src/guide/layer.rs and src/guide/recurrent.rs.
// Values are ordered by frame, band and channel. The host puts the layer's sizes before this file.

// Each piece starts with its first row and its frames, as they are before any pooling. The first piece starts the buffers.
@group(0) @binding(0) var<storage, read> pieces: array<vec4u>;
// A row for each tap and input channel, and a last one for the bias.
@group(0) @binding(1) var<storage, read> weights: array<f32>;
@group(0) @binding(2) var<storage, read> given: array<f32>;
@group(0) @binding(3) var<storage, read_write> made: array<f32>;

const POOLED_BANDS = (BANDS + POOL_BANDS - 1u) / POOL_BANDS;

// The same for this layer's input.
fn extent(piece: u32) -> vec2u {
    return (pieces[piece].xy - vec2u(pieces[0].x, 0u) + STRIDE - 1u) / STRIDE;
}

fn weighted_sum(piece: vec2u, frame: u32, band: u32, channel: u32) -> f32 {
    var sum = weights[TAP_FRAMES * TAP_BANDS * INPUTS * OUTPUTS + channel];
    for (var tap = 0u; tap < TAP_FRAMES * TAP_BANDS; tap++) {
        // A place before the first wraps round, and so is past the last.
        let seen_frame = frame + (tap / TAP_BANDS - TAP_FRAMES / 2u) * DILATION;
        let seen_band = band + tap % TAP_BANDS - TAP_BANDS / 2u;
        if seen_frame < piece.y && seen_band < BANDS {
            let cell = ((piece.x + seen_frame) * BANDS + seen_band) * INPUTS;
            for (var input = 0u; input < INPUTS; input++) {
                sum += given[cell + input] * weights[(tap * INPUTS + input) * OUTPUTS + channel];
            }
        }
    }
    return sum;
}

// Neighbouring invocations take neighbouring channels, so they share their inputs and read adjacent weights.
@compute @workgroup_size(LANES)
fn convolve(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let piece = extent(id.y);
    let values = (piece.y + POOL_FRAMES - 1u) / POOL_FRAMES * POOLED_BANDS * OUTPUTS;
    for (var at = id.x; at < values; at += groups.x * LANES) {
        var best = select(-3e38f, 0.0, RECTIFIES != 0u);
        for (var cell = 0u; cell < POOL_FRAMES * POOL_BANDS; cell++) {
            let frame = at / (POOLED_BANDS * OUTPUTS) * POOL_FRAMES + cell / POOL_BANDS;
            let band = at / OUTPUTS % POOLED_BANDS * POOL_BANDS + cell % POOL_BANDS;
            if frame < piece.y && band < BANDS {
                best = max(best, weighted_sum(piece, frame, band, at % OUTPUTS));
            }
        }
        let place = piece.x / POOL_FRAMES * POOLED_BANDS * OUTPUTS + at;
        if RESIDUAL != 0u {
            best += given[place];
        }
        made[place] = best;
    }
}

// Is given a recurrent layer's gates and values, and adds their running mean to that layer's input.
@compute @workgroup_size(LANES)
fn recur(@builtin(global_invocation_id) id: vec3u) {
    let piece = extent(id.y);
    var held = 0.0;
    for (var done = 0u; done < piece.y && id.x < INPUTS; done++) {
        let frame = piece.x + select(piece.y - 1u - done, done, id.x < INPUTS / 2u);
        let gate = 1.0 / (1.0 + exp(-clamp(given[2u * frame * INPUTS + id.x] + GATE_BIAS, -12.0, 12.0)));
        held += gate * (given[(2u * frame + 1u) * INPUTS + id.x] - held);
        made[frame * INPUTS + id.x] += held;
    }
}
