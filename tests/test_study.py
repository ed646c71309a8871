"""Whatever the settings accept, a project file gives back."""

from dataclasses import replace

import numpy as np
import pytest

import panelsmith as ps
from panelsmith.assays.facs.settings import SortSettings
from panelsmith.evaluation.settings import EvaluationSettings
from panelsmith.evidence.settings import (
    Edits,
    InspectorSettings,
    RunSettings,
    TypedRow,
    TypedTable,
)
from panelsmith.project_file import parse_project, project_json
from panelsmith.reference.reference import ReferenceSettings
from panelsmith.study import NamedPanel, Study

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
    keep=["E"],
    assay=ps.Fish(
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
)
EVERYTHING = Study(
    reference=ReferenceSettings("kind", "raw", "log", merge={"1": "2"}, drop=("3",), donor=None),
    design=DESIGN,
    genes=["A", "E"],
    other_assays={"facs": ps.Facs(("CD3",))},
    panels={"auto": NamedPanel(("A", "1"), replace(DESIGN, assay=ps.Facs(["CD4"])))},
    evaluation=EvaluationSettings(seed=3, donor=None, folds=4, cells=300, runs=6, largest_m=20),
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
        second_file=RunSettings("panel", ("A",), ("B",), True),
    ),
    sort=SortSettings(("1",), 9, 2, 0.7, {"1": 0.1}, True, {"1": {"CD3+": 4}}, ("CD4",), False, 5),
)


@pytest.fixture
def reopened(counts):
    made_from = Study().recorded(ps.load_reference(counts)).made_from

    def save_and_open(study):
        content = project_json(replace(study, made_from=made_from))
        return replace(parse_project(content, "p"), made_from=None)

    return save_and_open


def test_every_field_comes_back(reopened):
    assert reopened(EVERYTHING) == EVERYTHING


def test_switching_the_assay_loses_no_setting():
    study = Study().changed("fish.max_load", 70).changed("assay", "fish")
    assert study.design.assay == ps.Fish(max_load=70)
    study = study.changed("assay", "facs").changed("facs.antibodies", ["CD3"])
    assert study.design.assay == ps.Facs(["CD3"])
    assert study.changed("assay", "none").design.assay is None
    assert study.changed("assay", "none").changed("assay", "fish").design.assay.max_load == 70


@pytest.mark.parametrize(
    ("path", "value", "stay"),
    [
        ("design.m", 7, True),
        ("design.m", 8, False),
        ("fish.max_load", 50, False),
        ("fish.max_cells", 50, True),
        ("facs.antibodies", ["CD8"], True),
        ("assay", "facs", False),
        ("reference.drop", [], False),
        ("evaluation.seed", 9, True),
    ],
)
def test_saved_genes_stay_until_something_that_chose_them_changes(path, value, stay):
    assert EVERYTHING.changed(path, value).genes == (("A", "E") if stay else ())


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
        ("reference.merge", {1: ONE}, {"1": "1"}),
        ("reference.drop", [ONE], ("1",)),
        ("panels", {1: NamedPanel(np.array(["A", "B"]))}, {"1": NamedPanel(("A", "B"))}),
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
        ("design.priorities.types", {"B": np.inf}, "types B must be a finite number"),
        ("inspector.thresholds", {"A": np.nan}, "A must be a.* number"),
        ("inspector.ranking", "oddest", "ranking must be"),
    ],
)
def test_nothing_is_saved_that_could_not_be_opened(reopened, path, value, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        reopened(Study().changed(path, value))
