import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.assays.fish.platforms import PRESETS
from panelsmith.assays.fish.rules import removed_genes, screen_genes
from panelsmith.assays.fish.vendor_names import order_names
from panelsmith.genes.identify import gene_facts, read_genes
from panelsmith.project_file import parse_project, project_json
from simulate import log_normalised


def genes_of(symbols, ids=None):
    columns = {} if ids is None else {"gene_ids": ids}
    return read_genes(pd.DataFrame(columns, index=symbols))


def removed(reference, fish):
    return set(reference.genes.names[~fish.limits(reference).allowed])


def test_count_rules_follow_each_genes_brightest_type(counts):
    frame = counts.to_df().groupby(counts.obs["cell_type"], observed=True).mean()
    dim, bright = (frame.max() < 1).sum(), (frame.max() > 9).sum()
    reference, fish = ps.load_reference(counts), ps.Fish(min_counts=1, max_counts=9)
    assert dim and bright
    assert removed(reference, fish) == set(frame.columns[(frame.max() < 1) | (frame.max() > 9)])
    table = screen_genes(reference, fish).table.set_index("rule")
    assert list(table.loc[["Too dim", "Too bright"], "removed"]) == [dim, bright]


def test_a_rescued_gene_may_be_chosen_and_is_counted_apart(pancreas):
    fish = ps.Fish(rescue=["ins", "NOSUCHGENE"])
    assert removed(pancreas, ps.Fish()) - removed(pancreas, fish) == {"INS"}
    screen = screen_genes(pancreas, fish)
    before = screen_genes(pancreas, ps.Fish()).table.set_index("rule").loc["Too bright"]
    after = screen.table.set_index("rule").loc["Too bright"]
    assert (after["removed"], after["rescued"]) == (before["removed"] - 1, 1)
    assert "NOSUCHGENE" in screen.notes[0]
    listed = removed_genes(pancreas, screen, screen.rules[1]).set_index("gene")
    assert "INS" not in listed.index and listed.loc["GCG", "finding"].endswith("in alpha")


def test_a_platform_brings_its_preset_and_keeps_what_was_edited(pbmc):
    lengths = gene_facts(pbmc.genes)["length"]
    short = set(lengths.index[lengths < 960])
    assert short <= removed(pbmc, ps.Fish(platform="merscope"))
    assert not short <= removed(pbmc, ps.Fish(platform="merscope", min_length=None))
    nothing = ps.Fish(min_counts=0, max_counts=None, families=())
    assert not removed(pbmc, nothing)
    assert nothing.source("max_counts") == "Your setting."
    for platform in PRESETS:
        assert all(limit.source for limit in ps.Fish(platform=platform).preset.limits.values())


def test_rules_that_a_reference_cannot_answer_are_named(counts):
    logged = ad.AnnData(log_normalised(counts), obs=counts.obs, var=counts.var)
    panel = ps.select_panel(logged, "cell_type", m=40, values="log", assay=ps.Fish())
    said = " ".join(panel.notes)
    assert len(panel.genes) == 40
    assert "holds no counts: 'Too dim' and 'Too bright'" in said
    assert "not recognised as human or mouse: 'Mitochondrial'" in said
    assert "only 80 genes, so transcripts per 10,000 are inflated" in said


def test_read_counts_are_not_held_to_limits_for_molecules(counts):
    counts.X = counts.X * 5000
    limits = ps.Fish().limits(ps.load_reference(counts, values="counts"))
    assert limits.allowed.all() and "reads and not molecules" in limits.notes[0]


def test_an_efficiency_that_can_do_nothing_says_so(pbmc, counts):
    limits = ps.Fish(efficiency=0.2).limits(pbmc)
    assert limits.efficiency == 0.2 and not limits.notes
    assert "has no effect" in ps.Fish(efficiency=2).limits(pbmc).notes[0]
    linear = ps.load_reference(counts, values="linear")
    assert "has no effect" in ps.Fish(efficiency=0.2).limits(linear).notes[-1]


def test_antibody_counts_are_refused(counts):
    with pytest.raises(ps.PanelsmithError, match="FISH needs RNA"):
        ps.select_panel(counts, "cell_type", m=3, values="antibody", assay=ps.Fish())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_load": 0}, "max_load must be a positive"),
        ({"max_load": float("nan")}, "max_load must be a positive"),
        ({"min_counts": "lots"}, "min_counts must be a positive"),
        ({"min_counts": 200}, "must be below the highest"),
        ({"platform": "visium"}, "'xenium-prime', 'merscope'"),
        ({"families": ["keratin"]}, "keratin"),
        ({"efficiency": -1}, "efficiency"),
        ({"designable": ["CD3E"]}, "designable"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ps.PanelsmithError, match=message):
        ps.Fish(**options)


def test_settings_survive_a_project_file(pbmc):
    fish = ps.Fish(max_load=np.inf, families=["linc"], rescue=["INS"], designable={"E1": "A"})
    study = ps.Study(design=ps.Design(assay=fish)).recorded(pbmc)
    assert parse_project(project_json(study), "saved").fish == fish


VENDORS_LIST = """Species,Ensembl ID,Gene symbol
Homo sapiens,ENSG00000188486,H2AFX
Homo sapiens,ENSG00000271503,CCL5
Homo sapiens,ENSG00000198851,CD3E
Mus musculus,ENSMUSG00000024164,C3
"""


@pytest.mark.parametrize(
    "text",
    [
        VENDORS_LIST,
        VENDORS_LIST.replace(",", ";").replace("\n", "\r\n\r\n"),
        "Designable genes, exported today\n\n" + VENDORS_LIST.replace("Gene symbol", "GENE SYMBOL"),
        VENDORS_LIST.split("\n", 1)[1],
    ],
)
def test_the_vendors_list_is_read_as_people_save_it(text):
    assert ps.read_designable(text.encode()) == {
        "ENSG00000188486": "H2AFX",
        "ENSG00000271503": "CCL5",
        "ENSG00000198851": "CD3E",
        "ENSMUSG00000024164": "C3",
    }


@pytest.mark.parametrize("listing", [b"Ensembl ID\nENSMUSG00000024164", b"Cd3e\nCd4\nMs4a1\n"])
def test_a_list_for_another_species_is_refused(pbmc, listing):
    with pytest.raises(ps.PanelsmithError, match="for this species"):
        ps.Fish(designable=ps.read_designable(listing)).limits(pbmc)


@pytest.mark.parametrize(
    "text",
    [
        "CD3E\nH2AFX\nRACK1\n",
        "Gene\ncd3e\n\nH2AFX\nRACK1\n",
        "Species;Gene symbol;Probes\nHuman;CD3E;8\nHuman;H2AFX;8\nHuman;RACK1;4\n",
        "Ensembl ID,Gene symbol\n,CD3E\nENSG00000188486,H2AFX\nENSG00000204628,RACK1\n",
    ],
)
def test_genes_listed_by_symbol_alone_are_joined_under_old_and_new_names(text):
    genes = genes_of(["CD3E", "H2AX", "GNB2L1", "CD4"])
    names = order_names(genes, ps.read_designable(text.encode()))
    assert list(names.symbols) == ["CD3E", "H2AFX", "RACK1", "CD4"]
    assert list(names.listed) == [True, True, True, False]
    assert not names.todays.any()


def test_what_fish_lets_in_is_not_left_out_by_default_either(pbmc):
    options = {"m": 1, "choose_from": ["RPS27", "JUNB"]}
    for fish, gene in ((ps.Fish(families=()), "RPS27"), (ps.Fish(rescue=["JUNB"]), "JUNB")):
        assert ps.select_panel(pbmc, assay=fish, **options).genes == [gene]


@pytest.mark.parametrize("with_ids", [True, False])
def test_genes_are_joined_by_id_and_take_the_vendors_symbol(with_ids):
    # This is CCL5's id in hg19, and the list's C3 is the mouse gene.
    ids = ["ENSG00000188486", "ENSG00000161570", "ENSG00000198851", "ENSG00000125730"]
    genes = genes_of(["H2AX", "CCL5", "CD3E", "C3"], ids if with_ids else None)
    names = order_names(genes, ps.read_designable(VENDORS_LIST.encode()))
    assert list(names.symbols) == ["H2AFX", "CCL5", "CD3E", "C3"]
    assert list(names.ids) == [ids[0], "ENSG00000271503", *ids[2:]]
    assert list(names.listed) == [True, True, True, False]


def test_no_id_is_given_to_two_genes(pbmc, pancreas):
    for reference in (pbmc, pancreas):
        ids = pd.Series(order_names(reference.genes, {}).ids)
        assert ids[ids != ""].is_unique and (ids != "").mean() > 0.9
