"""Print the main figures of some `simmer bench --json` files as one Markdown table."""

import json
import pathlib
import sys
from collections.abc import Iterator
from typing import Any

ROWS = {  # workload: the labels of its figures
    "history": {"cold_prefill": "Cold prefill of 22 messages", "first_token_edit": "First token after an edit of them"},
    "team=1": {"first_token_median": "A warm turn: first token", "decode": "A warm turn: decode"},
    "team=4": {"turns_per_minute": "4 agents: turns a minute", "first_token_p95": "4 agents: wait, 95th percentile"},
    "team=16": {"turns_per_minute": "16 agents: turns a minute", "first_token_p95": "16 agents: wait, 95th percentile"},
    "streams=16": {"output": "16 unrelated streams, with their prefill", "decode": "16 unrelated streams: decode"},
    "restart": {"first_token_median": "First token after a restart"},
    "edits": {"first_token_edit": "First token after an edit", "first_token_trunk": "First token back on the trunk"},
}
UNITS = {"seconds": "{:.3f} s", "tokens_per_second": "{:.1f} tokens/s", "turns_per_minute": "{:.1f}"}
HEADINGS = ["Work", "Model", "Simmer", "The other", "Simmer's speed over it", "Noise", "Repeats", "The other is"]


def figure_rows(figure: Any, targets: Any, repeats: int) -> Iterator[list[str]]:
    """Yield the cells after the model's: a row for each target that Simmer was compared with."""
    medians = [UNITS[figure["unit"]].format(spread["median"]) if spread else "-" for spread in figure["targets"]]
    if "speedups" not in figure:
        yield [medians[0], "-", "-", "-", str(repeats), "-"]
    for speedup in figure.get("speedups", []):
        ratio = "{median:.2f} ({min:.2f} to {max:.2f})".format(**speedup["ratio"])
        noise = f"{speedup['noise'] - 1:.0%}" if "noise" in speedup else "-"
        other = speedup["over"]
        yield [medians[0], medians[other], ratio, noise, str(repeats), f"`{targets[other]['name']}`"]


def rows(path: pathlib.Path) -> Iterator[list[str]]:
    if not path.exists():
        yield [f"{path.stem}: not measured"]
        return
    results = json.loads(path.read_text())
    model = results["targets"][0]["model"]
    for workload in results["workloads"]:
        if problem := workload.get("error") or workload.get("skipped"):
            yield [f"{workload['name']}: {problem.splitlines()[0]}", model]
        labels = ROWS.get(workload["name"], {})
        for figure in workload["figures"]:
            if figure["name"] in labels:
                for cells in figure_rows(figure, results["targets"], workload["repeats"]):
                    yield [labels[figure["name"]], model, *cells]


def main() -> None:
    body = [row for name in sys.argv[1:] for row in rows(pathlib.Path(name))]
    if body:
        for row in [HEADINGS, ["---"] * len(HEADINGS), *body]:
            print("| " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
