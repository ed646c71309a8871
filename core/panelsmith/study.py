"""Every choice of one piece of work, and the genes that came of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, cast

from panelsmith.assays.facs.assay import Facs
from panelsmith.assays.facs.colours.settings import ColourSettings
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.assays.fish.assay import Fish
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evidence.settings import InspectorSettings
from panelsmith.io.dataset import Dataset
from panelsmith.options import Names, option, options
from panelsmith.progress import Progress, silent
from panelsmith.reference.load import Data, as_source, build_reference
from panelsmith.reference.reference import Fingerprint, Reference, ReferenceSettings
from panelsmith.reference.reopen import SavedFile, reopen, saved_files
from panelsmith.selection.design import AnyAssay, Assay, Design, Priorities
from panelsmith.selection.panel import Panel
from panelsmith.selection.select import saved_panel, select


@options
class NamedPanel:
    """A list to compare. With its `design`, it can be chosen again inside each fold."""

    genes: Names
    design: Design | None = None


@options
class Experiment:
    """What was chosen for one platform, while another is in use."""

    m: int
    base: Names = ()
    assay: AnyAssay | None = None
    keep: Names = ()


@options
class Study:
    """The state of the dashboard, and the content of a project file."""

    reference: ReferenceSettings = option(ReferenceSettings(), "How the reference is read.")
    design: Design = option(Design(), "What is wanted of the panel.")
    genes: Names = option((), "The panel as it was saved. It holds until the design changes.")
    other_assays: Mapping[str, AnyAssay] = option({}, "Kept, so that switching loses no setting.")
    other_experiments: Mapping[str, Experiment] = option({}, "Each other platform's size and base.")
    comments: Mapping[str, str] = option({}, "What people have said about each gene.")
    panels: Mapping[str, NamedPanel] = option({}, "The panels to compare.")
    evaluation: EvaluationSettings = option(EvaluationSettings(), "How panels are scored.")
    inspector: InspectorSettings = option(InspectorSettings(), "The cell under inspection.")
    sort: SortSettings = option(SortSettings(), "The sort.")
    colours: ColourSettings = option(ColourSettings(), "The cytometer and any fixed dyes.")
    run_file: str = option("", "The name of the run that is open.")
    files: tuple[SavedFile, ...] = option((), "The reference's files, once the study is saved.")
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
    def experiment(self) -> str:
        """The FISH platform in use, else the kind of assay."""
        return self.design.assay.experiment if self.design.assay else "none"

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
        """A copy with one setting replaced, and without the saved genes if it affects them."""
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

    def for_experiment(self, name: str) -> Study:
        """Switch to a FISH platform, "facs" or "none", with the m, base and genes that it last had.

        One that was not used before starts from the m that was set without any experiment. The
        first one also inherits the base panel, unless it has a small starting size of its own.
        """
        if name == self.experiment:
            return self
        design, is_first = self.design, self.assay == "none"
        # The platforms of one kind of assay each keep their own limits.
        limits = design.assay if self.experiment != self.assay else None
        left = Experiment(design.m, design.base, limits, self.genes or design.keep)
        others = {**self.other_experiments, self.experiment: left}
        earlier = [*(one.assay for one in others.values()), *map(self.settings_of, Assay.kinds)]
        known = {assay.experiment: assay for assay in earlier if assay}
        assay = None if name == "none" else known.get(name) or Fish(platform=cast(Any, name))
        if name in others:
            own = others.pop(name)
            m, base, keep = own.m, own.base, own.keep
        else:
            m, base = others.get("none", Design()).m, design.base if is_first else ()
            if assay and (size := assay.starting_size(m + len(base))):
                m, base = size, ()
            elif base:
                others["none"] = Experiment(m)
            keep = design.keep if is_first and (m, base) == (design.m, design.base) else ()
        study = self._using(assay)
        design = replace(study.design, m=max(m, len(design.require)), base=base, keep=keep)
        return replace(study, design=design, genes=(), other_experiments=others)

    def for_other_cells(self) -> Study:
        """Without the choices that hold for one reference only, such as targets and priorities."""
        design = replace(self.design, keep=(), priorities=Priorities(), targets=(), condition=None)
        return replace(
            self.changed("design", design).changed("facs.antibodies", ()),
            genes=(),
            other_experiments={
                name: replace(other, keep=()) for name, other in self.other_experiments.items()
            },
            evaluation=EvaluationSettings(),
            inspector=self.inspector.for_other_cells(),
            sort=SortSettings(),
            files=(),
            made_from=None,
        )

    def recorded(self, reference: Reference, panel: Panel | None = None) -> Study:
        """Ready to be saved. Settings that were "auto" are stored with the value that was found."""
        used = self.design.condition, self.design.priorities.hierarchy
        return replace(
            self,
            reference=reference.decided,
            genes=panel.genes if panel else self.genes,
            files=reference.derived(saved_files, used),
            made_from=reference.fingerprint,
        )

    def read(
        self,
        source: Dataset,
        progress: Progress = silent,
        cluster: str | None = None,
        earlier: Reference | None = None,
    ) -> Reference:
        """Read `source` with the study's settings, if it is the study's reference."""
        if not (saved := self.made_from):
            return build_reference(source, self.reference, cluster=cluster, progress=progress)
        return reopen(source, self.reference, saved, self.files, progress, cluster, earlier)

    def reproduce(self, data: Data) -> Panel:
        """The study's panel, on its reference."""
        return self.panel(self.read(as_source(data)))


def _choosing(study: Study) -> tuple[object, ...]:
    """The settings that have a part in the choice of genes."""
    assay = study.design.assay
    idle = assay.order_only if assay else ()
    limits = assay and {name: value for name, value in vars(assay).items() if name not in idle}
    reading = replace(study.reference, lineage_names={}, todays_symbols=False)
    return reading, replace(study.design, assay=None), limits


def _replaced(settings: Any, path: str, value: object) -> Any:
    name, _, rest = path.partition(".")
    return replace(
        settings, **{name: _replaced(getattr(settings, name), rest, value) if rest else value}
    )
