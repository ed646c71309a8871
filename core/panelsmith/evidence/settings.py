"""The user's choices and edits in the cell inspector."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.options import check_inner_share, check_number, check_share

Threshold = float | Literal["auto", "split"]
Ranking = Literal["contradictory", "ambiguous", "mislabelled"]

Value = TypeVar("Value")

USUAL_SPREAD = 0.1
MOST_MARKERS = 1_000


@dataclass(frozen=True)
class Edits:
    """What was changed for one cell and one pair of candidates, by name.

    `q` maps a type to its edited genes. `file` names the second file if the cell comes from one.
    """

    cell: str
    pair: tuple[str, str]
    q: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    detected: Mapping[str, bool] = field(default_factory=dict)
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


@dataclass(frozen=True)
class TypedRow:
    """One gene of a typed table. None is a cell left empty; `spread` is this gene's own range."""

    gene: str
    q_a: float | None = None
    q_b: float | None = None
    detected: bool | None = None
    spread: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("q for A", self.q_a), ("q for B", self.q_b), ("range", self.spread)):
            if value is not None:
                check_share(f"The {name} of {self.gene or 'a gene'}", value)


@dataclass(frozen=True)
class TypedTable:
    """A q-table that needs no reference."""

    rows: tuple[TypedRow, ...]
    a: str = "A"
    b: str = "B"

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


@dataclass(frozen=True)
class SecondFileSettings:
    """How a second file is annotated: by the panel, or by every gene that it shares."""

    markers: Literal["panel", "shared"] = "panel"
    left_out: tuple[str, ...] = ()
    fit_efficiency: bool = False


@dataclass(frozen=True)
class InspectorSettings:
    """The cell under inspection, and everything that was changed about it.

    None leaves the choice to Panelsmith. `file` names the second file if `cell` comes from one.
    With `use_ranges`, every q moves by `spread` in the sensitivity checks; typed and edited ones
    always do. `group_column` and `efficiency` define the alternative tables.
    """

    mode: Literal["cell", "table"] = "cell"
    cell: str | None = None
    file: str | None = None
    a: str | None = None
    b: str | None = None
    ranking: Ranking = "contradictory"
    added: tuple[str, ...] = ()
    switched_off: tuple[str, ...] = ()
    threshold: Threshold = "auto"
    thresholds: Mapping[str, float] = field(default_factory=dict)
    use_depth: bool = True
    edits: tuple[Edits, ...] = ()
    prior: float | None = None
    use_ranges: bool = False
    spread: float = USUAL_SPREAD
    group_column: str | None = None
    efficiency: float = 0.5
    typed: TypedTable | None = None
    second_file: SecondFileSettings = field(default_factory=SecondFileSettings)

    def __post_init__(self) -> None:
        check_share("The range", self.spread)
        check_inner_share("The lower detection", self.efficiency)
        if self.prior is not None:
            check_inner_share("The prior", self.prior)
        if self.threshold not in ("auto", "split"):
            check_number("The threshold", self.threshold)
        for gene, value in self.thresholds.items():
            check_number(f"The threshold of {gene}", value)

    def for_other_cells(self) -> InspectorSettings:
        """What still holds when another reference is loaded."""
        return InspectorSettings(mode=self.mode, spread=self.spread, typed=self.typed)

    def looking_at(self, cell: str | None, file: str | None = None) -> InspectorSettings:
        """On another cell, with the candidates of its latest edits or else its own."""
        pairs = [edits.pair for edits in self.edits if (edits.cell, edits.file) == (cell, file)]
        a, b = pairs[-1] if pairs else (None, None)
        return replace(self, mode="cell", cell=cell, file=file, a=a, b=b, prior=None)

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
