"""The options that calls share."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from types import SimpleNamespace
from typing import Literal, TypeAlias, TypedDict

from ._native import Model

Path: TypeAlias = str | PathLike[str]
Backend: TypeAlias = Literal["cpu", "gpu", "gpu-resident", "reference"]
Progress: TypeAlias = Callable[[str, float, float | None], object]


class Options(TypedDict, total=False):
    """Keywords that mean what the command's options of the same names do, but `channel` counts from 0."""

    backend: Backend
    adapter: int
    particles: int | None
    seed: int
    channel: int | None
    time_expansion: int | None
    min_confidence: float
    thresholds: Path | None
    doubtful: bool
    unknown: bool
    max_gap: float | None
    levels: bool
    probabilities: bool


_DEFAULTS: Options = {
    "backend": "cpu",
    "adapter": 0,
    "particles": None,
    "seed": 0,
    "channel": None,
    "time_expansion": None,
    "min_confidence": 0.0,
    "thresholds": None,
    "doubtful": False,
    "unknown": False,
    "max_gap": None,
    "levels": False,
    "probabilities": False,
}


@dataclass(frozen=True)
class Encoder:
    """A pretrained ONNX encoder. BirdNET 2.4, Perch 2.0 and YAMNet need only their path."""

    path: Path
    sample_rate: int | None = None
    seconds: float | None = None
    peak: float | None = None
    embedding: str | None = None
    scores: str | None = None


def settings(options: Options, encoder: Path | None = None, useless: tuple[str, ...] = ()) -> SimpleNamespace:
    for name in options:
        if name not in _DEFAULTS or name in useless:
            raise TypeError(f"unexpected keyword argument {name!r}")
    return SimpleNamespace(**{**_DEFAULTS, **options}, encoder=encoder)


def as_model(model: Model | Path | None) -> Model:
    return Model.built_in() if model is None else model if isinstance(model, Model) else Model.load(model)


def as_encoder(encoder: Encoder | Path | None) -> Encoder | None:
    return encoder if encoder is None or isinstance(encoder, Encoder) else Encoder(encoder)
