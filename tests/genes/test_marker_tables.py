"""Other tools' tables of markers, as lists and as sets."""

import json

import pandas as pd
import pytest

from panelsmith import PanelsmithError, read_gene_sets
from panelsmith.files.write import to_workbook
from panelsmith.genes.lists import genes_from, parse_gene_list, read_gene_list, read_gene_rows
from panelsmith.genes.sets import parse_gene_sets

SETS = {"B": ["MS4A1", "CD79A"], "CD4 T": ["CD3D", "IL7R"], "NK": ["NKG7", "GNLY"]}
GENES = [gene for genes in SETS.values() for gene in genes]
ROWS = [(name, gene, 2.5) for name, genes in SETS.items() for gene in genes] + [("NK", "LYZ", -3)]
TYPES, NAMES, CHANGES = map(list, zip(*ROWS, strict=True))
SEURAT = pd.DataFrame(
    {"p_val": 1e-20, "avg_log2FC": CHANGES, "pct.1": 0.9, "cluster": TYPES, "gene": NAMES}, NAMES
)
SCANPY = pd.DataFrame({"group": TYPES, "names": NAMES, "scores": 9.5, "logfoldchanges": CHANGES})
WIDE = pd.DataFrame(SETS)


def by_type(names, values):
    columns = {names.format(name): [*genes, "LYZ"] for name, genes in SETS.items()}
    return pd.DataFrame(columns | {values.format(name): [2, 1, -1] for name in SETS})


TABLES = {
    "write.csv": SEURAT.to_csv(quoting=2),
    "write.csv2": SEURAT.to_csv(sep=";", decimal=","),
    "write.table": SEURAT.to_csv(sep=" ", index_label=False, quoting=2),
    "write.table, no row names": SEURAT.to_csv(sep=" ", index=False, quoting=2),
    "write.table, no quotes": SEURAT.to_csv(sep="\t", index_label=False).replace("\t", " "),
    "write.table, tabs": SEURAT.to_csv(sep="\t", index_label=False),
    "and saved by Excel": SEURAT.to_csv(index_label=False).replace("gene\n", "gene,\n"),
    "printed by R": SEURAT.to_string(),
    "only row names": SEURAT.drop(columns="gene").to_csv(),
    "scanpy": SCANPY.to_csv(),
    "scanpy, printed": SCANPY.to_string(),
    "scanpy, scores": SCANPY.drop(columns="logfoldchanges").assign(scores=CHANGES).to_csv(),
    "a ratio": SCANPY.iloc[:, :2].assign(fold_change=[2**one for one in CHANGES]).to_csv(),
    "a direction": SCANPY.iloc[:, :2].assign(direction=["up"] * 6 + ["down"]).to_csv(),
    "a column each": WIDE.to_csv(),
    "a column each, no numbers": WIDE.to_csv(index=False, sep="\t"),
    "a column each, from R": WIDE.set_axis([1, 2]).to_csv(index_label=False),
    "scanpy's tutorial": by_type("{}_n", "{}_l").to_csv(),
    "COSG": by_type("names::{}", "logfoldchanges::{}").to_csv(),
    "COSG in R": by_type("names.{}", "scores.{}").head(2).to_csv(),
    "NS-Forest": pd.DataFrame(
        {
            "clusterName": list(SETS),
            "f_score": 0.9,
            "NSForest_markers": list(SETS.values()),
            "binary_genes": [[*genes, "LTB"] for genes in SETS.values()],
        }
    ).to_csv(index=False),
    "two rows of headings": pd.concat({"names": WIDE, "scores": WIDE.map(len)}, axis=1).to_csv(),
    "a dictionary": f"markers = {SETS}",
    "Markdown": "\n".join(f"## {name}\n{', '.join(genes)}" for name, genes in SETS.items()),
    "on one line": "; ".join(f"{name} ({', '.join(genes)})" for name, genes in SETS.items()),
    "an accountant's minus": SCANPY.to_csv().replace("-3.0", "(3.0)"),
    "knitted": "\n".join(f"## {line}" for line in SEURAT.to_string().splitlines()),
    "a tibble": SEURAT.to_string().replace("e-20", "e- 20"),
    "Azimuth": "Label\tOntology\tMarkers\n"
    + "\n".join(f"{name}\ta {name} cell\t{', '.join(genes)}" for name, genes in SETS.items()),
    "YAML": "\n".join(f"{name}:\n  - " + "\n  - ".join(genes) for name, genes in SETS.items()),
    "an R list": 'markers <- list(B = c("MS4A1", "CD79A"),\n  "CD4 T" = c("CD3D", "IL7R"), '
    'NK = c("NKG7", "GNLY")\n)',
    "under headings": "\n".join(line for name, genes in SETS.items() for line in (name, *genes)),
    "square brackets": "\n".join(f"{name} [{' high, '.join(own)}]" for name, own in SETS.items()),
    "brackets": "\n".join(f"{name} ({', '.join(genes)})" for name, genes in SETS.items()),
    "dashes": "\n".join(f"{name} - {'+, '.join(genes)}+" for name, genes in SETS.items()),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_marker_table_gives_its_positive_markers(form):
    entries, sets = parse_gene_list(TABLES[form]), read_gene_sets(TABLES[form].encode())
    assert (entries, sets) == (GENES, SETS)
    if "LYZ" in TABLES[form]:
        assert "LYZ" in " ".join(entries.notes) and sets.notes == entries.notes


def test_numbered_clusters_and_another_species():
    fly = SCANPY.assign(group=[0] * 4 + [1] * 3, names=["elav", "nSyb", "brp", "para", *"uvw"])
    assert parse_gene_sets(fly.to_csv()) == {"0": ["elav", "nSyb", "brp", "para"], "1": ["u", "v"]}
    assert parse_gene_list(WIDE.set_axis([0, 1, 2], axis=1).to_csv()) == GENES


@pytest.mark.parametrize(
    ("heading", "yes", "no"),
    [
        ("selection", True, False),
        ("Selected", "x", ""),
        ("Designable?", "Yes", "No"),
        ("is_designable", 1, 0),
        ("Not designable", "", "TRUE"),
        ("exclude", "no", "yes"),
        ("Selected for panel", "yes", "no"),
        ("Passed QC", True, False),
        ("Status", "OK", "Failed"),
        ("Comment", "", "Not designable"),
        ("Decision", "", "veto"),
    ],
)
@pytest.mark.parametrize("genes", ["gene", None])
def test_a_column_that_says_which_rows_count(heading, yes, no, genes):
    table = pd.DataFrame({"score": 0.5, heading: [yes] * 6 + [no], "pre_selected": False}, NAMES)
    entries = parse_gene_list(table.to_csv(index_label=genes))
    assert entries == GENES and heading in entries.notes[0]


def test_a_column_of_yes_and_no_that_is_not_obeyed_is_named():
    entries = parse_gene_list("Gene,Order,Secreted\nCD3D,0,no\nLYZ,1,yes")
    assert entries == ["CD3D", "LYZ"] and "Secreted" in entries.notes[0]


def test_msigdbs_json_gives_its_symbols():
    stored = {name: {"pmid": "1", "geneSymbols": genes} for name, genes in SETS.items()}
    assert read_gene_sets(json.dumps(stored).encode()) == SETS


def test_columns_about_genes_are_not_taken_for_sets():
    with pytest.raises(PanelsmithError, match="does not name their types"):
        parse_gene_sets("Gene,Dye,Note\nCD3D,red,bright\nLYZ,green,abundant")


def test_a_table_saved_without_its_row_names_is_refused():
    with pytest.raises(PanelsmithError, match="no column of genes"):
        parse_gene_list(SEURAT.drop(columns="gene").to_csv(index=False))


def test_a_table_of_which_no_row_counts_is_refused():
    with pytest.raises(PanelsmithError, match="avg_log2FC"):
        parse_gene_list(SEURAT.assign(avg_log2FC=-1).to_csv())


@pytest.mark.parametrize("columns", [list(SEURAT), ["gene", "avg_log2FC"], ["gene"]])
def test_a_sheet_for_each_cluster(columns):
    sheets = {name: part[columns] for name, part in SEURAT.head(6).groupby("cluster")}
    content = to_workbook({"About": pd.DataFrame({"setting": ["m"], "value": [3]})} | sheets)
    entries, sets = read_gene_list(content, "m.xlsx"), read_gene_sets(content)
    assert (entries, sets) == (GENES, SETS)
    assert "About" in entries.notes[-1]


def test_a_sheet_of_other_genes_is_named_and_not_read():
    sheets = {"Panel": pd.DataFrame({"gene": GENES, "goal": "types"}), "Backups": SCANPY.tail(1)}
    entries = read_gene_list(to_workbook(sheets), "panel.xlsx")
    assert entries == GENES and "Backups" in entries.notes[0]


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("Naive (CCR7, SELL)\nCytotoxic (GZMK, CCL5)", "CCR7 SELL GZMK CCL5"),
        ("Naive (CCR7, SELL), CD4 T (IL7R), CD8 (CD8A; CD8B)", "CCR7 SELL IL7R CD8A CD8B"),
        ("MS4A1 (CD20, B cells)\nLYZ", "MS4A1 LYZ"),
        ("CD3D+, CD8A-, FOXP3hi, CD14++", "CD3D CD8A FOXP3 CD14"),
        ("CD3D+CD4+\nHLA-DRA+ NKX2-1+", "CD3D CD4 HLA-DRA NKX2-1"),
        ("S100A8/9, CD79A/B, CD4/CD8A", "S100A8 S100A9 CD79A CD79B CD4 CD8A"),
        ("CD4 T\nIL7R\n\nB cells\nMS4A1\n\nCD14+ Monocytes\nLYZ", "IL7R MS4A1 LYZ"),
        ("MS4A1 B cells\nCD3D T cells", "MS4A1 CD3D"),
        ("Monocytes - CD14, LYZ\nPlatelets - PPBP, PF4\nDC - FCER1A", "CD14 LYZ PPBP PF4 FCER1A"),
        ("B cells\tT cells\nMS4A1\tCD3D\nCD79A\t", "MS4A1 CD79A CD3D"),
        ("GFP,tdTomato\nLYZ,CD4", "GFP tdTomato LYZ CD4"),
    ],
)
def test_marks_and_headings_are_no_genes(text, entries):
    assert parse_gene_list(text) == entries.split()


def test_the_command_line_says_what_was_left_out(tmp_path, capsys):
    SEURAT.to_csv(path := tmp_path / "markers.csv")
    assert genes_from(str(path)) == GENES
    assert "LYZ" in capsys.readouterr().err


def test_rows_keep_their_symbol_id_and_probe_sets():
    rows = [["LYZ", "ENSG00000090382", 3], ["H2AFX", "ENSG00000188486", 8]]
    table = pd.DataFrame(rows, columns=["Gene symbol", "Ensembl ID", "Num_Probesets"])
    targets = [
        {"type": {"descriptor": "gene", "data": {"id": i, "name": s}}, "info": {"gene_coverage": n}}
        for s, i, n in rows
    ]
    for content in (
        table.to_csv(index=False),
        table.assign(Species="Homo sapiens").to_csv(index=False),
        json.dumps({"payload": {"targets": targets}}),
    ):
        found = read_gene_rows(content.encode(), "list")
        assert found[["symbol", "id", "probe_sets"]].to_numpy().tolist() == rows
    bare = read_gene_rows(b"Homo sapiens,ENSG00000188486,H2AFX\nHomo sapiens,,LYZ", "list")
    assert bare[["symbol", "id"]].to_numpy().tolist() == [["H2AFX", "ENSG00000188486"], ["LYZ", ""]]


def with_negatives(*headings, **options):
    rows = [[name, ",".join(genes), "LYZ,CD14" * (name != "NK")] for name, genes in SETS.items()]
    return pd.DataFrame(rows, columns=headings).to_csv(index=False, **options)


def each_type(form):
    return "".join(form.format(name, *genes) for name, genes in SETS.items())


NEGATIVES = [
    with_negatives("cell type", "positive markers", "negative markers"),
    with_negatives("cellName", "geneSymbolmore1", "geneSymbolmore2", sep="\t"),
    with_negatives("Population", "Expressed", "Not expressed", sep=";"),
    with_negatives("type", "Markers (+)", "Markers (-)"),
    with_negatives("type", "Marker genes", "Negative marker genes"),
    json.dumps(
        {name: {"positive": genes, "negative": ["LYZ"]} for name, genes in SETS.items()}
    ).replace("{", "markers = {", 1),
    with_negatives("type", "pos_genes", "neg_genes"),
    "type,negative,markers\n" + each_type('{},LYZ,"{},{}"\n'),
    "type,gene,marker type\n" + each_type("{0},{1},positive\n{0},{2},positive\n{0},LYZ,negative\n"),
    each_type("{}: {}, {}; negative: LYZ, CD14\n"),
    each_type("{}\nPositive markers: {}, {}\nNegative markers: LYZ\n\n"),
    each_type("{}:\n  positive:\n    - {}\n    - {}\n  negative:\n    - LYZ\n"),
    each_type(">{}\nexpressed: {}, {}\nnot expressed: LYZ, CD14\nsubtype of: Lymphocytes\n\n"),
    each_type("> {} \r\nnot expressed: CD14,\r\nLYZ\r\nexpressed: {},\r\n{} # CD4 too?\r\n"),
    each_type(
        ">{}\nreferences: https://example.org/1,\nhttps://example.org/2\nexpressed: {}\n"
        "expressed above: {} 2.5\nexpressed below: LYZ 1\ntissue: blood\n"
    ),
]


@pytest.mark.parametrize("text", NEGATIVES)
def test_negative_markers_are_left_out_and_named(text):
    entries, sets = parse_gene_list(text), read_gene_sets(text.encode())
    assert (entries, sets) == (GENES, SETS)
    assert "LYZ" in " ".join(entries.notes) and sets.notes == entries.notes


def test_a_plain_list_loses_its_negative_markers_unless_it_has_no_others():
    sheets = {
        "Positive": pd.DataFrame({"gene": ["CD19"]}),
        "Negative": pd.DataFrame({"gene": GENES}),
    }
    assert read_gene_list(to_workbook(sheets), "m.xlsx") == ["CD19"]
    for text in ("expressed,not expressed\nCD19,LYZ", "Markers:\nCD19\n\nNegative markers:\nLYZ"):
        assert parse_gene_list(text) == ["CD19"]
    assert parse_gene_list("negative: LYZ, CD14") == ["LYZ", "CD14"]


def test_garnetts_types_need_no_negative_markers():
    assert parse_gene_sets(each_type(">{}\nexpressed: {}, {}\n")) == SETS


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("test", ["P-Value", "Adjusted p value"])
def test_a_fold_change_for_each_cluster_gives_sets(test, options):
    table = pd.DataFrame({"FeatureID": [f"id{k}" for k in range(7)], "FeatureName": NAMES})
    for name, genes in SETS.items():
        is_own, by_chance = table["FeatureName"].isin(genes), table["FeatureName"] == "LYZ"
        table[f"{name} Average"] = 1.5
        table[f"{name} Log2 Fold Change"] = (is_own | by_chance) * 3 - 1.5
        table[f"{name} {test}"] = by_chance * 0.4 + 1e-200
    sets = parse_gene_sets(table.to_csv(index=False, **options))
    assert sets == SETS and "0.05" in sets.notes[-1]


def test_probe_sets_that_are_no_number_are_refused():
    with pytest.raises(PanelsmithError, match="probe sets: '3 or 4'"):
        read_gene_rows(b"Gene,Probe sets\nLYZ,3 or 4\nCD3D,n/a", "list")
