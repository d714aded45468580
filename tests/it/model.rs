use overhear::{Grid, Model};
use proptest::prelude::*;

use crate::common::{model, seeded};

#[test]
fn a_model_comes_back_whole_from_its_bytes() {
    assert_eq!(Model::from_bytes(&model().to_bytes()).unwrap(), model());
}

#[test]
fn another_version_or_kind_is_named() {
    let refusal = |from: &str, to: &str| {
        let mut bytes = model().to_bytes();
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        Model::from_bytes(&bytes).unwrap_err().to_string()
    };
    assert!(refusal(r#"version\":1"#, r#"version\":9"#).contains("version 9"));
    assert!(refusal("sounds", "speech").contains("\"speech\""));
}

#[test]
fn parts_that_disagree_or_are_out_of_range_are_refused() {
    let faults: [fn(&mut Model); 10] = [
        |model| model.settings.features.frame = 1 << 40,
        |model| model.settings.features.hop = 0,
        |model| model.settings.band_group = 0,
        |model| model.settings.classes[1].name = "bird".into(),
        |model| model.settings.guide.as_mut().unwrap().width = usize::MAX,
        |model| model.mixtures[0].means[0][0] = f32::NAN,
        |model| model.mixtures[0].variances[0][0] = -1.0,
        |model| model.mixtures[1].weights[0] += 0.5,
        |model| model.guide[1] = Grid::filled(2, 2, 0.0),
        |model| _ = model.mixtures.pop(),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let mut model = model();
        fault(&mut model);
        assert!(Model::from_bytes(&model.to_bytes()).is_err(), "fault {number}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_cut_or_changed_file_is_refused_or_means_the_same(at in prop_oneof![0usize..3000, any::<usize>()], flip in 1u8..) {
        let mut bytes = model().to_bytes();
        let at = at % bytes.len();
        prop_assert!(Model::from_bytes(&bytes[..at]).is_err());
        bytes[at] ^= flip;
        prop_assert!(Model::from_bytes(&bytes).ok().is_none_or(|opened| opened == model()));
    }
}
