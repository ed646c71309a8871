"""The user's choices and edits in the cell inspector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, TypeVar

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.lists import genes_from
from panelsmith.options import CommandLine, Names, check_inner_share, check_share, option, options

Threshold = float | Literal["auto", "split"]
Ranking = Literal["contradictory", "ambiguous", "mislabelled"]

Value = TypeVar("Value")

USUAL_SPREAD = 0.1
MOST_MARKERS = 1_000
GENES = CommandLine(words="GENES", parse=genes_from)


@options
class Edits:
    """What was changed for one cell and one pair of candidates, by name.

    `q` maps a type to its edited genes. `file` names the second file if the cell comes from one.
    """

    cell: str
    pair: tuple[str, str]
    q: Mapping[str, Mapping[str, float]] = option({}, "The edited q-values.")
    detected: Mapping[str, bool] = option({}, "The edited outcomes.")
    file: str | None = None

    def __post_init__(self) -> None:
        for name, genes in self.q.items():
            for gene, value in genes.items():
                check_share(f"The q of {gene} under {name}", value)

    def __len__(self) -> int:
        return sum(map(len, self.q.values())) + len(self.detected)

    def with_q(self, name: str, gene: str, value: float | None) -> Edits:
        """With one q set, or with None back at its estimate."""
        return replace(self, q={**self.q, name: with_entry(self.q.get(name, {}), gene, value)})

    def with_outcome(self, gene: str, detected: bool | None) -> Edits:
        """With one outcome set, or with None back at what was measured."""
        return replace(self, detected=with_entry(self.detected, gene, detected))

    def same_subject(self, other: Edits) -> bool:
        return (self.cell, self.file, {*self.pair}) == (other.cell, other.file, {*other.pair})


@options
class TypedRow:
    """One gene of a typed table. None is a cell left empty; `spread` is this gene's own range.

    `intervals` are those of the two q-values, while these are still the estimates of a cell.
    """

    gene: str
    q_a: float | None = None
    q_b: float | None = None
    detected: bool | None = None
    spread: float | None = None
    intervals: tuple[tuple[float, float], tuple[float, float]] | None = None

    def __post_init__(self) -> None:
        for name, value in (("q for A", self.q_a), ("q for B", self.q_b), ("range", self.spread)):
            if value is not None:
                check_share(f"The {name} of {self.gene or 'a gene'}", value)


@options
class TypedTable:
    """A q-table that needs no reference. A copy of a cell's keeps its `factor` and `doubts`."""

    rows: tuple[TypedRow, ...]
    a: str = "A"
    b: str = "B"
    factor: float | None = option(None, "The share of the plain sum to trust.", gt=0, le=1)
    doubts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.a == self.b or not (self.a and self.b):
            raise PanelsmithError("The two candidates need a name each, and not the same one.")
        if len(self.rows) > MOST_MARKERS:
            raise PanelsmithError(f"A q-table takes up to {MOST_MARKERS:,} genes. Remove some.")
        counts = Counter(row.gene for row in self.rows if row.gene)
        if repeated := [gene for gene, count in counts.items() if count > 1]:
            raise PanelsmithError(
                f"More than one row is for {name_some(repeated)}, which would count a gene twice. "
                "Keep one row for each gene."
            )


@options
class RunSettings:
    """How the cells of a run are named."""

    markers: Literal["run", "panel"] = option("run", "The run's own genes, or the panel's.", None)
    left_out: Names = option((), "Probes to leave out, and to replace in version 2.", GENES)
    trusted: Names = option((), "Probes to use and to keep, whatever their verdict.", GENES)
    fit_efficiency: bool = option(
        True,
        "Learn each probe's efficiency and background from the run. Otherwise the reference's "
        "rates are taken as they are.",
    )
    q_from: Literal["run", "reference"] = option("run", "Whose q-values the inspector uses.")
    add: int | None = option(
        None, "Genes that version 2 adds; else two for each confused pair.", ge=0, le=MOST_MARKERS
    )


@options
class InspectorSettings:
    """The cell under inspection, and everything that was changed about it."""

    mode: Literal["cell", "table"] = option("cell", "Where q comes from.", None)
    cell: str | None = option(None, "The cell to weigh.", CommandLine(words="ID"))
    file: str | None = option(None, "The run that holds the cell, if the reference does not.", None)
    a: str | None = option(None, "The first candidate; else the cell's label or its best fit.")
    b: str | None = option(None, "The second candidate; else the strongest rival.")
    ranking: Ranking = option("contradictory", "Which cells to list.", CommandLine("--list"))
    added: Names = option((), "Genes that count besides the panel's.", GENES)
    switched_off: Names = option(
        (), "Markers that do not count for this cell.", replace(GENES, flag="--off")
    )
    threshold: Threshold = option("auto", "Detected means above this value; or auto, or split.")
    thresholds: Mapping[str, float] = option({}, "The thresholds of single genes.", None)
    use_depth: bool = option(
        True, "A missed gene counts less in a cell with few counts.", CommandLine("--no-depth")
    )
    edits: tuple[Edits, ...] = option((), "Changed q-values and outcomes.", None)
    prior: float | None = option(
        None, "The chance of A beforehand. It turns the ratio into a probability."
    )
    use_ranges: bool = option(False, "Move every q by the range, not by its 95% interval.", None)
    spread: float = option(
        USUAL_SPREAD, "How far a typed or edited q may be off.", CommandLine("--range"), ge=0, le=1
    )
    group_column: str | None = option(
        None, "Estimate q in each donor or condition of this column.", CommandLine("--by", "COLUMN")
    )
    efficiency: float = option(
        0.5, "The share of molecules seen in the table at lower detection.", gt=0, le=1
    )
    typed: TypedTable | None = option(None, "The table that needs no reference.", None)
    second_file: RunSettings = option(RunSettings(), "How the cells of a run are named.", None)

    def __post_init__(self) -> None:
        if self.prior is not None:
            check_inner_share("The prior", self.prior)

    def for_other_cells(self) -> InspectorSettings:
        """What still holds when another reference is loaded."""
        return InspectorSettings(mode=self.mode, spread=self.spread, typed=self.typed)

    def looking_at(self, cell: str | None, file: str | None = None) -> InspectorSettings:
        """On another cell, with every marker on, and the candidates of its edits or its own."""
        pairs = [edits.pair for edits in self.edits if (edits.cell, edits.file) == (cell, file)]
        a, b = pairs[-1] if pairs else (None, None)
        fresh = replace(self, prior=None, switched_off=())
        return replace(fresh, mode="cell", cell=cell, file=file, a=a, b=b)

    def edits_for(self, cell: str, pair: tuple[str, str], file: str | None = None) -> Edits:
        """The edits of this cell and pair, in either order; never those of another."""
        blank = Edits(cell, pair, file=file)
        return replace(next(filter(blank.same_subject, self.edits), blank), pair=pair)

    def with_edits(self, edits: Edits) -> InspectorSettings:
        """With these edits, and held on their cell and pair."""
        others = tuple(kept for kept in self.edits if not kept.same_subject(edits))
        a, b = edits.pair
        stored = (*others, edits) if len(edits) else others
        return replace(self, cell=edits.cell, file=edits.file, a=a, b=b, edits=stored)


def with_entry(entries: Mapping[str, Value], name: str, value: Value | None) -> dict[str, Value]:
    """A copy with one entry set, or with None removed."""
    others = {key: kept for key, kept in entries.items() if key != name}
    return others if value is None else {**others, name: value}
