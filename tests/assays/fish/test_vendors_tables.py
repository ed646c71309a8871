import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.genes.table import gene_table
from simulate import simulate_counts


def checks(reference, panel, **options):
    return ps.check_order(reference, None, panel, **options).table.set_index("check")


@pytest.mark.parametrize(
    ("heading", "yes", "no"),
    [("Designable", "TRUE", "FALSE"), ("is_designable", "yes", "no"), ("Designable", "1", "0")],
)
def test_genes_marked_as_not_designable_are_neither_chosen_nor_passed(pbmc, heading, yes, no):
    usual = ps.select_panel(pbmc, m=6, method="top-de", assay=ps.Fish())
    barred = usual.genes[:3]
    marks = np.where(pbmc.genes.names.isin(barred), no, yes)
    rows = {"Gene symbol": pbmc.genes.symbols, "Ensembl ID": pbmc.genes.ids, heading: marks}
    fish = ps.Fish(designable=ps.read_designable(pd.DataFrame(rows).to_csv(index=False).encode()))
    assert not set(barred) & set(ps.select_panel(pbmc, m=6, method="top-de", assay=fish).genes)
    faults = ps.check_order(pbmc, None, usual, assay=fish).genes
    assert set(faults.query("check == 'Designable genes'")["gene"]) == set(barred)


@pytest.mark.parametrize("columns", [["symbol"], ["id", "symbol"]])
def test_a_whole_list_of_mouse_genes_is_refused_for_a_human_reference(pbmc, columns):
    listing = gene_table("mouse").rows[columns].head(20_000).to_csv(index=False)
    fish = ps.Fish(designable=ps.read_designable(listing.encode()))
    with pytest.raises(ps.PanelsmithError, match=r"matches only .* another species.*mouse"):
        ps.select_panel(pbmc, m=25, assay=fish)


def test_a_base_panel_keeps_the_symbols_that_the_user_gave(pbmc):
    panel = ps.select_panel(pbmc, m=3, base=["CAVIN2", "RACK1"], assay=ps.Fish())
    assert panel.base == ["SDPR", "GNB2L1"]
    checklist = ps.check_order(pbmc, None, panel)
    assert checklist.load.base == ("CAVIN2", "RACK1")
    assert not {"SDPR", "GNB2L1"} & set(checklist.genes["gene"])


def test_a_cosmx_probe_for_several_genes_counts_as_those_genes(pbmc):
    fish = ps.Fish(platform="cosmx")
    panel = ps.select_panel(pbmc, m=5, base=["FCGR3A/B", "XCL1/2"], prefer=["FCGR3A"], assay=fish)
    assert {"FCGR3A", "XCL1", "XCL2"} <= set(panel.base) - set(panel.genes)
    checklist = ps.check_order(pbmc, None, panel)
    assert {"FCGR3A", "XCL1", "XCL2"} <= set(checklist.load.base)
    assert "Not in the reference" not in set(checklist.table["check"])


def test_a_filtered_reference_and_features_without_ids_are_named_before_the_upload():
    rows = gene_table("human").rows.drop_duplicates("symbol").head(19_000)
    data = simulate_counts(types=2, cells=15, genes=len(rows))
    data.X = data.X.multiply(np.arange(len(rows)) < 15_000).tocsr()
    data.var = pd.DataFrame({"gene_ids": rows["id"].to_numpy()}, index=rows["symbol"].to_numpy())

    def upload_check(cells):
        reference = ps.load_reference(cells)
        panel = ps.select_panel(reference, m=2, method="top-de", assay=ps.Fish())
        return checks(reference, panel).loc["Reference for the vendor"]

    assert upload_check(data)["status"] == "passed"
    filtered = upload_check(data[:, :15_000].copy())
    assert filtered["status"] == "review" and "filtered" in filtered["detail"]
    data.var = data.var.rename(index={data.var_names[-1]: "tdTomato"})
    data.var.loc["tdTomato", "gene_ids"] = "tdTomato"
    nameless = upload_check(data)
    assert nameless["status"] == "review" and "tdTomato" in nameless["detail"]


@pytest.mark.slow
def test_six_thousand_genes_are_a_base_that_leaves_room_for_an_add_on(pbmc):
    base = list(pbmc.genes.names[np.argsort(-pbmc.summary.per_10k.max(axis=0))][:12_000:2])
    panel = ps.select_panel(pbmc, m=50, base=base, assay=ps.Fish(platform="cosmx"))
    load = ps.check_order(pbmc, None, panel).load
    from_base = load.table["from_base"].max()
    assert len(panel.base) == 6000 and from_base > 3000
    assert load.max_load == pytest.approx(from_base + 3000, abs=50) and not load.crowded
