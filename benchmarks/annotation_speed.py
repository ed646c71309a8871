"""How long it takes to name a large run, beside a logistic regression, and to redraw an edit.

    python benchmarks/annotation_speed.py [--cells 500000] [--genes 500] [--types 50]
    python benchmarks/annotation_speed.py --cells 100000 --genes 5101 --quick

The cells are simulated, with about 400 counts at most. The run's probes have unequal efficiencies
and a background, and the reference has 20,000 cells. Peak memory includes both files. The redraw is
the whole page script, run by Streamlit's test runner; the browser's share is not in it.
"""

from __future__ import annotations

import argparse
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from streamlit.testing.v1 import AppTest

import panelsmith as ps
from panelsmith.app.workspace import Workspace
from panelsmith.evidence.settings import Edits

REFERENCE_CELLS, RUN_COUNTS, EDITS = 20_000, 400, 5


def simulate(rates: np.ndarray, cells: int, rng: np.random.Generator) -> ad.AnnData:
    codes = rng.integers(len(rates), size=cells)
    chunks = [
        sparse.csr_matrix(rng.poisson(rates[k] * rng.lognormal(0, 0.5, (len(k), 1))), dtype="f4")
        for k in np.array_split(codes, 1 + cells // 2_000)
    ]
    obs = pd.DataFrame({"cell_type": codes.astype(str)}, index=[f"c{n}" for n in range(cells)])
    var = pd.DataFrame(index=[f"g{n}" for n in range(rates.shape[1])])
    return ad.AnnData(sparse.vstack(chunks, "csr"), obs=obs, var=var)


@contextmanager
def timed(what: str, repeats: int = 1) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = (time.perf_counter() - wall) / repeats, (time.process_time() - cpu) / repeats
    print(f"{what}: {wall:.2f} s ({cpu:.2f} s of CPU)")


def logistic_calls(labelled: ad.AnnData, run: ad.AnnData) -> np.ndarray:
    model = LogisticRegression(max_iter=300).fit(labelled.X.log1p(), labelled.obs["cell_type"])
    return model.classes_[model.predict_proba(run.X.log1p()).argmax(axis=1)]


def time_edits(reference: ps.Reference) -> None:
    work = Workspace(reference)
    work.set("inspector.added", tuple(reference.genes.names))
    work.set("design.method", "top-de")
    work.set("inspector.cell", "c0")
    page = AppTest.from_file(str(Path(__file__).parents[1] / "app.py"), default_timeout=600)
    page.session_state["workspace"] = work
    page.run().switch_page("pages/run.py").run()
    while not page.get("plotly_chart"):
        assert not page.exception and not page.error, "the inspector did not open"
        time.sleep(1)
        page.run()
    edits = Edits("c0", (reference.types[0], reference.types[1]))
    with timed("Redraw after an edit", EDITS):
        for q in np.linspace(0.1, 0.9, EDITS):
            edits = edits.with_q(reference.types[0], "g0", float(q))
            work.set("inspector", work.study.inspector.with_edits(edits))
            assert not page.run().exception


def main() -> None:
    parser = argparse.ArgumentParser(description="Speed of annotation and of an edit.")
    for name, default in (("cells", 500_000), ("genes", 500), ("types", 50)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--quick", action="store_true", help="no peer and no redraw")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    marks = rng.random((args.types, args.genes)) < 0.05
    rates = rng.lognormal(-1.5, 1, args.genes) * np.where(marks, 8, 1)
    efficiency = rng.lognormal(-1, 0.7, args.genes)
    depth = min(1, RUN_COUNTS / (rates * efficiency + 0.02).sum(axis=1).mean())
    labelled = simulate(rates, REFERENCE_CELLS, rng)
    cells = simulate(depth * (rates * efficiency + 0.02), args.cells, rng)
    truth = cells.obs["cell_type"]
    with timed(
        f"Probes and calls, {args.cells:,} cells by {args.genes} genes by {args.types} types"
    ):
        model = ps.fit_detection(labelled, "cell_type", list(labelled.var_names))
        run = ps.annotate_file(model, cells)
    print(run.probe_sentence)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Right: {(run.table['best_type'] == truth).mean():.1%}. Peak memory: {peak:.2f} GB")
    for which, cell in (("the first", "c0"), ("another", "c1")):
        with timed(f"Inspect {which} cell"):
            run.inspect(cell)
    if not args.quick:
        with timed("Logistic regression"):
            print(f"Right: {(logistic_calls(labelled, cells) == truth).mean():.1%}")
        time_edits(model.reference)


if __name__ == "__main__":
    main()
