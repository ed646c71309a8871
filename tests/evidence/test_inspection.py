import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import sparse

import panelsmith as ps
from panelsmith.evidence.inspection import inspect_subject
from panelsmith.evidence.model import inspect_chosen, ranked
from panelsmith.evidence.settings import Edits, InspectorSettings
from panelsmith.evidence.typed import EXAMPLES, as_typed
from panelsmith.reference import scan


def with_cell(data, row, counts):
    values = data.X.toarray()
    values[row] = counts
    changed = data.copy()
    changed.X = sparse.csr_matrix(values)
    return changed


def refitted(model, data):
    return ps.fit_detection(data, "cell_type", model.genes)


def test_candidates_default_to_the_label_and_its_strongest_rival(model):
    inspection = model.inspect("cell1300")
    rivals = inspection.ranking[inspection.ranking["type"] != "type2"]
    assert inspection.table.names == ("type2", rivals["type"].iloc[0])
    table = inspection.table
    assert inspection.log_lr == pytest.approx(inspection.frame()["contribution"].sum())
    assert model.inspect("cell1300", *table.names[::-1]).log_lr == pytest.approx(-inspection.log_lr)


def test_the_cell_has_no_part_in_its_own_estimates(model, sparse_cells):
    train = sparse_cells[0]
    moved = refitted(model, with_cell(train, 0, train.X[0].toarray().ravel()[::-1]))
    before, after = (fitted.inspect("cell0", "type0", "type1") for fitted in (model, moved))
    assert (before.table.detected != after.table.detected).any()
    q = [
        ps.alternative_tables(one).tables.get("Ignoring depth", one.table).q
        for one in (before, after)
    ]
    assert q[0] == pytest.approx(q[1])
    profiles = [one.subject.caller.scorer.profiles for one in (before, after)]
    assert profiles[0] == pytest.approx(profiles[1])
    own, other = model.reference.summary.sizes[:2]
    assert before.frame().loc[0, ["cells_a", "cells_b"]].tolist() == [own - 1, other]


def test_q_is_lower_in_a_shallow_cell(model):
    totals = model.reference.sample.raw[:300, :24].toarray().sum(axis=1)
    ids = model.reference.source.obs.index
    shallow, deep = (
        model.inspect(ids[row], "type0", "type1").table.q[0, 0]
        for row in (np.where(totals, totals, np.inf).argmin(), totals.argmax())
    )
    assert deep > 1.5 * shallow


def test_an_edited_q_is_final_and_stays_on_its_cell_and_pair(model):
    edits = Edits("cell0", ("type0", "type1")).with_q("type1", "g2", 0.25).with_outcome("g2", True)
    settings = InspectorSettings().with_edits(edits)

    def changes(cell, a, b):
        chosen = InspectorSettings(a=a, b=b, edits=settings.edits)
        result = inspect_subject(model.subject(cell), chosen)
        where = np.argwhere(result.table.q != result.estimated.q)
        return [(result.table.names[k], model.genes[g], result.table.q[k, g]) for k, g in where]

    assert changes("cell0", "type0", "type1") == [("type1", "g2", 0.25)]
    assert changes("cell0", "type1", "type0") == [("type1", "g2", 0.25)]
    assert changes("cell0", "type2", "type1") == changes("cell2", "type0", "type1") == []
    reordered = inspect_chosen(model.reference, model.genes[::-1], settings).frame()
    assert reordered.query("edited != ''")[["gene", "q_b"]].to_numpy().tolist() == [["g2", 0.25]]
    undone = edits.with_q("type1", "g2", None).with_outcome("g2", None)
    assert settings.with_edits(undone).edits == ()


def test_settings_survive_json_and_the_loss_of_what_they_name(model):
    stale = InspectorSettings(
        added=("gone",),
        switched_off=("lost",),
        thresholds={"gone": 2.0},
        threshold="split",
        typed=next(iter(EXAMPLES.values())),
    ).with_edits(Edits("cell0", ("old", "type1"), {"old": {"gone": 0.5}}, {"g0": True}))
    adapter = TypeAdapter(InspectorSettings)
    assert adapter.validate_python(adapter.dump_python(stale, mode="json")) == stale
    result = inspect_chosen(model.reference, model.genes, stale)
    assert result.table.a == result.subject.label and len(result.edits) == 0
    assert stale.for_other_cells() == InspectorSettings(typed=stale.typed)


def test_a_switched_off_gene_adds_nothing(model):
    whole = model.inspect("cell0", "type0", "type1")
    without = model.inspect("cell0", "type0", "type1", off=["g0"])
    assert without.log_lr == pytest.approx(whole.log_lr - whole.table.contributions[0])
    assert model.inspect("cell0", off=model.genes).verdict.call == "undecided"
    assert InspectorSettings(switched_off=("g0",)).looking_at("cell2").switched_off == ()


def test_planted_cells_lead_the_lists_and_get_their_verdicts(model, sparse_cells):
    def showing(*genes):
        return 3 * np.isin(np.arange(40), genes)

    data = with_cell(sparse_cells[0], 0, showing(*range(12)))
    data = with_cell(data, 1, showing(*range(18, 24)))
    planted = refitted(model, data)
    suspects = planted.suspects()
    assert ranked(suspects, "contradictory", 1)["cell"].item() == "cell0"
    assert ranked(suspects, "mislabelled", 1)["cell"].item() == "cell2"
    assert "two cells" in planted.inspect("cell0").verdict.sentence
    assert planted.inspect("cell2").verdict.short == "type3"
    third = planted.inspect("cell2", "type0", "type1")
    assert third.verdict.short == "type3" and "type3" in third.remarks[0]
    for cell, verdict in suspects["verdict"][::60].items():
        assert planted.inspect(cell).verdict.call == verdict


def test_a_cell_outside_the_sample_or_without_a_label(sparse_cells, model, monkeypatch):
    monkeypatch.setattr(scan, "SAMPLE_CELLS", 400)
    monkeypatch.setattr(scan, "NARROW_CELLS", 400)
    data = sparse_cells[0].copy()
    data.obs.loc["cell0", "cell_type"] = np.nan
    sampled = refitted(model, data)
    row = np.setdiff1d(np.arange(1, 1200), sampled.reference.sample.rows)[0]
    outside = sampled.inspect(data.obs_names[row].upper())
    assert list(outside.frame()["value"][:-1]) == list(data.X[row, :24].toarray().ravel())
    assert "no label" in sampled.inspect("cell0").description


def test_a_table_for_each_donor(model, sparse_cells):
    data = sparse_cells[0].copy()
    data.obs["donor"] = ["one", "two"] * 599 + ["late"] * 2
    values = data.X.toarray()
    values[1::2, 0] = 0
    data.X = sparse.csr_matrix(values)
    inspection = refitted(model, data).inspect("cell0", "type0", "type3")
    others = ps.alternative_tables(inspection, group_column="donor")
    q = {name: table.q[0, 0] for name, table in others.tables.items()}
    assert q["donor two"] < 0.05 < q["Estimated"] < q["donor one"]
    assert "late" in others.notes[0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["nobody"], {}, "no cell 'nobody'"),
        (["cell0", "type9"], {}, "no type 'type9'"),
        (["cell0", "type1", "type1"], {}, "two different"),
        (["cell0"], {"prior": 1}, "between 0 and 1"),
        (["cell0"], {"q": {("type0", "g0"): 1.2}}, "from 0 to 1"),
        (["cell0"], {"off": ["g39"]}, "not among the markers"),
    ],
)
def test_mistakes_are_named(model, arguments, options, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        model.inspect(*arguments, **options)


@pytest.mark.slow
def test_a_table_copied_for_typing_is_no_surer_than_the_cell(model):
    seen = set()
    for row in range(0, 1200, 30):
        inspection = model.inspect(f"cell{row}")
        copy = ps.weigh_table(as_typed(inspection)).verdict
        seen.add(inspection.verdict.short.split(" ")[-1])
        if copy.decided and not copy.tentative:
            assert copy.short == inspection.verdict.short
    assert {"undecided", "type0"} <= seen
