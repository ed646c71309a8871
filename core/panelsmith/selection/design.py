"""Everything that the user asks of a panel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, PlainSerializer, PlainValidator, TypeAdapter

from panelsmith.errors import PanelsmithError
from panelsmith.genes.lists import genes_from
from panelsmith.genes.modules import groups_from
from panelsmith.genes.sets import SETS_HELP, gene_sets_from
from panelsmith.io.dataset import Modality
from panelsmith.options import CommandLine, Names, option, options
from panelsmith.reference.reference import Reference

Method = Literal["refined", "sepsolve", "sepsolve-ilp", "top-de"]
GENES = CommandLine(words="GENES", parse=genes_from)


def _as_tuple(rows: object) -> object:
    return tuple(rows) if isinstance(rows, Iterable) else rows


@options
class Priorities:
    """Which distinctions matter. An ordinary pair of types weighs 1."""

    types: Mapping[str, float] = option(
        {},
        "Types that matter more than the usual 1, in every pair that they are in.",
        CommandLine("--weigh-type", ("TYPE", "WEIGHT")),
    )
    pairs: Annotated[Sequence[tuple[str, str, float]], BeforeValidator(_as_tuple)] = option(
        (), "Pairs that matter more.", CommandLine("--weigh-pair", ("TYPE", "TYPE", "WEIGHT"))
    )
    ignore: Annotated[Sequence[tuple[str, str]], BeforeValidator(_as_tuple)] = option(
        (), "Pairs that need not be told apart.", CommandLine("--ignore-pair", ("TYPE", "TYPE"))
    )
    hierarchy: str | None = option(
        None,
        "A column of coarser labels. Its lineages come apart first.",
        CommandLine(words="COLUMN"),
    )

    def among(self, types: Collection[str]) -> Priorities:
        """Without those that name any other type, such as one that has since been merged."""
        return Priorities(
            {name: weight for name, weight in self.types.items() if name in types},
            [pair for pair in self.pairs if pair[0] in types and pair[1] in types],
            [pair for pair in self.ignore if pair[0] in types and pair[1] in types],
            self.hierarchy,
        )


@dataclass(frozen=True, eq=False)
class Budget:
    """No type's summed `load` (types by genes) over the whole panel may pass `max_load`.

    The columns in `spared` are the last to be given up for it, like each type's best marker.
    """

    load: np.ndarray
    max_load: float
    spared: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class AssayLimits:
    """What an assay means for one reference. `allowed` masks the genes that may be chosen.

    `let_in` masks genes that the user wants considered, however unspecific. A panel that is read
    `by_eye` starts with markers, lineages first. `routine` masks the antigens of everyday
    cytometry, which count as known markers, and `first` are the columns of those by which the
    reference's lineages are usually gated: the default method takes them before any other.
    """

    allowed: np.ndarray
    budget: Budget | None = None
    efficiency: float = 1.0
    notes: tuple[str, ...] = ()
    let_in: np.ndarray | None = None
    by_eye: bool = False
    routine: np.ndarray | None = None
    first: tuple[int, ...] = ()


class Assay(ABC):
    """An experiment that restricts the choice of genes. Its subclasses are `@options` classes.

    `kind` names it in project files and on the command line. `modality` is the kind of matrix to
    prefer, where a file has several. An assay that `is_imaging` counts transcripts in a section.
    Its `order_only` settings have no part in the choice of genes.
    """

    kinds: ClassVar[dict[str, type[Assay]]] = {}
    kind: ClassVar[str]
    modality: ClassVar[Modality] = "rna"
    is_imaging: ClassVar[bool] = False
    order_only: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Assay.kinds[cls.kind] = cls

    @abstractmethod
    def limits(self, reference: Reference) -> AssayLimits:
        """The genes that may be chosen from this reference, and any budget."""

    def limits_for(self, reference: Reference, design: Design) -> AssayLimits:
        """As `limits`, with the exceptions that a design's own genes and best markers get."""
        return self.limits(reference)

    @property
    def title(self) -> str:
        """What the assay is called on screen."""
        return self.kind.upper()

    @property
    def experiment(self) -> str:
        """The name under which a study keeps this assay's size and base panel."""
        return self.kind

    def starting_size(self, genes: int) -> int | None:
        """The usual size of a panel, if this assay is for a few genes and cannot hold so many."""
        return None

    def why_not(self, reference: Reference, design: Design, column: int) -> str:
        """Why a gene that the limits do not allow cannot be chosen, in a sentence."""
        return f"It is not among the markers that you can stain for in {self.title}."

    def check(self, reference: Reference, panel: Any) -> Any:
        """The checklist of a `Panel` before it is ordered; None if this assay has no order."""
        return None

    def finish(self, reference: Reference, panel: Any) -> Any:
        """A `Panel` with this assay's names and notes."""
        return panel

    def usual_names(self, reference: Reference) -> dict[str, str]:
        """What a lab calls each gene that it stains for, where that is not its symbol."""
        return {}

    def describe(self, reference: Reference, design: Design) -> list[str]:
        """The limits in force, as sentences of a methods paragraph."""
        return []


def _as_assay(value: Any) -> Assay:
    if isinstance(value, Assay):
        return value
    if isinstance(value, dict) and str(value.get("kind")) in Assay.kinds:
        return Assay.kinds[value["kind"]](**{k: v for k, v in value.items() if k != "kind"})
    raise PanelsmithError(f"assay must be Fish(...), Facs(...) or None; got {value!r:.80}.")


def _as_plain(assay: Assay) -> dict[str, Any]:
    return {"kind": assay.kind, **TypeAdapter(type(assay)).dump_python(assay, mode="json")}


AnyAssay = Annotated[Assay, PlainValidator(_as_assay), PlainSerializer(_as_plain)]


@options
class Design:
    """What is wanted of a panel."""

    m: int = option(25, "The number of genes. A base panel that you own comes on top.", ge=1)
    c: float | None = option(
        None,
        "The separation that the panel works for before it turns to more readable genes. Left "
        "open, it comes from the data; SepSolve then takes its paper's 0.4.",
        gt=0,
    )
    method: Method = option("refined", "How the genes are chosen.")
    require: Names = option((), "Genes that must be in the panel. They count towards m.", GENES)
    exclude: Names = option((), "Genes that are never chosen.", GENES)
    base: Names = option((), "A panel that you already own. It costs nothing of m.", GENES)
    choose_from: Names = option((), "If you give this list, no other gene is chosen.", GENES)
    keep_absent: bool = option(
        False, "A required name that is no gene of this species, such as GFP, keeps its place."
    )
    priorities: Priorities = option(Priorities(), "Which distinctions matter.")
    assay: AnyAssay | None = option(None, "The experiment that the panel is for.", None)
    all_genes: bool = option(
        False, "SepSolve chooses among all genes, not the 2,000 most variable."
    )
    time_limit: float = option(30.0, "SepSolve's time limit, in seconds.", gt=0)
    keep: Names = option(
        (), "Genes of an earlier panel that stay while others are replaced or added.", GENES
    )
    targets: Names = option(
        (), "Only these types must stand out from all the rest.", CommandLine(words="TYPE")
    )
    markers_per_type: int | None = option(
        None,
        "Clear positive markers for each type, where the data have them. Left open, it is one as "
        "soon as the panel has room.",
        ge=0,
    )
    allow: Names = option(
        (),
        "Families or genes to let back in, of those left out as unspecific. 'all' lets in all.",
        CommandLine(words="NAMES", parse=genes_from),
    )
    prefer: Names = option((), "Genes to take wherever they do nearly as well as others.", GENES)
    gene_sets: Mapping[str, Names] = option(
        {},
        f"Sets that each get some genes. {SETS_HELP}",
        CommandLine(words="SETS", parse=gene_sets_from),
    )
    per_set: int = option(5, "The number of genes from each gene set.", ge=1)
    states: float | None = option(
        None,
        "The share of the panel for variation within types. Left open, it is none, or most of the "
        "panel in a file without labels.",
        CommandLine(words="SHARE"),
        ge=0,
        le=1,
    )
    condition: str | None = option(
        None,
        "A column such as treatment or disease. Some genes are chosen to show it within types.",
        CommandLine(words="COLUMN"),
    )
    together: Annotated[Sequence[Names], BeforeValidator(_as_tuple)] = option(
        (),
        "Pairs or complexes to include, in order, while there is room: each whole or not at all.",
        CommandLine(words="GROUPS", parse=groups_from),
    )
    known_markers: bool = option(
        True, "Favour genes that are known as markers, wherever the data bear them out."
    )

    @property
    def is_sepsolve(self) -> bool:
        return self.method.startswith("sepsolve")
