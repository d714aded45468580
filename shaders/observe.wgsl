// The filter's input: the twins of `observed` in src/sounds/normalise.rs, and of `stream` in src/sounds/fusion.rs.

@group(0) @binding(2) var<storage, read> log_odds: array<f32>;
// For each frame: the power in each group of bands, their floors, and each source's evidence.
@group(0) @binding(3) var<storage, read_write> rows: array<f32>;

const ROW = 2u * GROUPS + SOURCES;

// Where the top bands are missing, so is a group that they split.
fn groups_of(piece: Piece) -> u32 {
    return select(max(piece.bands / GROUP, 1u), GROUPS, piece.bands == BANDS);
}

@compute @workgroup_size(LANES)
fn group_bands(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let piece = pieces[id.y];
    for (var at = id.x; at < piece.frames * GROUPS; at += groups.x * LANES) {
        let frame = at / GROUPS;
        let group = at % GROUPS;
        let cell = (piece.first + frame) * ROW + group;
        rows[cell] = power(piece, frame, group, GROUP);
        rows[cell + GROUPS] = select(0.0, running_floor(piece, frame, group, GROUP), group < groups_of(piece));
    }
}

@compute @workgroup_size(LANES)
fn observe(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let piece = pieces[id.y];
    for (var frame = id.x; frame < piece.frames; frame += groups.x * LANES) {
        let row = (piece.first + frame) * ROW;
        let own_level = level(piece, 1u, frame);
        var total = 0.0;
        for (var group = 0u; group < GROUPS; group++) {
            total += rows[row + GROUPS + group] / own_level;
        }
        let scale = min(CEILING / max(total, 1e-30), TO_MEAN);
        for (var group = 0u; group < groups_of(piece); group++) {
            rows[row + group] = rows[row + group] / own_level + LOG_OFFSET;
            rows[row + GROUPS + group] = rows[row + GROUPS + group] * scale / own_level + LOG_OFFSET;
        }
        for (var source = 0u; source < SOURCES; source++) {
            let odds = clamp(log_odds[(piece.first + frame) * SOURCES + source], -LIMIT, LIMIT);
            rows[row + 2u * GROUPS + source] = WEIGHT * odds + SOURCE_BIAS + select(0.0, UNKNOWN_BIAS, source >= CLASSES);
        }
    }
}
