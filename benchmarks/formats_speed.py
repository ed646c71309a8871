"""CPU time to load the gene table, match a long list, read a CSV and refuse a large archive.

Usage: python benchmarks/formats_speed.py
"""

from __future__ import annotations

import gzip
import time
from collections.abc import Iterator
from contextlib import contextmanager

import anndata as ad

from panelsmith.errors import PanelsmithError
from panelsmith.genes.identify import gene_facts, read_genes
from panelsmith.genes.lists import parse_gene_list
from panelsmith.genes.match import match_genes
from panelsmith.genes.table import gene_table
from panelsmith.install import sample_path
from panelsmith.io.open import open_upload


@contextmanager
def timed(task: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{time.process_time() - start:6.2f} s  {task}")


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
    archive = gzip.compress(b"X\n" + bytes(100_000_000)) * 200
    with timed("answer to an .rds of 20 GB of zeros"):
        try:
            open_upload("large.rds", archive)
        except PanelsmithError as error:
            print(error)


if __name__ == "__main__":
    main()
