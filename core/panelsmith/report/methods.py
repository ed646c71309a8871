"""A methods paragraph with the parameters that were really used, and what to cite."""

from __future__ import annotations

from importlib.metadata import version

from panelsmith.errors import counted, name_some
from panelsmith.evaluation.separation import Separation
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.install import SAMPLES, sample_path
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import DESCRIPTIONS
from panelsmith.selection.panel import Panel

NAMED = 20
CITATIONS = (
    "Borozan, Borozan, Ševerdija, Matijević and Canzar. Optimal marker genes for c-separated cell "
    "types. bioRxiv, 2025. doi 10.1101/2025.02.12.637849",
    "Pedregosa et al. Scikit-learn: machine learning in Python. Journal of Machine Learning "
    "Research 12, 2825–2830, 2011.",
)
METHODS = {
    "refined": "Panelsmith's refined method, a greedy search that minimises the expected confusion "
    "between types, judged by shrunken Mahalanobis distances",
    "sepsolve": "the linear program of SepSolve [1], solved with HiGHS",
    "sepsolve-ilp": "the integer program of SepSolve [1], solved with HiGHS",
    "top-de": "taking each type's best marker by Welch's t-test in turn",
}


def methods_paragraph(
    reference: Reference, panel: Panel, settings: EvaluationSettings, separation: Separation | None
) -> str:
    """Numbers in brackets refer to `CITATIONS`."""
    sentences = [
        *_reference(reference),
        *_selection(panel),
    ]
    sentences += panel.design.assay.describe(reference) if panel.design.assay else []
    sentences.append("The separation of each pair of types is their c-separation [1].")
    if separation:
        evaluation = separation.evaluation
        held_out = f"whole groups of '{evaluation.donor}'" if evaluation.donor else "cells"
        sentences.append(
            f"Accuracy is the macro F1 of a logistic regression [2] on held-out {held_out} in "
            f"{len(evaluation.panels)} folds, with the genes chosen again in each fold (seed "
            f"{settings.seed}). Stability is the mean Jaccard index of the panels from "
            f"{settings.runs} half-samples."
        )
    return " ".join(sentences)


def _reference(reference: Reference) -> list[str]:
    reading, settings = reference.reading, reference.settings
    credits = {sample_path(name): f", {title}" for name, title in SAMPLES.items()}
    credit = credits.get(reference.source.path, "") if reference.source.path else ""
    sentences = [
        f"The reference was {reference.source.name}{credit}: "
        f"{reference.summary.sizes.sum():,} cells in {len(reference.types)} types, labelled by "
        f"'{reading.label}'. Its matrix {reading.layer} held "
        f"{DESCRIPTIONS[reference.transform.kind]}."
    ]
    if settings.merge:
        merges = (f"{label} into {name}" for label, name in settings.merge.items())
        sentences.append(f"We merged {name_some(merges, NAMED)}.")
    if settings.drop:
        sentences.append(f"We left out {name_some(settings.drop, NAMED)}.")
    return sentences


def _selection(panel: Panel) -> list[str]:
    design, priorities = panel.design, panel.design.priorities
    parameters = f"m = {design.m}" + ("" if design.method == "top-de" else f", c = {design.c:g}")
    if design.method.startswith("sepsolve"):
        parameters += ", all genes" if design.all_genes else ", at most 2,000 variable genes"
    weights = [
        *(f"{name} by {weight:g}" for name, weight in priorities.types.items()),
        *(f"{one} against {other} by {weight:g}" for one, other, weight in priorities.pairs),
        *(f"{one} against {other} by 0" for one, other in priorities.ignore),
    ]
    optional = (
        (panel.base, f"They complement a base panel of {counted(len(panel.base), 'gene')}."),
        (design.require, f"We required {name_some(design.require, NAMED)}."),
        (design.exclude, f"We excluded {name_some(design.exclude, NAMED)}."),
        (design.choose_from, f"The choice was limited to a list of {len(design.choose_from):,}."),
        (weights, f"We weighted {name_some(weights, NAMED)}."),
        (priorities.hierarchy, f"The lineages of '{priorities.hierarchy}' were separated first."),
    )
    return [
        f"Genes were chosen with Panelsmith {version('panelsmith')} by {METHODS[design.method]} "
        f"({parameters}).",
        *(sentence for applies, sentence in optional if applies),
    ]
