"""Keep, veto and swap genes of a panel, and leave the rest as it is."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from panelsmith.errors import PanelsmithError, name_all
from panelsmith.genes.match import find_member, match_genes, with_near_matches
from panelsmith.options import as_names
from panelsmith.parameters import public
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import select


@public()
def edit_panel(
    reference: Reference,
    panel: Panel,
    *,
    keep: Sequence[str] = (),
    veto: Sequence[str] = (),
    swap: Mapping[str, str] | None = None,
    release: Sequence[str] = (),
) -> Panel:
    """The panel with these edits. Every other gene stays.

    Parameters
    ----------
    keep
        Genes to require. Those that are not in the panel take vetoed places, or raise m.
    veto
        Genes to exclude. The place of each is filled with the best gene that is left.
    swap
        For a gene to exclude, the gene to require in its place.
    release
        Genes that are no longer required or excluded.
    """
    swap = swap or {}
    keep, veto = (*as_names(keep), *swap.values()), (*as_names(veto), *swap)
    return select(reference, edited(reference, panel, keep, veto, as_names(release)))


@public()
def replace_genes(reference: Reference, panel: Panel, rejected: Sequence[str]) -> Panel:
    """Replace some genes of a panel and keep the rest.

    Parameters
    ----------
    rejected
        The genes to give up.
    """
    genes = [find_member(entry, panel.genes, reference.genes) for entry in as_names(rejected)]
    return edit_panel(reference, panel, veto=genes)


def edited(
    reference: Reference,
    panel: Panel,
    keep: Sequence[str] = (),
    veto: Sequence[str] = (),
    release: Sequence[str] = (),
) -> Design:
    """The design of `edit_panel`."""
    design = panel.design
    keep, veto, release = (
        list(dict.fromkeys(gene_key(reference, panel, entry) for entry in entries))
        for entries in (keep, veto, release)
    )
    if both := [gene for gene in keep if gene in veto]:
        raise PanelsmithError(f"Both kept and vetoed: {name_all(both)}. Decide on one of the two.")
    if owned := [gene for gene in veto if gene in panel.base]:
        raise PanelsmithError(
            f"The base panel measures {name_all(owned)}, whatever is vetoed. Change the base panel."
        )
    leaving = set(veto)
    staying = [gene for gene in panel.genes if gene not in leaving]
    added = [gene for gene in keep if gene not in panel.genes and gene not in panel.base]
    changed = {*keep, *veto, *release}
    required = [*_without(reference, design.require, changed), *keep]
    return replace(
        design,
        m=max(len(panel.genes), len(staying) + len(added)),
        require=required,
        exclude=[*_without(reference, design.exclude, changed), *veto],
        keep=staying,
    )


def gene_key(reference: Reference, panel: Panel, entry: str) -> str:
    """The name under which the panel or the reference holds a gene; else its symbol."""
    entry, symbols = entry.strip(), panel.table["symbol"]
    if len(shown := symbols.index[symbols.str.casefold() == entry.casefold()]) == 1:
        return shown[0]
    match = match_genes([entry], reference.genes)
    if entry in panel.genes or entry in match.matched:
        return match.matched.get(entry, entry)
    if entry in match.absent:
        symbol = match.absent[entry][0]
        return next(iter(symbols.index[symbols == symbol]), symbol)
    if entry in panel.design.exclude or (panel.design.keep_absent and entry in match.not_found):
        return entry
    raise PanelsmithError(f"No single gene is called {with_near_matches(match.unmatched)}.")


def listed_genes(reference: Reference, entries: Sequence[str]) -> dict[str, str]:
    """For each entry of a design's list, its gene's name in the reference, or else its symbol."""
    match = match_genes(entries, reference.genes)
    symbols = {entry: symbol for entry, (symbol, _) in match.absent.items()}
    return {entry: match.matched.get(entry) or symbols.get(entry, entry) for entry in entries}


def _without(reference: Reference, entries: Sequence[str], genes: Collection[str]) -> list[str]:
    named = listed_genes(reference, entries).items()
    return [entry for entry, gene in named if gene not in genes and entry not in genes]
