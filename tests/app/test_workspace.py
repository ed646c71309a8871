import panelsmith as ps
from panelsmith.app.workspace import Workspace
from panelsmith.selection.select import select


def test_a_merge_removes_only_the_priorities_of_the_merged_types(counts):
    work = Workspace(ps.load_reference(counts))
    pairs = [("type0", "type1", 10), ("type2", "type3", 3)]
    work.set("design.priorities", ps.Priorities({"type0": 3, "type2": 3}, pairs))
    work.merge_types(["type0", "type1"], "both")
    assert work.design.priorities == ps.Priorities({"type2": 3}, pairs[1:])
    assert len(select(work.reference, work.design).genes) == 25

    work.set("design.priorities.ignore", [("both", "type2")])
    work.regroup({}, ("type3",))
    assert work.design.priorities == ps.Priorities({"type2": 3}, pairs[1:])
