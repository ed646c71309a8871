"""Time and memory of choosing genes, once a reference is loaded.

    python benchmarks/selection_speed.py [FILE.h5ad ...]

The samples and simulated references of 100, 500 and 1,000 types are always used. A file needs
counts and a `cell_type` column. Each reference runs in a process of its own, and memory is that
process's peak so far, loading included, as Linux reports it.
"""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import panelsmith as ps
from panelsmith.install import sample_path

SIMULATED_GENES, CELLS_PER_TYPE, BASE_GENES = 10_000, 30, 5_001


def simulated(types: int) -> ad.AnnData:
    """Poisson counts, with markers for each type and for families of ten types."""
    rng = np.random.default_rng(0)
    usual, blocks = np.exp(rng.normal(-3.5, 1.5, SIMULATED_GENES)), []
    for code in range(types):
        if code % 10 == 0:
            family = usual + rng.exponential(2, usual.size) * (rng.random(usual.size) < 0.005)
        rates = family + rng.exponential(1.5, usual.size) * (rng.random(usual.size) < 0.002)
        counts = rng.poisson(rates, (CELLS_PER_TYPE, usual.size))
        blocks.append(sparse.csr_matrix(counts, dtype=np.float32))
    obs = pd.DataFrame({"cell_type": np.repeat([f"t{n}" for n in range(types)], CELLS_PER_TYPE)})
    genes = pd.DataFrame(index=[f"g{n}" for n in range(SIMULATED_GENES)])
    return ad.AnnData(sparse.vstack(blocks, "csr"), obs.rename(index=str), genes)


def steps(source: Path | int) -> pd.DataFrame:
    reference = ps.load_reference(
        simulated(source) if isinstance(source, int) else source, "cell_type"
    )
    choose, rows = partial(ps.select_panel, reference), {}

    def timed(name: str, step: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        wall, cpu = time.perf_counter(), time.process_time()
        result = step(*arguments, **options)
        rows[name] = {
            "seconds": time.perf_counter() - wall,
            "CPU seconds": time.process_time() - cpu,
            "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        }
        return result

    m = 480 if len(reference.types) >= 500 else 300
    panel = timed(f"the first panel, of {m}", choose, m=m)
    timed("its replacements", ps.find_replacements, reference, panel)
    timed("its reasons", ps.explain_panel, reference, panel)
    timed("ten genes more", choose, m=m + 10)
    timed("25 genes", choose, m=25)
    _, default, highest = timed("the range of c", ps.c_range, reference, panel.design)
    timed("a lower c", choose, m=m, c=default / 2)
    timed("a higher c", choose, m=m, c=(default + highest) / 2)
    timed("one gene replaced", ps.replace_genes, reference, panel, panel.genes[:1])
    load = reference.summary.per_10k[:, reference.genes.positions(panel.genes)].sum(axis=1).max()
    timed("under half the load", choose, m=m, assay=ps.Fish(platform="other", max_load=load / 2))
    timed("100 genes, half for states", choose, m=100, states=0.5)
    base = list(np.random.default_rng(0).permutation(reference.genes.names)[:BASE_GENES])
    added = timed("100 genes on a base of 5,001", choose, m=100, base=base)
    timed("that panel reopened", ps.Study(design=added.design, genes=added.genes).panel, reference)
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    samples = map(sample_path, ("pbmc3k", "baron_pancreas_h1"))
    sources: list[Path | int] = [*samples, 100, 500, 1_000, *map(Path, sys.argv[1:])]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for source in sources:
            name = source.stem if isinstance(source, Path) else f"{source} simulated types"
            print(name, pool.submit(steps, source).result().round(2).to_string(), "", sep="\n")
