"""Latency against size, drawn from the graph benchmark's figures."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

_COLOURS = {"reference": "#9a5b13", "Merkwerk": "#0d6b5e"}
_STYLES = {"search_nodes": "-o", "add_observations": "--s"}


def draw(columns: dict[str, dict[str, float]], sizes: Sequence[int], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for server, colour in _COLOURS.items():
        for tool, style in _STYLES.items():
            times = [columns[f"{server}, {size:,}"][f"`{tool}`, ms"] for size in sizes]
            axes.loglog(sizes, times, style, color=colour, label=f"{server}: {tool}")
    axes.set(xlabel="Entities", ylabel="Median time of a call, ms")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)
