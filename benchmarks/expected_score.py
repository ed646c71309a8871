"""Set the expected score beside what panels really reach in another study or an imaging run.

    python benchmarks/expected_score.py FOLDER

FOLDER/TISSUE/PAIR/ holds reference.h5ad and experiment.h5ad: counts, with the same types in
obs["cell_type"]. The experiment has only genes of the reference, and uns["imaging"] if imaged.

The constants of the estimate are fitted once more with each tissue left out, and that tissue is
then predicted. This gives the error to expect on a new tissue. The last table says what the types
reached, by the verdict that they were given.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import panelsmith as ps
from panelsmith.evaluation.expectation import IMAGING_DEPTH, simulate_imaging
from panelsmith.evaluation.verdict import EXPECTED_F1, give_verdict
from panelsmith.progress import silent

SIZES = (10, 25, 50)
FACTORS = np.arange(0.7, 1, 0.01)
DEPTHS = IMAGING_DEPTH * np.geomspace(0.25, 4, 9)
CELLS_PER_TYPE = 300


def reached(reference: ad.AnnData, experiment: ad.AnnData, genes: list[str]) -> pd.Series:
    """Each type's mean F1 by a classifier learnt in the experiment and by one carried over."""

    def read(data: ad.AnnData) -> tuple[np.ndarray, np.ndarray]:
        order = data.obs.sample(frac=1, random_state=0).groupby("cell_type", observed=True)
        data = data[data.obs_names.isin(order.head(CELLS_PER_TYPE).index), genes]
        return np.log1p(data.to_df().to_numpy(float)), data.obs["cell_type"].to_numpy(str)

    def standard(values: np.ndarray) -> np.ndarray:
        return (values - values.mean(axis=0)) / (values.std(axis=0) + 0.1)

    (known, labels), (new, truth) = read(reference), read(experiment)
    model = LogisticRegression(max_iter=500, class_weight="balanced")
    learnt = cross_val_predict(
        model, new, truth, cv=StratifiedKFold(3, shuffle=True, random_state=0)
    )
    carried = model.fit(standard(known), labels).predict(standard(new))
    f1 = [f1_score(truth, called, average=None) for called in (learnt, carried)]
    return pd.Series(np.mean(f1, axis=0), np.unique(truth))


def measure(folder: Path) -> list[dict]:
    """A row for each size of panel."""
    data, experiment = (
        ad.read_h5ad(folder / f"{name}.h5ad") for name in ("reference", "experiment")
    )
    reference, rows = ps.load_reference(data, "cell_type", values="counts"), []
    imaging, offered = bool(experiment.uns.get("imaging")), list(experiment.var_names)
    for m in (m for m in SIZES if m < len(offered)):
        verdict = ps.assess_separation(reference, m=m, choose_from=offered)
        told = verdict.expectation.imaging if imaging else verdict.expectation.study
        assert told, "RNA counts always have an expected score"
        planned = replace(verdict.expectation, for_fish=imaging)
        findings = give_verdict(verdict.evaluation, planned, silent).findings
        f1 = reached(data, experiment, list(verdict.genes))
        folds, columns = verdict.evaluation.folds, verdict.evaluation.candidate.columns
        runs = [simulate_imaging(folds, columns, depth, 0).f1 for depth in DEPTHS if imaging]
        rows.append(
            {
                "tissue": folder.parent.name,
                "pair": folder.name,
                "imaging": imaging,
                "best_case": verdict.evaluation.as_measured.macro_f1,
                "low": told.low,
                "expected": told.score,
                "high": told.high,
                "reached": f1.mean(),
                "types": findings.assign(reached=f1),
                "f1": verdict.evaluation.as_measured.f1,
                "simulated": runs,
            }
        )
    return rows


def estimate(row: pd.Series, factor: float, depth: int) -> float:
    f1 = row["f1"] * factor
    f1 = np.minimum(f1, row["simulated"][depth]) if row["imaging"] else f1
    return float(np.nanmean(f1))


def fit(rows: pd.DataFrame) -> tuple[float, int]:
    """The factor that suits the sequenced pairs best, then the depth that suits the imaged ones."""

    def error(some: pd.DataFrame, *constants: float) -> float:
        misses = (some.apply(estimate, axis=1, args=constants) - some["reached"]).abs()
        return misses.groupby(some["pair"]).mean().mean()

    factor = min(FACTORS, key=lambda factor: error(rows[~rows["imaging"]], factor, 0))
    return factor, min(range(len(DEPTHS)), key=lambda at: error(rows[rows["imaging"]], factor, at))


def main() -> None:
    parser = argparse.ArgumentParser(description="Check the expected score against experiments.")
    parser.add_argument("folder", type=Path)
    pairs = sorted(parser.parse_args().folder.glob("*/*/"))
    rows = pd.DataFrame([row for pair in pairs for row in measure(pair)])
    for tissue in ("nothing", *rows["tissue"].unique()):
        own = rows["tissue"] == tissue
        factor, depth = fit(rows[~own])
        print(f"Leaving out {tissue}: factor {factor:.2f}, depth {DEPTHS[depth]:.2f}")
        if own.any():
            rows.loc[own, "left_out"] = rows[own].apply(estimate, axis=1, args=(factor, depth))
    for name in ("best_case", "expected", "left_out"):
        rows[f"{name}_off"] = (rows[name] - rows["reached"]).abs()
    rows["in_range"] = rows["reached"].between(rows["low"], rows["high"])
    table = rows.groupby(["imaging", "pair"]).mean(numeric_only=True)
    means = pd.concat([table.groupby("imaging").mean(), table.mean().to_frame("all").T])
    print(table.round(3).to_string(), means.round(3).to_string(), sep="\n\n")
    types = pd.concat(row.types.assign(imaging=row.imaging) for row in rows.itertuples())
    types["held"] = types["reached"] >= EXPECTED_F1
    by_verdict = types.groupby(["imaging", "outcome"])[["reached", "held"]]
    print(by_verdict.mean().round(2).assign(types=by_verdict.size()).to_string())


if __name__ == "__main__":
    main()
