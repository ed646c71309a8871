"""What c does to the refined method on the samples, or how the methods compare on other data.

    python benchmarks/refined_quality.py
    python benchmarks/refined_quality.py FILE.h5ad:LABEL ...

Types under 50 cells are left out. Panels are chosen on 70% of the cells and scored on the rest, in
three splits, by the macro F1 of a logistic regression.
"""

from __future__ import annotations

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from fish_selection import held_out_f1, load, training_parts

import panelsmith as ps
from panelsmith.install import sample_path
from panelsmith.selection.design import Method
from panelsmith.selection.panel import weakest_pairs
from panelsmith.selection.select import select, select_columns

SPLITS = 3
METHODS: tuple[Method, ...] = ("refined", "sepsolve", "top-de")


def mean_f1(whole: ps.Reference, designs: list[ps.Design]) -> np.ndarray:
    cells = whole.sample
    scores = [
        [held_out_f1(cells.values(select_columns(part, d)), cells.codes, train) for d in designs]
        for part, train in training_parts(whole, SPLITS, 0.7)
    ]
    return np.mean(scores, axis=0)


def effect_of_c(whole: ps.Reference) -> pd.DataFrame:
    """Jaccard is between the panels of five half-samples."""
    designs = [ps.Design(m=25, c=c) for c in (0.4, 1.2, 1.4, 1.6, 2)]
    halves = [part for part, _ in training_parts(whole, 5, 0.5)]
    default, rows = {*select_columns(whole, ps.Design(m=25))}, {}
    for design, f1 in zip(designs, mean_f1(whole, designs), strict=True):
        panels = [{*select_columns(half, design)} for half in halves]
        rows[design.c] = {
            "genes changed of 25": len({*select_columns(whole, design)} - default),
            "weakest pair": weakest_pairs(select(whole, design).separation)["c"][0],
            "F1": f1,
            "Jaccard": np.mean([len(a & b) / len(a | b) for a, b in combinations(panels, 2)]),
        }
    return pd.DataFrame(rows).T.rename_axis("c")


def methods_compared(whole: ps.Reference) -> pd.DataFrame:
    sizes = [m for m in (5, 10, 25, 50) if m < len(whole.genes)]
    designs = [ps.Design(m=m, method=method) for method in METHODS for m in sizes]
    return pd.DataFrame(mean_f1(whole, designs).reshape(-1, len(sizes)), list(METHODS), sizes)


def main() -> None:
    for argument in sys.argv[1:]:
        file, _, label = argument.rpartition(":")
        table = methods_compared(load(Path(file), label))
        print(f"{Path(file).stem}, {label}\n{table.round(3).to_string()}\n")
    for name in () if sys.argv[1:] else ("pbmc3k", "baron_pancreas_h1"):
        print(f"{name}\n{effect_of_c(load(sample_path(name))).round(3).to_string()}\n")


if __name__ == "__main__":
    main()
