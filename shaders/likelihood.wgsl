// The summed-Gaussian likelihood of one hypothesis: the twin of src/engine/score.rs.
// The host puts the constants in capitals before this file.

struct Chunk {
    mean: array<vec4f, CHUNK_QUADS>,
    variance: array<vec4f, CHUNK_QUADS>,
}

struct FrameChunk {
    power: array<vec4f, CHUNK_QUADS>,
    floor: array<vec4f, CHUNK_QUADS>,
    floor_variance: array<vec4f, CHUNK_QUADS>,
    present: array<vec4f, CHUNK_QUADS>,
}

@group(0) @binding(0) var<storage, read> gaussians: array<Chunk>;
@group(0) @binding(1) var<storage, read> frames: array<FrameChunk>;

alias Hypothesis = array<u32, SLOTS>;

fn product(factors: vec4f) -> f32 {
    return factors.x * factors.y * factors.z * factors.w;
}

fn log_likelihood(hypothesis: Hypothesis, frame: u32) -> f32 {
    var rows: array<u32, SLOTS>;
    var gains: array<f32, SLOTS>;
    for (var slot = 0u; slot < SLOTS; slot++) {
        let word = hypothesis[slot];
        if word != EMPTY {
            rows[slot] = ((word >> 16u) * COMPONENTS + ((word >> 8u) & 255u)) * CHUNKS;
            gains[slot] = bitcast<f32>(((word & 255u) + 127u - GAIN_BIAS) << 23u);
        }
    }
    var total = 0.0;
    for (var quad = 0u; quad < QUADS; quad++) {
        let chunk = quad / CHUNK_QUADS;
        let part = quad % CHUNK_QUADS;
        let observed = &frames[frame * CHUNKS + chunk];
        var mean = (*observed).floor[part];
        var variance = (*observed).floor_variance[part];
        for (var slot = 0u; slot < SLOTS; slot++) {
            let gain = gains[slot];
            if gain > 0.0 {
                let gaussian = &gaussians[rows[slot] + chunk];
                mean += gain * (*gaussian).mean[part];
                variance += gain * gain * (*gaussian).variance[part];
            }
        }
        let power = (*observed).power[part];
        let present = (*observed).present[part] > vec4f(0.0);
        if LOG_DOMAIN {
            let inverse = 1.0 / mean;
            let miss = log(power * inverse);
            let spread = variance * inverse * inverse + MIN_SPREAD;
            let tail = spread + 0.25 * miss * miss;
            total += 2.0 * log(product(select(vec4f(1.0), spread, present)))
                - 2.5 * log(product(select(vec4f(1.0), tail, present)));
        } else {
            let miss = power - mean;
            total += dot(select(vec4f(0.0), log(variance) + miss * miss / variance, present), vec4f(-0.5));
        }
    }
    return total;
}
