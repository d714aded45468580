//! Labels that were probably meant to be the same.

use std::collections::{BTreeSet, HashMap};

use unicode_normalization::UnicodeNormalization;

/// Names two labels that differ only in case, in a final full stop, or in how Unicode holds their letters.
pub fn check_spelling<'a>(labels: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let mut spellings = HashMap::new();
    for label in labels.into_iter().collect::<BTreeSet<_>>() {
        let plain = label.trim_end_matches('.').nfkc().collect::<String>().to_lowercase();
        if let Some(other) = spellings.insert(plain, label) {
            return Err(format!(
                "the labels {other:?} and {label:?} differ only in case, a full stop or Unicode form: spell them alike"
            ));
        }
    }
    Ok(())
}
