"""Time every evaluation. On the samples each should take under 15 s, and a sweep under 60 s.

    python benchmarks/evaluation_speed.py [--method refined] [--many-types]

With `--many-types` the cells are simulated: the verdict on 100 genes for 100 types beside one
five-fold logistic regression (on all cells, and on those scored), and both sweeps for 150 types.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import get_args

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

import panelsmith as ps
from panelsmith.evaluation.embedding import embed
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.sweep import sweep_design
from panelsmith.install import SAMPLES, sample_path
from panelsmith.selection.design import Method


def many_types(types: int = 100, cells: int = 200, genes: int = 3_000) -> ad.AnnData:
    rng = np.random.default_rng(0)
    raised = rng.random((types, genes)) < 0.03
    rates = np.exp(rng.normal(-2, 1.2, genes) + raised * rng.normal(1.5, 0.5, (types, genes)))
    blocks = [sparse.csr_matrix(rng.poisson(rate, (cells, genes)), dtype="f4") for rate in rates]
    labels = np.repeat(np.arange(types), cells).astype(str)
    obs = pd.DataFrame({"cell_type": labels}, index=[f"cell{row}" for row in range(len(labels))])
    return ad.AnnData(sparse.vstack(blocks), obs=obs)


def time_evaluations(reference: ps.Reference, m: int, method: Method) -> None:
    panel = ps.select_panel(reference, m=m, method=method)
    some = reference.sample.take(np.random.default_rng(0).permutation(len(reference.sample))[:1500])
    stability = partial(ps.assess_stability, reference, m=m, method=method)
    jobs: dict[str, Callable[[], object]] = {
        "verdict": partial(ps.assess_separation, reference, m=m, method=method),
        "both cell maps": lambda: [
            embed(some, columns) for columns in (None, reference.genes.positions(panel.genes))
        ],
        "half-samples": stability,
        "perturbed counts": partial(stability, scheme="perturb"),
        "stress": partial(ps.stress_panel, reference, None, panel),
        "comparison of two": partial(
            ps.compare_panels, reference, None, {"all": panel, "half": panel.genes[: m // 2]}
        ),
    }
    time_jobs(jobs | sweeps(reference, method))


def sweeps(reference: ps.Reference, method: Method) -> dict[str, Callable[[], object]]:
    sweep = partial(sweep_design, reference, ps.Design(method=method), EvaluationSettings())
    return {"sweep of m": sweep, "map of c and m": partial(sweep, over_c=True)}


def time_many_types(method: Method) -> None:
    print("100 simulated types, m = 100")
    reference = ps.load_reference(many_types())
    verdicts = []
    time_jobs(
        {"verdict": lambda: verdicts.append(ps.assess_separation(reference, m=100, method=method))}
    )
    scored = verdicts[0].evaluation.folds.cells
    for cells in (reference.sample, scored):
        values = cells.values(reference.genes.positions(verdicts[0].genes))
        plain = partial(cross_val_predict, LogisticRegression(), values, cells.codes)
        # It warns on stopping at its default of 100 steps, and is fastest on one thread.
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            time_jobs({f"logistic, {len(cells):,}": plain})
    print("150 simulated types")
    time_jobs(sweeps(ps.load_reference(many_types(150, 130)), method))


def time_jobs(jobs: dict[str, Callable[[], object]]) -> None:
    for name, job in jobs.items():
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"  {name:<20}{wall:6.1f} s ({cpu:.1f} s of CPU)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time every evaluation.")
    parser.add_argument("--method", choices=get_args(Method), default="refined")
    parser.add_argument("--many-types", action="store_true")
    args = parser.parse_args()
    if args.many_types:
        time_many_types(args.method)
        return
    for name in SAMPLES:
        print(f"{name}, m = 25")
        time_evaluations(ps.load_reference(sample_path(name)), 25, args.method)


if __name__ == "__main__":
    main()
