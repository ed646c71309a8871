"""Version 2 of a panel, from what its run showed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evidence.probes import FAILED, UNSPECIFIC
from panelsmith.evidence.run import Annotation
from panelsmith.genes.match import match_genes
from panelsmith.options import check_whole
from panelsmith.progress import Progress, silent
from panelsmith.reference.reference import Reference
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.problem import resolve
from panelsmith.selection.select import select

GENES_PER_PAIR, MOST_PAIRS, PAIR_WEIGHT = 2, 5, 10.0
NOISE, HELPFUL = 0.5, 0.42


@dataclass(frozen=True, eq=False)
class NextPanel:
    """`changes` has a row for each gene, and `pairs` one for each pair that the run confused, with
    the share of the reference's cells that are mixed up on the working genes `before`, and `after`.
    The reference had no genes for `lacking` places.
    """

    panel: Panel
    changes: pd.DataFrame
    pairs: pd.DataFrame
    lacking: int = 0

    @property
    def headline(self) -> str:
        kept, out, new = (
            self.changes["gene"][self.changes["change"] == change]
            for change in ("kept", "dropped", "new")
        )
        short = (
            f" The reference has no further gene to offer for {counted(self.lacking, 'place')}: "
            "load one with all genes, or allow more."
        ) * bool(self.lacking)
        if not len(out) and not len(new):
            return f"Version 2 is the same panel: no probe needs replacing.{short}"
        drops = f", drops {name_some(out, 5)}" if len(out) else ""
        adds = f" and adds {name_some(new, 5)}" if len(new) else ""
        return f"Version 2 keeps {counted(len(kept), 'gene')}{drops}{adds}.{short}"


def design_next(
    annotation: Annotation,
    design: Design | None = None,
    *,
    add: int | None = None,
    progress: Progress = silent,
) -> NextPanel:
    """Keep the probes that worked, replace those that did not, and serve the confused pairs.

    `design` brings the assay and the gene lists. `add` genes come on top of the replacements: by
    default two for each confused pair, and ten at most.
    """
    if not annotation.fits:
        raise PanelsmithError(
            "The reference does not fit this run, so it cannot say which genes to change."
        )
    reference, design, verdicts = (
        annotation.reference,
        design or Design(),
        annotation.probes["verdict"],
    )
    pairs = annotation.confused.head(MOST_PAIRS)
    add = GENES_PER_PAIR * len(pairs) if add is None else add
    check_whole("The number of genes to add", add, 0)
    bad = [*verdicts.index[verdicts.isin((FAILED, UNSPECIFIC))], *annotation.left_out]

    def matched(entries: tuple[str, ...] | list[str]) -> list[str]:
        return match_genes(entries, reference.genes).genes

    def sound(entries: tuple[str, ...]) -> list[str]:
        return [entry for entry in entries if not set(matched([entry])) & set(bad)]

    base, excluded = matched(list(design.base)), matched(list(design.exclude))
    ordered = [gene for gene in (*verdicts.index, *annotation.left_out) if gene not in base]
    keep = [gene for gene in ordered if gene not in (*bad, *excluded)]
    unknown = [gene for gene in annotation.unknown if gene not in design.base]
    require = list(dict.fromkeys([*sound(tuple(design.require)), *unknown]))
    unmeasured = sum(not set(matched([entry])) & {*keep, *base} for entry in require)
    decided = {
        frozenset(pair[:2]) for pair in (*design.priorities.pairs, *design.priorities.ignore)
    }
    weighted = [
        (row.a, row.b, PAIR_WEIGHT)
        for row in pairs.itertuples()
        if frozenset((row.a, row.b)) not in decided
    ]
    next_design = replace(
        design,
        m=max(len(ordered) + len(set(bad) & set(base)) + unmeasured + add, 1),
        keep=keep,
        states=0 if len(pairs) else design.states,
        require=require,
        keep_absent=design.keep_absent or bool(unknown),
        base=sound(tuple(design.base)),
        exclude=(*design.exclude, *bad),
        priorities=replace(design.priorities, pairs=(*design.priorities.pairs, *weighted)),
    )
    problem = resolve(reference, next_design)
    lacking = max(problem.slots - int(problem.allowed.sum()), 0)
    panel = select(reference, replace(next_design, m=max(next_design.m - lacking, 1)), progress)
    working = [gene for gene in verdicts.index if gene not in bad]
    ends = list(zip(pairs["a"], pairs["b"], strict=True))
    pairs = pairs.assign(
        before=[_mixed_up(reference, working, pair) for pair in ends],
        after=[_mixed_up(reference, panel.measured, pair) for pair in ends],
    )
    ordered += unknown
    dropped = [gene for gene in dict.fromkeys([*bad, *ordered]) if gene not in panel.genes]
    rows = [(gene, "dropped", verdicts.get(gene, "left out"), "") for gene in dropped]
    rows += [
        (gene, "new", "", _serves(reference, gene, ends))
        for gene in panel.genes
        if gene not in ordered
    ]
    rows += [
        (gene, "kept", verdicts.get(gene, "not in the reference"), "")
        for gene in panel.genes
        if gene in ordered
    ]
    changes = pd.DataFrame(rows, columns=["gene", "change", "probe", "tells_apart"])
    return NextPanel(panel, changes, pairs, lacking)


def _mixed_up(reference: Reference, genes: list[str], pair: tuple[str, str]) -> float:
    """The overlap of two types: Phi(-d / 2), with d their Mahalanobis distance on log values."""
    columns = reference.genes.positions([gene for gene in genes if gene in reference.genes.names])
    values, codes = reference.sample.values(columns), reference.sample.codes
    sides = [values[codes == reference.type_code(name)] for name in pair]
    gap = sides[0].mean(axis=0) - sides[1].mean(axis=0)
    within = sum(np.atleast_2d(np.cov(side.T)) for side in sides) / 2
    return float(ndtr(-np.sqrt(gap @ np.linalg.solve(within + NOISE * np.eye(len(gap)), gap)) / 2))


def _serves(reference: Reference, gene: str, pairs: list[tuple[str, str]]) -> str:
    """The confused pair that a gene does most for, if any."""
    overlaps = {pair: _mixed_up(reference, [gene], pair) for pair in pairs}
    best = min(overlaps, key=overlaps.__getitem__, default=None)
    return " or ".join(best) if best and overlaps[best] < HELPFUL else ""
