"""Set the expected score beside what panels really reach in another study or an imaging run.

    python benchmarks/expected_score.py DATA_FOLDER

The pairs of studies are those of transfer.py. The constants of the estimate are fitted once more
with each tissue left out, and that tissue is then predicted. This gives the error to expect on a
new tissue. The last table says what the types reached, by the verdict that they were given.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import transfer
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import panelsmith as ps
from panelsmith.evaluation.imaging import IMAGING_DEPTH, simulate_imaging
from panelsmith.evaluation.verdict import EXPECTED_F1, give_verdict
from panelsmith.progress import silent

SIZES = (10, 25, 50)
FACTORS = np.arange(0.7, 1, 0.01)
DEPTHS = IMAGING_DEPTH * np.geomspace(0.25, 4, 9)
TISSUES = {
    "pbmc3k": "blood",
    "zheng": "blood",
    "baron1": "pancreas",
    "hypothalamus": "hypothalamus",
    "zeisel": "cortex",
    "allen": "cortex",
    "lung1": "lung",
    "embryo3": "embryo",
}
"""By the name of a pair's reference."""


def reached(pair: transfer.Pair, genes: list[str]) -> pd.Series:
    """Each type's mean F1 by a classifier learnt in the experiment and by one carried over."""
    reference, experiment = (transfer.capped(it, 300) for it in (pair.reference, pair.experiment))
    known, new = transfer.logs(reference, genes), transfer.logs(experiment, genes)
    truth, folds = transfer.labels(experiment), StratifiedKFold(3, shuffle=True, random_state=0)
    learnt = cross_val_predict(transfer.classifier(), new, truth, cv=folds)
    model = transfer.classifier().fit(transfer.standardised(known), transfer.labels(reference))
    carried = model.predict(transfer.standardised(new))
    f1 = [f1_score(truth, called, average=None) for called in (learnt, carried)]
    return pd.Series(np.mean(f1, axis=0), np.unique(truth))


def measure(pair: transfer.Pair) -> list[dict]:
    """A row for each size of panel."""
    reference, rows = ps.load_reference(pair.reference, "cell_type", values="counts"), []
    offered = list(pair.experiment.var_names)
    for m in (m for m in SIZES if m < len(offered)):
        result = ps.assess_separation(reference, m=m, choose_from=offered)
        evaluation, planned = result.evaluation, result.expectation
        planned = replace(planned, assay="imaging") if pair.imaging else planned
        expected, f1 = planned.planned, reached(pair, list(result.genes))
        folds, columns = evaluation.folds, evaluation.candidate.columns
        runs = [simulate_imaging(folds, columns, depth, 0).f1 for depth in DEPTHS if pair.imaging]
        rows.append(
            {
                "tissue": TISSUES[pair.name.split()[0]],
                "pair": pair.name,
                "imaging": pair.imaging,
                "best_case": evaluation.as_measured.macro_f1,
                "low": expected.low,
                "expected": expected.score,
                "high": expected.high,
                "reached": f1.mean(),
                "types": give_verdict(evaluation, planned, silent).findings.assign(reached=f1),
                "f1": evaluation.as_measured.f1,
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
    parser.add_argument("folder", type=Path, help="the files of docs/methods/benchmarks.md")
    pairs = transfer.pairs(parser.parse_args().folder)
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
