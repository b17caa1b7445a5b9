"""Where to draw an entity's neighbours. Each has a row of its own, so no two labels can meet."""

import unicodedata
from dataclasses import dataclass, field

from merkwerk.stores.graph.listing import Neighbour

_MOST_ON_A_PHONE = 12
_ROW, _LANE, _MARGIN, _BOX_HEIGHT = 42, 18, 14, 32
_CHARACTER_WIDTH = 7.4


@dataclass
class Box:
    name: str
    label: str
    x: int
    y: int
    width: int
    exists: bool = True
    height: int = _BOX_HEIGHT


@dataclass
class Arrow:
    path: str
    outgoing: bool
    text: str
    label: str
    x: int
    y: int
    pointer: str | None = None
    """A second tip beside the label, for an arrow whose own tip is shared with others."""


@dataclass
class Picture:
    width: int
    height: int
    centre: Box
    spokes: list[tuple[Box, list[Arrow]]] = field(default_factory=list)


def wide(name: str, neighbours: list[Neighbour]) -> Picture:
    """Two columns. Arrows point from left to right as far as even columns allow."""
    ordered = sorted(neighbours, key=lambda n: (bool(n.outgoing), n.outgoing, n.incoming))
    inward = sum(not n.outgoing for n in ordered)
    split = inward if len(ordered) <= 6 else len(ordered) // 2
    columns = {-1: ordered[:split], 1: ordered[split:]}
    height = max(160, *(sum(map(_height, column)) + 2 * _MARGIN for column in columns.values()))
    middle, level = 490, height // 2
    picture = Picture(2 * middle, height, _box(name, middle - 85, level, 170))
    for side, column in columns.items():
        top = level - sum(map(_height, column)) // 2
        start, bend, straight, end = (middle + side * x for x in (88, 135, 175, 303))
        for neighbour in column:
            y, top = top + _height(neighbour) // 2, top + _height(neighbour)
            box = _box(neighbour.name, middle + side * 391 - 85, y, 170, neighbour.exists)
            arrows = []
            for lane, outgoing, text in _lanes(neighbour, y):
                own = level + (lane - level) * 26 // height
                path = f"M{start} {own}C{bend} {own} {bend} {lane} {straight} {lane}H{end}"
                label = _fitted(text, 136)
                arrows.append(Arrow(path, outgoing, text, label, middle + side * 232, lane - 5))
            picture.spokes.append((box, arrows))
    return picture


def narrow(name: str, neighbours: list[Neighbour]) -> Picture:
    """One column below the entity, for a phone."""
    picture, top = Picture(350, 0, _box(name, 6, 28, 220)), 56
    for neighbour in neighbours[:_MOST_ON_A_PHONE]:
        y, top = top + _height(neighbour) // 2, top + _height(neighbour)
        arrows = []
        for lane, outgoing, text in _lanes(neighbour, y):
            trunk = 32 if outgoing else 18  # one each way, so that a shared line has one direction
            path = f"M{trunk} 47V{lane - 10}q0 10 10 10H171"
            pointer = None if outgoing else f"M44 {lane}h-8"
            arrows.append(Arrow(path, outgoing, text, _fitted(text, 130), 102, lane - 5, pointer))
        picture.spokes.append((_box(neighbour.name, 174, y, 170, neighbour.exists), arrows))
    picture.height = top + _MARGIN
    return picture


def _height(neighbour: Neighbour) -> int:
    return _ROW + _LANE * bool(neighbour.outgoing and neighbour.incoming)


def _lanes(neighbour: Neighbour, y: int) -> list[tuple[int, bool, str]]:
    apart = (_height(neighbour) - _ROW) // 2 + bool(neighbour.outgoing and neighbour.incoming)
    ways = (y - apart, True, neighbour.outgoing), (y + apart, False, neighbour.incoming)
    return [(lane, outgoing, ", ".join(kinds)) for lane, outgoing, kinds in ways if kinds]


def _box(name: str, x: int, middle: int, width: int, exists: bool = True) -> Box:
    return Box(name, _fitted(name, width - 22), x, middle - _BOX_HEIGHT // 2, width, exists)


def _fitted(text: str, width: int) -> str:
    """SVG neither wraps nor cuts text, and the font is the browser's, so this is an estimate."""
    text, used = " ".join(text.split()), 0.0
    for count, character in enumerate(text):
        double = unicodedata.east_asian_width(character) in "WF"
        used += _CHARACTER_WIDTH * (2 if double else 1.25 if character.isupper() else 1)
        if used > width:
            return text[: count - 1].rstrip() + "…"
    return text
