//! Describes scenes for `scripts/alarms`, which trains the classifier of alarms. It is no example to follow.
//!
//! Reads a count of samples, a scene, and its alarm alone. Writes the numbers of rows and columns, and the cells. Counts
//! are 32-bit integers and the rest 32-bit floats, in the machine's byte order. It repeats until its input ends.

use std::io::{Read, Write};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut input, mut output, mut count) = (std::io::stdin().lock(), std::io::stdout().lock(), [0; 4]);
    while input.read_exact(&mut count).is_ok() {
        let mut samples = vec![0f32; 2 * u32::from_ne_bytes(count) as usize];
        input.read_exact(bytemuck::cast_slice_mut(&mut samples))?;
        let (scene, alarm) = samples.split_at(samples.len() / 2);
        let rows = overhear::alarms::examples::examples(scene, alarm)?;
        output.write_all(bytemuck::cast_slice(&[rows.nrows() as u32, rows.ncols() as u32]))?;
        output.write_all(bytemuck::cast_slice(&rows.into_iter().collect::<Vec<f32>>()))?;
        output.flush()?;
    }
    Ok(())
}
