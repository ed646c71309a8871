"""Files as other tools wrote them."""

import anndata as ad
import numpy as np
import pytest

import panelsmith as ps
from panelsmith.io.label_file import join_labels
from panelsmith.io.open import open_source

pytestmark = pytest.mark.slow

GEO = "geo/GSM1544799_SpeciesMix_HundredSTAMPs_MOUSE.digital_expression.txt.gz"


def dense(layer):
    return layer.matrix.rows(slice(None)).toarray()


@pytest.mark.parametrize(
    ("file", "label", "shape", "kind"),
    [
        ("cellxgene/heart_schema2_with_labels.h5ad", "cell_type", (320, 123), "counts"),
        ("cellxgene/liver_bcells_raw.h5ad", "author_cell_type", (146, 33387), "counts"),
        ("h5ad/anndata_v0.5.0.h5ad", "bulk_labels", (700, 765), "log"),
        ("h5ad/scuba_abseq_protein_in_obsm.h5ad", "condensed_cell_type", (250, 462), "counts"),
        ("h5mu/scconvert_citeseq_demo.h5mu", "rna_annotations", (500, 2000), "counts"),
        ("loom/osmFISH_SScortex_mouse_all_cells.loom", "ClusterName", (6471, 33), "counts"),
        ("sce/cerebro_pbmc_SCE.rds", "cluster", (80, 230), "counts"),
        ("sce/muscat_example_sce.rda", "cluster_id", (1556, 1267), "counts"),
        ("sce/rds2py_simple_sce.rds", "Primary.Type", (100, 100), "counts"),
        ("seurat/cerebro_pbmc_v3.rds", "seurat_clusters", (80, 230), "counts"),
        ("seurat/citeseq_demo_rna_adt.rds", "rna_annotations", (500, 2000), "counts"),
        ("seurat/scpubr_v4_sct_nocounts.rds", "annotation", (180, 152), "log"),
        ("seurat/visium_demo_assay5.rds", "seurat_clusters", (400, 1500), "counts"),
    ],
)
def test_a_labelled_file_becomes_a_reference(shared, file, label, shape, kind):
    reference = ps.load_reference(shared / "formats" / file, label)
    assert reference.source.layers[reference.reading.layer].matrix.shape == shape
    assert reference.transform.kind == kind
    assert not reference.genes.symbols[0].startswith("ENS")


@pytest.mark.parametrize(
    "file",
    [
        "10x/v2_filtered_gene_bc_matrices_h5.h5",
        GEO,
        "h5mu/mudata_v0.1.2.h5mu",
        "h5mu/mudata_v0.3.10.h5mu",
        "seurat/limiric_assay5.rda",
    ],
)
def test_a_file_without_labels_opens(shared, file):
    source = open_source(shared / "formats" / file)
    layer = next(iter(source.layers.values()))
    assert dense(layer).shape == (len(source.obs), len(layer.features))
    assert layer.modality == "rna"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("fcs/68983_gatingResult.csv", "holds no table of counts"),
        ("h5ad/anndata_v0.11.4.h5ad", "no expression matrix"),
    ],
)
def test_the_others_are_refused_with_the_true_reason(shared, file, cause):
    with pytest.raises(ps.PanelsmithError, match=cause):
        open_source(shared / "formats" / file)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("10x/v3_filtered_feature_bc_matrix.h5:X", "10x/v3_mtx:X"),
        ("10x/v2_multiple_genomes.h5:hg19_chr21", "10x/v2_mtx:X"),
        ("sce/muscat_example_sce.rda:counts", "../data/kang_donors_small.h5ad:X"),
        ("sce/cerebro_pbmc_SCE.rds:counts", "seurat/cerebro_pbmc_v3.rds:RNA/counts"),
        (
            "seurat/citeseq_demo_rna_adt.rds:ADT/counts",
            "h5mu/scconvert_citeseq_demo.h5mu:prot/layers/counts",
        ),
    ],
)
def test_two_tools_files_of_the_same_cells_agree(shared, first, second):
    places = (place.split(":") for place in (first, second))
    one, other = (open_source(shared / "formats" / file).layers[key] for file, key in places)
    assert list(one.features.index) == list(other.features.index)
    assert one.modality == other.modality
    np.testing.assert_array_equal(dense(one), dense(other))


def test_a_flow_file_with_its_gating(shared):
    source = open_source(shared / "formats/fcs/68983.fcs")
    labels = (shared / "formats/fcs/68983_gatingResult.csv").read_bytes()
    source = join_labels(source, labels, "gates.csv", by_position=True)
    uncompensated = ad.read_h5ad(shared / "data/flow_flowsom_mouse.h5ad")
    assert list(source.obs["label"]) == list(uncompensated.obs["cell_type"])
    # Much of CD4's dye spills into CD19's channel, and T cells have no CD19.
    helpers = (source.obs["label"] == "CD4 T cells").to_numpy()
    layer = source.layers["X"]
    after = np.median(dense(layer)[helpers, layer.features.index.get_loc("CD19")])
    assert abs(after) < np.median(uncompensated[helpers, "CD19"].X) / 10
