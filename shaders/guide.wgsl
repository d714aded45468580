// What comes before the guide's layers and after them: the twins of src/guide/input.rs, and of `guidance` in
// src/guide/mod.rs. The layers' buffers start at the first of `pieces`.

@group(0) @binding(2) var<storage, read> outputs: array<f32>;
@group(0) @binding(3) var<storage, read_write> made: array<f32>;
// The column of each source among the outputs.
@group(0) @binding(4) var<storage, read> columns: array<u32>;

fn compressed(piece: Piece, frame: u32, value: f32) -> f32 {
    return (log(value / level(piece, 0u, frame) * f32(BANDS) + LOG_OFFSET) - CENTRE) / SCALE;
}

fn absolute(piece: Piece, frame: u32, band: u32) -> f32 {
    return compressed(piece, frame, power(piece, frame, band, 1u)) + log(level(piece, 0u, frame)) / SCALE;
}

// The first and the end of the frames within `reach` of one.
fn around(piece: Piece, frame: u32, reach: u32) -> vec2u {
    return vec2u(frame - min(frame, reach), min(piece.frames, frame + reach + 1u));
}

@compute @workgroup_size(LANES)
fn guide_input(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let piece = pieces[id.y];
    for (var at = id.x; at < piece.frames * BANDS; at += groups.x * LANES) {
        let frame = at / BANDS;
        let band = at % BANDS;
        var seen = vec3f(MISSING, 0.0, 0.0);
        if band < piece.bands {
            let near = around(piece, frame, CONTEXT);
            var sum = 0.0;
            for (var other = near.x; other < near.y; other++) {
                sum += absolute(piece, other, band);
            }
            seen.x = compressed(piece, frame, power(piece, frame, band, 1u));
            seen.y = CONTRAST * (absolute(piece, frame, band) - sum / f32(near.y - near.x));
            seen.z = seen.x - compressed(piece, frame, running_floor(piece, frame, band, 1u));
        }
        for (var channel = 0u; channel < CHANNELS; channel++) {
            made[((piece.first - pieces[0].first) * BANDS + at) * CHANNELS + channel] = seen[channel];
        }
    }
}

fn output(piece: Piece, frame: u32, source: u32) -> f32 {
    return outputs[(piece.first - pieces[0].first + frame) / STRIDE * OUTPUTS + columns[source]];
}

@compute @workgroup_size(LANES)
fn log_odds(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let piece = pieces[id.y];
    for (var frame = id.x; frame < piece.frames; frame += groups.x * LANES) {
        let near = around(piece, frame, WARY_FRAMES);
        var others = 0.0;
        for (var other = near.x; other < near.y; other++) {
            others += 1.0 / (1.0 + exp(-max(output(piece, other, SOURCES - 1u), -30.0)));
        }
        for (var source = 0u; source < SOURCES; source++) {
            let loss = select(0.0, WARINESS * others / f32(near.y - near.x), source + 1u < SOURCES);
            made[(piece.first + frame) * SOURCES + source] = output(piece, frame, source) - loss;
        }
    }
}
