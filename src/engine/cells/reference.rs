//! The oracle for cell scores, in f64 and wholly in logarithms.

use std::f64::consts::{SQRT_2, TAU};

use super::Cell;

pub fn score(cell: &Cell, mean: f32, variance: f32) -> f64 {
    let deviation = f64::from(variance).sqrt();
    let [z, zero] = [cell.value, 0.0].map(|value| (f64::from(value) - f64::from(mean)) / deviation);
    let mut terms =
        vec![f64::from(cell.present).ln() - 0.5 * z * z - (deviation * TAU.sqrt()).ln(), f64::from(cell.open).ln()];
    if cell.bounded > 0.0 {
        terms.push(
            f64::from(cell.bounded).ln()
                + log_mass_below(z)
                + (-(log_mass_below(zero) - log_mass_below(z)).exp_m1()).ln(),
        );
    }
    let top = terms.iter().copied().fold(f64::MIN, f64::max);
    top + terms.iter().map(|term| (term - top).exp()).sum::<f64>().ln()
}

/// Where `erfc` would underflow, Laplace's continued fraction takes over.
fn log_mass_below(z: f64) -> f64 {
    if z > -25.0 {
        return (0.5 * libm::erfc(-z / SQRT_2)).ln();
    }
    -0.5 * z * z - (TAU.sqrt() * (1..20).rev().fold(-z, |rest, k| -z + f64::from(k) / rest)).ln()
}
