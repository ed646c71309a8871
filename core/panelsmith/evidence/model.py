"""A calibrated model of which markers each type shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.errors import PanelsmithError
from panelsmith.evidence.detection import make_detector
from panelsmith.evidence.fit import (
    Fit,
    find_suspects,
    fit_reference,
    marker_columns,
)
from panelsmith.evidence.inspection import (
    Inspection,
    inspect_named,
    inspect_subject,
    reference_subject,
)
from panelsmith.evidence.query import Query, open_query, shared_markers
from panelsmith.evidence.run import Annotation, call_run
from panelsmith.evidence.settings import InspectorSettings, RunSettings, Threshold
from panelsmith.genes.match import shared_columns
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for

SAME_PANEL = 0.8


class DetectionModel(Fit):
    """The calibrated chance of each marker in each type, and what can be asked of it."""

    def annotate(self, query: Data, **options: Any) -> pd.DataFrame:
        """One row for each cell of a run, with `best_type`, `probability` and `verdict`.

        The run needs no labels, and may hold only some of the markers: `attrs["missing"]` names the
        others. `annotate_file` has the `options`, and returns more.
        """
        return annotate_file(self, query, **options).table

    def inspect(
        self, cell: str, a: str | None = None, b: str | None = None, **options: Any
    ) -> Inspection:
        """Weigh a cell of the reference for `a` against `b`: by default its label and best rival.

        `options` are those of `inspect_named`: `prior`, `q`, `detected`, `off` and `spread`.
        """
        return inspect_named(reference_subject(self, cell), a, b, **options)

    def suspects(self) -> pd.DataFrame:
        """Each cell's scores as `contradictory`, `ambiguous` and `mislabelled`."""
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
    by_gene = {
        reference.genes.names[marker_columns(reference, [gene])[0]]: value
        for gene, value in (thresholds or {}).items()
    }
    settings = InspectorSettings(threshold=threshold, thresholds=by_gene, use_depth=use_depth)
    measured = genes.measured if isinstance(genes, Panel) else genes
    return fit_model(reference, measured, settings, progress)


def markers(reference: Reference, genes: Sequence[str], settings: InspectorSettings) -> list[str]:
    """The panel's genes and the added ones, as far as the reference has them."""
    wanted = dict.fromkeys([*genes, *settings.added])
    return [gene for gene in wanted if gene in reference.genes.names]


def fit_model(
    reference: Reference,
    genes: Sequence[str],
    settings: InspectorSettings,
    progress: Progress = silent,
) -> DetectionModel:
    """The model of exactly these genes, with the user's thresholds."""
    columns = marker_columns(reference, genes)
    detector = make_detector(reference, columns, settings.threshold, settings.thresholds)
    fit = fit_reference(reference, detector, settings.use_depth, progress)
    return DetectionModel(**vars(fit))


def inspect_chosen(
    reference: Reference, genes: Sequence[str], settings: InspectorSettings
) -> Inspection:
    """The chosen cell of the reference with its edits, as the page shows it for these genes."""
    model = fit_model(reference, markers(reference, genes, settings), settings)
    return inspect_subject(reference_subject(model, str(settings.cell)), settings)


def annotate_file(
    model: DetectionModel,
    data: Data,
    *,
    values: Values = "auto",
    layer: str | None = None,
    fit_efficiency: bool = True,
    progress: Progress = silent,
) -> Annotation:
    """Name the cells of a run and judge its probes, on those of the model's genes that it has.

    Without `fit_efficiency`, the reference's rates are taken as they are.
    """
    query = open_query(data, model.reference, values, layer)
    run = RunSettings(fit_efficiency=fit_efficiency)
    settings = InspectorSettings(use_depth=model.use_depth, second_file=run)
    return call_run(model.reference, model.detector, query, settings, progress)


def annotate_chosen(
    reference: Reference,
    genes: Sequence[str],
    query: Query,
    settings: InspectorSettings,
    progress: Progress = silent,
) -> Annotation:
    """Annotate a run under a study's settings. `genes` are its panel."""
    run = settings.second_file
    if run.markers == "auto":
        columns = marker_columns(reference, genes)
        found = shared_columns(reference.genes, query.genes, columns)[columns] >= 0
        run = replace(run, markers="panel" if found.mean() >= SAME_PANEL else "shared")
    genes = genes if run.markers == "panel" else shared_markers(reference, query)
    columns = marker_columns(reference, genes)
    left_out = np.isin(columns, marker_columns(reference, run.left_out) if run.left_out else [])
    if left_out.all():
        raise PanelsmithError("Every marker is left out. Take some off that list.")
    detector = make_detector(reference, columns[~left_out], settings.threshold, settings.thresholds)
    annotation = call_run(reference, detector, query, settings, progress)
    return replace(annotation, left_out=tuple(reference.genes.names[columns[left_out]]))
