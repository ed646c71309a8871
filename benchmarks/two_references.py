"""Do two references give a better panel for a third study than either alone?

    python benchmarks/two_references.py A.h5ad B.h5ad C.h5ad [--name "CD19+=B" ...]

Each study in turn is the experiment, and the other two are the references. All use the types that
the three share, and only genes that the experiment measured. `--name PREFIX=TYPE` gives one name
to the labels that start with PREFIX.
A file can be followed by a filter on its cells: "A.h5ad:donor != 'human1'".

The score is the macro F1 of a logistic regression on the panel's counts alone, cross-validated in
the experiment, averaged over the panel sizes and over three splits.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import anndata as ad
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import panelsmith as ps

SIZES = (5, 10, 25, 50)
MIN_CELLS_OF_TYPE = 10


def read(spec: str, label: str, names: list[list[str]]) -> ad.AnnData:
    path, _, condition = spec.partition(".h5ad:")
    data = ad.read_h5ad(f"{path}.h5ad" if condition else path)
    data = (data[data.obs.eval(condition)] if condition else data).copy()
    labels = data.obs[label].astype(str)
    for prefix, name in names:
        labels = labels.mask(data.obs[label].astype(str).str.startswith(prefix), name)
    data.obs[label] = labels
    data.uns["name"] = Path(path).stem
    return data


def score(experiment: ad.AnnData, label: str, genes: list[str]) -> float:
    counts = sparse.csr_matrix(experiment[:, genes].X).toarray()
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    splits = RepeatedStratifiedKFold(n_splits=4, n_repeats=3, random_state=0)
    labels = experiment.obs[label]
    return cross_val_score(model, np.log1p(counts), labels, cv=splits, scoring="f1_macro").mean()


def main() -> None:
    parser = argparse.ArgumentParser(description="Score one and two references on a third study.")
    parser.add_argument("files", nargs=3)
    parser.add_argument("--label", default="cell_type")
    parser.add_argument("--name", action="append", default=[], metavar="PREFIX=TYPE")
    parser.add_argument("--shared-genes", action="store_true", help="only genes of all three")
    args = parser.parse_args()
    names = [entry.rsplit("=", 1) for entry in args.name]
    studies = [read(spec, args.label, names) for spec in args.files]
    sizes = [study.obs[args.label].value_counts() for study in studies]
    types = set.intersection(*(set(size.index[size >= MIN_CELLS_OF_TYPE]) for size in sizes))
    studies = [study[study.obs[args.label].isin(types)].copy() for study in studies]
    print(f"Types: {', '.join(sorted(types))}\n")
    print("| Experiment | First alone | Second alone | Both |\n|---|---|---|---|")
    for experiment in studies:
        first, second = (study for study in studies if study is not experiment)
        scores, allowed = [], set(experiment.var_names)
        if args.shared_genes:
            allowed = allowed.intersection(first.var_names, second.var_names)
        for files in ([first], [second], [first, second]):
            reference = ps.load_reference(files, args.label)
            measured = [gene for gene in reference.genes.names if gene in allowed]
            panels = [ps.select_panel(reference, m=m, choose_from=measured).genes for m in SIZES]
            scores.append(np.mean([score(experiment, args.label, genes) for genes in panels]))
        print(f"| {experiment.uns['name']} | {' | '.join(f'{one:.3f}' for one in scores)} |")


if __name__ == "__main__":
    main()
