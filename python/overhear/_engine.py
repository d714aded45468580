"""The likelihood engine, for a filter of your own."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._options import Backend


def _integers(values: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} are integers, not {array.dtype}")
    return array if array.dtype in (np.int32, np.int64) else array.astype(np.int64, casting="safe")


class Engine:
    """Diagonal Gaussians over band powers, which go to the backend once.

    `means` and `variances` have a row for each Gaussian and a column for each band. A hypothesis sums up to
    `max_sources` of them. The density is the paper's Gaussian on power, or Student's t on its logarithm.
    """

    def __init__(
        self,
        means: ArrayLike,
        variances: ArrayLike,
        *,
        density: Literal["linear", "log"] = "linear",
        max_sources: int = 4,
        backend: Backend = "cpu",
        adapter: int = 0,
        threads: int | None = None,
    ) -> None:
        centres, spreads = np.asarray(means, np.float32), np.asarray(variances, np.float32)
        if centres.ndim != 2 or centres.shape != spreads.shape:
            raise ValueError(f"means and variances need one shape of two axes, not {centres.shape} and {spreads.shape}")
        self._bands = centres.shape[1]
        self._native = _native.Engine(centres, spreads, density, max_sources, (backend, adapter), threads)

    def score(
        self,
        indices: ArrayLike,
        frames: ArrayLike,
        *,
        gains: ArrayLike | None = None,
        floor: ArrayLike = 0.0,
        floor_spread: float = 0.0,
    ) -> NDArray[np.float32]:
        """The log-likelihood of each hypothesis, less the constant that all share.

        Args:
            indices: A row for each hypothesis, of its sources' Gaussians, with -1 for none. Each frame can have its own.
            frames: One frame's band powers, or a row for each frame. The result has as many axes.
            gains: For each index, how many times its power is doubled, from -16 to 8.
            floor: The noise floor's power, which every hypothesis adds.
            floor_spread: The floor's variance, over the square of that.
        """
        rows, power = _integers(indices, "indices"), np.asarray(frames, np.float32)
        if power.ndim not in (1, 2) or power.shape[-1] != self._bands:
            raise ValueError(f"a frame has {self._bands} bands, and these have the shape {power.shape}")
        if not np.isfinite(power).all():
            raise ValueError("a frame's powers must be finite")
        if rows.ndim not in (2, 3):
            raise ValueError(f"indices have two axes or three, not {rows.ndim}")
        observed = np.atleast_2d(power)
        shape = (len(observed), *rows.shape[-2:])
        steps = None
        if gains is not None:
            steps = np.broadcast_to(_integers(gains, "gains").clip(-(2**31), 2**31 - 1).astype(np.int32), shape)
        floors = np.broadcast_to(np.asarray(floor, np.float32), observed.shape)
        scores = self._native.score(np.broadcast_to(rows, shape), steps, observed, floors, floor_spread)
        return scores if power.ndim == 2 else scores.reshape(-1)
