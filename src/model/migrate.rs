//! Bringing the settings of older files up to the present version. Their tensors need no change.
//!
//! The numbers here are those that version 1 had in its code. They are part of the format, so they never change.

use serde_json::{Value, json};

/// The settings of a model of some kind and version, as the present version has them; `None` if they are malformed.
pub fn migrate(kind: &str, version: u32, mut settings: Value) -> Option<Value> {
    if version == 1 {
        let added = if kind == "sounds" { sounds_from_1(&mut settings)? } else { words_from_1() };
        extend(&mut settings, added)?;
    }
    Some(settings)
}

fn sounds_from_1(old: &mut Value) -> Option<Value> {
    let (weight, subsample) = (remove(old, "guide_weight")?, remove(&mut old["moves"], "polled")?);
    old["moves"]["subsample"] = subsample;
    if let Some(log_offset) = remove(&mut old["floor"], "veil") {
        extend(&mut old["floor"], json!({ "log_offset": log_offset, "to_mean": 2.0 }))?;
    }
    if let Some(smoothing) = old["readout"].get_mut("smoothed") {
        extend(smoothing, json!({ "least_promoted": 0.1, "distrust": 0.0 }))?;
    }
    let guide = if old["guide"].is_null() { Value::Null } else { guide_from_1(old, weight)? };
    let confidence = json!({ "weights": old["confidence"], "longest_s": 10.0 });
    Some(
        json!({ "guide": guide, "confidence": confidence, "level": { "piece": reference_of_1() }, "unknown_bias": 0.0, "core": 1536, "margin": 64 }),
    )
}

fn guide_from_1(old: &Value, weight: Value) -> Option<Value> {
    let convolution = |size: &Value| json!({ "convolution": { "channels": size[0], "pool": [size[1], size[2]] } });
    let mut layers: Vec<Value> = old["guide"]["convolutions"].as_array()?.iter().map(convolution).collect();
    layers.push(json!({ "dense": { "channels": old["guide"]["width"] } }));
    layers.extend(old["guide"]["dilations"].as_array()?.iter().map(|dilation| match dilation.as_u64() {
        Some(0) => json!({ "recurrent": { "gate_bias": -1.5 } }),
        _ => json!({ "residual": { "dilation": dilation } }),
    }));
    let classes = old["classes"].as_array()?.iter().map(|class| json!({ "class": class["name"] }));
    let unknown = old["unknown"].as_bool()?.then(|| json!("unknown"));
    let counts = (1..=4).map(|count| json!({ "at_least": count }));
    Some(json!({
        "input": {
            "level": { "piece": reference_of_1() }, "floor": null,
            "log_offset": 1e-4, "centre": -2.0, "scale": 3.0, "contrast": 2.0, "context": 15, "missing": -3.0,
        },
        "layers": layers, "outputs": classes.chain(unknown).chain(counts).chain([json!("unused")]).collect::<Vec<_>>(),
        "weight": weight, "limit": 12.0, "slope": 0.6, "count_share": 0.6,
    }))
}

/// Version 1 had no window and no garbage model. Those need no training, so its files get them too.
fn words_from_1() -> Value {
    json!({
        "reference": reference_of_1(),
        "compression": { "log_offset": 1e-4, "exponent": 0.15, "span": 2, "floor_weight": 1.5, "window": 400 },
        "plain": {
            "entry": -150.0, "beam": 1000.0, "middle_db": 0.0, "slope": 0.0, "alpha": 1.0,
            "verification": { "bias": 3.0, "margin": 10.0, "owned": 0.0, "dwell": 2.0, "length": 2.5, "unmasked": 0.0 },
        },
        "missing_data": {
            "entry": -120.0, "beam": 300.0, "middle_db": 8.0, "slope": 0.4, "alpha": 2.0,
            "verification": { "bias": 6.5, "margin": 22.0, "owned": 0.0, "dwell": 4.0, "length": 2.0, "unmasked": 7.0 },
        },
        "fragments": {
            "entry": -35.0, "beam": 150.0, "middle_db": 3.0, "slope": 0.7, "alpha": 1.0,
            "verification": { "bias": 5.7, "margin": 26.0, "owned": 1.0, "dwell": 3.3, "length": 2.4, "unmasked": 7.0 },
        },
        "cells": { "surest": 0.95, "change_trust": 0.8, "usual_change": 0.08, "leak": 0.05 },
        "rejection": { "cohort": 0.04, "neighbours": 2, "support": 6.0, "reach": 100.0 },
    })
}

fn reference_of_1() -> Value {
    json!({ "quantile": 0.98, "share": 0.1, "quietest": 1e-8 })
}

fn remove(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

fn extend(object: &mut Value, mut more: Value) -> Option<()> {
    object.as_object_mut()?.append(more.as_object_mut()?);
    Some(())
}
