// Systematic resampling: the twin of src/filter/resample.rs.
// Each buffer holds two generations of every stream, for even and odd frames.

struct Offspring {
    top: f32,
    total: u32,
    first_child: u32,
    end_child: u32,
    phase: f32,
    density: f32,
}

@group(0) @binding(4) var<storage, read_write> planes: array<u32>;
@group(0) @binding(5) var<storage, read_write> sums: array<u32>;
@group(0) @binding(6) var<storage, read_write> shares: array<Offspring>;

const GROUP = 16u;
const LOWEST = -3e38f;

var<workgroup> lanes: array<u32, TILE>;
var<workgroup> groups: array<u32, TILE / GROUP>;

// The first tile of a stream's generation.
fn generation(stream: u32, frame: u32) -> u32 {
    return (2u * stream + (frame & 1u)) * TILES;
}

// The largest of the workgroup's values. Two levels of 16 need three barriers, where a binary tree needs nine.
fn workgroup_max(lane: u32, value: f32) -> f32 {
    lanes[lane] = bitcast<u32>(value);
    workgroupBarrier();
    if lane < TILE / GROUP {
        var top = LOWEST;
        for (var i = 0u; i < GROUP; i++) {
            top = max(top, bitcast<f32>(lanes[i * (TILE / GROUP) + lane]));
        }
        groups[lane] = bitcast<u32>(top);
    }
    workgroupBarrier();
    var top = LOWEST;
    for (var i = 0u; i < TILE / GROUP; i++) {
        top = max(top, bitcast<f32>(groups[i]));
    }
    workgroupBarrier();
    return top;
}

// The sum of the values in lower lanes, and the sum of them all.
fn workgroup_prefix_sum(lane: u32, value: u32) -> vec2u {
    lanes[lane] = value;
    workgroupBarrier();
    if lane < TILE / GROUP {
        var sum = 0u;
        for (var i = lane * GROUP; i < (lane + 1u) * GROUP; i++) {
            let next = sum + lanes[i];
            lanes[i] = sum;
            sum = next;
        }
        groups[lane] = sum;
    }
    workgroupBarrier();
    var out = vec2u(lanes[lane], 0u);
    for (var i = 0u; i < TILE / GROUP; i++) {
        out += vec2u(select(0u, groups[i], i < lane / GROUP), groups[i]);
    }
    workgroupBarrier();
    return out;
}

// Turns a tile's log-weights into whole numbers relative to its best, and stores the sum of those before each.
fn weigh(tile: u32, lane: u32, log_weight: f32) {
    let top = workgroup_max(lane, log_weight);
    let sum = workgroup_prefix_sum(lane, u32(exp(max(log_weight - top, -60.0)) * f32(UNIT)));
    sums[tile * TILE + lane] = sum.x;
    if lane == 0u {
        shares[tile].top = top;
        shares[tile].total = sum.y;
    }
}

// Shares a stream's children among its tiles. The CPU counts them in f64. Here they are counted in fixed point,
// with as many fraction bits as their number leaves.
fn offspring_counts(first: u32, lane: u32, offset: u32) {
    let run = (TILES + TILE - 1u) / TILE;
    let start = first + min(lane * run, TILES);
    let end = first + min((lane + 1u) * run, TILES);
    var top = LOWEST;
    for (var tile = start; tile < end; tile++) {
        top = max(top, shares[tile].top);
    }
    top = workgroup_max(lane, top);
    var weight = 0.0;
    for (var tile = start; tile < end; tile++) {
        shares[tile].density = exp(max(shares[tile].top - top, -60.0));
        weight += shares[tile].density * f32(shares[tile].total);
    }
    let unit = workgroup_max(lane, weight) / 8388608.0;
    let scale = f32(PARTICLES) / (unit * f32(workgroup_prefix_sum(lane, u32(round(weight / unit))).y));
    let one = 1u << FRACTION_BITS;
    var owed = 0u;
    for (var tile = start; tile < end; tile++) {
        shares[tile].density *= scale;
        shares[tile].end_child = u32(round(shares[tile].density * f32(shares[tile].total) * f32(one)));
        owed += shares[tile].end_child;
    }
    var reached = (offset >> (32u - FRACTION_BITS)) + workgroup_prefix_sum(lane, owed).x;
    for (var tile = start; tile < end; tile++) {
        shares[tile].first_child = reached >> FRACTION_BITS;
        shares[tile].phase = f32(reached & (one - 1u)) / f32(one);
        reached += shares[tile].end_child;
        shares[tile].end_child = reached >> FRACTION_BITS;
    }
}

// The hypothesis that a child descends from, by two binary searches. Rounding can leave the last child or two
// without a tile, and they follow the one before.
fn ancestors(first: u32, particle: u32) -> Hypothesis {
    let wanted = min(particle, max(shares[first + TILES - 1u].end_child, 1u) - 1u);
    var passed = 0u;
    for (var step = TILE_SEARCH; step > 0u; step >>= 1u) {
        if passed + step < TILES && shares[first + passed + step - 1u].end_child <= wanted {
            passed += step;
        }
    }
    let tile = first + passed;
    let share = shares[tile];
    var lane = 0u;
    for (var step = TILE / 2u; step > 0u; step >>= 1u) {
        let before = sums[tile * TILE + lane + step];
        if before < share.total && share.first_child + u32(fma(f32(before), share.density, share.phase)) <= wanted {
            lane += step;
        }
    }
    var parent: Hypothesis;
    for (var slot = 0u; slot < SLOTS; slot++) {
        parent[slot] = planes[(tile * SLOTS + slot) * TILE + lane];
    }
    return parent;
}
