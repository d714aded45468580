"""Synthetic alarms, synthetic sounds that are nearly alarms, and rooms."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import fftconvolve, lfilter

Samples = NDArray[np.floating]
RATE = 16_000


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, length: int, hz: float) -> Samples:
    """A random curve of about unit size, which turns `hz` times a second."""
    knots = rng.standard_normal(int(length / RATE * hz) + 2)
    return np.asarray(np.interp(np.arange(length) * (hz / RATE), np.arange(len(knots)), knots))


def lag(curve: Samples, seconds: float) -> Samples:
    kept = np.exp(-1 / (seconds * RATE))
    return np.asarray(lfilter([1 - kept], [1, -kept], curve - curve[0]) + curve[0])


def harmonics(rng: Generator, hz: Samples, slope: float, most: int) -> Samples:
    """A tone whose harmonics fall as their number to the power of `-slope`, each by a few decibels more or less."""
    phase = (2 * np.pi * (np.cumsum(hz / RATE) % 1)).astype(np.float32)
    even, tone = rng.choice([1.0, log_uniform(rng, 0.02, 1)]), np.zeros_like(phase)
    for number in range(1, min(most, int(7900 / hz.min())) + 1):
        gain = number**-slope * (1 if number % 2 else even) * np.exp(rng.normal(0, 0.6))
        tone += np.float32(gain) * np.sin(number * phase + np.float32(rng.uniform(0, 7))) * (number * hz < 7900)
    return tone


def resonate(rng: Generator, samples: Samples, hz: float) -> Samples:
    """Through a small loudspeaker or horn that favours `hz`."""
    radius = np.exp(-np.pi * hz / log_uniform(rng, 0.7, 5) / RATE)
    return np.asarray(lfilter([1, 0, -1], [1, -2 * radius * np.cos(2 * np.pi * hz / RATE), radius**2], samples))


def pulses(rng: Generator, time: Samples) -> tuple[Samples, Samples]:
    """When a beeper is on, and the seconds since its pulse began."""
    kind = rng.random()
    if kind < 0.15:
        return np.ones_like(time), time
    if kind < 0.3:  # The three pulses of ISO 8201.
        period, duty, count, rest = rng.uniform(0.9, 1.1), rng.uniform(0.45, 0.6), 3, 1.0
    elif kind < 0.65:
        period, duty, count, rest = (
            log_uniform(rng, 0.1, 0.35),
            rng.uniform(0.4, 0.7),
            int(rng.integers(2, 6)),
            rng.uniform(0.2, 0.9),
        )
    else:
        period, duty, count, rest = log_uniform(rng, 0.1, 1.6), rng.uniform(0.3, 0.85), 1, 0.0
    time = time % (count * period + rest)
    return ((time % period < duty * period) & (time < count * period)).astype(float), time % period


def beeper(rng: Generator, time: Samples) -> Samples:
    on, since = pulses(rng, time)
    kind, steady = rng.random(), bool(on.all())
    pitch = rng.uniform(1900, 4300) if kind < 0.55 else log_uniform(rng, 800 if steady else 440, 2000)
    buzzes = kind > 0.82 and not steady
    if buzzes:
        pitch = log_uniform(rng, 150, 1100)
    droop = rng.choice([0, rng.normal(0, 0.008)]) * np.exp(-since / log_uniform(rng, 0.02, 0.4))
    hz = pitch * (1 + droop + log_uniform(rng, 1e-5, 1.5e-3) * wander(rng, len(time), 20))
    tone = harmonics(
        rng, hz, rng.uniform(0, 1) if buzzes else rng.uniform(-0.5 if pitch > 1900 else 1, 5), 30 if buzzes else 8
    )
    if buzzes:
        tone = resonate(rng, tone, rng.uniform(1500, 4000))
    elif rng.random() < 0.2:
        tone = tone * (np.sin(2 * np.pi * log_uniform(rng, 12, 130) * time) > rng.uniform(-0.9, 0))
    fade = np.exp(-since * rng.uniform(0, 4) * (rng.random() < 0.15 and not steady))
    return np.asarray(tone * lag(on * fade, log_uniform(rng, 0.0005, 0.008)))


def warbler(rng: Generator, time: Samples) -> Samples:
    """Two or three tones in turn: an electronic telephone, or a two-tone horn."""
    fast = rng.random() < 0.5
    step = log_uniform(rng, 0.025, 0.12) if fast else log_uniform(rng, 0.15, 0.8)
    pitches = log_uniform(rng, 600 if fast else 420, 2800) * rng.uniform(1.1, 1.4) ** np.arange(
        rng.choice([2, 2, 2, 3])
    )
    tone = harmonics(rng, pitches[(time / step).astype(int) % len(pitches)], rng.uniform(0.7, 4), 10)
    return np.asarray(tone * (time % rng.uniform(1.5, 3) < 1.2 if fast and rng.random() < 0.5 else 1))


def siren(rng: Generator, time: Samples) -> Samples:
    """A wail, a yelp, a whoop, or the sweep of a car's or a burglar alarm."""
    kind = rng.random()
    period = log_uniform(rng, 2.5, 10) if kind < 0.55 else log_uniform(rng, 0.09, 1.2)
    low = rng.uniform(450, 850) if kind < 0.88 else rng.uniform(1000, 2600)
    high = low * (rng.uniform(1.5, 2.6) if low < 1000 else rng.uniform(1.2, 1.6))
    turn, rise = (time / period + rng.random()) % 1, rng.choice([0.5, rng.uniform(0.15, 0.6), rng.uniform(0.05, 0.98)])
    up, down, curve = turn / rise, (turn - rise) / (1 - rise), rng.uniform(0.01, 3)
    sweep = np.where(turn < rise, -np.expm1(-curve * up), np.exp(-curve * down) - np.exp(-curve)) / -np.expm1(-curve)
    if rng.random() < 0.15:
        sweep = 0.5 - 0.5 * np.cos(2 * np.pi * turn)
    hz = (low + (high - low) * sweep) * (1 + log_uniform(rng, 1e-4, 3e-3) * wander(rng, len(time), 15))
    tone = harmonics(rng, hz, rng.uniform(0.7, 3.5), 10)
    return resonate(rng, tone, rng.uniform(800, 2500)) if rng.random() < 0.5 else tone


def rotor(rng: Generator, time: Samples) -> Samples:
    """A mechanical siren, which runs up or down, and may have two rows of ports."""
    top = log_uniform(rng, 430, 1300)
    ends = rng.permutation([top, top * rng.uniform(0.45, 0.9)])
    hz = ends[0] + (ends[1] - ends[0]) * -np.expm1(-time / rng.uniform(1.5, 6))
    hz *= 1 + log_uniform(rng, 1e-4, 2e-3) * wander(rng, len(time), 10)
    tone = harmonics(rng, hz, rng.uniform(1, 3), 10)
    return tone + harmonics(rng, hz * rng.choice([5 / 6, 3 / 4]), 2, 6) if rng.random() < 0.35 else tone


def bell(rng: Generator, time: Samples) -> Samples:
    """A bell that a hammer strikes many times a second."""
    rate, strikes = rng.uniform(10, 40), np.zeros(len(time))
    count = int(time[-1] * rate)
    at = np.cumsum(rng.normal(1, log_uniform(rng, 0.01, 0.15), count)) * RATE / rate
    strikes[at.astype(int) % len(time)] = rng.uniform(0.5, 1, count)
    if rng.random() < 0.25:
        strikes *= time % 3 < rng.uniform(1.2, 2)
    lowest, ring = log_uniform(rng, 700, 4000), log_uniform(rng, 0.015, 0.5)
    sound = np.zeros(len(time))
    for hz in [lowest, *rng.uniform(lowest, 7500, rng.integers(2, 10))]:
        radius, turn = np.exp(-1 / (ring * rng.uniform(0.5, 1.5) * RATE)), 2 * np.pi * hz / RATE
        sound += np.exp(rng.normal(0, 0.9)) * lfilter(
            [np.sin(turn)], [1, -2 * radius * np.cos(turn), radius**2], strikes
        )
    clatter = resonate(rng, lag(strikes, 0.01) * rng.standard_normal(len(time)), rng.uniform(2000, 5000))
    return np.asarray(sound / sound.std() + log_uniform(rng, 0.05, 1.2) * clatter / clatter.std())


def alarm(rng: Generator, seconds: float) -> Samples:
    time = np.arange(int(seconds * RATE)) / RATE
    kinds = [beeper, warbler, siren, rotor, bell]
    kind = kinds[rng.choice(len(kinds), p=[0.37, 0.08, 0.32, 0.08, 0.15])]
    sound = kind(rng, time)
    if kind in (siren, rotor):
        if rng.random() < 0.2:
            other = kind(rng, time)
            sound = sound + rng.uniform(0.2, 1) * other * sound.std() / other.std()
        # Out of doors, the air and the traffic make it flicker.
        sound = sound * np.exp(rng.uniform(0, 0.5) * wander(rng, len(time), log_uniform(rng, 1, 15)))
    return sound


def song(rng: Generator, length: int) -> Samples:
    """A bird's syllables, which repeat, but never exactly."""
    sound, at, centre = np.zeros(length + 2 * RATE), 0, log_uniform(rng, 1200, 6000)
    while at < length:
        size = int(log_uniform(rng, 0.05, 0.9) * RATE)
        contour = rng.normal(0, 0.12) + log_uniform(rng, 0.008, 0.25) * wander(
            rng, size, rng.uniform(1, 4) * RATE / size
        )
        contour, gap, slope = lag(contour, 0.01), log_uniform(rng, 0.03, 0.5), rng.uniform(2, 6)
        for _ in range(rng.integers(1, 8)):
            progress = np.linspace(0, 1, int(size * rng.uniform(0.85, 1.15)))
            pitch = np.interp(progress * size, np.arange(size), contour) + 0.004 * wander(rng, len(progress), 40)
            hz = np.minimum(centre * np.exp(pitch + rng.normal(0, 0.015)), 7500)
            gain = np.abs(np.sin(np.pi * progress)) ** 0.7 * np.exp(0.35 * wander(rng, len(progress), 20))
            if at < length:
                sound[at : at + len(hz)] += gain * harmonics(rng, hz, slope, 3)
            at += len(hz) + int(gap * rng.uniform(0.75, 1.25) * RATE)
        at += int(rng.exponential(0.4) * RATE)
    return sound[:length]


def calls(rng: Generator, length: int) -> Samples:
    """Barks, which are short and fall, or cries, which arch and waver."""
    sound, at, cries = np.zeros(length + 3 * RATE), 0, rng.random() < 0.5
    pitch, slope = log_uniform(rng, 250, 650), rng.uniform(0.3, 2.5)
    usual = rng.uniform(0.5, 1.6) if cries else rng.uniform(0.1, 0.35)
    arch, fall = rng.uniform(0.05, 0.3) * cries, rng.uniform(-0.1, 0.2) if cries else rng.uniform(0.1, 0.6)
    gap, rough, vibrato = log_uniform(rng, 0.05, 0.6), log_uniform(rng, 0.005, 0.15), rng.uniform(0, 0.025) * cries
    while at < length:
        progress = np.linspace(0, 1, int(usual * rng.uniform(0.75, 1.25) * RATE))
        swell = np.abs(np.sin(np.pi * progress))
        waver = log_uniform(rng, 0.008 if cries else 0.001, 0.03) * wander(rng, len(progress), rng.uniform(8, 30))
        waver += rough * wander(rng, len(progress), 4000)
        waver += vibrato * np.sin(np.arange(len(progress)) * rng.uniform(30, 65) / RATE)
        hz = pitch * np.exp(rng.normal(0, 0.05) + arch * swell - fall * progress + waver)
        gain = swell ** rng.uniform(0.3, 1) * np.exp(-progress * rng.uniform(0, 0.5 if cries else 3))
        sound[at : at + len(hz)] += gain * harmonics(rng, hz, slope, 10)
        at += len(hz) + int(gap * rng.uniform(0.6, 1.4) * RATE)
    return resonate(rng, sound[:length], rng.uniform(500, 1600)) if rng.random() < 0.5 else sound[:length]


def tune(rng: Generator, length: int) -> Samples:
    """Notes that are whistled, blown or bowed."""
    note = int(log_uniform(rng, 0.12, 1.2) * RATE)
    lengths = note * rng.choice([1, 1, 2, 3], length // note + 1)
    steps = np.cumsum(rng.choice([-5, -3, -2, -1, 1, 2, 3, 4], len(lengths))) % 14 + rng.normal(0, 0.08, len(lengths))
    pitch = lag(np.repeat(rng.integers(-10, 14) + steps, lengths)[:length], log_uniform(rng, 0.003, 0.04))
    vibrato = rng.choice([0, rng.uniform(0.05, 0.5)]) * np.sin(np.arange(length) * rng.uniform(28, 44) / RATE)
    hz = 440 * 2 ** ((pitch + vibrato + log_uniform(rng, 0.02, 0.12) * wander(rng, length, 8)) / 12)
    on = np.concatenate([rng.uniform(0.4, 1) * (np.arange(size) < size * rng.uniform(0.8, 1)) for size in lengths])
    gain = lag(on[:length], log_uniform(rng, 0.015, 0.1)) * np.exp(0.2 * wander(rng, length, 5))
    return np.asarray(gain * harmonics(rng, hz, rng.uniform(0.5, 3.5), 12))


def chimes(rng: Generator, length: int) -> Samples:
    """Struck or plucked notes, which die away."""
    kinds: list[list[float]] = [[1], [1, 2, 3, 4], [1, 2.76, 5.4], [1, 4, 10], [1, *rng.uniform(1.2, 5, 4)]]
    ratios = kinds[rng.integers(5)]
    lowest, ring, beat = rng.integers(-7, 26), log_uniform(rng, 0.08, 1.2), log_uniform(rng, 0.12, 1.5)
    scale = lowest + np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) + rng.normal(0, 0.05, 10)
    time, sound, at = np.arange(2 * length, dtype=np.float32) / RATE, np.zeros(3 * length), 0
    while at < length:
        hz, part = 440 * 2 ** (rng.choice(scale) / 12), time[: int(6 * ring * RATE)]
        for ratio in (ratio for ratio in ratios if ratio * hz < 7900):
            fade = np.exp(part * float(-np.sqrt(ratio) / ring)) * float(np.exp(rng.normal(0, 0.5)) / ratio)
            sound[at : at + len(part)] += fade * np.sin(part * float(2 * np.pi * hz * ratio))
        at += int(beat * rng.choice([0.01, 1, 1, 1, 2]) * rng.uniform(0.95, 1.05) * RATE)
    return sound[:length]


def whine(rng: Generator, length: int) -> Samples:
    """A machine's tone, which goes on and on."""
    hz = log_uniform(rng, 100, 6000) * (1 + log_uniform(rng, 1e-4, 1e-2) * wander(rng, length, 2))
    return np.asarray(harmonics(rng, hz, rng.uniform(0, 3), 12) * np.exp(rng.uniform(0, 0.5) * wander(rng, length, 12)))


def room(rng: Generator, samples: Samples) -> Samples:
    """With a reverberation time of 0.1 to 1.5 s, from close by to far away."""
    size = int(log_uniform(rng, 0.1, 1.5) * RATE)
    response = rng.standard_normal(size) * np.exp(-6.9 * np.arange(size) / size)
    response *= log_uniform(rng, 0.05, 2.5) / np.linalg.norm(response)
    response[0] = 1
    return np.asarray(fftconvolve(samples.astype(np.float32), response.astype(np.float32)))


def noise(rng: Generator, length: int) -> Samples:
    """From white to brown."""
    return np.asarray(lfilter([1], [1, -rng.choice([0, 0.7, 0.95, 0.99])], rng.standard_normal(length)))
