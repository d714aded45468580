"""Trains the classifier that tells alarms from other groups of sinusoids.

Each FOLDER holds folders of recordings. Those called `alarms` are alarms, and all others are not.
"""

import argparse
import itertools
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from safetensors.numpy import save_file

import scenes
from synthesis import Samples

Table = NDArray[np.float32]

DESCRIBE = ["cargo", "run", "--quiet", "--example", "alarm_terms"]
HIDDEN = [96, 48]
BATCH = 512
JITTER = 0.15
DECAY = 0.05


def describe(pairs: Iterable[tuple[Samples, Samples]]) -> list[Table]:
    """The groups in each scene, as `overhear::alarms::examples` lays them out."""
    tables = []
    with subprocess.Popen(DESCRIBE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=Path(__file__).parent) as child:
        assert child.stdin and child.stdout
        for pair in pairs:
            child.stdin.write(np.uint32(len(pair[0])).tobytes() + np.array(pair, np.float32).tobytes())
            child.stdin.flush()
            rows, columns = np.frombuffer(child.stdout.read(8), np.uint32).tolist()
            tables.append(np.frombuffer(child.stdout.read(4 * rows * columns), np.float32).reshape(rows, columns))
    return tables


def label(table: Table) -> Table:
    """Rows of a weight, a label and terms. Each alarm counts alike, and mostly through its strong groups."""
    frames, power, share = table[:, 1], table[:, 2], table[:, 3]
    alarm = frames * np.sqrt(power) * (share > 0.6)
    weights = 30 * alarm / (alarm.sum() + 1e-20) + np.minimum(frames, 150) / 8 * (share < 0.1)
    return np.asarray(np.column_stack([weights, share > 0.6, table[:, 4:]])[weights > 0], np.float32)


def forward(layers: list[Table], terms: Table) -> list[Table]:
    """The input of each layer, and then the log-odds."""
    values = [terms]
    for layer in layers:
        sums = values[-1] @ layer[:-1] + layer[-1]
        values.append(sums if layer is layers[-1] else np.maximum(sums, 0))
    return values


def fit(rng: Generator, rows: Table, steps: int) -> list[Table]:
    """By AdamW on the cross-entropy. Noise on the terms keeps it from leaning on what only synthetic alarms have."""
    mean, spread = rows[:, 2:].mean(axis=0, dtype=float), rows[:, 2:].std(axis=0, dtype=float)
    terms, labels = ((rows[:, 2:] - mean) / spread).astype(np.float32), rows[:, 1:2]
    sizes = itertools.pairwise([terms.shape[1], *HIDDEN, 1])
    layers = [rng.normal(0, inputs**-0.5, (inputs + 1, outputs)).astype(np.float32) for inputs, outputs in sizes]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    noise = JITTER * rng.standard_normal((64 * BATCH, terms.shape[1]), np.float32)
    weights = rows[:, 0].astype(float)
    for step, batch in enumerate(rng.choice(len(rows), (steps, BATCH), p=weights / weights.sum()), 1):
        *inputs, log_odds = forward(layers, terms[batch] + noise[rng.integers(63 * BATCH) :][:BATCH])
        above = (1 / (1 + np.exp(-log_odds.clip(-20, 20))) - labels[batch]) / BATCH
        rate = 4e-3 * min(step / 200, 1 - step / steps)
        for layer, seen, (first, second) in reversed(list(zip(layers, inputs, moments, strict=True))):
            gradient = np.vstack([seen.T @ above, above.sum(axis=0)])
            if layer is not layers[0]:
                above = (above @ layer[:-1].T) * (seen > 0)
            first += 0.1 * (gradient + 1e-12 - first)
            second += 0.01 * (gradient**2 + 1e-18 - second)
            layer -= rate * (first / np.sqrt(second) + DECAY * layer)
    # The first layer takes over the scaling of the terms.
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return layers


def save(layers: list[Table], path: Path) -> None:
    save_file({str(number): layer for number, layer in enumerate(layers)}, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--scenes", type=int, default=20_000)
    parser.add_argument("--steps", type=int, default=20_000)
    arguments = parser.parse_args()
    rng, clips = np.random.default_rng(0), scenes.library(scenes.recordings(arguments.folders))
    if missing := {*scenes.SHARES, "alarms"} - clips.keys():
        parser.error(f"there are no recordings in folders called {', '.join(sorted(missing))}")
    tables = describe(scenes.scene(rng, clips) for _ in range(arguments.scenes))
    rng = np.random.default_rng(1)
    tables += describe(scenes.scene(rng, clips, calls=True) for _ in range(arguments.scenes // 8))
    save(fit(rng, np.concatenate([label(table) for table in tables]), arguments.steps), arguments.output)


if __name__ == "__main__":
    main()
