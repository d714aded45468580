"""What calls give back."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._drawing import draw

if TYPE_CHECKING:
    from ._native import _Found, _Row

Columns: TypeAlias = dict[str, NDArray[Any]]

EVENT_COLUMNS = {
    "filename": object,
    "onset": float,
    "offset": float,
    "event_label": object,
    "confidence": np.float32,
    "level_db": np.float32,
    "clock_time": object,
    "low_hz": np.float32,
    "high_hz": np.float32,
    "source_db": np.float32,
    "snr_db": np.float32,
}


def _columns(types: Mapping[str, type], rows: Sequence[tuple[object, ...]]) -> Columns:
    return {name: np.array([row[at] for row in rows], dtype=kind) for at, (name, kind) in enumerate(types.items())}


def event_columns(recordings: Iterable[tuple[str, list[_Row]]]) -> Columns:
    return _columns(EVENT_COLUMNS, [(name, *row) for name, rows in recordings for row in rows])


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What was found. In a notebook it draws itself.

    Attributes:
        events: Columns that `pandas.DataFrame` takes as they are. A number that was not measured is NaN.
        recordings: The same for the recordings, including those without events and those that could not be read.
        classes: The classes that were looked for.
        frame_seconds: The time from one frame to the next.
        probabilities: If they were asked for, each recording's: a row for each frame and a column for each class.
    """

    events: Columns
    recordings: Columns
    classes: list[str]
    frame_seconds: float
    probabilities: dict[str, NDArray[np.float32]]

    def __repr__(self) -> str:
        return f"<overhear.Result: {len(self.events['onset'])} events in {len(self.recordings['read'])} recordings>"

    def _repr_html_(self) -> str:
        return draw(self.events, dict(zip(self.recordings["filename"], self.recordings["duration_s"], strict=True)))


@dataclass(frozen=True, eq=False)
class Stems:
    """Sources alone, which add up to the recording and have the shape of its samples.

    Attributes:
        classes: The samples of each class that was heard.
        rest: Everything else.
        sample_rate: The recording's own.
        events: As in a `Result`, with each source's own level.
    """

    classes: dict[str, NDArray[np.float32]]
    rest: NDArray[np.float32]
    sample_rate: int
    events: Columns


def result(found: _Found) -> Result:
    classes, step, records, skipped = found
    notes = (f"{name}: {note}" if read else note for name, _, read, own, *_ in records for note in own)
    for message in (*skipped, *notes):
        warnings.warn(message, stacklevel=3)
    rows = [(name, seconds if read else None, read, "; ".join(own)) for name, seconds, read, own, *_ in records]
    return Result(
        event_columns((record[0], record[4]) for record in records),
        _columns({"filename": object, "duration_s": float, "read": bool, "note": object}, rows),
        classes,
        step,
        {name: chances for name, *_, chances in records if chances is not None},
    )
