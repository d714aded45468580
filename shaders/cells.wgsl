// Missing-data scores: the twin of src/engine/cells/cpu.rs. An invocation takes one Gaussian and one group of cells.

struct Block {
    mean: array<f32, BLOCK>,
    scale: array<f32, BLOCK>,
    log_peak: array<f32, BLOCK>,
    below: array<f32, BLOCK>,
    scaled_below: array<f32, BLOCK>,
}

struct Cell {
    dimension: u32,
    value: f32,
    present: f32,
    bounded: f32,
    open: f32,
}

@group(0) @binding(0) var<storage, read> table: array<Block>;
@group(0) @binding(1) var<storage, read> cells: array<Cell>;
// Where each group's cells start, and then where the last one's end.
@group(0) @binding(2) var<storage, read> edges: array<u32>;
@group(0) @binding(3) var<storage, read_write> sums: array<f32>;

fn score_cell(gaussian: u32, cell: Cell) -> f32 {
    let block = &table[gaussian / BLOCK * DIMENSIONS + cell.dimension];
    let lane = gaussian % BLOCK;
    let scale = (*block).scale[lane];
    let z = (cell.value - (*block).mean[lane]) * scale;
    let exponent = -0.5 * z * z;
    if cell.bounded == 0.0 && cell.open == 0.0 {
        return exponent + (*block).log_peak[lane] + log(cell.present);
    }
    let peak = scale * 0.3989423 * cell.present;
    if cell.bounded == 0.0 {
        return log(peak * exp(max(exponent, -60.0)) + cell.open);
    }
    let reach = scale * cell.value;
    let power = exp(max(select(exponent, reach * (z - 0.5 * reach), z < 0.0), -60.0));
    let t = 1.0 / (1.0 + TAIL_SCALE * abs(z));
    var tail = 0.0;
    for (var i = 0u; i < 8u; i++) {
        tail = (tail + TAIL[i]) * t;
    }
    let under = (tail - power * (*block).scaled_below[lane]) * cell.bounded + peak;
    let over = (1.0 - power * tail - (*block).below[lane]) * cell.bounded + peak * power;
    return log(max(select(over, under, z < 0.0), 1e-30)) + select(0.0, exponent, z < 0.0);
}

@compute @workgroup_size(WORKGROUP)
fn score_cells(@builtin(global_invocation_id) id: vec3u) {
    if id.x < GAUSSIANS {
        var sum = 0.0;
        for (var cell = edges[id.y]; cell < edges[id.y + 1u]; cell++) {
            sum += score_cell(id.x, cells[cell - edges[0]]);
        }
        sums[id.y * GAUSSIANS + id.x] = sum;
    }
}
