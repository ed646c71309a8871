"""The report on a panel: verdict, reasons, figures, checklist, caveats and methods."""

from __future__ import annotations

from panelsmith.assays.facs.sorting import design_sort
from panelsmith.errors import PanelsmithError, counted, name_some
from panelsmith.evaluation.separation import Separation, judge_panel
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evaluation.stability import resample_panel
from panelsmith.evidence.model import inspect_chosen
from panelsmith.evidence.typed import weigh_table
from panelsmith.install import SAMPLES, sample_path
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import DESCRIPTIONS
from panelsmith.report.gene_list import how_chosen, panel_table
from panelsmith.report.html_page import Section, render_sections
from panelsmith.report.load_figure import load_figure
from panelsmith.report.panel_figures import dot_plot, separation_heatmap
from panelsmith.report.score_figures import confusion_heatmap, most_confused_types, score_bars
from panelsmith.report.waterfall import waterfall_figure
from panelsmith.selection.explain import explain_panel
from panelsmith.selection.panel import Panel, separation_sentence
from panelsmith.study import Study

TYPES_DRAWN, GENES_DRAWN = 25, 40
CITATIONS = (
    "Borozan, Borozan, Ševerdija, Matijević and Canzar. Optimal marker genes for c-separated cell "
    "types. bioRxiv, 2025. doi 10.1101/2025.02.12.637849",
    "Pedregosa et al. Scikit-learn: machine learning in Python. Journal of Machine Learning "
    "Research 12, 2825–2830, 2011.",
)
ONLY_THE_REFERENCE = (
    "Every figure here comes from the reference and trusts its labels. A type that it lacks cannot "
    "be recognised, and another assay or tissue detects genes differently."
)


def panel_report(
    reference: Reference, panel: Panel, choices: Study | None = None, progress: Progress = silent
) -> str:
    """One self-contained HTML page. The same input gives the same page.

    `choices` add the scoring settings, and the sort plan and inspected cell if any were chosen.
    """
    choices = choices or Study()
    settings, caveats = choices.evaluation, [*reference.notes, *panel.notes]
    separation: Separation | None = None
    try:
        separation = judge_panel(reference, panel, settings, part(progress, 0, 0.6))
        verdict = _verdict(reference, panel, choices, separation, part(progress, 0.6, 0.8))
        caveats = [*separation.notes, *caveats]
    except PanelsmithError as error:
        verdict = Section("Verdict", "This panel could not be scored.", [str(error)])
    progress(0.8, "Writing the report")
    methods = methods_paragraph(reference, panel, settings, separation)
    sections = [
        verdict,
        _genes(reference, panel),
        *_assay(reference, panel),
        *_sort(reference, choices, part(progress, 0.85, 0.95)),
        *_inspected(reference, panel, choices),
        Section("Caveats", points=list(dict.fromkeys([*caveats, ONLY_THE_REFERENCE]))),
        Section(
            "Methods", text=[methods, *(f"[{n}] {cited}" for n, cited in enumerate(CITATIONS, 1))]
        ),
    ]
    title = f"A panel of {counted(len(panel.genes), 'gene')} for {reference.source.name}"
    return render_sections(title, sections)


def _verdict(
    reference: Reference, panel: Panel, choices: Study, separation: Separation, progress: Progress
) -> Section:
    headline, *details = separation.sentences
    if separation.evaluation.optimistic:
        details.insert(1, separation.notes[0])
    stability = resample_panel(reference, panel, "subsample", choices.evaluation, progress)
    scores = separation.evaluation.logistic
    types = most_confused_types(scores, TYPES_DRAWN) if len(scores.types) > TYPES_DRAWN else None
    confusion = "The percentage of each row's held-out cells that is taken for each column."
    return Section(
        "Verdict",
        headline,
        [*details, stability.sentences[0]],
        figures=[
            (score_bars(separation), "Held-out macro F1, with its spread over the folds."),
            (
                confusion_heatmap(scores, types),
                confusion + " Most confused types only." * bool(types),
            ),
        ],
        tables=[separation.per_type.reset_index()],
    )


def _genes(reference: Reference, panel: Panel) -> Section:
    drawn = [gene for gene in panel.genes if gene not in panel.absent][:GENES_DRAWN]
    table = panel_table(panel, explain_panel(reference, panel))
    figures = [(separation_heatmap(panel.separation), "The c that each pair of types reaches.")]
    if drawn:
        caption = (
            f"The top {counted(len(drawn), 'gene')}. Size: the share of cells that show a gene. "
            "Colour: its mean, relative to its top type."
        )
        figures.append((dot_plot(reference, drawn, room=480), caption))
    return Section(
        "The genes, and why",
        text=[separation_sentence(panel), "The table lists the most useful gene first."],
        figures=figures,
        tables=[table[["gene", "marks", "separates", "without_it"]]],
    )


def _assay(reference: Reference, panel: Panel) -> list[Section]:
    if panel.design.assay is None:
        unchecked = "No assay was chosen, so no gene was checked against the limits of one."
        return [Section("Assay checklist", text=[unchecked])]
    if (checklist := panel.design.assay.check(reference, panel)) is None:
        return []
    figure = load_figure(checklist.load), checklist.load.verdict
    tables = [checklist.table, checklist.genes]
    return [Section("Assay checklist", checklist.verdict, figures=[figure], tables=tables)]


def _sort(reference: Reference, choices: Study, progress: Progress) -> list[Section]:
    if not set(choices.sort.targets) & set(reference.types):
        return []
    try:
        plan = design_sort(reference, choices.facs, choices.sort, progress)
    except PanelsmithError as error:
        return [Section("Sort plan", text=[str(error)])]
    headline, *details = plan.sentences
    return [Section("Sort plan", headline, details, tables=[plan.table])]


def _inspected(reference: Reference, panel: Panel, choices: Study) -> list[Section]:
    settings = choices.inspector
    try:
        if settings.mode == "table" and settings.typed:
            title = "A typed table of detection probabilities"
            weighing = weigh_table(settings.typed, prior=settings.prior, spread=settings.spread)
        elif settings.cell is not None and settings.file is None:
            weighing = inspection = inspect_chosen(reference, panel.measured, settings)
            title = inspection.description
        else:
            return []
    except PanelsmithError as error:
        return [Section("Cell inspector", text=[str(error)])]
    headline, *details = weighing.sentences
    figure = waterfall_figure(weighing), "Each gene's part in the log likelihood ratio."
    return [Section(title, headline, details, figures=[figure])]


def methods_paragraph(
    reference: Reference, panel: Panel, settings: EvaluationSettings, separation: Separation | None
) -> str:
    """Numbers in brackets refer to `CITATIONS`."""
    sentences = [*_reference(reference), *how_chosen(reference, panel)]
    sentences.append("The separation of each pair of types is their c-separation [1].")
    if separation:
        evaluation = separation.evaluation
        held_out = f"whole groups of '{evaluation.donor}'" if evaluation.donor else "cells"
        genes = "chosen again in each fold" if evaluation.chosen_again else "held fixed"
        sentences.append(
            f"Accuracy is the macro F1 of a logistic regression [2] on held-out {held_out} in "
            f"{len(evaluation.panels)} folds, with the genes {genes} (seed {settings.seed}). "
            f"Stability is the mean Jaccard index of the panels from {settings.runs} half-samples."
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
        sentences.append(f"We merged {name_some(merges, len(settings.merge))}.")
    if settings.drop:
        sentences.append(f"We left out {name_some(settings.drop, len(settings.drop))}.")
    return sentences
