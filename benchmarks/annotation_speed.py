"""How long it takes to annotate a large file, and to redraw the inspector after an edit.

    python benchmarks/annotation_speed.py [--cells 100000] [--genes 300] [--types 50]

The cells are simulated, and the second file is half as deep as the reference of 20,000 cells. The
redraw is the whole page script, run by Streamlit's test runner; the browser's share is not in it.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from streamlit.testing.v1 import AppTest

import panelsmith as ps
from panelsmith.app.workspace import Workspace
from panelsmith.evidence.settings import Edits

REFERENCE_CELLS, EDITS = 20_000, 5


def simulate(rates: np.ndarray, cells: int, rng: np.random.Generator) -> ad.AnnData:
    codes = rng.integers(len(rates), size=cells)
    counts = rng.poisson(rates[codes] * rng.lognormal(0, 0.5, (cells, 1)))
    obs = pd.DataFrame({"cell_type": codes.astype(str)}, index=[f"c{n}" for n in range(cells)])
    var = pd.DataFrame(index=[f"g{n}" for n in range(rates.shape[1])])
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=obs, var=var)


@contextmanager
def timed(what: str, repeats: int = 1) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = (time.perf_counter() - wall) / repeats, (time.process_time() - cpu) / repeats
    print(f"{what}: {wall:.2f} s ({cpu:.2f} s of CPU)")


def time_edits(reference: ps.Reference) -> None:
    work = Workspace(reference)
    work.set("inspector.added", tuple(reference.genes.names))
    work.set("design.method", "top-de")
    page = AppTest.from_file(str(Path(__file__).parents[1] / "app.py"), default_timeout=600)
    page.session_state["workspace"] = work
    page.run().switch_page("pages/inspector.py").run()
    while work.study.inspector.cell is None:
        assert not page.exception and not page.error, "the inspector did not open"
        time.sleep(1)
        page.run()
    edits = Edits(work.study.inspector.cell, (reference.types[0], reference.types[1]))
    with timed("Redraw after an edit", EDITS):
        for q in np.linspace(0.1, 0.9, EDITS):
            edits = edits.with_q(reference.types[0], "g0", float(q))
            work.set("inspector", work.study.inspector.with_edits(edits))
            assert not page.run().exception


def main() -> None:
    parser = argparse.ArgumentParser(description="Speed of annotation and of an edit.")
    for name, default in (("cells", 100_000), ("genes", 300), ("types", 50)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    marks = rng.random((args.types, args.genes)) < 0.05
    rates = rng.lognormal(-1.5, 1, args.genes) * np.where(marks, 8, 1)
    labelled, query = simulate(rates, REFERENCE_CELLS, rng), simulate(rates / 2, args.cells, rng)
    with timed(
        f"Fit, and annotate {args.cells:,} cells by {args.genes} genes by {args.types} types"
    ):
        model = ps.fit_detection(labelled, "cell_type", list(labelled.var_names))
        calls = model.annotate(query)
    print(f"Correct: {(calls['cell_type'] == query.obs['cell_type']).mean():.1%}")
    with timed("Open another cell"):
        model.inspect("c0")
    time_edits(model.reference)


if __name__ == "__main__":
    main()
