"""Times Python against the command on a long recording, and the engine against NumPy.

usage: speed.py RECORDING
"""

import subprocess
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import overhear


def seconds(work: Callable[[], object], number: int = 1) -> float:
    return float(np.median(timeit.repeat(work, number=number, repeat=5))) / number


def on_one_core(path: str) -> overhear.Result:
    return overhear.detect(path, threads=1)


recording = sys.argv[1]
command = [sys.executable, "-m", "overhear", "detect", recording, "--backend", "cpu"]
print(f"the command: {seconds(lambda: subprocess.run(command, capture_output=True, check=True)):.3f} s")
print(f"overhear.detect: {seconds(lambda: overhear.detect(recording)):.3f} s")
with ThreadPoolExecutor(2) as pool:
    in_turn = seconds(lambda: list(map(on_one_core, [recording] * 2)))
    print(f"two threads: {in_turn / seconds(lambda: list(pool.map(on_one_core, [recording] * 2))):.2f} times one")

# The sizes of `overhear bench --particles 65536 --streams 1 --threads 1`, whose scores a second compare with these.
rng = np.random.default_rng(0)
means, variances = rng.uniform(0.5, 2, (2, 320, 32)).astype(np.float32)
frame, indices = rng.uniform(1, 4, 32).astype(np.float32), rng.integers(320, size=(65_536, 2))
engine = overhear.Engine(means, variances, density="log", threads=1)


def with_numpy() -> object:
    first, second = indices.T
    mean = means[first] + means[second]
    spread = (variances[first] + variances[second]) / mean**2 + 0.02
    return (2 * np.log(spread) - 2.5 * np.log(spread + np.log(frame / mean) ** 2 / 4)).sum(axis=1)


for name, work in [("Engine.score", lambda: engine.score(indices, frame)), ("NumPy", with_numpy)]:
    print(f"{name}: {len(indices) / seconds(work, 30) / 1e6:.1f} M scores/s")
