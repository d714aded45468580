"""Detecting, finding, separating and scoring."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._inputs import Audio, Samples, Table, is_samples, labelled, sources, table_files, tables
from ._native import Model
from ._options import Encoder, Options, Path, Progress, as_encoder, as_model, settings
from ._results import Result, Stems, event_columns, result


def detect(
    audio: Audio,
    model: Model | Path | None = None,
    *,
    encoder: Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Result:
    """Finds a model's classes, by default the built-in ones, in recordings, folders of them or samples.

    Among several recordings, one that cannot be read gives a warning. `encoder` says where the model's encoder is, if
    it has moved. `progress` is called with a stage, how much of it is done, and its whole if that is known.
    """
    return result(_native.detect(sources(audio), as_model(model), settings(options, encoder), (threads, progress)))


def find(
    audio: Audio,
    examples: Table | Sequence[Table] = (),
    *,
    clips: Mapping[str, Sequence[Samples]] | None = None,
    label_column: str | None = None,
    encoder: Encoder | Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Result:
    """Searches for more calls like a few examples, and gives candidates down to the doubtful ones.

    `examples` are tables of boxes or verdicts, or folders of clips. With samples to search, a table's boxes lie in
    those. `clips` has samples of single calls, by class.
    """
    chosen = settings(options, useless=("particles", "doubtful", "unknown", "max_gap", "levels"))
    with table_files() as file:
        given = ([file(table) for table in tables(examples)], labelled(clips), label_column)
        return result(_native.find(sources(audio), given, as_encoder(encoder), chosen, (threads, progress)))


def separate(
    audio: Path | Samples,
    model: Model | Path | None = None,
    *,
    events: Table | None = None,
    method: Literal["combined", "network", "engine"] = "combined",
    encoder: Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Stems:
    """Gives each class of one recording alone. `events` says what sounds when, in place of detection.

    A file's stems have a column for each channel, if it has several.
    """
    chosen = settings(options, encoder, ("min_confidence", "thresholds", "doubtful", "unknown", "probabilities"))
    with table_files() as file:
        how, given = (None if events is None else file(events), method), sources(audio)
        classes, rest, count, rate, name, rows = _native.separate(
            given, as_model(model), how, chosen, (threads, progress)
        )

    def shaped(stem: NDArray[np.float32]) -> NDArray[np.float32]:
        columns, shape = stem.reshape(-1, count), np.shape(audio[0]) if is_samples(audio) else ()
        return columns if shape == columns.shape else columns.T if len(shape) == 2 else columns if count > 1 else stem

    stems = {label: shaped(stem) for label, stem in classes.items()}
    return Stems(stems, shaped(rest), rate, event_columns([(name, rows)]))


def evaluate(truth: Table, found: Result | Table) -> dict[str, Any]:
    """Scores events against the truth, and gives what `overhear eval --json` prints."""
    with table_files() as file:
        text = _native.evaluate(file(truth), file(found.events if isinstance(found, Result) else found))
    return dict(json.loads(text))
