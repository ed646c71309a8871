"""Four-marker sort plans against a decision tree, and plans from RNA tried on protein.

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
from sklearn.tree import DecisionTreeClassifier

import panelsmith as ps

LABELS = {"flow_flowsom_mouse": "cell_type", "adt_mimitou_pbmc": "cluster"}
# Model-labelled.
TEXTBOOK = {
    "T.CD4.Naive": "CD3+ CD4+ CD45RA+ CD27+",
    "T.CD4.Memory": "CD3+ CD4+ CD45RO+",
    "T.CD8.Naive": "CD3+ CD8+ CD45RA+ CD27+",
    "T.CD8.Effector": "CD3+ CD8+ CD95+",
    "B.Naive": "CD19+ IgD+ CD27-",
    "B.Activated": "CD19+ CD27+",
    "NK": "CD3- CD56+",
    "Mono.CD14": "CD14+ CD3-",
}


def f1(wanted: np.ndarray, kept: np.ndarray) -> float:
    return float(2 * (wanted & kept).sum() / (wanted.sum() + kept.sum()))


def tree_gate(seen: pd.DataFrame, wanted: np.ndarray, unseen: pd.DataFrame) -> np.ndarray:
    """A leaf of depth four is four gates in a row. Collect the one that did best in training."""
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(seen, wanted)
    leaves = tree.apply(seen)
    return tree.apply(unseen) == max(np.unique(leaves), key=lambda leaf: f1(wanted, leaves == leaf))


def scores(data: ad.AnnData, label: str) -> Iterator[dict[str, object]]:
    train = np.random.RandomState(0).rand(len(data)) < 0.7
    seen, unseen = (data[part, data.var_names != "Time"].copy() for part in (train, ~train))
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


def on_protein(protein: pd.DataFrame, gates: list[str], wanted: np.ndarray) -> float:
    """F1 of gates such as 'CD3+', with each threshold moved in turn to its best quantile."""
    values = np.array([protein[gate[:-1]] * (1 if gate[-1] == "+" else -1) for gate in gates])
    places = np.quantile(values, np.linspace(0.02, 0.98, 49), axis=1).T
    cuts = places[:, 0].copy()
    for k in list(range(len(gates))) * 4:
        others = np.delete(values >= cuts[:, None], k, axis=0).all(axis=0)
        cuts[k] = max(places[k], key=lambda cut: f1(wanted, others & (values[k] >= cut)))
    return f1(wanted, np.asarray((values >= cuts[:, None]).all(axis=0)))


def from_rna(file: Path) -> pd.DataFrame:
    """The plan sees the RNA and the antibodies' names, and is tried on the same cells' protein."""
    data, rows = ad.read_h5ad(file), {}
    protein = data.obsm.pop("protein").rename(columns={"HLA.DR": "HLA-DR", "CD8a": "CD8"})
    antibodies = [name for name in protein if "." not in name]
    reference = ps.load_reference(data, "cell_type")
    for target, textbook in TEXTBOOK.items():
        plan = ps.plan_sort(reference, None, target, 4, antibodies=antibodies)
        gates = [gate.name.split()[0] + gate.sign for gate in plan.gates[target]]
        wanted = np.asarray(data.obs["cell_type"] == target)
        rows[target] = {
            "panelsmith": on_protein(protein, gates, wanted),
            "textbook": on_protein(protein, textbook.split(), wanted),
            "modelled": plan.outcomes[target].f1,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the four .h5ad files")
    folder = parser.parse_args().folder
    for name, label in LABELS.items():
        table = pd.DataFrame(scores(ad.read_h5ad(folder / f"{name}.h5ad"), label))
        table = table.set_index("target").rename_axis(name)
        table.loc["mean"] = table.mean()
        print(table.round(3), end="\n\n", flush=True)
    print(studies(folder / "adt_13studies_9antibodies.h5ad").round(3).to_string())
    table = from_rna(folder / "cite_teaseq_pbmc.h5ad")
    print(table.round(3), table.mean().round(3), sep="\n")


if __name__ == "__main__":
    main()
