// Template scores: the twin of src/engine/templates/cpu.rs. An invocation takes one template at one frame.

// Each template's first weight, and its frames.
@group(0) @binding(0) var<storage, read> templates: array<vec2u>;
// The variants of one cell, and a spare.
@group(0) @binding(1) var<storage, read> weights: array<vec4f>;
// A row for each band, then their sums and their sums of squares. LONGEST cells pad each row.
@group(0) @binding(2) var<storage, read> rows: array<f32>;
@group(0) @binding(3) var<storage, read_write> scores: array<f32>;
// The frames to score.
@group(0) @binding(4) var<storage, read> frames: u32;

@compute @workgroup_size(BLOCK)
fn score_templates(@builtin(global_invocation_id) id: vec3u) {
    let first = templates[id.y].x;
    let span = templates[id.y].y;
    let stride = frames + LONGEST;
    let start = LONGEST / 2u + id.x - span / 2u;
    var products = vec3f(0.0);
    for (var band = 0u; band < BANDS; band++) {
        for (var frame = 0u; frame < span; frame++) {
            products += rows[band * stride + start + frame] * weights[first + band * span + frame].xyz;
        }
    }
    var sum = 0.0;
    var squares = 0.0;
    for (var at = BANDS * stride + start; at < BANDS * stride + start + span; at++) {
        sum += rows[at];
        squares += rows[at + stride];
    }
    let count = f32(span * BANDS);
    let best = max(products.x, max(products.y, products.z));
    scores[id.y * frames + id.x] = best / sqrt(squares - sum * sum / count + LEAST_VARIANCE * count);
}
