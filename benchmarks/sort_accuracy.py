"""Four-marker sort plans against a decision tree, on cells that neither saw.

python benchmarks/sort_accuracy.py FOLDER
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import panelsmith as ps

LABELS = {"flow_flowsom_mouse": "cell_type", "adt_mimitou_pbmc": "cluster"}


def f1(wanted: np.ndarray, kept: np.ndarray) -> float:
    return float(2 * (wanted & kept).sum() / (wanted.sum() + kept.sum()))


def tree_gate(seen: pd.DataFrame, wanted: np.ndarray, unseen: pd.DataFrame) -> np.ndarray:
    """A leaf of depth four is four gates in a row. Collect the one that did best in training."""
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(seen, wanted)
    leaves = tree.apply(seen)
    return tree.apply(unseen) == max(np.unique(leaves), key=lambda leaf: f1(wanted, leaves == leaf))


def scores(data: ad.AnnData, label: str) -> Iterator[dict[str, object]]:
    rows = train_test_split(np.arange(len(data)), test_size=0.3, random_state=0)
    seen, unseen = (data[part, data.var_names != "Time"].copy() for part in rows)
    reference = ps.load_reference(seen, label)
    for target in reference.types:
        taught, wanted = (np.asarray(d.obs[label].astype(str) == target) for d in (seen, unseen))
        yield {
            "target": target,
            "panelsmith": f1(wanted, ps.plan_sort(reference, label, target, 4).apply(unseen)),
            "tree": f1(wanted, tree_gate(seen.to_df(), taught, unseen.to_df())),
        }


def studies(file: Path) -> pd.DataFrame:
    """The worst of 13 studies, with one threshold for all and with thresholds set in each."""
    data, rows = ad.read_h5ad(file), {}
    wanted, study = data.obs["cell_type"] == "naive CD4", data.obs["study"]
    for name, donor in (("one for all", None), ("in each study", "study")):
        start = time.process_time()
        plan = ps.plan_sort(data, "cell_type", "naive CD4", 4, require=["CD3"], donor=donor)
        seconds, kept = time.process_time() - start, pd.Series(plan.apply(data), data.obs_names)
        hits, kept, own = (
            m.groupby(study, observed=True).sum() for m in (wanted & kept, kept, wanted)
        )
        rows[name] = {
            **plan.summary.loc[0, ["gates", "purity", "recovery"]],
            "worst purity": (hits / kept).min(),
            "worst recovery": (hits / own).min(),
            "CPU s": seconds,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the three .h5ad files")
    folder = parser.parse_args().folder
    for name, label in LABELS.items():
        table = pd.DataFrame(scores(ad.read_h5ad(folder / f"{name}.h5ad"), label))
        table = table.set_index("target").rename_axis(name)
        table.loc["mean"] = table.mean()
        print(table.round(3), end="\n\n")
    print(studies(folder / "adt_13studies_9antibodies.h5ad").round(3).to_string())


if __name__ == "__main__":
    main()
