//! How sure of an event a model must be, given what reviewers made of its forerunner's.
//!
//! Training material holds far more true events than false ones, so calibration on it keeps weak events. Where reviewers
//! found most detections wrong, the survey is the other way round, and its weak events are nearly all false.

use super::listing::Role;

/// The peak that an event needs where every detection was wrong. Below a class's threshold, a peak changes nothing.
const STRICTEST: f32 = 0.7;

/// All verdicts start from so many right ones, and a class's own from so many at the share of all.
const PRIORS: [f32; 2] = [2.0, 3.0];

/// Each class's [`Rule::peak`](crate::model::Rule::peak).
pub fn peaks<'a>(roles: impl Iterator<Item = &'a Role>, classes: usize) -> Vec<f32> {
    let (mut right, mut wrong) = (vec![0.0; classes], vec![0.0; classes]);
    for role in roles {
        if let Role::Reviewed { events, absent } = role {
            events.iter().for_each(|event| right[event.0] += 1.0);
            absent.iter().filter_map(|stretch| stretch.0).for_each(|class| wrong[class] += 1.0);
        }
    }
    let [all_right, all_wrong] = [&right, &wrong].map(|counts| counts.iter().sum::<f32>());
    let usual = all_wrong / (all_wrong + all_right + PRIORS[0]);
    let share = |(right, wrong): (&f32, &f32)| (wrong + PRIORS[1] * usual) / (wrong + right + PRIORS[1]);
    right.iter().zip(&wrong).map(|counts| STRICTEST * share(counts)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejections_make_every_class_strict_but_one_that_was_confirmed() {
        let labelled = Role::Recording(vec![(0, 0.0, 1.0); 500]);
        let marked = Role::Reviewed { events: Vec::new(), absent: vec![(None, 0.0, 9.0)] };
        assert_eq!(peaks([&labelled, &marked].into_iter(), 3), [0.0; 3]);
        let reviewed = Role::Reviewed { events: vec![(1, 0.0, 1.0); 8], absent: vec![(Some(0), 2.0, 3.0); 90] };
        let found = peaks([&labelled, &reviewed].into_iter(), 3);
        assert!(found[0] > 0.69 && found[1] < 0.2 && (0.6..0.65).contains(&found[2]), "{found:?}");
    }
}
