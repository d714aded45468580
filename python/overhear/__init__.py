"""Counts and names the overlapping sounds in a one-microphone recording.

Audio is a path, a list of paths, or a pair of samples and their rate, as soundfile and librosa return.
"""

from ._engine import Engine
from ._live import Listener, Update
from ._native import VERSION, Model
from ._options import Encoder, Options
from ._recognise import detect, evaluate, find, separate
from ._results import Result, Stems
from ._train import train

__version__ = VERSION
__all__ = [
    "Encoder",
    "Engine",
    "Listener",
    "Model",
    "Options",
    "Result",
    "Stems",
    "Update",
    "detect",
    "evaluate",
    "find",
    "separate",
    "train",
]
