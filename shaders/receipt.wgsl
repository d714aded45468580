// Ends every pass, to show that it ran: the twin of `Receipt::sign` in src/engine/gpu/context.rs.

// The pass's ticket, and the sum of those of all passes so far.
@group(0) @binding(0) var<storage, read_write> receipt: array<u32, 2>;

@compute @workgroup_size(1)
fn sign_receipt() {
    receipt[1] += receipt[0];
}
