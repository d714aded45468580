"""Scenes of foreign sound, with and without an alarm."""

import re
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy.signal import resample_poly

import synthesis
from synthesis import RATE, Samples

LENGTH = 8 * RATE

# How often a folder of each name gives a scene's main sound. Any other folder counts as `things`.
SHARES = {
    "birds": 20, "instruments": 20, "music": 12, "voices": 6, "speech": 4, "baby_cry": 6, "rooster": 5,
    "animals": 6, "effects": 8, "ambience": 9, "things": 8, "chainsaw": 2, "dog": 2,
}  # fmt: skip

# Recordings that a listener might or might not call an alarm teach nothing.
DOUBTFUL = re.compile(
    r"doorbell|bi(ke|cycle).bell|bell-roll|-ring1|-buzz\.|computer|robot|(vehicle|car|bicycle).horn"
    r"|ambient-policesiren|environment-alarm|^(a440|ede|noti-karinding|sintesis|sintonia)\."
)

Library = dict[str, list[Samples]]


def load(path: Path) -> Samples:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return np.asarray(resample_poly(samples.mean(axis=1), RATE, rate))


def recordings(folders: list[Path]) -> list[Path]:
    paths = [path for folder in folders for path in sorted(folder.glob("*/*"))]
    return [path for path in paths if path.suffix in (".flac", ".ogg", ".wav") and not DOUBTFUL.search(path.name)]


def library(paths: list[Path]) -> Library:
    clips = defaultdict(list)
    for path in paths:
        clips[path.parent.name if path.parent.name in (*SHARES, "alarms") else "things"].append(load(path))
    return dict(clips)


def level(samples: Samples, decibels: float) -> Samples:
    return np.asarray(samples * (10 ** (decibels / 20) / (samples.std() + 1e-9)), dtype=np.float32)


def pick(rng: Generator, clips: list[Samples]) -> Samples:
    """Long recordings hold more, so they come up more often."""
    weights = np.sqrt([len(clip) for clip in clips])
    return clips[rng.choice(len(clips), p=weights / weights.sum())]


def excerpt(rng: Generator, clip: Samples, length: int, semitones: int) -> Samples:
    """At most `length` samples, played faster by a whole number of semitones, so that music stays in tune."""
    speed = Fraction(2 ** (semitones / 12)).limit_denominator(100)
    needed = int(length * speed)
    start = rng.integers(max(1, len(clip) - needed))
    return np.asarray(resample_poly(clip[start : start + needed], speed.denominator, speed.numerator))[:length]


def foreign(rng: Generator, clips: Library, kind: str | None = None) -> Samples:
    """A recording, or short ones in a row: the same again, or at other pitches as a tune."""
    if kind is None:
        if rng.random() < 0.16:
            return [synthesis.song, synthesis.tune, synthesis.chimes][rng.integers(3)](rng, LENGTH)
        shares = np.array(list(SHARES.values()))
        kind = str(rng.choice(list(SHARES), p=shares / shares.sum()))
    sound, at = np.zeros(2 * LENGTH, np.float32), 0
    clip, shift = pick(rng, clips[kind]), int(np.clip(rng.normal(0, 6 if kind == "birds" else 3.5), -12, 9))
    plays = kind == "instruments" and rng.random() < 0.4
    while at < LENGTH:
        part = excerpt(rng, clip, LENGTH, shift + (int(rng.integers(-5, 8)) if plays else 0))
        if plays:
            part = part[: int(rng.uniform(0.2, 1.2) * RATE)]
            part = part * np.minimum(1, np.arange(len(part))[::-1] / 800)
        sound[at : at + len(part)] += level(part, rng.normal(0, 3))
        at += len(part) + int(rng.uniform(-0.03, 0.1) * RATE if plays else rng.exponential(0.6) * RATE)
        # A recording that came again within earshot would repeat as exactly as only a machine does.
        if not plays:
            clip = pick(rng, clips[kind])
        at = max(at, 0)
    return sound[:LENGTH]


def scene(rng: Generator, clips: Library, calls: bool = False) -> tuple[Samples, Samples]:
    """A scene, and its alarm alone, which is silence in most of them. With `calls`, those are its main sound."""
    alarm, sounds = np.zeros(LENGTH, np.float32), rng.random() < 0.4
    kind = str(rng.choice(["music", "speech", "ambience"])) if sounds and rng.random() < 0.5 else None
    rest = synthesis.calls(rng, LENGTH) if calls else foreign(rng, clips, kind)
    rest = level(synthesis.room(rng, rest)[:LENGTH] if rng.random() < 0.35 else rest, 0)
    if rng.random() < 0.4:
        rest += level(foreign(rng, clips, "ambience" if rng.random() < 0.5 else kind), rng.uniform(-25, 0))
    if rng.random() < 0.08:
        rest += level(synthesis.whine(rng, LENGTH), rng.uniform(-28, -13))
    if sounds:
        seconds = rng.uniform(1.5, 7)
        if rng.random() < 0.1:
            sound = excerpt(rng, pick(rng, clips["alarms"]), int(seconds * RATE), int(rng.integers(-4, 5)))
        else:
            sound = synthesis.alarm(rng, seconds)
        sound = (synthesis.room(rng, sound) if rng.random() < 0.65 else sound)[:LENGTH]
        start = rng.integers(LENGTH - len(sound) + 1)
        alarm[start : start + len(sound)] = level(sound, 0)
        rest = level(rest, rng.uniform(-6, 7) if rng.random() < 0.7 else rng.uniform(-60, -6))
    hiss = level(synthesis.noise(rng, LENGTH), rng.uniform(-80, -25) if rng.random() < 0.7 else rng.uniform(-25, 6))
    return 0.03 * (alarm + rest + hiss), 0.03 * alarm
