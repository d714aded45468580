//! Pretrained encoders, with a tiny one that is written here.

use std::f32::consts::{PI, TAU};
use std::fs;

use overhear::synth;

use crate::cli::{assert_refused, json, overhear, succeed, workplace};
use crate::common::table;

/// A quarter of a second, in frames of 32 samples.
const WINDOW: u64 = 4000;

fn varint(value: u64) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(value.as_ref().len() as u64), value.as_ref()].concat()
}

fn node(operator: &str, inputs: &[&str], output: &str) -> Vec<u8> {
    bytes(1, [inputs.iter().flat_map(|name| bytes(1, name)).collect(), bytes(2, output), bytes(4, operator)].concat())
}

fn constant(name: &str, kind: u64, shape: &[u64], data: Vec<u8>) -> Vec<u8> {
    bytes(5, [shape.iter().flat_map(|&size| number(1, size)).collect(), number(2, kind), bytes(8, name), data].concat())
}

fn port(field: u64, name: &str, shape: &[u64]) -> Vec<u8> {
    let shape: Vec<u8> = shape.iter().flat_map(|&size| bytes(1, number(1, size))).collect();
    bytes(field, [bytes(1, name), bytes(2, bytes(1, [number(1, 1), bytes(2, shape)].concat()))].concat())
}

fn floats(values: impl Iterator<Item = f32>) -> Vec<u8> {
    values.flat_map(f32::to_le_bytes).collect()
}

/// Its embedding is the mean of `operator` over the frames' spectra. `mean` holds the weights for that.
fn onnx(operator: &str, input: &[u64], mean: Vec<u8>) -> Vec<u8> {
    let cell = |[sample, bin]: [f32; 2]| (PI * sample / 32.0).sin() * (TAU * sample * (bin + 0.5) / 32.0).cos();
    let basis = floats((0..32 * 16).map(|at| cell([(at / 16) as f32, (at % 16) as f32])));
    let graph = [
        node("Reshape", &["samples", "shape"], "frames"),
        node("MatMul", &["frames", "basis"], "spectra"),
        node(operator, &["spectra"], "sizes"),
        node("MatMul", &["mean", "sizes"], "embedding"),
        constant("shape", 7, &[2], bytes(9, [-1i64, 32].map(i64::to_le_bytes).concat())),
        constant("basis", 1, &[32, 16], bytes(9, basis)),
        constant("mean", 1, &[1, WINDOW / 32], mean),
        port(11, "samples", input),
        port(12, "embedding", &[1, 16]),
    ];
    [number(1, 8), bytes(8, number(2, 17)), bytes(7, graph.concat())].concat()
}

fn weights(value: f32) -> Vec<u8> {
    floats((0..WINDOW / 32).map(|_| value))
}

fn tiny(weight: f32) -> Vec<u8> {
    onnx("Abs", &[1, WINDOW], bytes(9, weights(weight)))
}

#[test]
fn a_model_builds_on_an_encoder_and_asks_for_that_very_file() {
    let folder = workplace();
    let folder = folder.path();
    fs::write(folder.join("tiny.onnx"), tiny(0.008)).unwrap();
    fs::write(folder.join("truth.tsv"), table("scene.wav", &synth::figure_3(0).1, "\t")).unwrap();
    succeed(folder, "train clips --steps 200 --encoder tiny.onnx --encoder-rate 16000 -o new.model");
    let model = fs::read(folder.join("new.model")).unwrap();
    assert!(!model.windows(64).any(|part| part == &weights(0.008)[..64]), "it holds the encoder's weights");
    let detect = "detect scene.wav -m new.model --backend cpu";
    let found = succeed(folder, detect).0;
    fs::write(folder.join("found.tsv"), &found).unwrap();
    assert!(json(folder, "eval truth.tsv found.tsv --json")["segments"]["f1"].as_f64().unwrap() > 0.85, "{found}");
    let feed = fs::read(folder.join("scene.wav")).unwrap();
    let live = overhear(folder, "detect - -m new.model").write_stdin(feed).assert().success();
    let live = String::from_utf8_lossy(&live.get_output().stdout);
    assert!(live.contains("dog") && live.contains("bird"), "{live}");

    fs::create_dir(folder.join("moved")).unwrap();
    fs::rename(folder.join("tiny.onnx"), folder.join("moved/tiny.onnx")).unwrap();
    assert_refused(&mut overhear(folder, detect), "needs its encoder tiny.onnx");
    assert_eq!(succeed(folder, &format!("{detect} --encoder moved/tiny.onnx")).0, found);
    fs::write(folder.join("tiny.onnx"), tiny(0.009)).unwrap();
    assert_refused(&mut overhear(folder, detect), "this is another file");
    fs::rename(folder.join("new.model"), folder.join("moved/new.model")).unwrap();
    assert_eq!(succeed(folder, &detect.replace("new.model", "moved/new.model")).0, found);
    assert_refused(&mut overhear(folder, "detect scene.wav --encoder tiny.onnx"), "without an encoder");

    let search = "find scene.wav --examples truth.tsv --backend cpu";
    let with = succeed(folder, &format!("{search} --encoder tiny.onnx --encoder-rate 16000")).0;
    assert!(with.contains("dog") && with != succeed(folder, search).0, "{with}");
}

#[test]
fn what_cannot_be_an_encoder_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    synth::write_clips(&folder.join("clips"), 2).unwrap();
    // The file that one of them names is there and would serve, so only a runtime that does not read it refuses.
    fs::write(folder.join("mean.data"), weights(0.008)).unwrap();
    let entry = |key: &str, value: &str| bytes(13, [bytes(1, key), bytes(2, value)].concat());
    let outside =
        [entry("location", "mean.data"), entry("offset", "0"), entry("length", "500"), number(14, 1)].concat();
    let inside = || bytes(9, weights(0.008));
    for (file, options, cause) in [
        (b"not a model, but text".to_vec(), "", "no ONNX model"),
        (Vec::new(), "", "no ONNX model"),
        (tiny(0.008)[..900].to_vec(), "", "no ONNX model"),
        (onnx("Clairvoyance", &[1, WINDOW], inside()), "", "Clairvoyance"),
        (onnx("Abs", &[1, WINDOW], outside), " --encoder-rate 16000", "no ONNX model"),
        (onnx("Abs", &[1, 3, 224, 224], inside()), "", "one window of samples"),
        (onnx("Abs", &[1, 1 << 30], inside()), " --encoder-rate 16000", "window"),
        (tiny(0.008), "", "--encoder-rate"),
        (tiny(0.008), " --encoder-rate 16000 --encoder-scores logits", "no output \"logits\""),
    ] {
        fs::write(folder.join("odd.onnx"), file).unwrap();
        assert_refused(&mut overhear(folder, &format!("train clips -o new.model --encoder odd.onnx{options}")), cause);
        assert!(!folder.join("new.model").exists());
    }
}
