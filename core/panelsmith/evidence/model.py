"""A reference's types on some genes: what names the cells of a run, and weighs its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from panelsmith.evidence import markers
from panelsmith.evidence.calls import Caller, label_noise, reference_caller
from panelsmith.evidence.decision import FIRM_CHANCE, NEITHER
from panelsmith.evidence.detection import Detections, reference_detections
from panelsmith.evidence.inspection import Inspection, inspect_named, inspect_subject
from panelsmith.evidence.query import open_query
from panelsmith.evidence.run import Annotation, call_run
from panelsmith.evidence.settings import InspectorSettings, Ranking, RunSettings, Threshold
from panelsmith.evidence.subject import Subject, cell_name, find_row
from panelsmith.parameters import public
from panelsmith.progress import Progress, silent
from panelsmith.reference.cells import hashed
from panelsmith.reference.load import Data
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Design
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import load_for

FOLDS = 5


@dataclass(frozen=True, eq=False)
class DetectionModel:
    """The markers at these `columns` of the reference, and what can be asked of them.

    A cell of the reference is named by a caller that was fitted without that cell's fold.
    """

    reference: Reference
    columns: np.ndarray
    settings: InspectorSettings

    @property
    def types(self) -> tuple[str, ...]:
        return self.reference.types

    @cached_property
    def genes(self) -> list[str]:
        """The markers that count. Of very many, those are the best of each type."""
        return list(self.reference.genes.names[self._used])

    @property
    def q(self) -> pd.DataFrame:
        """Types by genes: the chance of detection in a usual cell of that type."""
        return pd.DataFrame(self.detections.q(), list(self.types), self.genes)

    @cached_property
    def detections(self) -> Detections:
        return reference_detections(self.reference, self._used, self.settings)

    @cached_property
    def _used(self) -> np.ndarray:
        return self.columns[markers.strongest(self.reference, self.columns)]

    @cached_property
    def _folds(self) -> np.ndarray:
        sample = self.reference.sample
        hashes = pd.Series(hashed(self.reference.source.obs.index[sample.rows]))
        return (hashes.groupby(sample.codes).rank(method="first").to_numpy(int) - 1) % FOLDS

    @cached_property
    def _callers(self) -> list[Caller]:
        known = markers.labelled_cells(self.reference, self._used, self.settings.use_depth)
        folds, labels = (
            self._folds[self.reference.derived(markers.training_cells)],
            label_noise(known),
        )
        callers = []
        for kept in (folds != fold for fold in range(FOLDS)):
            others = replace(known, counts=known.counts[kept], codes=known.codes[kept])
            caller = reference_caller(others, labels)
            callers.append(replace(caller, reference_cells=self.reference.summary.sizes))
        return callers

    def annotate(self, query: Data, **options: Any) -> pd.DataFrame:
        """One row for each cell of a run, with `best_type`, `probability` and `verdict`.

        The run needs no labels, and may hold only some of the markers: `attrs["missing"]` names the
        others. `annotate_file` has the `options`, and returns more.
        """
        return annotate_file(self, query, **options).table

    def inspect(
        self, cell: str, a: str | None = None, b: str | None = None, **options: Any
    ) -> Inspection:
        """Explain a cell's verdict by `a` against `b`: by default its label and best rival.

        `options` are those of `inspect_named`: `prior`, `q`, `detected`, `off` and `spread`.
        """
        return inspect_named(self.subject(cell), a, b, **options)

    def subject(self, cell: str) -> Subject:
        """Any cell of the reference's file: sampled or not, labelled or not."""
        reference, sample, donors = self.reference, self.reference.sample, self.reference.donors
        row = find_row(reference.source, cell)
        raw = reference.reading.stored.matrix.rows(np.array([row]))
        values, label = raw[:, self._used].toarray().astype(float), reference.labels[row]
        own = sample.rows == row
        factors = sample.factors[own] if own.any() else reference.transform.factors(raw)
        return Subject(
            reference=reference,
            genes=self.genes,
            caller=self._callers[self._folds[own].sum()],
            detections=self.detections,
            cell=cell_name(reference.source, row),
            row=row,
            values=values[0],
            counts=markers.reference_counts(values, factors, reference.transform)[0],
            measured=donors.measured[donors.file[donors.codes[row]], self._used],
            label=None if pd.isna(label) else str(label),
        )

    def suspects(self, progress: Progress = silent) -> pd.DataFrame:
        """One row for each cell of the sample, with its `label` and `verdict`.

        The `rival` is the best type besides the label, and `probability` that of the label. Three
        scores rank the cells, the most suspect highest:

        - `contradictory`: what detected genes say for the label or for the rival, whichever is
          less; `against` is the detected gene that speaks most for the rival;
        - `ambiguous`: the chance of the second-best type;
        - `mislabelled`: the lead in score of the rival over the label.
        """
        sample, tree, parts = self.reference.sample, self.reference.lineages, []
        values, log_q = markers.stored_values(sample, self._used), np.log(self.detections.q())
        genes, types = np.array(self.genes, dtype=object), np.array(self.types, dtype=object)
        for fold in np.unique(self._folds):
            progress(fold / FOLDS, "Ranking cells")
            caller, cells = self._callers[fold], np.flatnonzero(self._folds == fold)
            counts = markers.reference_counts(
                values[cells], sample.factors[cells], sample.transform
            )
            scores, own = caller.scorer.scores(counts), sample.codes[cells]
            chances, labelled = caller.chances(scores), own[:, None] == np.arange(len(types))
            rivals = np.where(labelled, -np.inf, scores)
            said = self.detections.detected[cells] * (log_q[own] - log_q[rivals.argmax(axis=1)])
            columns = {
                "label": types[own],
                "verdict": caller.call(counts, tree, scores)["verdict"].to_numpy(),
                "rival": types[rivals.argmax(axis=1)],
                "probability": chances[labelled],
                "against": np.where(said.min(axis=1) < 0, genes[said.argmin(axis=1)], ""),
                "contradictory": np.minimum(said.clip(0).sum(axis=1), (-said).clip(0).sum(axis=1)),
                "ambiguous": np.sort(chances, axis=1)[:, -2],
                "mislabelled": rivals.max(axis=1) - scores[labelled],
            }
            parts.append(pd.DataFrame(columns, cells))
        ids = self.reference.source.obs.index[sample.rows].astype(str)
        return pd.concat(parts).sort_index().set_axis(ids.rename("cell"))


def ranked(suspects: pd.DataFrame, ranking: Ranking, count: int) -> pd.DataFrame:
    """The top of one list, with its `score`. A cell whose label fits best is not mislabelled."""
    top = suspects[suspects[ranking] > 0].nlargest(count, ranking)
    shown = ["label", "verdict", "rival", "probability", "against"]
    return top[shown].assign(score=top[ranking]).reset_index()


def opening_cell(suspects: pd.DataFrame) -> str:
    """The most contradictory cell that still is what its label says, if there is one."""
    holds = (suspects["probability"] >= FIRM_CHANCE) & (suspects["verdict"] != NEITHER)
    unique = ~suspects.index.duplicated(keep=False)
    return str(suspects.index[np.lexsort((-suspects["contradictory"], ~holds, ~unique))[0]])


@public()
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
    """Learn what each type looks like on these genes, to name cells and to explain their verdicts.

    Parameters
    ----------
    genes
        The markers, or a panel.
    threshold
        A gene is detected when its stored value is above this. "split" cuts each gene into a low
        and a high group. "auto" is "split" for protein, and for RNA is 0 except where a gene's
        counts have a background in most cells.
    thresholds
        The thresholds of single genes.
    use_depth
        Whether a missed gene says less in a cell with few counts.
    """
    design = genes.design if isinstance(genes, Panel) else Design()
    reference = load_for(design, data, label, values, progress)
    by_gene = {
        reference.genes.names[markers.marker_columns(reference, [gene])[0]]: value
        for gene, value in (thresholds or {}).items()
    }
    settings = InspectorSettings(threshold=threshold, thresholds=by_gene, use_depth=use_depth)
    measured = genes.measured if isinstance(genes, Panel) else genes
    return DetectionModel(reference, markers.marker_columns(reference, measured), settings)


def chosen_model(
    reference: Reference, genes: Sequence[str], settings: InspectorSettings
) -> DetectionModel:
    """The model of a panel's genes and the added ones, as far as the reference has them."""
    columns = reference.genes.names.get_indexer(pd.unique(pd.Index([*genes, *settings.added])))
    return DetectionModel(reference, columns[columns >= 0], settings)


def annotate_chosen(
    reference: Reference,
    genes: Sequence[str],
    run: Data,
    settings: InspectorSettings,
    progress: Progress = silent,
) -> Annotation:
    """Annotate a run under a study's settings. Its panel's `genes` count only if those say so."""
    query, choices = open_query(run, reference), settings.second_file
    known = {*reference.genes.names, *query.genes.names}  # The lists may be of an earlier run.
    left_out = [gene for gene in choices.left_out if gene in known]
    trusted = [gene for gene in choices.trusted if gene in known]
    settings = replace(settings, second_file=replace(choices, left_out=left_out, trusted=trusted))
    panel = chosen_model(reference, genes, settings).columns if choices.markers == "panel" else None
    return call_run(reference, query, settings, panel, progress)


def inspect_chosen(
    reference: Reference, genes: Sequence[str], settings: InspectorSettings
) -> Inspection:
    """The chosen cell of the reference with its edits, as the page shows it for these genes."""
    model = chosen_model(reference, genes, settings)
    return inspect_subject(model.subject(str(settings.cell)), settings)


@public(RunSettings, without=("markers", "q_from", "add"))
def annotate_file(
    model: DetectionModel,
    data: Data,
    *,
    values: Values = "auto",
    layer: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Annotation:
    """Name the cells of a run and judge its probes, on those of the model's genes that it has.

    Parameters
    ----------
    model
        From `fit_detection`.
    data
        The run: a path, an AnnData, or a file from `open_source`.
    layer
        The run's matrix; else the one that suits the reference.
    """
    query = open_query(data, model.reference, values, layer)
    settings = replace(model.settings, second_file=RunSettings(**options))
    return call_run(model.reference, query, settings, model.columns, progress)
