"""Repeat the two stability experiments of the SepSolve paper, and print a Markdown table.

    python benchmarks/paper_stability.py FILE.h5ad [FILE.h5ad:LABEL_COLUMN ...]

As in the paper: five panels of 50 genes, types under 50 cells dropped, and no filter for variable
genes. Each figure is the mean Jaccard index, averaged over three seeds, with its range.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import get_args

import numpy as np

import panelsmith as ps
from panelsmith.evaluation.settings import Scheme

MIN_CELLS_OF_TYPE = 50
SEEDS = (0, 1, 2)


def as_in_the_paper(path: str, label: str) -> ps.Reference:
    reference = ps.load_reference(path, label)
    sizes = zip(reference.types, reference.summary.sizes, strict=True)
    return ps.load_reference(
        reference, drop=[name for name, size in sizes if size < MIN_CELLS_OF_TYPE]
    )


def jaccard(reference: ps.Reference, scheme: Scheme) -> str:
    indices = [
        ps.assess_stability(
            reference, m=50, method="sepsolve", scheme=scheme, all_genes=True, seed=seed
        ).jaccard
        for seed in SEEDS
    ]
    return f"{np.mean(indices):.2f} ({min(indices):.2f} to {max(indices):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description="The paper's stability experiments.")
    parser.add_argument("files", nargs="+", metavar="FILE[:COLUMN]")
    print("| Data | Cells | Types | Half-samples | Perturbed counts |")
    print("|---|---|---|---|---|")
    for entry in parser.parse_args().files:
        stem, _, label = entry.rpartition(".h5ad")
        reference = as_in_the_paper(f"{stem}.h5ad", label.removeprefix(":") or "cell_type")
        size = f"{reference.summary.sizes.sum():,} | {len(reference.types)}"
        figures = " | ".join(jaccard(reference, scheme) for scheme in get_args(Scheme))
        print(f"| {Path(stem).name} | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
