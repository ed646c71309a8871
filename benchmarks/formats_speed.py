"""CPU time to load the gene table, match a long list, read a CSV and a run, and refuse an archive.

Usage: python benchmarks/formats_speed.py
"""

from __future__ import annotations

import gzip
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np

from panelsmith.errors import PanelsmithError
from panelsmith.genes.identify import gene_facts, read_genes
from panelsmith.genes.lists import parse_gene_list
from panelsmith.genes.match import match_genes
from panelsmith.genes.table import gene_table
from panelsmith.install import sample_path
from panelsmith.io.open import open_source, open_upload


@contextmanager
def timed(task: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{time.process_time() - start:6.2f} s  {task}")


def write_run(folder: Path, genes: list[str], cells: int) -> None:
    counts = np.random.default_rng(0).poisson(0.25, (1000, len(genes)))
    rows = [",".join(map(str, row)) for row in counts]
    with (folder / "cell_by_gene.csv").open("w") as file:
        file.write(f"cell,{','.join(genes)}\n")
        file.writelines(f"{10**30 + k},{rows[k % 1000]}\n" for k in range(cells))
    with (folder / "cell_metadata.csv").open("w") as file:
        file.write("EntityID,center_x,center_y\n")
        file.writelines(f"{10**30 + k},{k // 700},{k % 700}\n" for k in range(cells))


def main() -> None:
    data = ad.read_h5ad(sample_path("pbmc3k"))[:1000]
    with timed("load the human gene table"):
        symbols = gene_table("human").symbols
    with timed(f"symbols and facts of {data.n_vars:,} genes"):
        genes = read_genes(data.var)
        gene_facts(genes)
    with timed("match 20,000 current symbols in lower case to those genes, named in 2013"):
        match_genes(parse_gene_list("\n".join(symbols[:20_000]).lower()), genes)
    text = data.to_df().astype(int).T.to_csv().encode()
    with timed(f"read a CSV of {data.n_vars:,} genes by {data.n_obs:,} cells"):
        open_upload("counts.csv", text)
    with TemporaryDirectory() as folder:
        write_run(Path(folder), symbols[:500], cells=500_000)
        with timed("open a MERSCOPE folder of 500,000 cells by 500 genes"):
            open_source(folder)
    archive = gzip.compress(b"X\n" + bytes(100_000_000)) * 200
    with timed("answer to an .rds of 20 GB of zeros"):
        try:
            open_upload("large.rds", archive)
        except PanelsmithError as error:
            print(error)


if __name__ == "__main__":
    main()
