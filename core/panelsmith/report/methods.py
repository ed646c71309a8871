"""A methods paragraph with the parameters that were really used, and what to cite."""

from __future__ import annotations

from collections.abc import Collection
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
    "Borozan, Borozan, Ševerdija, Matijević and Canzar. Optimal marker genes for c-separated cell "
    "types. bioRxiv, 2025. doi 10.1101/2025.02.12.637849",
    "Pedregosa et al. Scikit-learn: machine learning in Python. Journal of Machine Learning "
    "Research 12, 2825–2830, 2011.",
)
METHODS = {
    "refined": "its refined method, a greedy search that lowers the confusion between types until "
    "every pair reaches the separation c, and then turns to specific markers of types and lineages",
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
        "that parts them best, over the sum of their standard deviations, corrected for chance."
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
    imaging = ", and that for FISH from a simulated imaging run" * bool(expectation.imaging)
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
        labels = f"labelled by '{read.label}'; " * bool(read.label)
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
    """Sentences on the selection, with only the wishes that had a say."""
    design = panel.design
    parameters = f"m = {design.m}" + ("" if design.method == "top-de" else f", c = {panel.c:g}")
    if design.is_sepsolve:
        parameters += ", all genes" if design.all_genes else ", at most 2,000 variable genes"
    if design.method == "refined" and design.markers_per_type is not None:
        parameters += f", {counted(design.markers_per_type, 'clear marker')} a type where possible"
    if design.method == "refined" and design.known_markers:
        parameters += ", favouring known markers from a model-labelled table"
    how = f"{METHODS[design.method]} ({parameters})"
    start = f"Genes were chosen with Panelsmith {version('panelsmith')} by {how}."
    if panel.saved:
        start = (
            "The genes are those saved in the project, and were not chosen again. Its design asks "
            f"for selection by {how}."
        )
    wishes = _lists(reference, panel) | ({} if panel.saved else _goals(reference, panel))
    return [
        start,
        *(f"{words} {name_all(names)}." for words, names in wishes.items() if len(names)),
        *(design.assay.describe(reference, design) if design.assay else ()),
    ]


def _lists(reference: Reference, panel: Panel) -> dict[str, Collection[str]]:
    genes, table = reference.genes, panel.table
    base = list(genes.symbols[genes.positions(panel.base)])
    if lacking := len(match_genes(panel.design.base, genes).unmatched):
        base.append(f"{lacking:,} that the reference lacks")
    size = counted(len(panel.base) + lacking, "gene")
    kept = table.index.isin(match_genes(panel.design.keep, genes).genes)
    listed = match_genes(panel.design.choose_from, genes).genes
    return {
        "They complement a base panel of": (
            [f"{size}: {name_all(base)}" if len(base) <= MOST_NAMED else size] * bool(base)
        ),
        "We required": table["symbol"][table["required"]],
        "From an earlier panel we kept": table["symbol"][kept & ~table["required"]],
        "We excluded": genes.symbols[genes.positions(panel.excluded)],
        "The choice was limited to a list of": [counted(len(listed), "gene")] * bool(listed),
    }


def _goals(reference: Reference, panel: Panel) -> dict[str, Collection[str]]:
    design, priorities, spent = panel.design, panel.priorities, panel.spent
    preferred = panel.table.index.isin(match_genes(design.prefer, reference.genes).genes)
    quotas = panel.sets[["set", "found", "wanted"]].itertuples(index=False)

    def places(goal: str) -> list[str]:
        return [counted(int(spent[goal]), "gene")] if spent.get(goal) else []

    return {
        "The types that had to stand out from all others were": [
            name for name in design.targets if name in reference.types
        ],
        "We weighted": [
            *(f"{name} by {weight:g}" for name, weight in priorities.types.items()),
            *(f"{one} against {other} by {weight:g}" for one, other, weight in priorities.pairs),
        ],
        "We did not ask to tell": [f"{one} from {other}" for one, other in priorities.ignore],
        "We first separated the lineages of": [priorities.hierarchy]
        if priorities.hierarchy
        else [],
        "These kinds of gene were left out:": [
            f"{title.lower()} ({genes:,})"
            for title, genes in panel.left_out[["title", "genes"]].values
        ],
        "Of our preferred genes, the panel holds": panel.table["symbol"][preferred],
        "Variation within types was given": places("states"),
        f"The effect of '{design.condition}' within types was given": places("condition"),
        "Gene sets are represented as follows:": [
            f"{name} by {counted(found, 'gene')} ({wanted} wanted)"
            for name, found, wanted in quotas
        ],
    }
