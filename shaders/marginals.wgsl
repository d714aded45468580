// Reads a frame's answer off evenly spaced children: the twin of src/filter/marginals.rs.

struct Answer {
    presence: f32,
    chosen: u32,
}

// A row of CLASSES for each frame of each stream.
@group(0) @binding(8) var<storage, read_write> answers: array<Answer>;

var<workgroup> count_tally: array<atomic<u32>, SLOTS + 1u>;
var<workgroup> class_tally: array<atomic<u32>, CLASSES>;
// Those of the hypotheses that have the most probable count.
var<workgroup> modal_tally: array<atomic<u32>, CLASSES>;

fn count_of(child_sources: Hypothesis) -> u32 {
    var hypothesis = child_sources;
    var count = 0u;
    for (var slot = 0u; slot < SLOTS; slot++) {
        count += u32(hypothesis[slot] != EMPTY);
    }
    return count;
}

// It also moves the stream on to its next frame.
fn read_answer(number: u32, stream: Stream, lane: u32) {
    let first = generation(number, stream.frame);
    for (var kind = lane; kind < CLASSES; kind += TILE) {
        atomicStore(&class_tally[kind], 0u);
        atomicStore(&modal_tally[kind], 0u);
    }
    if lane <= SLOTS {
        atomicStore(&count_tally[lane], 0u);
    }
    workgroupBarrier();
    for (var particle = STRIDE / 2u + lane * STRIDE; particle < PARTICLES; particle += TILE * STRIDE) {
        atomicAdd(&count_tally[count_of(ancestors(first, particle))], 1u);
    }
    workgroupBarrier();
    var modal = 0u;
    var subsample = 0u;
    for (var count = 0u; count <= SLOTS; count++) {
        let counts = atomicLoad(&count_tally[count]);
        modal = select(modal, count, counts > atomicLoad(&count_tally[modal]));
        subsample += counts;
    }
    for (var particle = STRIDE / 2u + lane * STRIDE; particle < PARTICLES; particle += TILE * STRIDE) {
        var hypothesis = ancestors(first, particle);
        let count = count_of(hypothesis);
        for (var slot = 0u; slot < count; slot++) {
            atomicAdd(&class_tally[hypothesis[slot] >> 16u], 1u);
            atomicAdd(&modal_tally[hypothesis[slot] >> 16u], u32(count == modal));
        }
    }
    workgroupBarrier();
    storageBarrier();
    for (var kind = lane; kind < CLASSES; kind += TILE) {
        let counts = atomicLoad(&modal_tally[kind]);
        var rank = 0u;
        for (var other = 0u; other < CLASSES && counts > 0u; other++) {
            rank += u32(atomicLoad(&modal_tally[other]) + u32(other < kind) > counts);
        }
        let presence = f32(atomicLoad(&class_tally[kind])) / f32(subsample);
        answers[(stream.first_row + stream.frame) * CLASSES + kind] = Answer(presence, u32(counts > 0u && rank < modal));
    }
    if lane == 0u {
        streams[number].frame = stream.frame + 1u;
    }
}
