//! `eval --stems`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::files::{ensure_searched, find};
use super::show::{print, table};
use crate::audio::{self, Reader, class_of_folder};
use crate::eval::si_sdr;

/// By recording and then class.
fn stems(folder: &Path) -> Result<BTreeMap<String, BTreeMap<String, PathBuf>>> {
    let (mut all, (files, unsearched)) = (BTreeMap::<_, BTreeMap<_, _>>::new(), find(&[folder.into()])?);
    ensure_searched(unsearched)?;
    for file in files {
        let (recording, name) = file.name.rsplit_once('/').unwrap_or(("", &file.name));
        let class = class_of_folder(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
        all.entry(recording.to_owned()).or_default().insert(class, file.path.clone());
    }
    Ok(all)
}

/// Each true part's class, and its SI-SDR in the mixture and in its stem. A stem that is missing or silent gains nothing.
fn scores(parts: &BTreeMap<String, PathBuf>, found: &BTreeMap<String, PathBuf>) -> Result<Vec<(String, [f64; 2])>> {
    let rate = Reader::open_expanded(parts.values().next().context("it has no part")?, None, None)?.sample_rate();
    let mut mixture = Vec::new();
    for stem in found.values() {
        let samples = audio::load(stem, rate)?;
        mixture.resize(mixture.len().max(samples.len()), 0.0);
        mixture.iter_mut().zip(samples).for_each(|(sum, sample)| *sum += sample);
    }
    let score = |(class, path): (&String, &PathBuf)| {
        let (part, stem) =
            (audio::load(path, rate)?, found.get(class).map(|stem| audio::load(stem, rate)).transpose()?);
        let stem = stem.filter(|stem| stem.iter().any(|sample| *sample != 0.0));
        let ratio = |estimate: &[f32]| si_sdr(estimate, &part).with_context(|| path.display().to_string());
        Ok((class.clone(), [ratio(&mixture)?, ratio(stem.as_ref().unwrap_or(&mixture))?]))
    };
    parts.iter().filter(|(class, _)| *class != "rest").map(score).collect()
}

pub fn run(truth: &Path, separated: &Path, json: bool) -> Result<()> {
    let (parts, found) = (stems(truth)?, stems(separated)?);
    let score = |(recording, parts): (&String, _)| {
        scores(
            parts,
            found.get(recording).with_context(|| format!("{} has no stems of {recording:?}", separated.display()))?,
        )
    };
    let mut classes: BTreeMap<String, Vec<[f64; 2]>> = BTreeMap::new();
    let all: Vec<_> = parts.par_iter().map(score).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    ensure!(!all.is_empty(), "{} has no part of any class", truth.display());
    all.iter().for_each(|(class, ratios)| classes.entry(class.clone()).or_default().push(*ratios));
    let rows = classes.into_iter().chain([("(all)".into(), all.into_iter().map(|(_, ratios)| ratios).collect())]).map(
        |(class, all): (String, Vec<_>)| {
            let [before, after] = [0, 1].map(|at| all.iter().map(|ratios| ratios[at]).sum::<f64>() / all.len() as f64);
            (class, all.len(), after, after - before)
        },
    );
    if json {
        let value =
            |(class, parts, ratio, gain)| (class, json!({ "parts": parts, "si_sdr_db": ratio, "gain_db": gain }));
        return Ok(print(Value::Object(rows.map(value).collect::<Map<_, _>>()))?);
    }
    let row = |(class, parts, ratio, gain): (String, usize, f64, f64)| {
        [class, parts.to_string(), format!("{ratio:.2}"), format!("{gain:.2}")]
    };
    Ok(print(table(["class", "parts", "SI-SDR (dB)", "gain (dB)"], rows.map(row)))?)
}
