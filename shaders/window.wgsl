// Lays out each stream's next WINDOW frames for scoring and proposing: the twins of `Frame` in src/engine/likelihood.rs,
// `GuidedProposal` in src/filter/dynamics.rs, and `build` in src/filter/alias.rs. Each invocation takes one frame.

struct FrameChunk {
    power: array<f32, CHUNK>,
    floor: array<f32, CHUNK>,
    floor_variance: array<f32, CHUNK>,
    present: array<f32, CHUNK>,
}

@group(0) @binding(1) var<storage, read_write> frames: array<FrameChunk>;
@group(0) @binding(3) var<storage, read_write> guidance: array<u32>;
// For each frame: the power in each band, their floors, and each class's evidence.
@group(0) @binding(10) var<storage, read> rows: array<f32>;

// Until the evidence is written, its room holds the weights of the births.
fn weight(at: u32, kind: u32) -> f32 {
    return bitcast<f32>(guidance[at + kind]);
}

// The first class from `start` whose weight is short of its share, or is not. Without one it is CLASSES.
fn find(at: u32, start: u32, is_short: bool) -> u32 {
    for (var kind = start; kind < CLASSES; kind++) {
        if (weight(at, kind) < 1.0) == is_short {
            return kind;
        }
    }
    return CLASSES;
}

// The weights must have a mean of 1.
fn build_alias_table(at: u32) {
    var giver = find(at, 0u, false);
    var scanned = find(at, 0u, true);
    var taker = scanned;
    while giver < CLASSES && taker < CLASSES {
        let threshold = min(u32(max(weight(at, taker), 0.0) * f32(1u << PRECISION)), (1u << PRECISION) - 1u);
        guidance[at + CLASSES + taker] = (threshold << ALIAS_BITS) | giver;
        let left = weight(at, giver) - (1.0 - weight(at, taker));
        guidance[at + giver] = bitcast<u32>(left);
        if left < 1.0 && giver < scanned {
            taker = giver;
        } else {
            scanned = find(at, scanned + 1u, true);
            taker = scanned;
        }
        if left < 1.0 {
            giver = find(at, giver + 1u, false);
        }
    }
}

fn birth_chance(cell: u32) -> f32 {
    return 1.0 / (1.0 + exp(-clamp(8.0 * rows[cell], -30.0, 30.0)));
}

fn guide_births(evidence: u32, at: u32) {
    var total = 0.0;
    for (var kind = 0u; kind < CLASSES; kind++) {
        total += birth_chance(evidence + kind);
    }
    for (var kind = 0u; kind < CLASSES; kind++) {
        let chance = 0.5 + birth_chance(evidence + kind) * (0.5 * f32(CLASSES) / total);
        guidance[at + kind] = bitcast<u32>(chance);
        guidance[at + CLASSES + kind] = kind;
        guidance[at + 2u * CLASSES + kind] = bitcast<u32>(-log(chance));
    }
    build_alias_table(at);
    for (var kind = 0u; kind < CLASSES; kind++) {
        guidance[at + kind] = bitcast<u32>(rows[evidence + kind]);
    }
}

@compute @workgroup_size(WINDOW)
fn lay_out(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let stream = streams[group.x];
    if stream.frame + lane >= stream.frames {
        return;
    }
    let row = (stream.input_row + stream.frame + lane) * (2u * BANDS + CLASSES);
    let input = lane * dispatch.streams + group.x;
    for (var band = 0u; band < CHUNKS * CHUNK; band++) {
        let cell = row + min(band, BANDS - 1u);
        let chunk = input * CHUNKS + band / CHUNK;
        let mean = clamp(select(0.0, rows[cell + BANDS], band < BANDS), MIN_POWER, MAX_POWER);
        frames[chunk].power[band % CHUNK] = select(1.0, clamp(rows[cell], MIN_POWER, MAX_POWER), band < stream.bands);
        frames[chunk].floor[band % CHUNK] = mean;
        frames[chunk].floor_variance[band % CHUNK] = max(min(stream.floor_spread, MAX_SPREAD) * mean * mean, MIN_POWER * MIN_POWER);
        frames[chunk].present[band % CHUNK] = f32(band < stream.bands);
    }
    if stream.guided != 0u {
        guide_births(row + 2u * BANDS, input * 3u * CLASSES);
    }
}
