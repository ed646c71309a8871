from dataclasses import replace

import numpy as np
import pytest

import panelsmith as ps
from panelsmith import base_gain, best_additions, explain_panel, find_replacements, gene_pairs
from panelsmith.selection.distances import Pairs, confused
from panelsmith.selection.signal import signal_of
from simulate import simulate_counts

MARKERS = ["g0", "g3", "g6", "g9"]
PAIRS = Pairs.of(1 - np.eye(4))


@pytest.fixture(scope="module")
def reference():
    return ps.load_reference(simulate_counts(cells=400, genes=300, fold=15), "cell_type")


def panel_of(reference, genes, **options):
    return ps.select_panel(reference, m=len(genes), require=genes, keep_absent=True, **options)


def squared(reference, genes):
    """Each pair's squared distance, by a plain solve."""
    signal = signal_of(reference).take(reference.genes.positions(genes))
    correlation = signal.loadings @ signal.loadings.T
    np.fill_diagonal(correlation, 1)
    gaps = signal.gaps(PAIRS.first, PAIRS.second)
    return np.array([gap @ np.linalg.solve(correlation, gap) for gap in gaps])


def confusion(squared):
    """The mean over the four types of the shares lost to the three others."""
    return 2 * confused(squared).sum() / 4


def test_loss_is_what_dropping_the_gene_costs(reference):
    panel = panel_of(reference, MARKERS, base=["g1"])
    table = explain_panel(reference, panel)
    assert list(table["gene"]) == panel.genes
    whole = confusion(squared(reference, panel.measured))
    for gene, loss in zip(table["gene"], table["loss"], strict=True):
        rest = [other for other in panel.measured if other != gene]
        assert loss == pytest.approx(100 * (confusion(squared(reference, rest)) - whole), abs=1e-3)


def test_reasons_name_directions_fillers_and_placeholders(reference):
    panel = panel_of(reference, [*MARKERS, "g200", "EGFP"])
    table = explain_panel(reference, panel).set_index("gene")
    assert list(table.index) == panel.genes
    assert list(table.index[table["filler"]]) == ["g200"] == panel.genes[-2:-1]
    assert table.loc["g3", "separates"].startswith("higher in type1 than type")
    assert "type1" in table.loc["g3", "without_it"]
    assert table.loc["EGFP", "separates"] == "not in the reference"
    assert gene_pairs(reference, panel, "EGFP").empty
    assert "EGFP" not in {*find_replacements(reference, panel)["gene"]}


def test_a_panel_of_placeholders_only(reference):
    panel = panel_of(reference, ["EGFP"])
    assert list(explain_panel(reference, panel)["filler"]) == [False]
    assert find_replacements(reference, panel).empty
    assert base_gain(reference, panel)["distance"].max() == 0
    assert len(best_additions(reference, panel, ("type0", "type1"), count=3)) == 3


def test_gene_pairs_give_direction_and_distances(reference):
    table = gene_pairs(reference, panel_of(reference, MARKERS), "G6")
    assert {*table["higher"]} == {"type2"}
    row = table.set_index("lower").loc["type3"]
    assert row["distance"] ** 2 == pytest.approx(squared(reference, MARKERS)[-1], rel=1e-4)
    without = squared(reference, ["g0", "g3", "g9"])[-1]
    assert row["distance_without"] ** 2 == pytest.approx(without, rel=1e-4)
    assert row["share"] == pytest.approx(1 - without / row["distance"] ** 2, rel=1e-4)


def test_ignored_pairs_are_no_reason(reference):
    panel = panel_of(reference, MARKERS, priorities=ps.Priorities(ignore=[("type0", "type1")]))
    assert {*gene_pairs(reference, panel, "g0")["lower"]} == {"type2", "type3"}
    assert len(base_gain(reference, panel)) == 5


def test_replacements_are_the_sister_markers(reference):
    table = find_replacements(reference, panel_of(reference, MARKERS), count=3)
    for gene, rows in table.groupby("gene"):
        number = int(gene[1:])
        assert list(rows["rank"]) == [1, 2, 3]
        assert {*rows["replacement"][:2]} == {f"g{number + 1}", f"g{number + 2}"}
        assert 1 >= rows["recovered"].iloc[0] > 1.5 * rows["recovered"].iloc[2] >= 0


def test_a_backup_marks_the_same_type_in_the_same_direction(pbmc):
    table = find_replacements(pbmc, ps.select_panel(pbmc, m=40), count=3)
    mean = pbmc.summary.mean
    for row in table.itertuples():
        own, other = (mean[:, pbmc.genes.names.get_loc(x)] for x in (row.gene, row.replacement))
        assert np.corrcoef(own, other)[0, 1] > 0.3
    for backup in table.query("gene == 'CD79A'")["replacement"]:
        assert pbmc.types[mean[:, pbmc.genes.names.get_loc(backup)].argmax()] == "B"


def test_alternatives_keep_to_the_lists(reference):
    offered = ["g1", "g2", "g4", "g100", "g101"]
    panel = panel_of(reference, MARKERS, exclude=["g1"], choose_from=offered, base=["g4"])
    table = find_replacements(reference, panel, "g0")
    assert table["replacement"][0] == "g2"
    assert {*table["replacement"]} <= {"g2", "g100", "g101"}
    additions = best_additions(reference, panel, ("type0", "type1"))
    assert "g2" in {*additions["gene"]} <= {"g2", "g100", "g101"}


def test_alternatives_keep_to_the_budget(pancreas):
    def load(genes):
        return pancreas.summary.per_10k[:, pancreas.genes.positions(genes)].sum(axis=1).max()

    panel = ps.select_panel(pancreas, m=15, assay=ps.Fish(platform="other", max_load=60))
    table = find_replacements(pancreas, panel)
    assert len(table) == 75
    for row in table.itertuples():
        assert load(list({*panel.genes, row.replacement} - {row.gene})) <= 60 + 1e-9
    additions = best_additions(pancreas, panel, ("alpha", "beta"))["gene"]
    assert max(load([*panel.genes, gene]) for gene in additions) <= 60 + 1e-9
    free = replace(panel, design=replace(panel.design, assay=None))
    assert load([*panel.genes, best_additions(pancreas, free, ("alpha", "beta"))["gene"][0]]) > 60


def test_best_additions_match_trying_every_gene(reference):
    table = best_additions(reference, panel_of(reference, ["g0", "g3"]), ("type3", "type2"))
    tried = {f"g{g}": squared(reference, ["g0", "g3", f"g{g}"])[-1] for g in range(4, 40)}
    assert list(table["gene"][:6]) == sorted(tried, key=tried.get, reverse=True)[:6]
    assert table["distance"][0] ** 2 == pytest.approx(max(tried.values()), rel=1e-4)
    assert list(table.set_index("gene").loc[["g6", "g9"], "higher"]) == ["type2", "type3"]


def test_base_gain_leads_with_the_pair_that_the_base_misses(reference):
    panel = ps.select_panel(reference, m=2, base=["g0", "g3"])
    top = base_gain(reference, panel).iloc[0]
    assert (top["first"], top["second"]) == ("type2", "type3")
    assert top["distance_base"] ** 2 == pytest.approx(squared(reference, panel.base)[-1], abs=1e-4)
    assert top["distance"] ** 2 == pytest.approx(squared(reference, panel.measured)[-1], rel=1e-4)
    assert top["gain"] > 30


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r, p: gene_pairs(r, p, "g50"), "not in the panel"),
        (lambda r, p: find_replacements(r, p, ["nonsense"]), "not in the panel"),
        (lambda r, p: find_replacements(r, p, count=0), "count must be"),
        (lambda r, p: best_additions(r, p, ("type0", "type0")), "two different types"),
        (lambda r, p: best_additions(r, p, ("type0", "T")), "no type 'T'"),
    ],
)
def test_mistakes_are_named(reference, call, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        call(reference, panel_of(reference, MARKERS))
