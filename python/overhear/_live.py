"""Live feeds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, Unpack

from numpy.typing import ArrayLike

from . import _native
from ._inputs import channels
from ._native import Model
from ._options import Options, Path, as_model, settings

if TYPE_CHECKING:
    from ._native import _Row


class Update(NamedTuple):
    """A class has started or stopped. A start has the offset and the confidence so far."""

    type: Literal["start", "stop"]
    onset: float
    offset: float
    event_label: str
    confidence: float | None
    level_db: float | None


def _updates(rows: list[tuple[bool, _Row]]) -> list[Update]:
    return [Update("start" if started else "stop", *row[:5]) for started, row in rows]


class Listener:
    """Takes samples as they come, and says within 3 s when sounds start and stop. Its memory does not grow."""

    def __init__(
        self,
        sample_rate: int,
        model: Model | Path | None = None,
        *,
        encoder: Path | None = None,
        threads: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        chosen = settings(options, encoder, ("channel", "time_expansion", "probabilities", "levels"))
        self._rate = sample_rate
        self._native = _native.Listener(as_model(model), sample_rate, chosen, threads)

    def push(self, samples: ArrayLike, channel_axis: int | None = None) -> list[Update]:
        """Takes the next samples. Blocks of 64 frames or fewer with two axes need their `channel_axis`."""
        return _updates(self._native.push(channels((samples, self._rate), channel_axis)))

    def finish(self) -> list[Update]:
        """Ends the feed, and stops whatever is still sounding."""
        return _updates(self._native.finish())
