"""How many of a file's labelled types are found again when its labels are set aside.

python benchmarks/clusters.py FILE...
"""

import sys
import time

import pandas as pd

import panelsmith as ps
from panelsmith.reference.clusters import RESOLUTIONS

FOUND_F1 = 0.7


def types_found(clusters: pd.Categorical, labels: pd.Categorical) -> int:
    """Each cluster is named after its commonest label; a type is found if its F1 is then high."""
    table = pd.crosstab(clusters, labels)
    named = table.groupby(table.idxmax(axis=1), observed=True).sum()
    return sum(
        2 * row[name] / (row.sum() + table[name].sum()) > FOUND_F1 for name, row in named.iterrows()
    )


if __name__ == "__main__":
    for path in sys.argv[1:]:
        labelled = ps.load_reference(path)
        for name, resolution in RESOLUTIONS.items():
            start = time.process_time()
            clustered = ps.load_reference(labelled, clustering=resolution)
            found = types_found(clustered.labels, labelled.labels)
            print(
                f"{path}, {name}: {len(clustered.types)} clusters find {found} of "
                f"{len(labelled.types)} types, in {time.process_time() - start:.0f} s of CPU"
            )
