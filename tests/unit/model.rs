use crate::model::{Hidden, Output, WordModel};
use crate::{Matrix, Model};
use proptest::prelude::*;

use super::common::{model, seeded};

#[test]
fn a_model_comes_back_whole_from_its_bytes() {
    assert_eq!(Model::from_bytes(&model().to_bytes()).unwrap(), model());
}

#[test]
fn files_of_version_1_migrate_and_save_as_the_present_version() {
    let sounds = Model::from_bytes(include_bytes!("../data/animals-v1.model")).unwrap();
    let guide = sounds.settings.guide.as_ref().unwrap();
    let [bird, dog] = ["bird", "dog"].map(|name| Output::Class(name.into()));
    assert_eq!(guide.outputs[..4], [bird, dog, Output::Unknown, Output::AtLeast(1)]);
    assert_eq!(guide.layers[3..5], [Hidden::Residual { dilation: 1 }, Hidden::Recurrent { gate_bias: -1.5 }]);
    assert_eq!(Model::from_bytes(&sounds.to_bytes()).unwrap(), sounds);
    let words = WordModel::from_bytes(include_bytes!("../data/words-v1.model")).unwrap();
    assert_eq!(WordModel::from_bytes(&words.to_bytes()).unwrap(), words);
}

#[test]
fn outputs_are_found_by_name() {
    let (model, samples) = (model(), crate::synth::figure_3(0).0);
    let mut swapped = model.clone();
    swapped.settings.guide.as_mut().unwrap().outputs.swap(0, 2);
    swapped.guide.last_mut().unwrap().rows_mut().into_iter().for_each(|mut row| row.swap(0, 2));
    let events =
        |model: Model| crate::Detector::new(model, &Default::default()).unwrap().detect(&samples, 16_000).unwrap();
    assert_eq!(events(swapped), events(model));
}

#[test]
fn another_version_or_kind_is_named() {
    let refusal = |from: &str, to: &str| {
        let mut bytes = model().to_bytes();
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        Model::from_bytes(&bytes).unwrap_err().to_string()
    };
    assert!(refusal(r#"version\":2"#, r#"version\":9"#).contains("version 9"));
    assert!(refusal("sounds", "speech").contains("\"speech\""));
}

#[test]
fn parts_that_disagree_or_are_out_of_range_are_refused() {
    let faults: [fn(&mut Model); 11] = [
        |model| model.settings.features.frame = 1 << 40,
        |model| model.settings.features.hop = 0,
        |model| model.settings.band_group = 0,
        |model| model.settings.classes[1].name = "bird".into(),
        |model| model.settings.guide.as_mut().unwrap().layers[3] = Hidden::Dense { channels: usize::MAX },
        |model| model.settings.guide.as_mut().unwrap().outputs[0] = Output::Class("cat".into()),
        |model| model.mixtures[0].means[[0, 0]] = f32::NAN,
        |model| model.mixtures[0].variances[[0, 0]] = -1.0,
        |model| model.mixtures[1].weights[0] += 0.5,
        |model| model.guide[1] = Matrix::zeros((2, 2)),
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
