"""Version 2 of a panel, from what its run showed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.evidence import wording
from panelsmith.evidence.probes import FAULTY
from panelsmith.evidence.run import Annotation
from panelsmith.genes.match import match_genes
from panelsmith.options import check_whole
from panelsmith.parameters import public
from panelsmith.progress import Progress, silent
from panelsmith.reference.measurement import pair_confusion
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import resolve
from panelsmith.selection.select import select

GENES_PER_PAIR, MOST_PAIRS, PAIR_WEIGHT = 2, 5, 10.0
CONFUSION_GENES = 20
"""A pair's confusion is taken on its best genes, as hundreds would fit the reference's noise."""
HELPFUL_CONFUSION = 0.42


@dataclass(frozen=True, eq=False)
class NextPanel:
    """`changes` has a row for each gene, and `pairs` one for each pair that the run confused, with
    the share of the reference's cells that are mixed up on the working genes `before`, and `after`.

    Required genes whose probes are faulty stay, to be `reordered`. The reference had no genes for
    `lacking` places, and `ignored` genes of the run were not among the markers.
    """

    panel: Panel
    changes: pd.DataFrame
    pairs: pd.DataFrame
    reordered: tuple[str, ...]
    lacking: int
    ignored: int

    @property
    def headline(self) -> str:
        return wording.next_headline(self.changes, self.reordered, self.ignored, self.lacking)


@public()
def design_next(
    annotation: Annotation,
    design: Design | None = None,
    *,
    add: int | None = None,
    progress: Progress = silent,
) -> NextPanel:
    """Keep the probes that worked, replace those that did not, and serve the confused pairs.

    Parameters
    ----------
    annotation
        From `annotate_file`, whose `left_out` and `trusted` overrule any probe's verdict.
    design
        It brings the assay and the gene lists. A required gene stays even if its probe failed.
    add
        Genes on top of the replacements; else two for each confused pair, and ten at most.
    """
    run, reference, design = annotation, annotation.reference, design or Design()
    if not run.fits:
        raise PanelsmithError("The reference does not fit this run, so it cannot guide version 2.")
    if not run.query.is_targeted and not run.matched.is_chosen:
        raise PanelsmithError(
            f"{run.query.source.name} holds a whole transcriptome, and no panel to improve. Name "
            "its cells by a panel: under Options, or with -m or --genes."
        )
    pairs = run.confused.head(MOST_PAIRS)
    ends = list(zip(pairs["a"], pairs["b"], strict=True))
    add = GENES_PER_PAIR * len(pairs) if add is None else add
    check_whole("The number of genes to add", add, 0)

    def named(entries: Sequence[str]) -> set[str]:
        match = match_genes(list(entries), reference.genes)
        return {*match.genes, *match.not_found}

    faulty, required, base = set(run.left_out), named(design.require), named(design.base)
    bad = faulty - required
    ordered = [gene for gene in run.probes.index if gene not in base - faulty]
    unwanted, unknown = bad | named(design.exclude), set(run.matched.unknown)
    priorities = design.priorities
    decided = {frozenset(pair[:2]) for pair in (*priorities.pairs, *priorities.ignore)}
    weighted = [(*pair, PAIR_WEIGHT) for pair in ends if frozenset(pair) not in decided]
    sound_base = design.base
    if base & faulty:  # Matching entry by entry is slow for a large base panel.
        sound_base = tuple(entry for entry in design.base if not named([entry]) & faulty)
    next_design = replace(
        design,
        m=max(len({*ordered} | (required - base)) + add, 1),
        keep=[gene for gene in ordered if gene not in unwanted],
        states=0 if ends else design.states,
        base=sound_base,
        exclude=(*design.exclude, *sorted(bad - unknown)),
        priorities=replace(priorities, pairs=(*priorities.pairs, *weighted)),
    )
    size = min(resolve(reference, next_design).nearest_size, next_design.m)
    panel = select(reference, replace(next_design, m=max(size, 1)), progress)

    new, staying = pd.Index(panel.genes).difference(ordered, sort=False), set(panel.genes)
    verdicts = run.probes["verdict"]
    verdicts = verdicts.where(run.probes["trusted"] | verdicts.isin(FAULTY), "left out by you")
    rows = [(gene, "dropped", verdicts[gene], "") for gene in ordered if gene not in staying]
    rows += [(gene, "new", "", _serves(reference, gene, ends)) for gene in new]
    rows += [(gene, "kept", verdicts[gene], "") for gene in ordered if gene in staying]
    working = [gene for gene in run.probes.index if gene not in faulty]
    return NextPanel(
        panel=panel,
        changes=pd.DataFrame(rows, columns=["gene", "change", "probe", "tells_apart"]),
        pairs=pairs.assign(
            before=[_confusion(reference, working, (), pair) for pair in ends],
            after=[_confusion(reference, working, new, pair) for pair in ends],
        ),
        reordered=tuple(sorted(faulty & required)),
        lacking=next_design.m - size,
        ignored=len(run.query.genes) - len(run.probes) if run.query.is_targeted else 0,
    )


def _confusion(
    reference: Reference, old: Sequence[str], new: Sequence[str], pair: tuple[str, str]
) -> float:
    """Two types' confusion in the reference, on their best `old` genes and all `new` ones."""
    a, b = map(reference.type_code, pair)
    cells, names = reference.sample, reference.genes.names
    columns, means = np.flatnonzero(names.isin(old)), reference.summary.mean
    best = columns[np.argsort(-np.abs(means[a] - means[b])[columns])[:CONFUSION_GENES]]
    both = np.isin(cells.codes, (a, b))
    values = cells.values(np.r_[best, np.flatnonzero(names.isin(new))])[both]
    if not values.size:
        return 0.5
    return float(pair_confusion(values, (cells.codes[both] == b).astype(int))[0, 1])


def _serves(reference: Reference, gene: str, pairs: list[tuple[str, str]]) -> str:
    """The confused pair that a gene does most for, if any."""
    left = {pair: _confusion(reference, (), [gene], pair) for pair in pairs}
    best = min(left, key=left.__getitem__, default=None)
    return " or ".join(best) if best and left[best] < HELPFUL_CONFUSION else ""
