"""How well the table of dyes predicts measured ones, and how good and quick the plans are.

    python benchmarks/colours.py [FOLDER] [REFERENCE ...]

FOLDER holds Aurora_spectral_reference_library.csv and cd4_stain_index.csv, whose sources are in
docs/methods/colours.md. Without it, only the plans' modelled figures and times are printed.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import panelsmith as ps
from panelsmith.assays.facs.colours.assign import SIMILAR
from panelsmith.assays.facs.colours.cytometers import detectors_of
from panelsmith.assays.facs.colours.dyes import Optics, dye_named, dye_table
from panelsmith.install import sample_path

MARKERS = """CD3 CD4 CD8 CD19 CD14 CD16 CD56 CD25 CD127 CD45RA CCR7 CD27 HLA-DR CD38 CD11c CD123
PD-1 CD28 IgD CD45 CD20 CD24 CD57 CD95 CD161 CXCR5 CXCR3 CCR6 CD1c CD141"""


def by_dye(file: Path) -> pd.DataFrame:
    """The rows of a measured table that ours has too, under our names."""
    table = pd.read_csv(file, index_col=0).rename(index=dye_named)
    return table[(table.index != "") & ~table.index.duplicated()]


def measured_signatures(folder: Path) -> pd.DataFrame:
    table = by_dye(folder / "Aurora_spectral_reference_library.csv")
    table = table.rename(columns=lambda name: name.removesuffix("-A")).fillna(0)
    return table.div(np.linalg.norm(table, axis=1), axis=0)


def judge_table(measured: pd.DataFrame, indices: pd.DataFrame) -> None:
    optics = Optics(*detectors_of("aurora"))
    ours = pd.DataFrame(optics.signatures, dye_table().index, optics.detectors.index)
    ours = ours.loc[measured.index, measured.columns]
    cosine = (ours * measured).sum(axis=1).sort_values()
    print(f"Signatures of {len(ours)} of {len(dye_table())} dyes: median cosine", end=" ")
    print(f"{cosine.median():.3f}, {(cosine > 0.9).mean():.0%} above 0.9")
    print(f"  worst: {cosine.head(5).round(2).to_dict()}")
    peak = optics.detector[dye_table().index.get_indexer(measured.index)]
    apart = np.abs(peak - optics.detectors.index.get_indexer(measured.idxmax(axis=1)))
    print(f"  peak detector right {(apart == 0).mean():.0%}, within one {(apart <= 1).mean():.0%}")
    pairs = np.triu_indices(len(ours), 1)
    model, truth = ((table @ table.T).to_numpy()[pairs] for table in (ours, measured))
    print(f"Similarity of pairs: r = {np.corrcoef(model, truth)[0, 1]:.3f}")
    print(f"  flagged, of those measured above 0.8: {(model[truth > 0.8] >= SIMILAR).mean():.0%}")
    print(f"  flagged, of those measured below 0.5: {(model[truth < 0.5] >= SIMILAR).mean():.1%}")
    rank = dye_table()["brightness"][indices.index].corr(indices["stain_index"], method="spearman")
    print(f"Brightness against the stain indices of {len(indices)} dyes: Spearman {rank:.2f}")


def judge_plans(reference: ps.Reference, measured: pd.DataFrame | None) -> None:
    rng = np.random.default_rng(0)
    for size in (20, 30):
        rows = []
        for _ in range(8):
            markers = list(rng.permutation(MARKERS.split())[:size])
            start = time.process_time()
            plan = ps.plan_colours(reference, markers, cytometer="aurora")
            row = {"CPU seconds": time.process_time() - start, "modelled": plan.complexity}
            if measured is not None:
                dyes = plan.table["fluorophore"]
                seen = measured.loc[dyes[dyes.isin(measured.index)]].to_numpy()
                row["dyes measured"], row["complexity"] = len(seen), np.linalg.cond(seen)
                row["closest pair"] = np.triu(seen @ seen.T, 1).max()
            rows.append(row)
        print(f"\n{reference.source.name}: 8 panels of {size} markers and viability, on an Aurora")
        print(pd.DataFrame(rows).agg(["min", "median", "max"]).round(2))


if __name__ == "__main__":
    signatures = measured_signatures(Path(sys.argv[1])) if sys.argv[1:] else None
    if signatures is not None:
        judge_table(signatures, by_dye(Path(sys.argv[1]) / "cd4_stain_index.csv"))
    for path in sys.argv[2:] or [str(sample_path("pbmc3k"))]:
        judge_plans(ps.load_reference(path, prefer="antibody"), signatures)
