import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import overhear


@pytest.mark.parametrize("backend", ["cpu", "reference", "gpu", "gpu-resident"])
@pytest.mark.parametrize("gaussians", [7, 300])
def test_scores_are_those_of_plain_numpy(backend, gaussians):
    rng = np.random.default_rng(0)
    means, variances = rng.uniform(0.5, 2, (2, gaussians, 23))
    frames, indices = rng.uniform(0.5, 6, (3, 23)), rng.integers(-1, gaussians, (3, 700, 3))
    indices[:, ::3, 0], indices[:, ::5, 1], indices[:, 0] = -1, -1, -1
    gains = rng.integers(-2, 3, indices.shape)
    try:
        engine = overhear.Engine(means, variances, backend=backend)
    except RuntimeError as error:
        if "no GPU adapter" not in str(error) or "OVERHEAR_REQUIRE_GPU" in os.environ:
            raise
        pytest.skip("no GPU adapter")
    scale = np.where(indices < 0, 0, 2.0**gains)[..., None]
    mean, variance = 0.5 + (scale * means[indices]).sum(2), 0.25 + (scale**2 * variances[indices]).sum(2)
    expected = -0.5 * (np.log(variance) + (frames[:, None] - mean) ** 2 / variance).sum(2)
    noise = {"floor": 0.5, "floor_spread": 1}
    np.testing.assert_allclose(engine.score(indices, frames, gains=gains, **noise), expected, rtol=1e-4, atol=1e-3)
    one = engine.score(np.asfortranarray(indices[1], np.int32), frames[1], gains=gains[1], **noise)
    np.testing.assert_allclose(one, expected[1], rtol=1e-4, atol=1e-3)
    assert engine.score(indices[0, :0], frames).shape == (3, 0)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_score_does_not_depend_on_how_many_share_its_call(threads):
    rng = np.random.default_rng(0)
    engine = overhear.Engine(*rng.uniform(0.5, 2, (2, 50, 9)), threads=threads)
    frames, indices = rng.uniform(0.5, 6, (2, 9)), rng.integers(-1, 50, (2, 9001, 2))
    in_pieces = [engine.score(piece, frames, floor=0.5) for piece in np.array_split(indices, 7, axis=1)]
    np.testing.assert_array_equal(engine.score(indices, frames, floor=0.5), np.hstack(in_pieces))


@pytest.mark.parametrize(
    ("indices", "options", "cause"),
    [([[5]], {}, "index"), ([[-2]], {}, "index"), ([[0] * 5], {}, "sources"), ([[0]], {"gains": 256}, "gain")],
)
def test_hypotheses_out_of_range_are_refused(indices, options, cause):
    with pytest.raises(ValueError, match=cause):
        overhear.Engine(np.ones((5, 3)), np.ones((5, 3))).score(indices, np.ones(3), **options)


def test_the_example_counts_and_names_the_sources():
    names = runpy.run_path(str(Path(__file__).parents[1] / "examples/paper_filter.py"))
    assert names["right"] > 0.9 * len(names["truth"])
