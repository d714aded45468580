// Births, deaths, injection, component redraws and gain steps: the twin of src/filter/propose.rs, which draws
// the same random numbers.

// The components' alias tables, and from SUBSETS_AT the subsets of the classes.
@group(0) @binding(2) var<storage, read> tables: array<u32>;
// For each frame: evidence, the births' alias table, and their corrections, with CLASSES entries each.
@group(0) @binding(3) var<storage, read> guidance: array<u32>;

// FXC, the default compiler on Windows, refuses to assign to a run-time index of an array within a local structure. So a
// hypothesis is changed in a variable of its own, and only then put in one of these.
struct Proposal {
    hypothesis: Hypothesis,
    // What the log-weight holds besides the likelihood.
    prior: f32,
}

fn child(key: u32, index: u32) -> u32 {
    var x = key + (index + 1u) * GOLDEN;
    x = (x ^ (x >> 16u)) * 0x7feb352du;
    x = (x ^ (x >> 15u)) * 0x846ca68bu;
    return x ^ (x >> 16u);
}

fn column(random: u32, len: u32) -> u32 {
    return ((random >> ALIAS_BITS) * len) >> PRECISION;
}

fn pick(random: u32, len: u32, entry: u32) -> u32 {
    let fraction = ((random >> ALIAS_BITS) * len) & ((1u << PRECISION) - 1u);
    return select(entry & ((1u << ALIAS_BITS) - 1u), column(random, len), fraction < (entry >> ALIAS_BITS));
}

// `guidance_at` is EMPTY where there is none.
fn birth_and_death(parent: Hypothesis, key: u32, particle: u32, guidance_at: u32) -> Proposal {
    var hypothesis = parent;
    var prior = 0.0;
    let event = child(child(key, DRAW_EVENT), particle);
    let choice = child(child(key, DRAW_CHOICE), particle);
    var count = 0u;
    for (var slot = 0u; slot < SLOTS; slot++) {
        count += u32(hypothesis[slot] != EMPTY);
    }
    var carried = EMPTY;
    if event >> 8u < BIRTH {
        var kind = column(choice, CLASSES - count);
        if guidance_at != EMPTY {
            kind = pick(choice, CLASSES, guidance[guidance_at + CLASSES + column(choice, CLASSES)]);
            prior = bitcast<f32>(guidance[guidance_at + 2u * CLASSES + kind]);
        }
        for (var slot = 0u; slot < SLOTS; slot++) {
            let held = hypothesis[slot] >> 16u;
            kind = select(kind + u32(held <= kind), select(kind, EMPTY, held == kind), guidance_at != EMPTY);
        }
        let gain = (((event & 255u) * (HIGHEST_GAIN - LOWEST_GAIN + 1u)) >> 8u) + LOWEST_GAIN;
        carried = select(EMPTY, (kind << 16u) | (COMPONENTS << 8u) | gain, count < SLOTS && kind < CLASSES);
    }
    let victim = select(EMPTY, column(choice, count), (event >> 8u) - BIRTH < DEATH);
    for (var slot = 0u; slot < SLOTS; slot++) {
        let next = select(EMPTY, hypothesis[min(slot + 1u, SLOTS - 1u)], slot + 1u < SLOTS);
        let word = select(hypothesis[slot], next, victim <= slot);
        hypothesis[slot] = min(word, carried);
        carried = max(word, carried);
    }
    return Proposal(hypothesis, prior);
}

fn propose(parent: Hypothesis, key: u32, frame: u32, particle: u32, guidance_at: u32) -> Proposal {
    let moved = birth_and_death(parent, key, particle, guidance_at);
    var hypothesis = moved.hypothesis;
    var prior = moved.prior;

    let injected = select(INJECTED, PARTICLES, frame == 0u);
    if injected > 0u {
        let injection = child(key, DRAW_INJECTION);
        let stride = PARTICLES / injected;
        let distance = (particle + PARTICLES - child(injection, 1u) % PARTICLES) % PARTICLES;
        if distance % stride == 0u && distance / stride < injected {
            let subset = (child(injection, 0u) % SUBSETS + distance / stride) % SUBSETS;
            for (var slot = 0u; slot < SLOTS; slot++) {
                hypothesis[slot] = tables[SUBSETS_AT + subset * SLOTS + slot];
            }
            prior = 0.0;
        }
    }

    for (var slot = 0u; slot < SLOTS; slot++) {
        let word = hypothesis[slot];
        if word != EMPTY {
            let random = child(child(key, DRAW_SLOTS + slot), particle);
            let row = (word >> 16u) * (COMPONENTS + 1u) + ((word >> 8u) & 255u);
            let component = pick(random, COMPONENTS, tables[row * COMPONENTS + column(random, COMPONENTS)]);
            let gain = word & 255u;
            let up = (random & 255u) < GAIN_STEP && gain < HIGHEST_GAIN;
            let down = ((random & 255u) ^ 255u) < GAIN_STEP && gain > LOWEST_GAIN;
            hypothesis[slot] = (word & 0xffff0000u) | (component << 8u) | (gain + u32(up) - u32(down));
            if guidance_at != EMPTY {
                prior += bitcast<f32>(guidance[guidance_at + (word >> 16u)]);
            }
        }
    }
    return Proposal(hypothesis, prior);
}
