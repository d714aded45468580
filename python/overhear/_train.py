"""Training."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Literal

from . import _native
from ._inputs import Paths, Samples, Table, channels, labelled, paths, table_files, tables
from ._native import Model
from ._options import Encoder, Path, Progress, as_encoder


def train(
    inputs: Paths = (),
    *,
    labels: Table | Sequence[Table] = (),
    background: Paths = (),
    clips: Mapping[str, Sequence[Samples]] | None = None,
    recordings: Sequence[tuple[Samples, Table]] = (),
    label_column: str | None = None,
    unlabelled: Literal["skip", "empty"] = "skip",
    time_expansion: int | None = None,
    preset: Literal["default", "paper"] = "default",
    guide: bool = True,
    steps: int | None = None,
    encoder: Encoder | Path | None = None,
    sample_rate: int | None = None,
    frame_ms: float | None = None,
    bands: int | None = None,
    low_hz: float | None = None,
    high_hz: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """Learns classes from folders of clips, recordings with `labels` or verdicts, and samples.

    `clips` has samples by class, and `recordings` has samples with a table of all their events. The other keywords are
    the options of `overhear train`. A class that needs more examples gives a warning.
    """
    training = {
        "preset": preset,
        "guide": guide,
        "steps": steps,
        "seed": seed,
        "encoder": as_encoder(encoder),
        "sample_rate": sample_rate,
        "frame_ms": frame_ms,
        "bands": bands,
        "low_hz": low_hz,
        "high_hz": high_hz,
    }
    files = paths(inputs)
    if tables(labels) and not files:
        raise ValueError("labels go with files: give samples and their events as `recordings`")
    with table_files() as file:
        material = {
            "inputs": files,
            "labels": [file(table) for table in tables(labels)],
            "background": paths(background),
            "clips": labelled(clips),
            "recordings": [(channels(samples), file(table)) for samples, table in recordings],
            "label_column": label_column,
            "unlabelled": unlabelled,
            "time_expansion": time_expansion,
        }
        model, messages = _native.train(material, training, (threads, progress))
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return model
