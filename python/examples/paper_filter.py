"""Potamitis's particle filter, in NumPy on top of the engine, counting two of three made-up sources."""

from itertools import product

import numpy as np

import overhear

CLASSES, COMPONENTS, BANDS, PARTICLES, CHANGE = 3, 4, 23, 1000, 0.01
rng = np.random.default_rng(0)
means = rng.lognormal(0, 1, (CLASSES * COMPONENTS, BANDS))
variances = (0.2 * means) ** 2
engine = overhear.Engine(means, variances, max_sources=CLASSES)

truth = np.repeat([[True, False, False], [True, False, True], [False, False, True]], 50, axis=0)
subsets = np.array(list(product([False, True], repeat=CLASSES))[1:])
firsts = COMPONENTS * np.arange(CLASSES)
sounding = subsets[rng.integers(len(subsets), size=PARTICLES)]
right = 0
for present in truth:
    rows = (firsts + rng.integers(COMPONENTS, size=CLASSES))[present]
    frame = rng.normal(means[rows], np.sqrt(variances[rows])).sum(axis=0)

    sounding ^= rng.random(sounding.shape) < CHANGE  # births and deaths
    sounding[rng.choice(PARTICLES, len(subsets), replace=False)] = subsets  # injection
    indices = np.where(sounding, firsts + rng.integers(COMPONENTS, size=sounding.shape), -1)
    scores = engine.score(indices, frame)
    weights = np.cumsum(np.exp(scores - scores.max()), dtype=float)
    sounding = sounding[np.searchsorted(weights, (np.arange(PARTICLES) + rng.random()) / PARTICLES * weights[-1])]

    counts = sounding.sum(axis=1)
    count = np.bincount(counts).argmax()
    named = np.argsort(-sounding[counts == count].sum(axis=0))[:count]
    right += set(named) == set(present.nonzero()[0])
print(f"right in {right / len(truth):.0%} of the frames")
