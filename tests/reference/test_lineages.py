"""The tree of types: its shape, its names, and the user's own coarser labels."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import panelsmith as ps
from panelsmith.genes.known import known_for, known_lineages
from panelsmith.genes.table import gene_table
from panelsmith.install import sample_path

FAMILIES = {"Pvalb a": 0, "Pvalb b": 0, "Pvalb c": 0, "Oligo1": 1, "Oligo2": 1, "Microglia": 2}


def families(**columns):
    """Each family has ten genes of its own, and each type two."""
    rng, types = np.random.default_rng(0), np.repeat([*FAMILIES], 40)
    rates = np.full((len(types), 100), 0.05)
    rates[:, 60:] = 3
    for code, (name, family) in enumerate(FAMILIES.items()):
        rates[types == name, 10 * family : 10 * family + 10] = 5
        rates[types == name, 30 + 2 * code : 32 + 2 * code] = 5
    obs = pd.DataFrame({"cell_type": types}, index=[f"c{n}" for n in range(len(types))])
    obs = obs.assign(**{key: obs["cell_type"].map(value) for key, value in columns.items()})
    return ad.AnnData(rng.poisson(rates), obs, pd.DataFrame(index=[f"g{n}" for n in range(100)]))


def test_planted_families_become_lineages_named_after_their_types():
    tree = ps.load_reference(families(), "cell_type").lineages
    assert tree.table["types"].to_dict() == {
        "Oligo": ["Oligo1", "Oligo2"],
        "Pvalb": ["Pvalb a", "Pvalb b", "Pvalb c"],
    }
    first, second, other = map(tree.names.index, ("Pvalb a", "Pvalb b", "Oligo1"))
    assert tree.names[tree.common([first, second])] == "Pvalb"
    assert tree.common([first, other]) == tree.root
    assert [tree.names[node] for node in tree.path(first)] == ["Pvalb a", "Pvalb"]
    assert sorted(tree.walk()) == list(range(tree.root))


def test_coarser_labels_overrule_the_data_and_are_found():
    coarse = dict(zip(FAMILIES, ["One", "One", "Two", "Two", "Two", "Three"], strict=True))
    data = families(cell_class=coarse)
    tree = ps.load_reference(data, "cell_type").lineages
    assert tree.column == "cell_class"
    assert tree.table.at["Two", "types"] == ["Oligo1", "Oligo2", "Pvalb c"]
    assert "Two" not in ps.load_reference(data, "cell_type", lineages="none").lineages.names


def test_a_column_that_cuts_across_types_is_refused():
    data = families()
    data.obs["half"] = np.resize(["x", "y"], data.n_obs)
    with pytest.raises(ps.PanelsmithError, match="half"):
        _ = ps.load_reference(data, "cell_type", lineages="half").lineages


def test_names_can_be_edited_and_stay_unique():
    names = {"Pvalb": "Basket cells", "Oligo": "Microglia"}
    tree = ps.load_reference(families(), "cell_type", lineage_names=names).lineages
    assert "Basket cells" in tree.names
    assert len(set(tree.names)) == len(tree.names)


@pytest.mark.parametrize(
    ("shared", "own", "wrong"),
    [
        ("CCR7 SELL LEF1 TCF7", ["CD3E CD3D TRAC", "MS4A1 CD79A CD19"], "T cells"),
        ("ESR1 PGR AR FOXA1 GATA3", ["SLC17A6", "GAD1"], "luminal"),
    ],
)
def test_a_few_shared_genes_do_not_name_a_lineage_after_strangers(shared, own, wrong):
    data = families()
    data = data[data.obs["cell_type"].isin(["Oligo1", "Oligo2", "Pvalb a", "Microglia"])].copy()
    types = data.obs["cell_type"].to_numpy()
    data.obs["cell_type"] = pd.Series(types, data.obs_names).replace({"Oligo1": "a", "Oligo2": "b"})
    names = [gene for gene in gene_table("human").symbols if gene.startswith("ZNF")][:100]
    rows = [np.isin(types, ["Oligo1", "Oligo2"]), types == "Oligo1", types == "Oligo2"]
    marked = [
        (gene, on) for genes, on in zip([shared, *own], rows, strict=True) for gene in genes.split()
    ]
    for column, (gene, on) in enumerate(marked, 44):
        names[column], data.X[:, column] = gene, 5 * on
    data.var_names = names
    table = ps.load_reference(data, "cell_type").lineages.table
    [name] = table.index[table["types"].map(lambda types: types == ["a", "b"])]
    assert wrong not in name


@pytest.mark.slow
def test_the_samples_have_their_textbook_lineages():
    blood = ps.load_reference(sample_path("pbmc3k"))
    assert blood.lineages.table.at["T cells", "types"] == ["CD4 T", "CD8 T"]
    assert "B cells" in known_for(blood.genes)[blood.genes.names.get_loc("MS4A1")]
    pancreas = ps.load_reference(sample_path("baron_pancreas_h1")).lineages.table["types"]
    assert pancreas["Endocrine cells"] == ["alpha", "beta", "delta", "epsilon", "gamma"]


def test_known_lineages_follow_their_parents_and_use_real_symbols():
    seen = {None}
    for lineage in known_lineages():
        assert lineage.parent in seen
        seen.add(lineage.name)
    listed = {gene for lineage in known_lineages() for gene in lineage.genes}
    real = {g.upper() for s in ("human", "mouse") for x in known_lineages(s) for g in x.genes}
    assert listed - real == {"IGJ", "FAM84B", "GIF", "CTGF", "FCRLS", "PIFO", "LOR", "ACPP"}
