import subprocess
import sys
import warnings

import numpy as np
import pytest
import soundfile

import overhear

RATE = 16_000
TRUTH = {"onset": [1.0, 3.0], "offset": [4.0, 6.0], "event_label": ["dog", "<b>ird"]}


def call(label, seconds, seed):
    """A low buzz or a high warble."""
    time, pitch = np.arange(int(seconds * RATE)) / RATE, np.random.default_rng(seed).uniform(0.95, 1.05)
    if label == "dog":
        return 0.05 * sum(np.sin(2 * np.pi * 300 * pitch * k * time) / k for k in range(1, 5))
    return 0.05 * np.sin(2 * np.pi * 4000 * pitch * time + 40 * np.sin(2 * np.pi * 8 * time))


def noise(seconds, seed):
    return np.random.default_rng(seed).normal(0, 3e-4, int(seconds * RATE))


@pytest.fixture(scope="session")
def clips():
    def clip(label, seed):
        return np.pad(call(label, 1.5, seed), RATE // 2) + noise(2.5, seed), RATE

    return {label: [clip(label, seed) for seed in range(8)] for label in TRUTH["event_label"]}


@pytest.fixture(scope="session")
def model(clips):
    with warnings.catch_warnings(action="ignore"):
        return overhear.train(clips=clips, steps=200)


@pytest.fixture
def scene(tmp_path, monkeypatch, model):
    """Samples that 16 bits hold exactly. They are also `scene.wav` in the working folder, beside `my.model`."""
    samples = noise(8, 99)
    for onset, offset, label in zip(*TRUTH.values(), strict=True):
        samples[int(onset * RATE) : int(offset * RATE)] += call(label, offset - onset, 99)
    monkeypatch.chdir(tmp_path)
    soundfile.write("scene.wav", samples, RATE)
    model.save("my.model")
    return soundfile.read("scene.wav")[0]


def command(*words):
    return subprocess.run([sys.executable, "-m", "overhear", *words], capture_output=True, text=True, check=True).stdout
