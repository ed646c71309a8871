"""Name every cell of a run, and say whether the experiment worked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from natsort import natsorted

from panelsmith.errors import counted, name_some
from panelsmith.evidence.caller import KnownCells, chance_of_more
from panelsmith.evidence.calls import ONLY_RELATIVES, SOME_LIKENESS, TOO_CLOSE, Judge, fit_judge
from panelsmith.evidence.decision import NEITHER, UNDECIDED
from panelsmith.evidence.detection import BACKGROUND, Detector, Observed, make_detector
from panelsmith.evidence.fit import Fit, fit_labelled, fit_reference
from panelsmith.evidence.inspection import Inspection, cell_name, find_row, inspect_named
from panelsmith.evidence.probes import FAILED, FEWEST_CELLS, PROBE_WORDS, UNSPECIFIC, judge_probes
from panelsmith.evidence.query import COUNTS, Query, find_markers, known_cells
from panelsmith.evidence.run_cell import RunCell, nearest_cells
from panelsmith.evidence.settings import MOST_MARKERS, InspectorSettings
from panelsmith.genes.match import shared_columns
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.labels import read_labels
from panelsmith.reference.reference import Reference

if TYPE_CHECKING:
    from anndata import AnnData

OUTCOMES = ("firm", "tentative", UNDECIDED, NEITHER)
MANY_MISFITS = 0.15
THRESHOLD_GAIN = 0.25  # In an image, every bright gene spills into its neighbours.
CONFUSED_SHARE, CONFUSED_CELLS = 0.05, 10


@dataclass(frozen=True, eq=False)
class Annotation:
    """`table` has one row a cell. `missing` markers were not measured, and count for nothing.

    `detector` holds the measured markers' columns in the reference, and `columns` those in the run.
    The `judge` learned from the cells at `rows`, which hold these `values`.
    """

    table: pd.DataFrame
    reference: Reference
    query: Query
    detector: Detector
    columns: np.ndarray
    missing: tuple[str, ...]
    use_depth: bool
    known: KnownCells
    judge: Judge
    rows: np.ndarray
    values: np.ndarray
    controls: float | None
    left_out: tuple[str, ...] = ()

    @property
    def genes(self) -> list[str]:
        return list(self.reference.genes.names[self.detector.columns])

    @cached_property
    def unknown(self) -> list[str]:
        """Genes such as GFP that the reference lacks, if all the run's other genes are markers."""
        theirs = self.query.genes
        found = shared_columns(self.reference.genes, theirs, self.detector.columns)
        whole = (found >= 0).sum() == len(self.columns) + len(self.left_out)
        others = np.delete(theirs.names, found[found >= 0])
        return list(others) if whole and len(theirs) <= MOST_MARKERS else []

    @property
    def fits(self) -> bool:
        """Whether enough of the run's cells resemble the reference's types to call any."""
        return self.judge.fits

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Each cell's place in OUTCOMES."""
        table = self.table
        cases = [table["reason"] == "", table["tentative"], table["verdict"] == NEITHER]
        return np.select(cases, [0, 1, 3], 2)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Cells by their best type and by outcome."""
        types = pd.Index(self.reference.types, name="type")
        cells = np.zeros((len(types), len(OUTCOMES)), dtype=int)
        np.add.at(cells, (types.get_indexer(self.table["best_type"]), self.outcomes), 1)
        return pd.DataFrame(cells, types, list(OUTCOMES))

    @property
    def shares(self) -> pd.DataFrame:
        """`counts`, with each type's share of the cells that got a type, and of the reference."""
        named, sizes = self.counts[["firm", "tentative"]].sum(axis=1), self.reference.summary.sizes
        in_run = named / max(named.sum(), 1)
        return self.counts.assign(share=in_run, share_in_reference=sizes / sizes.sum())

    @cached_property
    def probes(self) -> pd.DataFrame:
        """By gene: a `verdict` (worked, weak, failed, unspecific, cannot tell) and its numbers."""
        counts = self.query.counts(self.values)
        probes = judge_probes(self.known, self.judge, counts, self.controls)
        probes["background"] = self.judge.caller.background if self.judge.has_learned else np.nan
        return probes.set_axis(pd.Index(self.genes, name="gene"))

    def by_type(self, gene: str) -> pd.DataFrame:
        """A probe's mean count in each type here, and in the reference scaled to a usual probe."""
        column, probes = self.genes.index(gene), self.probes
        counts = pd.Series(self.query.counts(self.values[:, column]))
        found = counts.groupby(self.judge.best).agg(run="mean", cells="size")
        in_reference = found["cells"] @ self.known.profiles[found.index] / max(len(counts), 1)
        usual = np.median(probes["mean_count"] / in_reference) if len(counts) else 1
        found["expected"] = usual * self.known.profiles[found.index, column]
        return found.set_axis(pd.Index(self.reference.types, name="type")[found.index])

    @cached_property
    def confused(self) -> pd.DataFrame:
        """Pairs of types with many cells too close to call, and their share of the two's cells."""
        table, sizes = self.table, self.counts.drop(columns=NEITHER).sum(axis=1)
        close = table.loc[table["reason"] == TOO_CLOSE, ["best_type", "runner_up"]].to_numpy()
        pairs = pd.DataFrame(np.sort(close, axis=1), columns=["a", "b"])
        pairs = pairs.groupby(["a", "b"]).size().reset_index(name="cells")
        pairs["share"] = pairs["cells"] / (
            sizes[pairs["a"]].to_numpy() + sizes[pairs["b"]].to_numpy()
        )
        many = (pairs["share"] >= CONFUSED_SHARE) & (pairs["cells"] >= CONFUSED_CELLS)
        return pairs[many].sort_values("share", ascending=False, kind="stable", ignore_index=True)

    def against(self, column: str) -> pd.DataFrame:
        """Cells by a column of the run's own labels (rows) and by our verdict (columns)."""
        theirs = read_labels(self.query.source.obs, column)
        crossed = pd.crosstab(theirs, self.table["verdict"].to_numpy())
        order = [n for n in dict.fromkeys([*self.reference.types, *OUTCOMES[2:]]) if n in crossed]
        return crossed[order].rename_axis(index=column, columns=None)

    @property
    def headline(self) -> str:
        totals, cells, name = self.counts.sum(), len(self.table), self.reference.source.name
        if not len(self.rows):
            return "No cell has any counts of the markers, so none is named."
        if not self.fits:
            sizes = {"cells": len(self.rows), "shared genes": len(self.columns)}
            scarce = " and ".join(what for what, size in sizes.items() if size < FEWEST_CELLS)
            few = f", or the {scarce} are too few to show that it does" * bool(scarce)
            return (
                f"The reference does not fit this run{few}: few cells clearly resemble a type "
                f"of {name}, so none is named."
            )
        return (
            f"{totals['firm']:,} of {counted(cells, 'cell')} ({totals['firm'] / cells:.0%}) get a "
            f"firm type and {totals['tentative']:,} a tentative one; {totals[UNDECIDED]:,} are "
            f"undecided, and {totals[NEITHER]:,} fit no single type."
        )

    @property
    def probe_sentence(self) -> str:
        verdicts = self.probes["verdict"]
        told = [
            f"{len(genes):,} {words}"
            + (f" ({name_some(genes, 5)})" * (verdict in (FAILED, UNSPECIFIC)))
            for verdict, words in PROBE_WORDS.items()
            if len(genes := verdicts.index[verdicts == verdict])
        ]
        return f"Of {counted(len(verdicts), 'probe')}: {', '.join(told)}."

    @property
    def notes(self) -> tuple[str, ...]:
        used, measured = len(self.columns), len(self.query.genes)
        notes = [f"{used:,} of the run's {counted(measured, 'gene')} used."]
        if self.unknown:
            notes.append(f"Not in the reference: {name_some(self.unknown)}.")
        notes += self.query.source.notes
        if self.judge.has_learned:
            cells = counted(len(self.rows), "cell")
            notes.append(f"Each probe's efficiency and background were learned from {cells}.")
        else:
            notes.append(
                "The reference's rates are used as they are. Learning them needs a mix of several "
                "types."
            )
        if self.controls is not None and len(self.rows):
            usual = np.median(self.values.mean(axis=0))
            notes.append(
                f"A negative control counts {self.controls:.2g} a cell, a usual probe {usual:.2g}."
            )
        return tuple(notes)

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings, misfits = [], self.counts[NEITHER].sum() / len(self.table)
        if len(self.rows) and not self.fits:
            warnings.append(
                "The reference does not fit. Load one of the same tissue and species. A run of "
                "one sorted type from another platform looks like this too: name it together "
                "with other cells of that platform."
            )
        elif misfits > MANY_MISFITS:
            warnings.append(
                f"{misfits:.0%} of the cells fit no single type. The tissue may hold types that "
                "the reference lacks, or cells that were merged when they were outlined."
            )
        if (self.table["reason"] == ONLY_RELATIVES).mean() > MANY_MISFITS:
            warnings.append(
                "Nearly all cells are of closely related types, so a dim or bright probe cannot be "
                "told from a real difference between them. Their calls are only tentative."
            )
        if self.missing:
            warnings.append(
                f"Not measured in this file, so left out rather than counted as undetected: "
                f"{name_some(self.missing, 20)}."
            )
        return tuple(warnings)

    @property
    def groups(self) -> pd.DataFrame:
        """The firm calls as `cell_id` and `group`, for Xenium Explorer."""
        calls = self.table["cell_type"]
        return pd.DataFrame({"cell_id": calls.index, "group": calls.to_numpy()})

    def to_anndata(self) -> AnnData:
        """The run with its calls. A column of its own that has one of our names gets `_in_file`."""
        from anndata import AnnData  # Slow to import.

        source, ours = self.query.source, self.table.reset_index(drop=True)
        theirs = source.obs.rename(columns=lambda name: f"{name}{'_in_file' * (name in ours)}")
        obs = pd.concat([theirs.reset_index(drop=True), ours], axis=1)
        for name in obs.select_dtypes(include=[object, "string"]):
            obs[name] = pd.Categorical(obs[name].astype(object).map(str, na_action="ignore"))
        obs.index, obs.attrs = pd.Index(source.obs.index.astype(str), dtype=object, name=None), {}
        var = pd.DataFrame(index=pd.Index(self.query.genes.names, dtype=object))
        run = AnnData(source.layers[self.query.layer].matrix.rows(slice(None)), obs, var)
        if source.xy is not None:
            run.obsm["spatial"] = source.xy
        return run

    @cached_property
    def sections(self) -> dict[str, np.ndarray]:
        """The rows of each section's cells; nothing if the run has no positions."""
        source = self.query.source
        if source.xy is None:
            return {}
        placed = np.flatnonzero(np.isfinite(source.xy).all(axis=1))
        labels = np.full(len(source.obs), "") if source.sections is None else source.sections
        groups = pd.Series(placed).groupby(np.asarray(labels).astype(str)[placed]).indices
        return {name: placed[groups[name]] for name in natsorted(groups)}

    @property
    def confidence(self) -> np.ndarray:
        """The chance of each cell's best type, or 0 where that is no more than the nearest type."""
        open_question = (self.outcomes < 2) | (self.table["reason"] == TOO_CLOSE)
        return np.where(open_question, self.table["probability"], 0)

    def cell_id(self, row: int) -> str:
        """What the inspector calls a cell."""
        return cell_name(self.query.source, row)

    def detecting(self, settings: InspectorSettings) -> Annotation:
        """The same calls, with other thresholds for the inspector."""
        columns, use_depth = self.detector.columns, settings.use_depth and self.known.has_depth
        detector = make_detector(self.reference, columns, settings.threshold, settings.thresholds)
        return replace(self, detector=detector, use_depth=use_depth)

    def gene_values(self, gene: str, progress: Progress = silent) -> np.ndarray:
        """One marker in every cell, as stored."""
        column = self.columns[[self.genes.index(gene)]]
        return np.concatenate(list(self.query.chunks(column, progress, "Reading"))).ravel()

    @cached_property
    def reference_fit(self) -> Fit:
        """The reference's q. Its depth is that of all genes, which a run cannot match."""
        return fit_reference(self.reference, self.detector, use_depth=False)

    @cached_property
    def run_fit(self) -> Fit:
        """q from the run's cells by their best type. Rare types lean on what the caller expects."""
        if not (self.judge.has_learned and self.fits):
            return self.reference_fit
        alike = self.judge.likeness > SOME_LIKENESS
        cells, codes = self._observed(self.values[alike], self.detector), self.judge.best[alike]
        detector = self.detector.tuned(cells, codes, THRESHOLD_GAIN)
        cells = replace(cells, thresholds=detector.thresholds)
        expected = chance_of_more(self.judge.caller.profiles, self.query.counts(cells.thresholds))
        labelled = self.query.source, self.rows[alike], codes
        return fit_labelled(self.reference, detector, cells, labelled, self.use_depth, expected)

    def _observed(self, values: np.ndarray, detector: Detector) -> Observed:
        counted = self.query.kind in COUNTS
        totals = (values if counted else values > 0).sum(axis=1)
        thresholds = np.where(counted | (detector.rules != BACKGROUND), detector.thresholds, 0)
        return Observed(values, thresholds, totals.astype(float))

    def subject(self, cell: str, q_from: str = "run") -> RunCell:
        """A cell for the inspector, with the q-values of the "run" or of the "reference"."""
        source, fit = self.query.source, self.run_fit if q_from == "run" else self.reference_fit
        row, near, distances = find_row(source, cell), np.empty(0, dtype=int), np.empty(0)
        xy = np.full((row + 1, 2), np.nan) if source.xy is None else source.xy
        for section in self.sections.values():
            if row in section:
                near, distances = nearest_cells(xy, section[section != row], row)
        rows = np.union1d(near, [row])
        values = self.query.values(self.columns, rows)
        from_run = fit is not self.reference_fit
        position = fit.position_of(row) if from_run else None
        return RunCell(
            fit,
            self.cell_id(row),
            self._observed(values[rows == row], fit.detector),
            fit.rates if position is None else fit.rates_without(position),
            position=position,
            file=source.name,
            call=self.table.iloc[row],
            caller=self.judge.caller,
            counts=self.query.counts(values[rows == row][0]),
            reference_q=self.reference_fit.q.to_numpy(),
            q_from_run=from_run,
            neighbours=self.table.iloc[near].assign(
                x=xy[near, 0], y=xy[near, 1], distance=distances
            ),
            xy=xy[row],
            neighbour_counts=self.query.counts(values[rows != row]),
        )

    def inspect(
        self, cell: str, a: str | None = None, b: str | None = None, **options: Any
    ) -> Inspection:
        """Weigh one row in full, with the `options` of `DetectionModel.inspect` and `q_from`."""
        return inspect_named(self.subject(cell, options.pop("q_from", "run")), a, b, **options)


def call_run(
    reference: Reference,
    detector: Detector,
    query: Query,
    settings: InspectorSettings,
    progress: Progress = silent,
) -> Annotation:
    """Name the cells of a run by those of the detector's markers that it measured."""
    progress(0, "Matching genes")
    ours, theirs = find_markers(reference, query, detector.columns)
    missing = tuple(reference.genes.names[detector.columns[~np.isin(detector.columns, ours)]])
    rows, values = query.draw(theirs, part(progress, 0, 0.1))
    known, controls = known_cells(reference, ours), query.control_level()
    learn, steps = settings.second_file.fit_efficiency, part(progress, 0.1, 0.3)
    judge = fit_judge(known, query.counts(values), learn, controls or 0.0, steps)
    chunks = query.chunks(theirs, part(progress, 0.3, 1), "Naming cells")
    table = pd.concat([judge.call(query.counts(chunk), reference.types) for chunk in chunks])
    annotation = Annotation(
        table.set_axis(query.source.obs.index.rename("cell")),
        reference,
        query,
        detector.of(ours),
        theirs,
        missing,
        settings.use_depth and known.has_depth,
        known,
        judge,
        rows,
        values,
        controls,
    )
    told = {"missing": missing, "notes": annotation.notes, "warnings": annotation.warnings}
    annotation.table.attrs = {name: list(lines) for name, lines in told.items()}
    return annotation
