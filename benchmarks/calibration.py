"""How honest the chances and the firm calls are, on held-out cells.

    python benchmarks/calibration.py FOLDER [--sets NAME ...] [--method refined]

FOLDER holds .h5ad files of counts with `obs["cell_type"]`. Types under 50 cells are left out. For
each file, 50 genes are chosen and the model is fitted on 70% of each type's cells, and the rest are
named as a run. A sure call is a firm one, or in the first row a chance above 0.99. Every figure
weights the types equally; "pooled" weights every type of every file equally.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import f1_score

import panelsmith as ps
from panelsmith.evidence.model import DetectionModel

SETS = (
    *("pbmc3k", "zheng_pbmc_sorted", "kang_donors_small", "cite_teaseq_pbmc"),
    *("baron_pancreas_h1", "zeisel_cortex", "paul15_marrow", "allen_mop_500genes"),
)
LABEL, GENES, FEWEST_CELLS, SURE = "cell_type", 50, 50, 0.99


def split(path: Path, seed: int) -> tuple[ad.AnnData, ad.AnnData]:
    data = ad.read_h5ad(path)
    labels = data.obs[LABEL].astype(str)
    common = labels.map(labels.value_counts()) >= FEWEST_CELLS
    labels = labels[common & ~labels.isin(("(none)", "Mis"))]
    train = labels.groupby(labels).sample(frac=0.7, random_state=seed).index
    return data[train].copy(), data[labels.index.difference(train)].copy()


def thinned(data: ad.AnnData, kept: float | np.ndarray, rng: np.random.Generator) -> ad.AnnData:
    counts = sparse.csr_matrix(data.X, dtype=np.int64)
    counts.data = rng.binomial(counts.data, np.broadcast_to(kept, data.n_vars)[counts.indices])
    return ad.AnnData(counts, obs=data.obs, var=data.var)


def outcome(truth: pd.Series, calls: np.ndarray, sure: np.ndarray | pd.Series) -> pd.DataFrame:
    """Each type's share of sure calls and of sure but wrong ones, and its F1."""
    sure = np.asarray(sure)
    cells = pd.DataFrame({"sure": sure, "wrong": sure & (calls != truth.to_numpy())})
    types = cells.groupby(truth.to_numpy()).mean()
    return types.assign(f1=f1_score(truth, calls, labels=types.index, average=None))


def above_99(model: DetectionModel, cells: ad.AnnData) -> pd.DataFrame:
    calls = model.annotate(cells)
    truth, best = cells.obs[LABEL].astype(str), calls["best_type"].to_numpy()
    return outcome(truth, best, calls["probability"] > SURE)


def annotated(model: DetectionModel, cells: ad.AnnData, learn: bool = True) -> pd.DataFrame:
    calls = model.annotate(cells, fit_efficiency=learn)
    return outcome(cells.obs[LABEL].astype(str), calls["best_type"].to_numpy(), firm(calls))


def firm(calls: pd.DataFrame) -> pd.Series:
    return calls["cell_type"] != "undecided"


def unknown_types(model: DetectionModel, test: ad.AnnData) -> pd.DataFrame:
    """Each type's share of firm calls when the reference lacks that type."""
    shares = {}
    for name in model.types:
        others = ps.fit_detection(
            ps.load_reference(model.reference, drop=[name]), None, model.genes
        )
        shares[name] = firm(others.annotate(test))[test.obs[LABEL] == name].mean()
    return pd.DataFrame({"sure": shares})


def doublets(model: DetectionModel, test: ad.AnnData, rng: np.random.Generator) -> pd.DataFrame:
    """The share of firm calls for sums of two cells of different types, a tenth of the file."""
    labels, counts = test.obs[LABEL].to_numpy(), sparse.csr_matrix(test.X)
    first, second = rng.integers(test.n_obs, size=(2, test.n_obs // 10))
    first, second = (cells[labels[first] != labels[second]] for cells in (first, second))
    mixed = ad.AnnData(sparse.vstack([counts, counts[first] + counts[second]]), var=test.var)
    sure = firm(model.annotate(mixed)).iloc[test.n_obs :]
    return pd.DataFrame({"sure": sure.groupby(labels[first]).mean()})


def cases(path: Path, args: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    train, test = split(path, args.seed)
    reference, rng = ps.load_reference(train, LABEL), np.random.default_rng(args.seed)
    genes = ps.select_panel(reference, LABEL, m=GENES, method=args.method).genes
    model = ps.fit_detection(reference, LABEL, genes)
    panel = test[:, model.columns].copy()
    uneven = thinned(panel, np.exp(rng.uniform(np.log(0.05), 0, GENES)), rng)
    yield "chance above 0.99", above_99(model, panel)
    yield "run", annotated(model, panel)
    yield "run, thinned to 0.2", annotated(model, thinned(panel, 0.2, rng))
    yield "run, genes thinned unevenly", annotated(model, uneven)
    yield "the same without learning", annotated(model, uneven, learn=False)
    yield "doublets", doublets(model, panel, rng)
    if not args.quick:
        yield "type removed", unknown_types(model, panel)


def summary(types: pd.DataFrame, by: list[str]) -> str:
    means = types.astype(float).groupby(level=by, sort=False).mean()
    means["wrong"] /= means["sure"]
    names = {"sure": "sure calls", "wrong": "wrong among them", "f1": "macro F1"}
    return means.rename(columns=names).round(4).to_string(na_rep="")


def main() -> None:
    parser = argparse.ArgumentParser(description="Calibration on held-out cells.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--method", default="refined")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="do not remove each type in turn")
    args = parser.parse_args()
    results = {
        (name, case): types
        for name in args.sets
        for case, types in cases(args.folder / f"{name}.h5ad", args)
    }
    types = pd.concat(results, names=["set", "case", "type"])
    print(summary(types, ["set", "case"]), "\n\nPooled", summary(types, ["case"]), sep="\n")


if __name__ == "__main__":
    main()
