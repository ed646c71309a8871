"""Every choice of one piece of work, and the genes that came of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, cast

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.fish.assay import Fish
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.io.dataset import Dataset
from panelsmith.options import Names, option, options
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data, as_source, reopen
from panelsmith.reference.reference import Fingerprint, Reference, ReferenceSettings
from panelsmith.selection.design import AnyAssay, Assay, Design, Priorities
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import saved_panel, select


@options
class NamedPanel:
    """A list to compare. With its `design`, it can be chosen again inside each fold."""

    genes: Names
    design: Design | None = None


@options
class Study:
    """The state of the dashboard, and the content of a project file."""

    reference: ReferenceSettings = option(ReferenceSettings(), "How the reference is read.")
    design: Design = option(Design(), "What is wanted of the panel.")
    genes: Names = option((), "The panel as it was saved. It holds until the design changes.")
    other_assays: Mapping[str, AnyAssay] = option({}, "Kept, so that switching loses no setting.")
    panels: Mapping[str, NamedPanel] = option({}, "The panels to compare.")
    evaluation: EvaluationSettings = option(EvaluationSettings(), "How panels are scored.")
    inspector: InspectorSettings = option(InspectorSettings(), "The cell under inspection.")
    sort: SortSettings = option(SortSettings(), "The sort.")
    made_from: Fingerprint | None = option(None, "The reference, once the study has been saved.")

    def panel(self, reference: Reference, progress: Progress = silent) -> Panel:
        """The saved genes if there are any; else the design's choice."""
        if self.genes:
            return saved_panel(reference, self.design, self.genes)
        return select(reference, self.design, progress)

    @property
    def assay(self) -> str:
        """The kind of assay in use, or "none"."""
        return self.design.assay.kind if self.design.assay else "none"

    @property
    def fish(self) -> Fish:
        return cast(Fish, self.settings_of(Fish.kind))

    @property
    def facs(self) -> Facs:
        return cast(Facs, self.settings_of(Facs.kind))

    def settings_of(self, kind: str) -> Assay:
        """One kind of assay, whether or not it is the one in use."""
        if self.design.assay and kind == self.assay:
            return self.design.assay
        return self.other_assays.get(kind) or Assay.kinds[kind]()

    def get(self, path: str) -> Any:
        """The setting at a path such as "design.m" or "fish.platform"."""
        head, *rest = path.split(".")
        top = self.settings_of(head) if head in Assay.kinds else getattr(self, head)
        return reduce(getattr, rest, top)

    def changed(self, path: str, value: Any) -> Study:
        """A copy with one setting replaced. Another design or reading lets the saved genes go."""
        head, _, rest = path.partition(".")
        value = _replaced(self.get(head), rest, value) if rest else value
        if head == "assay":
            study = self._using(None if value == "none" else self.settings_of(value))
        elif head == self.assay:
            study = self._using(value)
        elif head in Assay.kinds:
            study = replace(self, other_assays={**self.other_assays, head: value})
        else:
            study = replace(self, **{head: value})
        return study if _choosing(study) == _choosing(self) else replace(study, genes=())

    def _using(self, assay: Assay | None) -> Study:
        others = dict(self.other_assays)
        if self.design.assay:
            others[self.assay] = self.design.assay
        if assay:
            others.pop(assay.kind, None)
        return replace(self, design=replace(self.design, assay=assay), other_assays=others)

    def for_other_cells(self) -> Study:
        """Without what names the types, columns or cells of one reference, or came from it."""
        design = replace(self.design, keep=(), priorities=Priorities(), targets=(), condition=None)
        return replace(
            self.changed("design", design).changed("facs.antibodies", ()),
            genes=(),
            evaluation=EvaluationSettings(),
            inspector=self.inspector.for_other_cells(),
            sort=SortSettings(),
            made_from=None,
        )

    def recorded(self, reference: Reference, panel: Panel | None = None) -> Study:
        """Ready to be saved. What was proposed about the file is written down as decided."""
        genes = panel.genes if panel else self.genes
        made_from = reference.fingerprint
        return replace(self, reference=reference.decided, genes=genes, made_from=made_from)

    def read(
        self, source: Dataset, progress: Progress = silent, cluster: str | None = None
    ) -> Reference:
        """Read `source` with the study's settings, if it is the study's reference."""
        return reopen(source, self.reference, self.made_from, progress, cluster)

    def reproduce(self, data: Data) -> Panel:
        """The study's panel, on its reference."""
        return self.panel(self.read(as_source(data)))


def _choosing(study: Study) -> tuple[object, ...]:
    """The settings that have a part in the choice of genes."""
    assay = study.design.assay
    idle = getattr(assay, "order_only", ())
    limits = assay and {name: value for name, value in vars(assay).items() if name not in idle}
    return study.reference, replace(study.design, assay=None), limits


def _replaced(settings: Any, path: str, value: object) -> Any:
    name, _, rest = path.partition(".")
    return replace(
        settings, **{name: _replaced(getattr(settings, name), rest, value) if rest else value}
    )
