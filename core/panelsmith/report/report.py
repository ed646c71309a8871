"""The report on a panel: verdict, reasons, figures, checklist, caveats and methods."""

from __future__ import annotations

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.sorting import design_sort
from panelsmith.assays.fish.assay import Fish
from panelsmith.assays.fish.checklist import check_order
from panelsmith.errors import PanelsmithError, counted
from panelsmith.evaluation.separation import Separation, judge_design
from panelsmith.evaluation.stability import resample_design
from panelsmith.evidence.chosen import inspect_chosen
from panelsmith.evidence.typed import weigh_table
from panelsmith.progress import Progress, part, silent
from panelsmith.reference.reference import Reference
from panelsmith.report.gene_list import panel_table
from panelsmith.report.html_page import Section, render_sections
from panelsmith.report.load_figure import load_figure
from panelsmith.report.methods import CITATIONS, methods_paragraph
from panelsmith.report.panel_figures import dot_plot, separation_heatmap
from panelsmith.report.score_figures import confusion_heatmap, most_confused_types, score_bars
from panelsmith.report.waterfall import waterfall_figure
from panelsmith.selection.explain import explain_panel
from panelsmith.selection.panel import Panel, separation_sentence
from panelsmith.study import Study

TYPES_DRAWN, GENES_DRAWN = 25, 40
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
        separation = judge_design(reference, panel.design, settings, part(progress, 0, 0.6))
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
    stability = resample_design(reference, panel.design, "subsample", choices.evaluation, progress)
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
    if isinstance(panel.design.assay, Facs):
        return []
    if not isinstance(panel.design.assay, Fish):
        unchecked = "No assay was chosen, so no gene was checked against the limits of one."
        return [Section("Assay checklist", text=[unchecked])]
    checklist = check_order(reference, None, panel)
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
