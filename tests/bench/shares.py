"""Draws the share of time asked against the share delivered.

Usage: tranche bench --only share --json | shares.py PLOT.svg
"""

import json
import sys
from collections import defaultdict
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure


def delivered_by_limit(report: dict[str, Any]) -> dict[float, list[float]]:
    shares = defaultdict(list)
    for measure in report["measures"]:
        if measure["name"].startswith("share") and measure["value"] is not None:
            shares[round((measure["lowest"] + measure["highest"]) / 2)].append(measure["value"])
    return shares


def draw(report: dict[str, Any], path: str) -> None:
    shares = delivered_by_limit(report)
    if not shares:
        sys.exit("the report has no share measures")
    figure = Figure(figsize=(3.8, 3.4), layout="constrained")
    axes = figure.subplots()
    end = max(shares) + 12
    axes.plot([0, end], [0, end], color="#afb8c1", linewidth=1, zorder=0)
    for asked, got in shares.items():
        axes.scatter([asked] * len(got), got, s=18, color="#1a7f37", alpha=0.5, linewidths=0)
        label = f"{min(got):.1f} to {max(got):.1f}\n{len(got)} loads"
        axes.annotate(label, (asked, asked), (5, -20), textcoords="offset points", fontsize=8)
    card = "The simulated driver" if report["simulated"] else report["card"]
    axes.set_title(card, fontsize=10)
    axes.set(xlabel="Asked, % of the card's time", ylabel="Delivered, %")
    axes.set(xlim=(0, end + 8), ylim=(0, end))
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    draw(json.load(sys.stdin), sys.argv[1])
