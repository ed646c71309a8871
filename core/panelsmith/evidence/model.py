"""A calibrated model of which markers each type shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from panelsmith.errors import PanelsmithError
from panelsmith.evidence.calibration import Calibration, calibrate
from panelsmith.evidence.detection import Detector, Observed, make_detector
from panelsmith.evidence.rates import Rates, Tally, count_detections, fit_weighted
from panelsmith.evidence.settings import MOST_MARKERS, Threshold
from panelsmith.genes.lists import parse_gene_list
from panelsmith.genes.match import match_genes, with_near_matches
from panelsmith.progress import Progress, silent
from panelsmith.reference.cells import sample_per_type
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for

if TYPE_CHECKING:
    from panelsmith.evidence.inspection import Inspection

CALIBRATION_CELLS = 6_000


@dataclass(frozen=True, eq=False)
class DetectionModel:
    """q for every type and marker, and how far a sum over the markers can be trusted.

    `observed` are the cells of `reference.sample`, from which the `rates` were estimated.
    """

    reference: Reference
    detector: Detector
    observed: Observed
    tally: Tally
    rates: Rates
    calibration: Calibration
    use_depth: bool

    @property
    def genes(self) -> list[str]:
        return list(self.reference.genes.names[self.detector.columns])

    @property
    def types(self) -> tuple[str, ...]:
        return self.reference.types

    @property
    def q(self) -> pd.DataFrame:
        """Types by genes: the chance of detection in a cell of that type's usual depth."""
        return pd.DataFrame(expit(self.rates.intercept), list(self.types), self.genes)

    def position_of(self, row: int) -> int | None:
        """Where a row of the reference's file is in `observed`, if it is."""
        found = np.flatnonzero(self.reference.sample.rows == row)
        return int(found[0]) if len(found) else None

    def rates_without(self, position: int) -> Rates:
        """The rates fitted anew without one of the `observed` cells."""
        cell = self.observed.take(np.array([position]))
        tally = self.tally.without(cell, self.reference.sample.codes[position])
        return fit_weighted(tally, self.calibration.depth_weight)

    def annotate(
        self,
        query: Data,
        *,
        values: Values = "auto",
        layer: str | None = None,
        fit_efficiency: bool = False,
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """One row for each cell of a second file, with `cell_type`, `probability` and `verdict`.

        The file needs no labels, and may hold only some of the markers. `attrs["missing"]` names
        the others, and `attrs["warnings"]` says where its detection differs from the reference's;
        `fit_efficiency` then fits one efficiency for each gene. `annotate_file` returns more.
        """
        from panelsmith.evidence.annotate import annotate_file  # It builds on this module.

        return annotate_file(
            self,
            query,
            values=values,
            layer=layer,
            fit_efficiency=fit_efficiency,
            progress=progress,
        ).table

    def inspect(
        self, cell: str, a: str | None = None, b: str | None = None, **options: Any
    ) -> Inspection:
        """Weigh a cell of the reference for `a` against `b`: by default its label and best rival.

        `options` are those of `inspect_named`: `prior`, `q`, `detected`, `off` and `spread`.
        """
        from panelsmith.evidence.chosen import inspect_named  # Both build on this module.
        from panelsmith.evidence.subject import reference_subject

        return inspect_named(reference_subject(self, cell), a, b, **options)

    def suspects(self) -> pd.DataFrame:
        """Each cell's scores as `contradictory`, `ambiguous` and `mislabelled`."""
        from panelsmith.evidence.suspects import find_suspects  # It builds on this module.

        return find_suspects(self)


def fit_detection(
    data: Data,
    label: str | None,
    genes: Panel | Sequence[str],
    *,
    values: Values = "auto",
    threshold: Threshold = "auto",
    thresholds: Mapping[str, float] | None = None,
    use_depth: bool = True,
    progress: Progress = silent,
) -> DetectionModel:
    """Estimate how often each of `genes` is detected in each type, and calibrate the evidence.

    A gene is detected when its stored value is above `threshold`: "split" cuts each gene into a low
    and a high group. "auto" is "split" for protein, and for RNA is 0 except where a gene's counts
    have a background in most cells. `thresholds` sets single genes.
    Without `use_depth`, a miss counts the same in a shallow cell as in a deep one.
    """
    design = genes.design if isinstance(genes, Panel) else Design()
    reference = load_for(design, data, label, values, progress)
    columns = marker_columns(reference, genes.measured if isinstance(genes, Panel) else genes)
    by_gene = {
        reference.genes.names[marker_columns(reference, [gene])[0]]: value
        for gene, value in (thresholds or {}).items()
    }
    detector = make_detector(reference, columns, threshold, by_gene)
    observed = detector.observe(reference.sample.raw)
    return fit_observed(reference, detector, observed, use_depth, progress)


def fit_observed(
    reference: Reference,
    detector: Detector,
    observed: Observed,
    use_depth: bool,
    progress: Progress = silent,
) -> DetectionModel:
    """The model of the reference's sample, as `observed`."""
    sample = reference.sample
    use_depth = use_depth and detector.depth != "none"
    detector = detector.tuned(observed, sample.codes)
    observed = replace(observed, thresholds=detector.thresholds)
    tally = count_detections(observed, sample.codes, len(reference.types))
    ids = reference.source.obs.index[sample.rows]
    some = sample_per_type(sample.codes, ids, CALIBRATION_CELLS)
    fitted = calibrate(tally, observed.take(some), sample.codes[some], use_depth, progress)
    return DetectionModel(reference, detector, observed, tally, *fitted, use_depth)


def marker_columns(reference: Reference, genes: Sequence[str]) -> np.ndarray:
    """The reference's column of each gene, once."""
    entries = parse_gene_list(genes) if isinstance(genes, str) else [str(gene) for gene in genes]
    if not 1 <= len(entries) <= MOST_MARKERS:
        raise PanelsmithError(
            f"Evidence is weighed over 1 to {MOST_MARKERS:,} markers; got {len(entries):,}. "
            "Give the genes of a panel."
        )
    match = match_genes(entries, reference.genes)
    if unmatched := match.unmatched:
        raise PanelsmithError(
            f"The reference has no single gene called {with_near_matches(unmatched)}. Correct or "
            f"remove {'it' if len(unmatched) == 1 else 'them'}."
        )
    return reference.genes.positions(match.genes)
