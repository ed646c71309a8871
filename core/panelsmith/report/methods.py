"""A methods paragraph with the parameters that were really used, and what to cite."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import version

from panelsmith.errors import counted, name_all
from panelsmith.evaluation.scores import IDENTIFIED_F1
from panelsmith.evaluation.separation import Separation
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.verdict import EXPECTED_F1
from panelsmith.genes.match import match_genes
from panelsmith.install import SAMPLES, sample_path
from panelsmith.reference.join import parts_of
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import DESCRIPTIONS
from panelsmith.selection.panel import Panel

MOST_NAMED = 30
CITATIONS = (
    "[1] Borozan, Borozan, Ševerdija, Matijević and Canzar. Optimal marker genes for c-separated "
    "cell types. bioRxiv, 2025. doi 10.1101/2025.02.12.637849",
    "[2] Pedregosa et al. Scikit-learn: machine learning in Python. Journal of Machine Learning "
    "Research 12, 2825–2830, 2011.",
)
METHODS = {
    "refined": "its refined method, a forward selection that lowers the expected confusion between "
    "types. Genes are chosen for separation alone until the closest pair reaches c. Any further "
    "places go to markers of types and lineages and to specifically expressed genes",
    "sepsolve": "the linear program of SepSolve (Borozan et al. 2025), solved with HiGHS",
    "sepsolve-ilp": "the integer program of SepSolve (Borozan et al. 2025), solved with HiGHS",
    "top-de": "taking each type's best marker by Welch's t-test in turn",
}


def methods_paragraph(
    reference: Reference, panel: Panel, settings: EvaluationSettings, separation: Separation | None
) -> str:
    """Numbers in brackets refer to `CITATIONS`."""
    sentences = [*_reference(reference), *how_chosen(reference, panel)]
    sentences.append(
        "The separation of each pair of types is their c-separation [1]."
        if panel.design.is_sepsolve
        else "The separation of two types is the distance between their means along the direction "
        "that parts them best, over the sum of their standard deviations, with allowances for "
        "chance, mislabelled cells and the noise of another experiment."
    )
    return " ".join([*sentences, *(_scoring(separation, settings) if separation else ())])


def _scoring(separation: Separation, settings: EvaluationSettings) -> list[str]:
    evaluation, expectation = separation.evaluation, separation.expectation
    held_out = f"whole groups of '{evaluation.donor}'" if evaluation.donor else "cells"
    genes = "chosen again without them" if evaluation.candidate.chosen_again else "held fixed"
    study = (
        "measured by leaving each file out in turn"
        if len(expectation.by_file)
        else "that of the groups held out"
        if evaluation.donor
        else "estimated from it by a fixed allowance"
    )
    imaging = ", and that for FISH from a simulated imaging run" if expectation.imaging else ""
    return [
        "The score is the macro F1 of a logistic regression (scikit-learn [2]) on the panel's own "
        f"counts alone, on held-out {held_out} in "
        f"{len(evaluation.panels)} folds, with the genes {genes} (seed {settings.seed}).",
        f"The score to expect in {expectation.elsewhere} was {study}{imaging}.",
        f"A type, or else its lineage, counts as identified with an F1 of {IDENTIFIED_F1} in the "
        f"reference and an expected F1 of {EXPECTED_F1}.",
        f"Stability is the mean Jaccard index of the panels from {settings.runs} half-samples.",
    ]


def _reference(reference: Reference) -> list[str]:
    settings, donors = reference.decided, reference.donors
    credits = {sample_path(name): f", {title}" for name, title in SAMPLES.items()}
    files = []
    for name, file, read in zip(
        donors.files, parts_of(reference.source), reference.reading.files, strict=True
    ):
        labels = f"labelled by '{read.label}'; " if read.label else ""
        credit = credits.get(file.path, "") if file.path else ""
        held = next(words for kind, words in DESCRIPTIONS.items() if kind == read.values)
        files.append(f"{name}{credit} ({labels}{read.layer} held {held})")
    kind = "clusters" if reference.is_clustered else "types"
    sentences = [
        f"The reference was {name_all(files)}: {reference.summary.sizes.sum():,} cells in "
        f"{len(reference.types)} {kind}.",
        *donors.notes,
    ]
    if reference.is_clustered:
        sentences.append(
            "The clusters stand in for cell types, and were found by the Leiden algorithm in "
            f"Scanpy (resolution {settings.clustering:g}). From resolution 1 up, a cluster is "
            "split again while its parts have markers of their own."
        )
    if len(files) > 1:
        sentences.append("A gene that a file did not measure was treated as missing there.")
    if merges := [f"{old} into {new}" for old, new in settings.merge.items() if old != new]:
        sentences.append(f"We merged {name_all(merges)}.")
    if settings.drop:
        sentences.append(f"We left out {name_all(settings.drop)}.")
    return sentences


def how_chosen(reference: Reference, panel: Panel) -> list[str]:
    """Sentences on the selection, with only the settings that had an effect."""
    design, how = panel.design, METHODS[panel.design.method]
    start = f"Genes were chosen with Panelsmith {version('panelsmith')} by {how}."
    if panel.saved:
        start = (
            "The genes are those saved in the project, and were not chosen again. Its design asks "
            f"for selection by {how}."
        )
    settings = _lists(reference, panel) | _goals(reference, panel)
    return [
        f"{start} The settings were {', '.join(_parameters(panel))}.",
        *(f"{words} {text}." for words, text in settings.items() if text),
        *(design.assay.describe(reference, design) if design.assay else ()),
    ]


def _parameters(panel: Panel) -> Iterator[str]:
    design = panel.design
    yield f"m = {design.m}"
    if design.method == "refined":
        yield f"c = {panel.c:g}" + ("" if design.c else " (set from the data)")
        if design.markers_per_type is not None:
            yield f"{counted(design.markers_per_type, 'clear marker')} a type where possible"
        if design.known_markers:
            yield "favouring well-studied genes and known markers from a model-labelled table"
    elif design.is_sepsolve:
        yield f"c = {panel.c:g}"
        yield "all genes" if design.all_genes else "at most 2,000 variable genes"


def _lists(reference: Reference, panel: Panel) -> dict[str, str]:
    """The start of each sentence on the user's lists of genes, and its end if it applies."""
    genes, table = reference.genes, panel.table
    base = list(genes.symbols[genes.positions(panel.base)])
    if lacking := len(match_genes(panel.design.base, genes).unmatched):
        base.append(f"{lacking:,} that the reference lacks")
    owned = counted(len(panel.base) + lacking, "gene")
    owned += f": {name_all(base)}" if len(base) <= MOST_NAMED else ""
    kept = table.index.isin(match_genes(panel.design.keep, genes).genes)
    listed = match_genes(panel.design.choose_from, genes).genes
    return {
        "They complement a base panel of": owned if base else "",
        "We required": name_all(table["symbol"][table["required"]]),
        "From an earlier panel we kept": name_all(table["symbol"][kept & ~table["required"]]),
        "We excluded": name_all(genes.symbols[genes.positions(panel.excluded)]),
        "The choice was limited to a list of": counted(len(listed), "gene") if listed else "",
    }


def _goals(reference: Reference, panel: Panel) -> dict[str, str]:
    design, priorities = panel.design, panel.priorities
    preferred = panel.table.index.isin(match_genes(design.prefer, reference.genes).genes)
    targets = (name for name in design.targets if name in reference.types)
    weights = [f"{name} by {weight:g}" for name, weight in priorities.types.items()]
    weights += [f"{one} against {other} by {weight:g}" for one, other, weight in priorities.pairs]
    families = (f"{title.lower()} ({n:,})" for _, title, n, _ in panel.left_out.to_numpy())
    sets = (f"{name} by {n} of {wanted} genes" for name, wanted, n, *_ in panel.sets.to_numpy())
    spent = {goal: counted(genes, "gene") for goal, genes in panel.spent.items()}
    return {
        "The types that had to stand out from all others were": name_all(targets),
        "We weighted": name_all(weights),
        "We did not ask to tell": name_all(map(" from ".join, priorities.ignore)),
        "We first separated the lineages of": priorities.hierarchy or "",
        "These kinds of gene were left out:": name_all(families),
        "Of our preferred genes, the panel holds": name_all(panel.table["symbol"][preferred]),
        "Variation within types was given": spent.get("states", ""),
        f"The effect of '{design.condition}' within types was given": spent.get("condition", ""),
        "Gene sets are represented as follows:": name_all(sets),
    }
