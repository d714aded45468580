"""Events as lanes, for a notebook."""

from collections.abc import Mapping
from html import escape
from typing import Any

from numpy.typing import NDArray

_RECORDINGS, _EVENTS = 8, 2000
_LEFT, _WIDTH, _LANE = 130, 620, 20


def _lanes(events: Mapping[str, NDArray[Any]], name: str, seconds: float) -> str:
    own = (events["filename"] == name).nonzero()[0]
    shown = own[(-events["confidence"][own]).argsort(kind="stable")[:_EVENTS]]
    labels = sorted(set(events["event_label"][shown]))
    parts, bottom = [], _LANE * len(labels)
    for lane, label in enumerate(labels):
        parts.append(f'<text x="{_LEFT - 8}" y="{_LANE * lane + 13}" text-anchor="end">{escape(label)}</text>')
    for at in shown:
        onset, offset, label, chance = (events[key][at] for key in ("onset", "offset", "event_label", "confidence"))
        lane, width = labels.index(label), max(1, _WIDTH * (offset - onset) / seconds)
        parts.append(
            f'<rect x="{_LEFT + _WIDTH * onset / seconds:.1f}" y="{_LANE * lane}" width="{width:.1f}" height="16" '
            f'fill="hsl({(210 + 137 * lane) % 360},65%,48%)" opacity="{0.3 + 0.7 * chance:.2f}">'
            f"<title>{onset:.2f} to {offset:.2f} s, confidence {chance:.2f}</title></rect>"
        )
    parts.append(f'<path d="M{_LEFT} {bottom}h{_WIDTH}" stroke="gray"/>')
    for share in (0, 0.25, 0.5, 0.75, 1):
        place = f'x="{_LEFT + _WIDTH * share}" y="{bottom + 14}"'
        parts.append(f'<text {place} text-anchor="middle">{share * seconds:.1f} s</text>')
    caption = f"{escape(name)}: {len(own)} events" + (f", the surest {_EVENTS} shown" if len(own) > _EVENTS else "")
    size = f'width="{_LEFT + _WIDTH + 30}" height="{bottom + _LANE}"'
    return f'<p>{caption}</p><svg {size} font-size="12" fill="currentColor">{"".join(parts)}</svg>'


def draw(events: Mapping[str, NDArray[Any]], seconds: Mapping[str, float]) -> str:
    read = [(name, length) for name, length in seconds.items() if length > 0]
    more = f"<p>and {len(read) - _RECORDINGS} more recordings</p>" if len(read) > _RECORDINGS else ""
    return "".join(_lanes(events, name, length) for name, length in read[:_RECORDINGS]) + more
