"""Draws the JSON of runs: python -m compare.chart RESULTS.json... OUT.svg (or .png)."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

TITLES = {
    "first": "First load of a process",
    "repeated": "Repeated loads",
    "cold": "First load, from the disk",
}
OURS, OTHERS, LIMIT = "#0b6e4f", "#9aa5b1", "#c2410c"


def draw(axes: Any, title: str, labels: list[str], results: list[dict[str, Any]]) -> None:
    timed = {result["label"]: result for result in results if result["median"]}
    longest = max(result["median"] for result in timed.values()) * 1e3
    for row, label in enumerate(labels):
        if label not in timed:
            continue
        median = timed[label]["median"] * 1e3
        axes.barh(row, median, 0.7, color=OURS if label == "loadcombine" else OTHERS)
        axes.text(median + longest / 50, row, f"{median:.0f}", va="center")
    if limit := timed.get("the machine's limit"):
        axes.axvline(limit["median"] * 1e3, color=LIMIT, linestyle=":", linewidth=1)
    axes.set(title=title, xticks=[], xlim=(0, longest * 1.18))
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)


def main() -> None:
    runs = [json.loads(Path(name).read_text()) for name in sys.argv[1:-1]]
    found = {name: results for run in runs for name, results in run["cases"].items()}
    cases = {title: found[name] for name, title in TITLES.items() if name in found}
    if not cases:
        raise SystemExit(f"a chart needs one of the cases {', '.join(TITLES)}")
    first = next(iter(cases.values()))
    loaders = [r for r in first if r["is_peer"] or r["label"] in ("loadcombine", "Paddle")]
    labels = [r["label"] for r in sorted(loaders, key=lambda r: r["median"] or 1e9)]

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 9})
    figure = Figure(figsize=(9.5, 3.2), layout="constrained")
    panels = figure.subplots(1, len(cases), sharey=True, squeeze=False)[0]
    for axes, (title, results) in zip(panels, cases.items(), strict=True):
        draw(axes, title, labels, results)
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].invert_yaxis()
    figure.supxlabel(
        f"Median milliseconds to load {first[0]['bytes'] / 1e6:.0f} MB on {runs[0]['cpus']} cores."
        " The dotted line is the machine's limit.",
        fontsize=9,
    )
    figure.savefig(sys.argv[-1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
