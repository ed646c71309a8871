"""Whatever the settings accept, a project file gives back."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass, replace

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.evaluation.settings import EvaluationSettings, Origin
from panelsmith.evidence.settings import (
    Edits,
    InspectorSettings,
    SecondFileSettings,
    TypedRow,
    TypedTable,
)
from panelsmith.project_file import make_project, parse_project
from panelsmith.reference.reference import ReferenceSettings
from panelsmith.study import Study

DESIGN = ps.Design(
    m=7,
    c=0.1 + 0.2,
    method="top-de",
    require=["A"],
    exclude=["B"],
    base=["C"],
    choose_from=["D"],
    keep_absent=True,
    priorities=ps.Priorities({"1": 2}, [("1", "2", 3)], [("2", "β")], "lineage"),
    all_genes=True,
    time_limit=4,
)
EVERYTHING = Study(
    reference=ReferenceSettings("kind", "raw", "log", {"1": "2"}, ("3",)),
    design=DESIGN,
    assay="fish",
    fish=ps.Fish(
        max_load=None,
        platform="cosmx",
        min_counts=1,
        max_counts=9.5,
        min_length=0,
        max_genes=40,
        families=(),
        rescue=["A"],
        designable={"ENSG00000198851": "CD3E"},
        efficiency=0.3,
        max_cells=900,
        max_megabytes=7,
    ),
    facs=ps.Facs(("CD3",)),
    panels={"auto": ("A", "1")},
    evaluation=EvaluationSettings(3, None, 4, 300, 6, 1, 20, {"auto": Origin(DESIGN, "facs")}),
    inspector=InspectorSettings(
        mode="table",
        cell="7",
        file="second.h5ad",
        a="1",
        b="2",
        ranking="ambiguous",
        added=("A",),
        switched_off=("B",),
        threshold=2,
        thresholds={"A": 1},
        use_depth=False,
        edits=(Edits("7", ("1", "2"), {"1": {"A": 1}}, {"B": False}, "second.h5ad"),),
        prior=0.2,
        use_ranges=True,
        spread=0,
        group_column="donor",
        efficiency=0.25,
        typed=TypedTable((TypedRow("A", 1, 0, True, 0.2),), "x", "y"),
        second_file=SecondFileSettings("shared", ("A",), True),
    ),
    sort=SortSettings(("1",), 9, 2, 0.7, {"1": 0.1}, True, {"1": {"CD3+": 4}}, ("CD4",), False, 5),
)


@pytest.fixture
def reopened(counts):
    project = make_project(ps.load_reference(counts), Study())
    return lambda choices: parse_project(replace(project, choices=choices).to_json(), "p").choices


def left_at_default(value):
    if isinstance(value, Mapping | tuple):
        entries = value.values() if isinstance(value, Mapping) else value
        return {name for entry in entries for name in left_at_default(entry)}
    names = set()
    for field in fields(value) if is_dataclass(value) else ():
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if getattr(value, field.name) == default:
            names.add(f"{type(value).__name__}.{field.name}")
        names |= left_at_default(getattr(value, field.name))
    return names


def test_every_field_comes_back(reopened):
    assert left_at_default(EVERYTHING) == {"Design.assay"}  # Study keep the assay beside it.
    assert reopened(EVERYTHING) == EVERYTHING


ONE, HALF, YES = np.int64(1), np.float32(0.5), np.True_


@pytest.mark.parametrize(
    ("path", "given", "expected"),
    [
        ("design.m", ONE, 1),
        ("design.c", HALF, 0.5),
        ("design.keep_absent", YES, True),
        ("design.priorities.types", {ONE: HALF}, {"1": 0.5}),
        ("design.priorities.pairs", [(ONE, 2, ONE)], [("1", "2", 1.0)]),
        ("design.priorities.ignore", np.array([[1, 2]]), [("1", "2")]),
        ("fish.efficiency", HALF, 0.5),
        ("fish.max_cells", 2500.5, 2500),
        ("reference.merge", {1: ONE}, {"1": "1"}),
        ("reference.drop", [ONE], ("1",)),
        ("panels", {1: np.array(["A", "B"])}, {"1": ("A", "B")}),
        ("evaluation.seed", ONE, 1),
        ("inspector.a", ONE, "1"),
        ("inspector.threshold", HALF, 0.5),
        (
            "inspector.edits",
            [Edits(7, (ONE, 2), {ONE: {"A": HALF}}, {"B": YES})],
            (Edits("7", ("1", "2"), {"1": {"A": 0.5}}, {"B": True}),),
        ),
        ("sort.targets", [ONE], ("1",)),
        ("sort.thresholds", {1: {"CD3+": HALF}}, {"1": {"CD3+": 0.5}}),
    ],
)
def test_numpy_numbers_and_numbered_types_come_back_plain(reopened, path, given, expected):
    assert reopened(Study().changed(path, given)) == Study().changed(path, expected)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("design.priorities.types", {"B": np.inf}, "weight must be a number"),
        ("inspector.thresholds", {"A": np.nan}, "threshold of A must be a number"),
        ("inspector.ranking", "oddest", "cannot be saved.*choices.inspector.ranking"),
        ("design.assay", ps.Fish(), "cannot be saved.*choices.design.assay"),
    ],
)
def test_nothing_is_saved_that_could_not_be_opened(reopened, path, value, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        reopened(Study().changed(path, value))
