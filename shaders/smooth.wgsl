// The backward pass: the twin of src/filter/smooth.rs. Each invocation takes one class of one stream.
// A dispatch goes back over at most SMOOTHED frames, since some drivers end longer loops early.

fn portion(part: f32, other: f32) -> f32 {
    return part / max(part + other, 1e-30);
}

@compute @workgroup_size(TILE)
fn smooth_back(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let stream = streams[group.x];
    for (var kind = lane; kind < CLASSES; kind += TILE) {
        for (var back = dispatch.first + 1u; back < min(stream.frames, dispatch.first + 1u + SMOOTHED); back++) {
            let at = (stream.first_row + stream.frames - 1u - back) * CLASSES + kind;
            let now = answers[at].presence;
            let later = answers[at + CLASSES].presence;
            let given_on = portion(now * (1.0 - STOPS), (1.0 - now) * STARTS);
            let given_off = portion(now * STOPS, (1.0 - now) * (1.0 - STARTS));
            answers[at].presence = later * given_on + (1.0 - later) * given_off;
        }
    }
}
