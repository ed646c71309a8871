"""Which choices carry over when the reference changes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from panelsmith.app.history import Step, same_files
from panelsmith.errors import name_some
from panelsmith.reference.reference import Reference
from panelsmith.reference.subset import whole_files
from panelsmith.selection.design import Design, Priorities
from panelsmith.selection.profiles import usable_genes
from panelsmith.study import Study

NAME_SETTINGS = ("merge", "drop", "lineage_names", "todays_symbols")
REFERENCE_SPECIFIC = {
    "genes": "the saved panel",
    "design.keep": "the genes kept from an earlier panel",
    "design.priorities": "your priorities",
    "design.targets": "the types that must stand out",
    "design.condition": "the condition",
    "facs.antibodies": "your antibodies",
}


def carry_over(
    study: Study, old: Reference, new: Reference, past: Sequence[Step]
) -> tuple[Study, list[str]]:
    """The study for the `new` reference, and a notice of each choice that no longer applies."""
    notices = []
    if names := _new_names(old, new):
        return replace(study, reference=new.settings, design=_renamed(study.design, names)), []
    if not same_files(old.reading, new.reading) or _labelling(old) != _labelling(new):
        kept = study.for_other_cells()
        if not same_files(old.reading, new.reading) and _shares_types(old, new):
            kept = kept.changed("design", _with_goals(kept.design, study.design, new))
        if lost := [
            name for path, name in REFERENCE_SPECIFIC.items() if study.get(path) != kept.get(path)
        ]:
            notices.append(
                f"These were for {old.source.name} by {old.reading.label}, and no longer apply: "
                f"{name_some(lost)}. Undo brings them back."
            )
        study = kept
    design = _with_earlier_goals(study.design, old, new, past)
    if new.genes is not old.genes and 0 < (most := int(usable_genes(new).sum())) < design.m:
        notices.append(
            f"The panel size m went from {design.m} to {most}, which is all that "
            f"{new.source.name} has to choose from."
        )
        design = replace(design, m=most)
    fitted = _for_types(design, new)
    if gone := sorted(_named_types(design) - _named_types(fitted) - {*new.types}):
        notices.append(
            f"The priorities and targets that name {name_some(gone)} were set aside, as there is "
            "no such type now. Set new ones under Cells of interest."
        )
    return study.changed("design", fitted).changed("reference", new.settings), notices


def _labelling(reference: Reference) -> tuple[object, ...]:
    return reference.reading.label, reference.decided.clustering


def _new_names(old: Reference, new: Reference) -> dict[str, str]:
    """Each label's new name, if only the names of types, lineages or genes have changed."""
    same = replace(old.settings, **{name: getattr(new.settings, name) for name in NAME_SETTINGS})
    if old.reading is not new.reading or same != new.settings:
        return {}
    pairs = {
        (old.settings.merge.get(label, label), new.settings.merge.get(label, label))
        for label in old.reading.labels.categories
    }
    names = dict(pairs)
    is_one_to_one = len(pairs) == len(names) == len({*names.values()})
    return names if is_one_to_one and {names[name] for name in old.types} == {*new.types} else {}


def _renamed(design: Design, names: dict[str, str]) -> Design:
    def new(name: str) -> str:
        return names.get(name, name)

    old = design.priorities
    priorities = Priorities(
        {new(name): weight for name, weight in old.types.items()},
        [(new(one), new(other), weight) for one, other, weight in old.pairs],
        [(new(one), new(other)) for one, other in old.ignore],
        old.hierarchy,
    )
    return replace(design, priorities=priorities, targets=[*map(new, design.targets)])


def _shares_types(one: Reference, other: Reference) -> bool:
    """Whether a labelled file was only added or removed, so that the types keep their meaning."""
    shared = any(part in whole_files(other.source) for part in whole_files(one.source))
    return shared and not (one.is_clustered or other.is_clustered)


def _with_goals(design: Design, earlier: Design, reference: Reference) -> Design:
    """With the targets, priorities and condition of `earlier`, as far as their columns remain."""
    obs, priorities = reference.source.obs, earlier.priorities
    if priorities.hierarchy not in obs:
        priorities = replace(priorities, hierarchy=None)
    condition = earlier.condition if earlier.condition in obs else None
    return replace(design, targets=earlier.targets, priorities=priorities, condition=condition)


def _with_earlier_goals(
    design: Design, old: Reference, new: Reference, past: Sequence[Step]
) -> Design:
    """Types that come back bring their priorities and targets, unless those were edited since."""
    returned = {*new.types} - {*old.types}
    for step in reversed(past if returned else []):
        if step.reading and same_files(step.reading, new.reading) and returned <= {*step.types}:
            earlier = step.study.design
            restored = replace(design, priorities=earlier.priorities, targets=earlier.targets)
            return restored if _for_types(restored, old) == design else design
    return design


def _for_types(design: Design, reference: Reference) -> Design:
    """Without the priorities and targets for types that the reference lacks."""
    targets = [name for name in design.targets if name in reference.types]
    priorities = design.priorities.among(reference.labels.categories)
    return replace(design, priorities=priorities, targets=targets)


def _named_types(design: Design) -> set[str]:
    pairs = [*(pair[:2] for pair in design.priorities.pairs), *design.priorities.ignore]
    return {*design.targets, *design.priorities.types, *(n for pair in pairs for n in pair)}
