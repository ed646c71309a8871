"""Lists that a biologist would sign."""

import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.genes.families import family_members
from panelsmith.genes.known import known_lineages
from panelsmith.genes.table import gene_table
from simulate import simulate_counts

UNSPECIFIC = (
    r"RP[LS]\d+\w?|MT[-.].*|MTRNR2L\d+|MALAT1|EEF1A1|B2M|FTL|FTH1|UBB|PTMA|JUND?|DUSP1|XIST"
)


def leads(reference, genes):
    """Types by genes: detection in the type, less the highest in any other."""
    seen = reference.summary.detection_rate[:, reference.genes.positions(genes)]
    others = [np.delete(seen, code, axis=0).max(axis=0) for code in range(len(seen))]
    return pd.DataFrame(seen - others, reference.types, genes)


def from_rates(rates, cells, seed=0, **obs):
    """Poisson counts from each gene's rate in each group of cells, among 40 genes of noise."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(len(cells)), cells)
    rates = rates | {f"noise{n}": [5] * len(cells) for n in range(40)}
    counts = rng.poisson(np.array([*rates.values()]).T[groups]).astype(np.float32)
    table = pd.DataFrame({name: np.take(values, groups) for name, values in obs.items()})
    return ad.AnnData(
        counts, table.rename(index=f"{seed}-{{}}".format), pd.DataFrame(index=[*rates])
    )


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["pbmc", "pancreas"])
def test_default_lists_are_specific_and_mark_every_type_that_can_be(sample, request):
    reference = request.getfixturevalue(sample)
    genes = ps.select_panel(reference, m=50).genes
    assert not pd.Index(genes).str.fullmatch(UNSPECIFIC).any()
    for twins in (["CTRB1", "CTRB2"], ["CELA3A", "CELA3B"], ["TPSAB1", "TPSB2"], ["XCL1", "XCL2"]):
        assert not set(twins) <= set(genes)
    could = leads(reference, list(reference.genes.names)).max(axis=1) >= 0.4
    clear = ps.type_signatures(reference, ps.select_panel(reference))["clear"].to_numpy()
    assert clear[could & (reference.summary.sizes >= 10)].all()


def test_default_lists_hold_the_textbook_markers(pbmc, pancreas):
    blood = {"CD3D", "CD79A", "MS4A1", "CD14", "LYZ", "FCGR3A", "NKG7", "GNLY", "FCER1A", "PPBP"}
    assert blood <= set(ps.select_panel(pbmc, m=50).genes)
    islets = {"INS", "GCG", "SST", "PPY", "GHRL", "KRT19", "PLVAP"}
    assert islets <= set(ps.select_panel(pancreas).genes)


@pytest.mark.slow
def test_a_large_panel_has_room_for_the_dimmer_textbook_markers(pancreas):
    assert {"CFTR", "MAFA", "PDGFRB", "VWF"} <= set(ps.select_panel(pancreas, m=100).genes)


@pytest.mark.parametrize(
    ("rate", "companion", "options", "wins"),
    [
        (2, [0, 1], {}, True),
        (0.3, [0, 1], {}, False),
        (2, [1, 0], {}, False),
        (2, [0, 1], {"species": "pig"}, False),
        (2, [0, 1], {"known_markers": False}, False),
    ],
)
def test_a_known_marker_wins_only_where_the_data_bear_it_out(rate, companion, options, wins):
    rates = {"HVCN1": [0, 5], "SNX2": [0, 5], "MS4A1": [0, rate], "CD19": companion}
    data = from_rates(rates, [200, 200], cell_type=["a", "b"])
    reference = ps.load_reference(data, species=options.pop("species", "human"))
    panel = ps.select_panel(reference, m=1, targets=["b"], exclude="CD19", **options)
    assert (panel.genes == ["MS4A1"]) == wins
    assert ("known marker (B cells)" in panel.table["reason"].iloc[0]) == wins


def test_markers_of_other_tissues_count_for_nothing_in_blood(pbmc):
    reasons = " ".join(ps.select_panel(pbmc, m=100).table["reason"])
    assert "known marker (B cells)" in reasons
    assert not re.search("neurons|[Ee]pithelial|luminal|Fibroblasts", reasons)


def test_every_known_marker_is_a_gene():
    symbols = {gene for lineage in known_lineages() for gene in lineage.genes}
    tables = gene_table("human"), gene_table("mouse")
    assert [name for name in symbols if not any(table.named(name) for table in tables)] == []


def test_a_tiny_type_is_given_no_marker(pancreas):
    panel = ps.select_panel(pancreas, m=100)
    tiny = {name for name, n in zip(pancreas.types, pancreas.summary.sizes, strict=True) if n < 10}
    assert tiny == {"mast", "schwann", "t_cell"}
    assert not panel.table["marks"].str.contains("|".join(tiny)).any()
    assert not panel.table["reason"].str.contains(f"marker of (?:{'|'.join(tiny)})").any()
    signatures = ps.type_signatures(pancreas, panel).set_index("cell_type").loc[sorted(tiny)]
    assert not signatures["clear"].any()
    assert signatures["sentence"].str.contains("too few").all()


@pytest.mark.parametrize("sample", ["pbmc", "pancreas"])
@pytest.mark.parametrize("m", [3, 12])
def test_a_recipe_starts_with_a_positive_gene_and_names_no_gene_twice(sample, m, request):
    reference = request.getfixturevalue(sample)
    panel = ps.select_panel(reference, m=m, assay=ps.Fish(platform="rnascope"))
    for row in ps.type_signatures(reference, panel).itertuples():
        parts = row.signature.split()
        assert not parts or parts[0].endswith("+")
        assert len({part[:-1] for part in parts}) == len(parts)
        assert parts or row.together


def test_by_eye_the_class_is_marked_before_its_types():
    rates = {"class_one": [4, 4, 4, 0, 0, 0], "class_two": [0, 0, 0, 4, 4, 4]}
    rates |= {f"own{n}": list(6 * np.eye(6)[n]) for n in range(6)}
    data = from_rates(rates, [60] * 6, cell_type=list("abcdef"), lineage=list("xxxyyy"))
    reference = ps.load_reference(data, "cell_type")
    panel = ps.select_panel(reference, m=2, assay=ps.Fish(platform="rnascope"))
    assert panel.table["lineage"].to_dict() == {"class_one": "x", "class_two": "y"}
    first = ps.type_signatures(reference, panel).iloc[0]
    assert (first["signature"], first["together"]) == ("class_one+", ["b", "c"])


def test_by_eye_no_gene_stands_for_another_lineage_than_it_is_known_for(pbmc):
    summary, cd4 = pbmc.summary, pbmc.genes.names.get_loc("CD4")
    assert "T" not in pbmc.types[summary.mean[:, cd4].argmax()]
    by_eye = ps.Fish(platform="rnascope")
    assert "CD4" not in ps.select_panel(pbmc, m=12, assay=by_eye).genes
    assert "CD4" in ps.select_panel(pbmc, m=12, assay=by_eye, prefer=["CD4"]).genes
    assert "CD4" in ps.select_panel(pbmc, m=100).genes


def test_by_eye_every_islet_hormone_comes_before_a_second_marker(pancreas):
    panel = ps.select_panel(pancreas, m=12, assay=ps.Fish(platform="rnascope"))
    assert {"INS", "GCG", "SST", "PPY", "GHRL"} <= set(panel.genes)
    assert panel.table["lineage"].replace("", None).dropna().is_unique


def test_families_follow_the_nomenclature(pbmc):
    def members(family):
        return set(pbmc.genes.symbols[family_members(pbmc.genes, family)])

    assert {"RPL13A", "RPS4X", "RPLP0"} <= members("ribosomal")
    assert not {"RPS6KA1", "RPS6KB1", "RPS19BP1"} & members("ribosomal")
    assert {"MT-CO1", "MTRNR2L1"} <= members("mitochondrial")
    assert not {"MT2A", "MTOR"} & members("mitochondrial")
    assert {"ATP5E", "COX7C", "NDUFA4", "TOMM7"} <= members("ubiquitous")
    assert not {"COX4I2", "COX6A2", "NDUFA4L2", "MYL9"} & members("ubiquitous")
    assert "RP11-290F20.3" in members("unnamed")


@pytest.mark.parametrize("allow", ["stress", "Dissociation stress", "fos", "all"])
def test_what_is_left_out_is_named_and_can_be_let_back_in(allow):
    data = from_rates({"FOS": [0, 20], "CD3D": [0.2, 1]}, [50, 50], cell_type=["a", "b"])
    panel = ps.select_panel(data, m=1)
    assert panel.genes == ["CD3D"]
    assert panel.left_out.to_numpy().tolist() == [["stress", "Dissociation stress", 1, "FOS"]]
    assert ps.select_panel(data, m=1, allow=allow).genes == ["FOS"]


def test_other_methods_leave_nothing_out_and_a_full_panel_says_what_it_took():
    data = from_rates({"FOS": [0, 20], "CD3D": [0.2, 1]}, [50, 50], cell_type=["a", "b"])
    published = ps.select_panel(data, m=1, c=1, method="sepsolve")
    assert (published.genes, len(published.left_out)) == (["FOS"], 0)
    assert "no other gene is left: FOS" in ps.select_panel(data, m=42).notes[0]
    assert "Nothing was let back in for heat" in ps.select_panel(data, m=1, allow="heat").notes[0]


def test_a_gene_that_is_high_everywhere_is_found_from_the_data():
    rates = {f"dim{n}": [0.3, 0.3] for n in range(300)} | {"shift": [100, 200], "on": [0.1, 1]}
    data = from_rates(rates, [80, 80], cell_type=["a", "b"])
    assert ps.select_panel(data, m=1).genes == ["on"]
    assert "shift" in ps.select_panel(data, m=2, allow="everywhere").genes


def test_of_near_identical_paralogues_one_is_taken():
    rates = {"HBA1": [0, 4], "HBA2": [0, 4], "ALAS2": [0, 1.5]}
    genes = ps.select_panel(from_rates(rates, [50, 50], cell_type=["a", "b"]), m=2).genes
    assert sorted(gene[:3] for gene in genes) == ["ALA", "HBA"]


def test_several_markers_for_each_type(pbmc):
    panel = ps.select_panel(pbmc, m=30, markers_per_type=3)
    found = (leads(pbmc, panel.genes) >= 0.4).sum(axis=1)
    assert found[["B", "NK", "Dendritic", "Megakaryocytes"]].min() >= 3
    assert "CD4 T (0)" in panel.notes[-1]


@pytest.mark.parametrize("assay", [None, ps.Fish(platform="rnascope")])
def test_four_genes_give_two_targets_a_clear_marker_each(pbmc, assay):
    panel = ps.select_panel(pbmc, m=4, targets=["B", "Dendritic"], assay=assay)
    assert leads(pbmc, panel.genes).max(axis=1)[["B", "Dendritic"]].min() >= 0.4
    assert panel.weights.loc["CD4 T"].sum() == 2
    assert set(ps.markers_by_type(pbmc, panel)["cell_type"]) == {"B", "Dendritic"}


def test_bright_markers_are_welcome_by_eye(pancreas):
    options = {"targets": ["beta", "delta"], "assay": ps.Fish(platform="rnascope")}
    assert set(ps.select_panel(pancreas, m=2, **options).genes) == {"INS", "SST"}
    assert {"INS", "SST"} <= set(ps.select_panel(pancreas, m=4, **options).genes)


def test_an_unknown_target_is_named(counts):
    with pytest.raises(ps.PanelsmithError, match="no type 'B'"):
        ps.select_panel(counts, targets=["B"])


def test_the_list_by_type(pbmc):
    panel = ps.select_panel(pbmc, m=4, require=["CD79A", "CD3D", "NKG7", "LYZ"])
    table = ps.markers_by_type(pbmc, panel).set_index(["cell_type", "gene"])
    seen = pd.Series(pbmc.summary.detection_rate[:, pbmc.genes.names.get_loc("CD79A")], pbmc.types)
    rest = seen.drop("B")
    assert table.loc["B", "CD79A"].tolist() == [
        "clear marker",
        seen["B"],
        rest.idxmax(),
        rest.max(),
    ]
    assert table.loc["CD4 T", "role"].to_dict() == {"CD3D": "positive", "NKG7": "negative"}
    signatures = ps.type_signatures(pbmc, panel).set_index("cell_type")
    assert signatures.loc["CD4 T", ["clear", "signature"]].tolist() == [False, "CD3D+ NKG7−"]
    assert signatures.loc["B", "clear"]
    assert "from FCGR3A Monocytes" not in signatures.loc["CD4 T", "sentence"]
    assert "Dendritic" in signatures.loc["CD14 Monocytes", "sentence"]


def test_a_type_is_not_known_by_what_it_picks_up_from_another(pbmc):
    genes = ["LYZ", "GPX1", "CCL5", "CD79B", "FCGR3A"]
    signatures = ps.type_signatures(pbmc, ps.select_panel(pbmc, m=5, require=genes))
    signature = signatures.set_index("cell_type")["signature"]
    assert "+" not in signature["CD4 T"] and "LYZ+" in signature["CD14 Monocytes"]


def test_a_marker_that_is_seen_everywhere_says_why_it_is_clear(pancreas):
    table = ps.markers_by_type(pancreas, ps.select_panel(pancreas)).set_index(["cell_type", "gene"])
    assert table.loc[("beta", "INS"), "role"] == "clear marker, by brightness"
    assert table.loc[("endothelial", "PLVAP"), "role"] == "clear marker"


def test_a_panel_without_a_measured_gene_can_be_read(counts):
    reference = ps.load_reference(counts)
    panel = ps.select_panel(reference, m=1, require=["EGFP"], keep_absent=True)
    assert ps.markers_by_type(reference, panel).empty
    assert not ps.type_signatures(reference, panel)["clear"].any()


def test_a_gene_of_one_big_donor_loses_to_a_gene_of_all():
    rates = {"one": [0, 15, 0, 0, 0, 0], "all": [0.3, 2] * 3}
    groups = {"cell_type": list("ababab"), "donor": list("xxyyzz")}
    data = from_rates(rates, [900, 900, 40, 40, 40, 40], **groups)
    assert ps.select_panel(ps.load_reference(data, donor=None), m=1).genes == ["one"]
    assert ps.select_panel(data, m=1).genes == ["all"]


def test_a_batch_effect_that_goes_with_the_mix_of_types_is_no_marker():
    rates = {"batch": [0, 0, 15, 15], "real": [0.5, 2, 0.5, 2]}
    data = from_rates(rates, [400, 40, 40, 400], cell_type=list("abab"), donor=list("xxyy"))
    assert ps.select_panel(ps.load_reference(data, donor=None), m=1).genes == ["batch"]
    assert ps.select_panel(ps.load_reference(data, donor="donor"), m=1).genes == ["real"]


@pytest.mark.parametrize("efficiency", [1, 0.5])
def test_a_gene_that_a_file_did_not_measure_is_not_zero_there(efficiency):
    first = from_rates({"flat": [9, 9], "ab": [0, 3], "c": [0, 0]}, [80, 80], cell_type=["a", "b"])
    second = from_rates({"ab": [3, 0], "c": [0, 2]}, [80, 80], 1, cell_type=["b", "c"])
    reference = ps.load_reference([first, second], "cell_type")
    assay = ps.Fish(efficiency=efficiency)
    assert set(ps.select_panel(reference, m=2, assay=assay).genes) == {"ab", "c"}


def test_donors_do_not_depend_on_the_order_of_cells():
    data, rng = simulate_counts(5, genes=120, fold=3), np.random.default_rng(0)
    data.obs["donor"] = rng.choice(list("xyz"), data.n_obs)
    shuffled = data[rng.permutation(data.n_obs)][:, rng.permutation(data.n_vars)].copy()
    assert ps.select_panel(data, m=30).genes == ps.select_panel(shuffled, m=30).genes
