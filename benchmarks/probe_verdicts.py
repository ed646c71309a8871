"""Are damaged probes of a real run found, and the others left alone?

    python benchmarks/probe_verdicts.py REFERENCE RUN [--label cell_type] [--repeats 5]

Both are .h5ad files of counts, and all shared genes are used. Each repeat sets a twentieth of the
probes to zero, and shuffles another twentieth over the cells.
"""

from __future__ import annotations

import argparse

import anndata as ad
import numpy as np
import pandas as pd

import panelsmith as ps

BLAMED = ("failed", "unspecific")


def main() -> None:
    parser = argparse.ArgumentParser(description="Verdicts on zeroed and shuffled probes.")
    parser.add_argument("reference")
    parser.add_argument("run")
    parser.add_argument("--label", default="cell_type")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    reference, rng = ps.load_reference(args.reference, args.label), np.random.default_rng(0)
    counts = ad.read_h5ad(args.run).to_df().astype(float)
    counts = counts[counts.columns.intersection(reference.genes.names)]
    model, some = ps.fit_detection(reference, None, list(counts)), max(1, counts.shape[1] // 20)

    def verdicts(counts: pd.DataFrame) -> pd.Series:
        return ps.annotate_file(model, ad.AnnData(counts.to_numpy(), var=counts[:0].T)).probes[
            "verdict"
        ]

    print(
        f"As it is, {verdicts(counts).isin(BLAMED).sum()} of {counts.shape[1]} probes are blamed."
    )
    zeroed: list[str] = []
    shuffled: list[str] = []
    for _ in range(args.repeats):
        genes, damaged = rng.permutation(counts.columns), counts.copy()
        dead, stray = genes[:some], genes[some : 2 * some]
        damaged[dead], damaged[stray] = 0, rng.permuted(counts[stray].to_numpy(), axis=0)
        found = verdicts(damaged)
        zeroed, shuffled = [*zeroed, *found[dead]], [*shuffled, *found[stray]]
    print(f"Zeroed and called failed: {zeroed.count('failed')} of {len(zeroed)}.")
    print(f"Shuffled and called unspecific: {shuffled.count('unspecific')} of {len(shuffled)}.")


if __name__ == "__main__":
    main()
