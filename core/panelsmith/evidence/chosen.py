"""From a caller's arguments, or the dashboard's saved settings, to the inspected cell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.evidence.inspection import Inspection, inspect_subject
from panelsmith.evidence.model import DetectionModel, fit_detection, marker_columns
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.evidence.subject import Subject, reference_subject
from panelsmith.evidence.suspects import find_suspects, opening_cell
from panelsmith.options import as_names
from panelsmith.progress import Progress, silent
from panelsmith.reference.reference import Reference


def inspect_named(
    subject: Subject,
    a: str | None = None,
    b: str | None = None,
    *,
    prior: float | None = None,
    q: Mapping[tuple[str, str], float] | None = None,
    detected: Mapping[str, bool] | None = None,
    off: Sequence[str] = (),
    spread: float | None = None,
) -> Inspection:
    """Weigh a cell for `a` against `b`. A name that does not apply is an error.

    `q` maps (type, gene) to an edited q, `detected` a gene to an edited outcome, and `off` lists
    genes to switch off. With `spread`, every q has that range in place of its interval.
    """
    model, reference = subject.model, subject.model.reference
    a, b = (None if name is None else model.types[reference.type_code(name)] for name in (a, b))
    if a is not None and a == b:
        raise PanelsmithError(f"Both candidates are {a}. Choose two different types.")

    def marker(entry: str) -> str:
        gene = reference.genes.names[marker_columns(reference, [entry])[0]]
        if gene not in model.genes:
            raise PanelsmithError(f"{entry} is not among the markers: {name_some(model.genes)}.")
        return gene

    switched_off = tuple(map(marker, as_names(off)))
    settings = InspectorSettings(a=a, b=b, prior=prior, switched_off=switched_off)
    if spread is not None:
        settings = replace(settings, use_ranges=True, spread=spread)
    unedited = inspect_subject(subject, settings)
    edits = unedited.edits
    for (name, gene), value in (q or {}).items():
        if str(name) not in edits.pair:
            raise PanelsmithError(
                f"A q is given for {name}, but the candidates are {name_some(edits.pair)}. "
                "Make that type a candidate."
            )
        edits = edits.with_q(str(name), marker(gene), value)
    for gene, outcome in (detected or {}).items():
        edits = edits.with_outcome(marker(gene), bool(outcome))
    return inspect_subject(subject, settings.with_edits(edits)) if len(edits) else unedited


def markers(reference: Reference, genes: Sequence[str], settings: InspectorSettings) -> list[str]:
    """The panel's genes and the added ones, as far as the reference has them."""
    wanted = dict.fromkeys([*genes, *settings.added])
    return [gene for gene in wanted if gene in reference.genes.names]


def fit_chosen(
    reference: Reference,
    genes: Sequence[str],
    settings: InspectorSettings,
    progress: Progress = silent,
) -> DetectionModel:
    """The model of exactly these genes, with the user's thresholds."""
    return fit_detection(
        reference,
        None,
        genes,
        threshold=settings.threshold,
        thresholds={gene: value for gene, value in settings.thresholds.items() if gene in genes},
        use_depth=settings.use_depth,
        progress=progress,
    )


def inspect_chosen(
    reference: Reference, genes: Sequence[str], settings: InspectorSettings
) -> Inspection:
    """The inspected cell with its edits, as the page shows it for the panel `genes`.

    If no cell of this reference is chosen, it is the contradictory cell on which the page opens.
    """
    model = fit_chosen(reference, markers(reference, genes, settings), settings)
    if settings.cell is not None and settings.file is None:
        try:
            return inspect_subject(reference_subject(model, settings.cell), settings)
        except PanelsmithError:
            pass  # The settings have outlived the cell.
    if settings.cell is not None:
        settings = replace(settings, a=None, b=None, prior=None)
    return inspect_subject(reference_subject(model, opening_cell(find_suspects(model))), settings)
