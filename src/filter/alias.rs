//! Walker's alias method: a draw from any discrete distribution in one table look-up.

/// Bits of a random number that one draw uses.
pub const PRECISION: u32 = 22;

/// Bits of an entry that name its alias. The rest are its threshold.
pub const ALIAS_BITS: u32 = 32 - PRECISION;

/// Fills `table` so that draws follow `weights`, which it uses as scratch. They need not sum to 1.
///
/// A draw takes a uniform column and a uniform fraction. Its outcome is the column if the fraction is below that
/// entry's threshold, and the entry's alias otherwise.
pub fn build(weights: &mut [f32], table: &mut [u32]) {
    let len = weights.len();
    let scale = len as f32 / weights.iter().sum::<f32>();
    for (index, (weight, entry)) in weights.iter_mut().zip(table.iter_mut()).enumerate() {
        *weight *= scale;
        *entry = index as u32;
    }
    // One cursor finds columns that are short of their share, and the other finds donors.
    let find = |weights: &[f32], from: usize, short: bool| (from..len).find(|&i| (weights[i] < 1.0) == short);
    let mut donor = find(weights, 0, false);
    let mut cursor = find(weights, 0, true);
    let mut short = cursor;
    while let (Some(taker), Some(giver), Some(scanned)) = (short, donor, cursor) {
        let threshold = ((weights[taker] * (1 << PRECISION) as f32) as u32).min((1 << PRECISION) - 1);
        table[taker] = threshold << ALIAS_BITS | giver as u32;
        weights[giver] -= 1.0 - weights[taker];
        let exhausted = weights[giver] < 1.0;
        if exhausted {
            donor = find(weights, giver + 1, false);
        }
        if exhausted && giver < scanned {
            short = Some(giver);
        } else {
            cursor = find(weights, scanned + 1, true);
            short = cursor;
        }
    }
}

/// One draw, from 32 random bits.
#[inline]
pub fn draw(table: &[u32], random: u32) -> usize {
    let scaled = u64::from(random) * table.len() as u64;
    let (column, fraction) = ((scaled >> 32) as usize, scaled as u32 >> ALIAS_BITS);
    if fraction < table[column] >> ALIAS_BITS { column } else { table[column] as usize % (1 << ALIAS_BITS) }
}

/// The chance of each outcome of a table.
#[cfg(test)]
pub fn chances(table: &[u32]) -> Vec<f32> {
    let mut chances = vec![0.0; table.len()];
    for (column, entry) in table.iter().enumerate() {
        let threshold = (entry >> ALIAS_BITS) as f32 / (1 << PRECISION) as f32;
        chances[column] += threshold / table.len() as f32;
        chances[*entry as usize % (1 << ALIAS_BITS)] += (1.0 - threshold) / table.len() as f32;
    }
    chances
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn draws_follow_the_weights(weights in prop::collection::vec(prop_oneof![Just(0f32), 0f32..1.0], 1..40)) {
            let total: f32 = weights.iter().sum();
            prop_assume!(total > 0.01);
            let mut table = vec![0; weights.len()];
            build(&mut weights.clone(), &mut table);
            for (chance, weight) in chances(&table).into_iter().zip(weights) {
                prop_assert!((chance - weight / total).abs() < 1e-5);
                prop_assert!(weight > 0.0 || chance == 0.0);
            }
        }
    }
}
