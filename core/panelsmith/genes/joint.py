"""Probes that bind several near-identical genes, and are named after all of them."""

from __future__ import annotations

import re

from panelsmith.genes.table import is_known_gene

# A symbol is cut only between its numbers and letters: CXCL1/2 is not CXCL1 and CXCL12.
SYMBOL_PART = re.compile(r"\d+|\D")
SHORTEST_STEM = 2


def genes_of_probe(name: str) -> list[str]:
    """The human or mouse genes behind a name such as FCGR3A/B, TPSAB1/B2 or CCL3/L1/L3.

    Each ending joins the longest stem of the first symbol with which it makes a known gene. Any
    name that does not give two genes in this way gives an empty list.
    """
    first, *endings = (part.strip() for part in name.split("/"))
    if not endings or not is_known_gene(first):
        return []
    cuts = [part.end() for part in SYMBOL_PART.finditer(first) if part.end() >= SHORTEST_STEM]
    stems = [first[:cut] for cut in reversed(cuts)]
    genes = [first]
    for ending in filter(None, endings):
        joined = [stem + ending for stem in stems if not (stem[-1] + ending[0]).isdigit()]
        found = (gene for gene in (*joined, ending) if gene not in genes and is_known_gene(gene))
        if gene := next(found, ""):
            genes.append(gene)
    return genes if len(genes) > 1 else []
