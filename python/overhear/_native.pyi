from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]
_Floats: TypeAlias = NDArray[np.float32]
_Samples: TypeAlias = tuple[_Floats, int]
_Audio: TypeAlias = _Samples | Sequence[_Path]
_Run: TypeAlias = tuple[int | None, Callable[[str, float, float | None], object] | None]
_Maybe: TypeAlias = float | None
_Row: TypeAlias = tuple[float, float, str, _Maybe, _Maybe, str, _Maybe, _Maybe, _Maybe, _Maybe]
# A recording's name, its seconds, whether it was read, notes on it, its events and its probabilities.
_Record: TypeAlias = tuple[str, float, bool, list[str], list[_Row], _Floats | None]
# The classes, the seconds from frame to frame, the recordings, and warnings.
_Found: TypeAlias = tuple[list[str], float, list[_Record], list[str]]

VERSION: str

@final
class Model:
    def __init__(self, data: bytes) -> None: ...
    @staticmethod
    def load(path: _Path) -> Model: ...
    @staticmethod
    def built_in() -> Model: ...
    def save(self, path: _Path) -> None: ...
    @property
    def classes(self) -> list[str]: ...

@final
class Listener:
    def __init__(self, model: Model, sample_rate: int, settings: object, threads: int | None) -> None: ...
    def push(self, samples: _Samples) -> list[tuple[bool, _Row]]: ...
    def finish(self) -> list[tuple[bool, _Row]]: ...

@final
class Engine:
    def __init__(
        self,
        means: _Floats,
        variances: _Floats,
        density: str,
        slots: int,
        backend: tuple[str, int],
        threads: int | None,
        /,
    ) -> None: ...
    def score(
        self,
        indices: NDArray[np.integer],
        gains: NDArray[np.int32] | None,
        frames: _Floats,
        floors: _Floats,
        spread: float,
    ) -> _Floats: ...

def main(arguments: list[str]) -> int: ...
def evaluate(truth: _Path, found: _Path) -> str: ...
def train(material: Mapping[str, object], training: Mapping[str, object], run: _Run) -> tuple[Model, list[str]]: ...
def detect(audio: _Audio, model: Model, settings: object, run: _Run) -> _Found: ...
def find(
    audio: _Audio,
    examples: tuple[Sequence[_Path], list[tuple[_Samples, str]], str | None],
    encoder: object,
    settings: object,
    run: _Run,
    /,
) -> _Found: ...
def separate(
    audio: _Audio, model: Model, how: tuple[_Path | None, str], settings: object, run: _Run, /
) -> tuple[dict[str, _Floats], _Floats, int, int, str, list[_Row]]: ...
