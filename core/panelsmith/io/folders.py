"""Which matrices of a folder or archive hold its cells: one for each sample, in one version."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.genes.entries import is_type_name

PACKED = r"(\.(gz|bz2|xz|zst))?$"
MTX = re.compile(r"\.mtx(\.\w+)?$", re.IGNORECASE)
ZARR_TABLE = re.compile(r"(.*/|)obs/(?:\.zgroup|\.zarray|zarr\.json)")
MATRIX = rf"\.mtx{PACKED}|matri[^/]*\.h5{PACKED}"
OBJECT = rf"\.(h5|h5ad|h5mu|loom|rds|rda|rdata|fcs){PACKED}|/$"
# The first kind of which a folder has any is read.
KINDS_OF_FILE = (
    MATRIX,
    rf"{OBJECT}|\.(zip|tar|tgz){PACKED}",
    rf"\.(csv|tsv|txt|xlsx|parquet){PACKED}",
)
# Files that lie beside the samples, in the same formats.
NO_SAMPLE = (
    r"(molecule_info|feature_slice|probe_bc|readme|filelist|meta.?data|annotation|labels"
    r"|cell.?types?\.|(unstained|compensation|single.?stain|fmo|beads).*\.fcs)[^/]*$"
)
# What is in a matrix's name whatever the sample.
FILLER = re.compile(
    r"(?i)(\.(mtx|h5|h5ad|loom|rds|csv|tsv|txt|tar|tgz|zip|gz|bz2|xz|zst))+$|\bouts/"
    r"|(sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?|(count.)?matrix|counts"
    r"|cell_feature_matrix|cell_by_gene|exprMat_file"
)
COMMON_WORDS = r"count|feature|cell|genes?|dge|outputs?|results?|tables?|zarr|parquet|default"
# Words that tell apart the versions of one sample's counts, and those that their makers recommend.
VERSION = (
    r"raw|(un)?filtered|cellbender|soupx|(un)?spliced|ambiguous|genefull|velocyto|sj|expected"
    r"|maxpost|binned|square|\d+um|bin\d+|(re)?seg(ment(ed|ation)?)?\d*|v\d+|cellpose\d*|watershed"
    r"|baysor|proseg|mesmer|stardist"
)
FILTERED = r"(?<!un)filtered|cell_feature"
RECOMMENDED = (FILTERED, "segmented_outputs", "(?<![1-9])8um", "expected")
# Where Cell Ranger, Parse and SpatialData keep all the cells of a run.
WHOLE_RUN = ("per_sample_outs", "all-(sample|well)", "/table/$")


def zarr_tables(paths: Collection[str]) -> dict[str, str]:
    """The AnnData stores, such as run.zarr/tables/table/, each with one file of its obs."""
    found = {match[1]: path for path in paths if (match := ZARR_TABLE.fullmatch(path))}
    return {
        root: path
        for root, path in found.items()
        if not any(root.startswith(other) for other in found if other != root)
    }


def choose_matrices(
    paths: Sequence[str], runs: Sequence[str], name: str
) -> tuple[list[str], list[str]]:
    """The files to read, and other matrices, which are not read. Imaging `runs` come first."""
    usable = [
        path for path in paths if not _fitting([path], NO_SAMPLE) or MTX.search(path)
    ] or paths
    found = list(runs) or next(filter(None, (_fitting(usable, one) for one in KINDS_OF_FILE)), [])
    # Cell Ranger writes each matrix twice.
    triplets = tuple(filter(MTX.search, found))
    stems = {path: re.sub(r"(_h5)?\.h5$", "/", path) for path in _fitting(found, r"\.h5$")}
    twins = {path for path in stems if any(one.startswith(stems[path]) for one in triplets)}
    chosen = [path for path in found if runs or path not in twins]
    if not runs and not _fitting(chosen, f"{MATRIX}|{OBJECT}|GSM"):
        chosen = _fitting(chosen, r"(count|expr|matri|dge)[^/]*$") or chosen
    for rule in WHOLE_RUN:
        chosen = _fitting(chosen, rule) or chosen
    versions = defaultdict(list)
    for path in chosen:
        versions[frozenset(w for w in _words(path) if not re.fullmatch(VERSION, w))].append(path)
    chosen = _samples([_best_version(own, name) for own in versions.values()], bool(runs), name)
    others = {*found, *_fitting(paths, f"{MATRIX}|{OBJECT}")} - {*chosen, *twins}
    left = [p for p in others if not _is_copy(p, chosen) and "molecule_info" not in p]
    return chosen, sorted(left)


def _fitting(paths: Sequence[str], pattern: str) -> list[str]:
    return [path for path in paths if re.search(pattern, path, re.IGNORECASE)]


def _words(path: str) -> frozenset[str]:
    """What a path says of its sample and its version."""
    words = re.findall(r"[^\W_]+", FILLER.sub(" ", path).lower())
    return frozenset(word for word in words if not re.fullmatch(COMMON_WORDS, word))


def _is_copy(path: str, chosen: Sequence[str]) -> bool:
    """Whether this is a chosen matrix in another format."""
    stems = [re.sub(r"(/matrix)?(\.[a-z]\w{1,6})+$", "", one) for one in (path, *chosen)]
    return stems[0] in stems[1:]


def _best_version(paths: list[str], name: str) -> str:
    """The recommended version, else the one with the plain name, which the instrument wrote."""
    for rule in RECOMMENDED:
        paths = _fitting(paths, rule) or paths
    best = min(paths, key=lambda path: len(_words(path)))
    if not all(_words(best) < _words(path) or _is_copy(path, [best]) for path in paths):
        raise several_files(paths, name)
    return best


def _samples(paths: list[str], are_runs: bool, name: str) -> list[str]:
    """Of the best versions, those that are samples of one study."""
    if filtered := _fitting(paths, FILTERED) if not are_runs else []:
        numbers = {"", *map(accession, filtered)}  # GEO may have only a sample's raw matrix.
        paths = [path for path in paths if path in filtered or accession(path) not in numbers]
    # A matrix with no name of its own is its folder's. Others in or under it were made from it.
    homes = {
        found[1]: path
        for path in paths
        if (found := re.fullmatch(r"(.*/|)[^/]*(feature|by_gene)[^/]*(/matrix\.mtx.*)?", path))
        and not _words(path.removeprefix(found[1]))
    }
    paths = [
        path
        for path in sorted(paths)
        if all(own == path or not path.startswith(home) for home, own in homes.items())
    ]
    numbered = list(filter(accession, paths))
    if len({*map(accession, numbered)}) == len(numbered) > 1:
        return numbered
    exports = _fitting(paths, rf"\.(mtx|h5|fcs){PACKED}|(^|/)export_[^/]*$")
    if paths[1:] and not (are_runs or exports == paths or populations(paths)):
        raise several_files(paths, name)
    return paths


def accession(path: str) -> str:
    """GEO's number of a sample, or nothing."""
    found = re.search(r"GSM\d+", path)
    return found[0] if found else ""


def several_files(paths: Sequence[str], name: str) -> PanelsmithError:
    """The question to ask when no rule says which to read."""
    return PanelsmithError(
        f"{name} holds several files ({name_some(paths, 4)}) that do not seem to be samples of one "
        "study. Open the one that you mean by its own path, or add each as a reference of its own."
    )


def sample_names(paths: Sequence[str]) -> list[str]:
    """What tells the samples apart: 'GSM1_liver' from run/GSM1_liver_matrix.mtx.gz."""
    are_exports = not _fitting(paths, r"GSM\d|\.(mtx|h5)|cell_by_gene|exprMat|cell_feature")
    marks = r"(?i)[/_]|\.fcs$" if are_exports else "/"
    parts = [[one.strip("_-. ") for one in re.split(marks, FILLER.sub("", p))] for p in paths]
    common = set.intersection(*map(set, parts))
    titles = ["_".join(dict.fromkeys(p for p in one if p and p not in common)) for one in parts]
    return titles if all(titles) and len(set(titles)) == len(paths) else list(paths)


def populations(paths: Sequence[str]) -> list[tuple[str, str]]:
    """Each file's donor and population, if half of them are named like export_tube1_CD4 T.fcs."""
    names = sample_names(paths)
    for splits in (1, 0):
        pairs = [("", "", *name.split("_", splits))[-2:] for name in names]
        kinds = [kind for _, kind in pairs]
        is_grid = not splits or (all(donor for donor, _ in pairs) and len(set(kinds)) < len(kinds))
        named = sum(is_type_name(kind.replace("_", " ")) for kind in kinds)
        if is_grid and len(set(kinds)) > 1 and named >= max(2, len(kinds) / 2):
            return [(donor, kind) for donor, kind in pairs]
    return []
