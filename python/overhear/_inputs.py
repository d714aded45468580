"""Audio and tables as Python has them, in the forms that the library takes."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._options import Path

Paths: TypeAlias = Path | Iterable[Path]
Samples: TypeAlias = tuple[ArrayLike, float]
Audio: TypeAlias = Paths | Samples
Channels: TypeAlias = tuple[NDArray[np.float32], int]

# An axis that is longer than this is time.
_MAX_CHANNELS = 64


class Columns(Protocol):
    """A dictionary of columns, or a data frame."""

    def keys(self) -> Iterable[Any]: ...
    def __getitem__(self, name: Any, /) -> Any: ...


Table: TypeAlias = Path | Columns


def is_path(value: object) -> TypeGuard[Path]:
    return isinstance(value, str | PathLike)


def paths(given: Any) -> list[Path]:
    found = [given] if is_path(given) else [] if isinstance(given, np.ndarray) else list(given)
    if isinstance(given, np.ndarray) or not all(map(is_path, found)):
        raise TypeError("expected paths, or samples with their rate as a tuple: (samples, 48000)")
    return found


def _channel_axis(shape: tuple[int, ...]) -> int:
    few = [axis for axis in (0, 1) if shape[axis] <= _MAX_CHANNELS]
    if len(few) == 1:
        return few[0]
    if 1 in shape and max(shape) == 1:
        return 0
    raise ValueError(f"in samples of shape {shape}, either axis could be the channels")


def channels(audio: Samples, axis: int | None = None) -> Channels:
    """A row of floats for each channel, with full scale at 1."""
    samples, rate = np.asarray(audio[0]), audio[1]
    if samples.ndim not in (1, 2):
        raise ValueError(f"samples have one axis or two, not {samples.ndim}")
    if not (0 < rate < 2**32 and rate == int(rate)):
        raise ValueError(f"a sample rate is a positive whole number, not {rate}")
    if samples.ndim == 2:
        samples = np.moveaxis(samples, _channel_axis(samples.shape) if axis is None else axis, 0)
    if samples.dtype.kind == "i" and samples.dtype.itemsize in (2, 4):
        samples = np.multiply(samples, 2.0 ** (1 - 8 * samples.dtype.itemsize), dtype=np.float32, order="C")
    elif samples.dtype.kind != "f":
        raise TypeError(f"samples are floats, int16 or int32, not {samples.dtype}")
    return np.require(np.atleast_2d(samples), np.float32, ["C", "A"]), int(rate)


def is_samples(audio: object) -> TypeGuard[Samples]:
    return isinstance(audio, tuple) and len(audio) == 2 and not is_path(audio[0])


def sources(audio: Audio) -> Channels | list[Path]:
    return channels(audio) if is_samples(audio) else paths(audio)


def labelled(clips: Mapping[str, Sequence[Samples]] | None) -> list[tuple[Channels, str]]:
    return [(channels(clip), name) for name, own in (clips or {}).items() for clip in own]


def tables(given: Table | Sequence[Table]) -> list[Table]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


@contextmanager
def table_files() -> Iterator[Callable[[Table], Path]]:
    """Gives columns a file, so that the library reads every table by the same rules."""
    with TemporaryDirectory() as folder:

        def file(table: Any) -> Path:
            if is_path(table):
                return table
            names, name = list(table.keys()), path.join(mkdtemp(dir=folder), "audio.csv")
            rows = zip(*(table[column] for column in names), strict=True)
            with open(name, "w", encoding="utf-8", newline="") as out:
                csv.writer(out).writerows([names, *([_cell(value) for value in row] for row in rows)])
            return name

        yield file


def _cell(value: object) -> object:
    return "" if not isinstance(value, str) and str(value) in ("nan", "None", "<NA>") else value
