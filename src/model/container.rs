//! The file around every kind of model: safetensors, with the settings as JSON in its metadata.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::migrate::migrate;
use crate::error::{Error, Result};
use crate::matrix::{Matrix, Rows, from_cells};

/// The version of the format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// The one metadata key. With several, their order in the file would vary from run to run.
const KEY: &str = "overhear";

/// Above what the largest model needs.
const MAX_BYTES: u64 = 1 << 29;
const MAX_HEADER_BYTES: u64 = 1 << 22;

const FOREIGN: &str = "this is not an overhear model";

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    kind: String,
    /// CRC-32 of the settings' text and then the tensors' bytes.
    checksum: u32,
    settings: Box<RawValue>,
}

pub fn pack(kind: &str, settings: &impl Serialize, tensors: &[(String, &Matrix)]) -> Vec<u8> {
    let settings = serde_json::value::to_raw_value(settings).expect("settings are plain data");
    let bytes: Vec<Vec<u8>> =
        tensors.iter().map(|(_, matrix)| matrix.cells().iter().flat_map(|x| x.to_le_bytes()).collect()).collect();
    let views = || {
        tensors.iter().zip(&bytes).map(|((name, matrix), bytes)| {
            (
                name,
                TensorView::new(Dtype::F32, vec![matrix.nrows(), matrix.ncols()], bytes)
                    .expect("the matrix has that shape"),
            )
        })
    };
    let checksum = checksum(&settings, views().map(|(name, view)| (name.clone(), view)).collect());
    let envelope = Envelope { version: FORMAT_VERSION, kind: kind.into(), checksum, settings };
    let metadata =
        HashMap::from([(KEY.to_owned(), serde_json::to_string(&envelope).expect("the envelope is plain data"))]);
    safetensors::serialize(views(), Some(metadata)).expect("the tensors are consistent")
}

pub struct Tensors<'a>(SafeTensors<'a>);

impl Tensors<'_> {
    pub fn matrix(&self, name: &str) -> Result<Matrix> {
        let missing = || Error::Invalid(format!("the tensor {name} is missing or has the wrong shape"));
        let view = self.0.tensor(name).map_err(|_| missing())?;
        let (Dtype::F32, &[_, width @ (1..)]) = (view.dtype(), view.shape()) else { return Err(missing()) };
        Ok(from_cells(width, view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()))
    }
}

/// Reads a file, unless its first bytes already show that it is no model.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = open(path)?;
    file.read_to_end(&mut bytes).map_err(Error::io(path))?;
    Ok(bytes)
}

/// A file that starts as a model does, and those first bytes.
pub fn open(path: &Path) -> Result<(File, Vec<u8>)> {
    let mut file = File::open(path).map_err(Error::io(path))?;
    let mut bytes = Vec::new();
    file.by_ref().take(9).read_to_end(&mut bytes).map_err(Error::io(path))?;
    if !starts_well(&bytes) || file.metadata().map_err(Error::io(path))?.len() > MAX_BYTES {
        return Err(Error::content(path, if bytes.is_empty() { "the model file is empty" } else { FOREIGN }));
    }
    Ok((file, bytes))
}

/// Safetensors files start with their header's length, and the header with a brace.
fn starts_well(bytes: &[u8]) -> bool {
    matches!(bytes.split_first_chunk(), Some((&length, [b'{', ..])) if u64::from_le_bytes(length) <= MAX_HEADER_BYTES)
}

/// Whether a file that starts with these bytes is a model of some kind, whole or not.
pub fn is_of_kind(kind: &str, start: &[u8]) -> bool {
    // The envelope is JSON within a string of the header's JSON.
    let field = format!(r#",\"kind\":\"{kind}\",\"checksum"#);
    starts_well(start) && start.windows(field.len()).any(|bytes| bytes == field.as_bytes())
}

/// Checks a packed model of some kind, and opens it.
pub fn unpack<'a, S: DeserializeOwned>(kind: &str, bytes: &'a [u8]) -> Result<(S, Tensors<'a>)> {
    let foreign = || Error::Invalid(FOREIGN.into());
    if !starts_well(bytes) {
        return Err(foreign());
    }
    let damaged =
        |cause: &dyn std::fmt::Display| Error::Invalid(format!("the model is cut short or damaged ({cause})"));
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(|cause| damaged(&cause))?;
    let text = metadata.metadata().as_ref().and_then(|metadata| metadata.get(KEY)).ok_or_else(foreign)?;
    let envelope: Envelope = serde_json::from_str(text).map_err(|cause| damaged(&cause))?;
    if !(1..=FORMAT_VERSION).contains(&envelope.version) {
        let versions =
            format!("the model has format version {}, and this release reads up to {FORMAT_VERSION}", envelope.version);
        return Err(Error::Invalid(format!("{versions}: upgrade overhear")));
    }
    if envelope.kind != kind {
        return Err(Error::Invalid(format!("this is a model of {:?}, and one of {kind:?} is needed", envelope.kind)));
    }
    let tensors = SafeTensors::deserialize(bytes).map_err(|cause| damaged(&cause))?;
    if checksum(&envelope.settings, tensors.tensors()) != envelope.checksum {
        return Err(damaged(&"its checksum is wrong"));
    }
    let settings = serde_json::from_str(envelope.settings.get()).map_err(|cause| damaged(&cause))?;
    let settings = migrate(kind, envelope.version, settings).ok_or_else(|| damaged(&"its settings are incomplete"))?;
    Ok((serde_json::from_value(settings).map_err(|cause| damaged(&cause))?, Tensors(tensors)))
}

fn checksum(settings: &RawValue, mut tensors: Vec<(String, TensorView)>) -> u32 {
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(settings.get().as_bytes());
    tensors.iter().for_each(|(_, view)| hasher.update(view.data()));
    hasher.finalize()
}
