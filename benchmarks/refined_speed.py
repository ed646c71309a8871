"""Time and memory of the refined method and of its reasons, once a reference is loaded.

    python benchmarks/refined_speed.py [ATLAS.h5ad]

The atlas needs counts and a `cell_type` column; the targets speak of 100 types and 20,000 genes.
Memory is the peak of the whole process so far, loading included, as Linux reports it.
"""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import pandas as pd

import panelsmith as ps
from panelsmith.install import sample_path
from panelsmith.selection.alternatives import find_replacements
from panelsmith.selection.explain import explain_panel


def measure(step: Callable[[], object]) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    step()
    return {
        "seconds": time.perf_counter() - wall,
        "CPU seconds": time.process_time() - cpu,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }


def steps(path: Path, m: int) -> dict[str, dict[str, float]]:
    reference = ps.load_reference(path, "cell_type")
    choose = cache(partial(ps.select_panel, reference))
    rows = {f"select {m}": measure(partial(choose, m=m))}
    panel = choose(m=m)
    rows[f"explain {m}"] = measure(partial(explain_panel, reference, panel))
    load = reference.summary.per_10k[:, reference.genes.positions(panel.genes)].sum(axis=1).max()
    crowded = ps.Fish(max_load=load / 2, min_counts=None, max_counts=None)
    rows[f"select {m} at half the load"] = measure(
        partial(ps.select_panel, reference, m=m, assay=crowded)
    )
    rows["replacements for 100"] = measure(partial(find_replacements, reference, choose(m=100)))
    rows[f"select {m + 1}, as a slider does"] = measure(partial(choose, m=m + 1))
    rows["select 100, half for states"] = measure(partial(choose, m=100, states=0.5))
    rows["select 500, half for states"] = measure(partial(choose, m=500, states=0.5))
    rows["select 1000"] = measure(partial(choose, m=1000))
    return rows


def main() -> None:
    cases = [(sample_path(name), 50) for name in ("pbmc3k", "baron_pancreas_h1")]
    cases += [(Path(file), 300) for file in sys.argv[1:]]
    rows = {(path.stem, step): row for path, m in cases for step, row in steps(path, m).items()}
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
