# Written by tests/writers/write_signatures.py from the declarations of the options. Do not edit.
# ruff: noqa
# fmt: off
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
from panelsmith.assays.facs.colours.findings import ColourPlan
from panelsmith.assays.facs.plan import SortPlan
from panelsmith.assays.fish.imaging import ImagingPlan
from panelsmith.evaluation.candidate import GeneList
from panelsmith.evaluation.compare import Comparison
from panelsmith.evaluation.evaluate import Evaluation
from panelsmith.evaluation.separation import Separation
from panelsmith.evaluation.settings import Scheme
from panelsmith.evaluation.stability import Stability
from panelsmith.evaluation.stress import Stress
from panelsmith.evaluation.sweep import Sweep
from panelsmith.evidence.model import DetectionModel
from panelsmith.evidence.run import Annotation
from panelsmith.io.dataset import Modality
from panelsmith.progress import Progress
from panelsmith.reference.load import Data
from panelsmith.reference.reference import FileSettings
from panelsmith.reference.reference import Reference
from panelsmith.reference.values import Values
from panelsmith.selection.design import Assay
from panelsmith.selection.design import Priorities
from panelsmith.selection.panel import Panel
from typing import Literal
import os
import pandas as pd

def annotate_file(
    model: DetectionModel,
    data: Data,
    *,
    values: Values = 'auto',
    layer: str | None = None,
    progress: Progress = ...,
    left_out: Sequence[str] = (),
    trusted: Sequence[str] = (),
    fit_efficiency: bool = True,
) -> Annotation:
    """Name the cells of a run and judge its probes, on those of the model's genes that it has.

    Parameters
    ----------
    model
        From `fit_detection`.
    data
        The run: a path, an AnnData, or a file from `open_source`.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    layer
        The run's matrix; else the one that suits the reference.
    progress
        Called with the share of the work that is done, and a short message.
    left_out
        Probes to leave out, and to replace in version 2.
    trusted
        Probes to use and to keep, whatever their verdict.
    fit_efficiency
        Learn each probe's efficiency and background from the run. Otherwise the reference's
        rates are taken as they are.
    """

def assess_separation(
    data: Data,
    label: str | None = None,
    m: int = 25,
    c: float | None = None,
    *,
    genes: GeneList | None = None,
    values: Values = 'auto',
    skip_missing: bool = False,
    progress: Progress = ...,
    method: Literal['refined', 'sepsolve', 'sepsolve-ilp', 'top-de'] = 'refined',
    require: Sequence[str] = (),
    exclude: Sequence[str] = (),
    base: Sequence[str] = (),
    choose_from: Sequence[str] = (),
    keep_absent: bool = False,
    priorities: Priorities = ...,
    assay: Assay | None = None,
    all_genes: bool = False,
    time_limit: float = 30.0,
    keep: Sequence[str] = (),
    targets: Sequence[str] = (),
    markers_per_type: int | None = None,
    allow: Sequence[str] = (),
    prefer: Sequence[str] = (),
    gene_sets: Mapping[str, Sequence[str]] = ...,
    per_set: int = 5,
    states: float | None = None,
    condition: str | None = None,
    together: Sequence[Sequence[str]] = (),
    known_markers: bool = True,
    seed: int = 0,
    donor: str | None = 'auto',
    folds: int = 5,
    cells: int = 6000,
) -> Separation:
    """Say for each type whether the experiment will identify it: see `verdict.table`.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    m
        The number of genes. A base panel that you own comes on top.
    c
        The separation that the panel works for before it turns to more readable genes. Left
        open, it comes from the data; SepSolve then takes its paper's 0.4.
    genes
        A list or a `Panel` to judge as `evaluate_panel` does. Without it, the design is judged
        as `cross_validate` does.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    skip_missing
        Leave out listed genes that the reference lacks, which are otherwise an error.
    progress
        Called with the share of the work that is done, and a short message.
    method
        How the genes are chosen.
    require
        Genes that must be in the panel. They count towards m.
    exclude
        Genes that are never chosen.
    base
        A panel that you already own. It costs nothing of m.
    choose_from
        If you give this list, no other gene is chosen.
    keep_absent
        A required name that is no gene of this species, such as GFP, keeps its place.
    priorities
        Which distinctions matter.
    assay
        The experiment that the panel is for.
    all_genes
        SepSolve chooses among all genes, not the 2,000 most variable.
    time_limit
        SepSolve's time limit, in seconds.
    keep
        Genes of an earlier panel that stay while others are replaced or added.
    targets
        Only these types must stand out from all the rest.
    markers_per_type
        Clear positive markers for each type, where the data have them. Left open, it is one as
        soon as the panel has room.
    allow
        Families or genes to let back in, of those left out as unspecific. 'all' lets in all.
    prefer
        Genes to take wherever they do nearly as well as others.
    gene_sets
        Sets that each get some genes. 'name: A, B; other: C, D', a GMT file, a table, or a
        shipped module's name
    per_set
        The number of genes from each gene set.
    states
        The share of the panel for variation within types. Left open, it is none, or most of the
        panel in a file without labels.
    condition
        A column such as treatment or disease. Some genes are chosen to show it within types.
    together
        Pairs or complexes to include, in order, while there is room: each whole or not at all.
    known_markers
        Favour genes that are known as markers, wherever the data bear them out.
    seed
        The seed. Another number gives other random draws of the cells.
    donor
        The column whose groups are held out whole: auto looks for a donor or batch, and none
        holds out single cells.
    folds
        The cells are cut into this many parts (folds), and each is tested once.
    cells
        The most cells to score. Rare types stay whole.
    """

def assess_stability(
    data: Data,
    label: str | None = None,
    m: int = 50,
    c: float | None = None,
    *,
    scheme: Scheme = 'subsample',
    values: Values = 'auto',
    progress: Progress = ...,
    method: Literal['refined', 'sepsolve', 'sepsolve-ilp', 'top-de'] = 'refined',
    require: Sequence[str] = (),
    exclude: Sequence[str] = (),
    base: Sequence[str] = (),
    choose_from: Sequence[str] = (),
    keep_absent: bool = False,
    priorities: Priorities = ...,
    assay: Assay | None = None,
    all_genes: bool = False,
    time_limit: float = 30.0,
    keep: Sequence[str] = (),
    targets: Sequence[str] = (),
    markers_per_type: int | None = None,
    allow: Sequence[str] = (),
    prefer: Sequence[str] = (),
    gene_sets: Mapping[str, Sequence[str]] = ...,
    per_set: int = 5,
    states: float | None = None,
    condition: str | None = None,
    together: Sequence[Sequence[str]] = (),
    known_markers: bool = True,
    seed: int = 0,
    runs: int = 5,
) -> Stability:
    """Choose the panel `runs` times from other cells, with the same settings.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    m
        The number of genes. A base panel that you own comes on top.
    c
        The separation that the panel works for before it turns to more readable genes. Left
        open, it comes from the data; SepSolve then takes its paper's 0.4.
    scheme
        'subsample' draws half of each type's cells, and 'perturb' changes the counts by about
        5%.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    progress
        Called with the share of the work that is done, and a short message.
    method
        How the genes are chosen.
    require
        Genes that must be in the panel. They count towards m.
    exclude
        Genes that are never chosen.
    base
        A panel that you already own. It costs nothing of m.
    choose_from
        If you give this list, no other gene is chosen.
    keep_absent
        A required name that is no gene of this species, such as GFP, keeps its place.
    priorities
        Which distinctions matter.
    assay
        The experiment that the panel is for.
    all_genes
        SepSolve chooses among all genes, not the 2,000 most variable.
    time_limit
        SepSolve's time limit, in seconds.
    keep
        Genes of an earlier panel that stay while others are replaced or added.
    targets
        Only these types must stand out from all the rest.
    markers_per_type
        Clear positive markers for each type, where the data have them. Left open, it is one as
        soon as the panel has room.
    allow
        Families or genes to let back in, of those left out as unspecific. 'all' lets in all.
    prefer
        Genes to take wherever they do nearly as well as others.
    gene_sets
        Sets that each get some genes. 'name: A, B; other: C, D', a GMT file, a table, or a
        shipped module's name
    per_set
        The number of genes from each gene set.
    states
        The share of the panel for variation within types. Left open, it is none, or most of the
        panel in a file without labels.
    condition
        A column such as treatment or disease. Some genes are chosen to show it within types.
    together
        Pairs or complexes to include, in order, while there is room: each whole or not at all.
    known_markers
        Favour genes that are known as markers, wherever the data bear them out.
    seed
        The seed. Another number gives other random draws of the cells.
    runs
        How often the genes are chosen again from other cells.
    """

def assess_variation(
    data: Data,
    label: str | None,
    panel: GeneList,
    *,
    values: Values = 'auto',
    progress: Progress = ...,
    seed: int = 0,
    donor: str | None = 'auto',
    folds: int = 5,
    cells: int = 6000,
) -> pd.DataFrame:
    """For each `type`, the `share` of its variation that a panel recovers in held-out `cells`.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    panel
        A list of genes, or a `Panel`, which is chosen again without those cells.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    progress
        Called with the share of the work that is done, and a short message.
    seed
        The seed. Another number gives other random draws of the cells.
    donor
        The column whose groups are held out whole: auto looks for a donor or batch, and none
        holds out single cells.
    folds
        The cells are cut into this many parts (folds), and each is tested once.
    cells
        The most cells to score. Rare types stay whole.
    """

def compare_panels(
    data: Data,
    label: str | None,
    panels: Mapping[str, GeneList],
    *,
    values: Values = 'auto',
    skip_missing: bool = False,
    progress: Progress = ...,
    seed: int = 0,
    donor: str | None = 'auto',
    folds: int = 5,
    cells: int = 6000,
    runs: int = 5,
) -> Comparison:
    """Score named panels, and say how specific and how crowded each is.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    panels
        Lists and `Panel`s by name. A `Panel` is chosen again in each fold, so it gains nothing
        over a list from a paper by having seen the cells. The first says which pairs matter.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    skip_missing
        Leave out genes that the reference lacks, and lists without any other.
    progress
        Called with the share of the work that is done, and a short message.
    seed
        The seed. Another number gives other random draws of the cells.
    donor
        The column whose groups are held out whole: auto looks for a donor or batch, and none
        holds out single cells.
    folds
        The cells are cut into this many parts (folds), and each is tested once.
    cells
        The most cells to score. Rare types stay whole.
    runs
        How often the genes are chosen again from other cells.
    """

def cross_validate(
    data: Data,
    label: str | None = None,
    m: int = 25,
    c: float | None = None,
    *,
    values: Values = 'auto',
    progress: Progress = ...,
    method: Literal['refined', 'sepsolve', 'sepsolve-ilp', 'top-de'] = 'refined',
    require: Sequence[str] = (),
    exclude: Sequence[str] = (),
    base: Sequence[str] = (),
    choose_from: Sequence[str] = (),
    keep_absent: bool = False,
    priorities: Priorities = ...,
    assay: Assay | None = None,
    all_genes: bool = False,
    time_limit: float = 30.0,
    keep: Sequence[str] = (),
    targets: Sequence[str] = (),
    markers_per_type: int | None = None,
    allow: Sequence[str] = (),
    prefer: Sequence[str] = (),
    gene_sets: Mapping[str, Sequence[str]] = ...,
    per_set: int = 5,
    states: float | None = None,
    condition: str | None = None,
    together: Sequence[Sequence[str]] = (),
    known_markers: bool = True,
    seed: int = 0,
    donor: str | None = 'auto',
    folds: int = 5,
    cells: int = 6000,
) -> Evaluation:
    """Score a way of choosing genes, by choosing anew from the training cells of each fold.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    m
        The number of genes. A base panel that you own comes on top.
    c
        The separation that the panel works for before it turns to more readable genes. Left
        open, it comes from the data; SepSolve then takes its paper's 0.4.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    progress
        Called with the share of the work that is done, and a short message.
    method
        How the genes are chosen.
    require
        Genes that must be in the panel. They count towards m.
    exclude
        Genes that are never chosen.
    base
        A panel that you already own. It costs nothing of m.
    choose_from
        If you give this list, no other gene is chosen.
    keep_absent
        A required name that is no gene of this species, such as GFP, keeps its place.
    priorities
        Which distinctions matter.
    assay
        The experiment that the panel is for.
    all_genes
        SepSolve chooses among all genes, not the 2,000 most variable.
    time_limit
        SepSolve's time limit, in seconds.
    keep
        Genes of an earlier panel that stay while others are replaced or added.
    targets
        Only these types must stand out from all the rest.
    markers_per_type
        Clear positive markers for each type, where the data have them. Left open, it is one as
        soon as the panel has room.
    allow
        Families or genes to let back in, of those left out as unspecific. 'all' lets in all.
    prefer
        Genes to take wherever they do nearly as well as others.
    gene_sets
        Sets that each get some genes. 'name: A, B; other: C, D', a GMT file, a table, or a
        shipped module's name
    per_set
        The number of genes from each gene set.
    states
        The share of the panel for variation within types. Left open, it is none, or most of the
        panel in a file without labels.
    condition
        A column such as treatment or disease. Some genes are chosen to show it within types.
    together
        Pairs or complexes to include, in order, while there is room: each whole or not at all.
    known_markers
        Favour genes that are known as markers, wherever the data bear them out.
    seed
        The seed. Another number gives other random draws of the cells.
    donor
        The column whose groups are held out whole: auto looks for a donor or batch, and none
        holds out single cells.
    folds
        The cells are cut into this many parts (folds), and each is tested once.
    cells
        The most cells to score. Rare types stay whole.
    """

def evaluate_panel(
    data: Data,
    label: str | None,
    genes: GeneList,
    *,
    values: Values = 'auto',
    skip_missing: bool = False,
    progress: Progress = ...,
    seed: int = 0,
    donor: str | None = 'auto',
    folds: int = 5,
    cells: int = 6000,
) -> Evaluation:
    """Score a fixed list. If it was chosen from `data`, `cross_validate` is the honest test.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    genes
        The genes to score, or a `Panel`, which brings its assay and priorities.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    skip_missing
        Leave out genes that the reference lacks, which are otherwise an error.
    progress
        Called with the share of the work that is done, and a short message.
    seed
        The seed. Another number gives other random draws of the cells.
    donor
        The column whose groups are held out whole: auto looks for a donor or batch, and none
        holds out single cells.
    folds
        The cells are cut into this many parts (folds), and each is tested once.
    cells
        The most cells to score. Rare types stay whole.
    """

def load_reference(
    data: Data,
    label: str | Sequence[str | None] | None = None,
    *,
    prefer: Modality = 'rna',
    cluster: str | None = None,
    progress: Progress = ...,
    layer: str | None = None,
    values: Literal['auto', 'counts', 'linear', 'log', 'antibody', 'intensity'] = 'auto',
    donor: str | None = 'auto',
    merge: Mapping[str, str] = ...,
    drop: Sequence[str] = (),
    keep_cells: Mapping[str, Sequence[str]] = ...,
    species: str = 'auto',
    clustering: float | None = None,
    further: tuple[FileSettings, ...] = (),
    lineages: str | None = 'auto',
    lineage_names: Mapping[str, str] = ...,
    todays_symbols: bool = False,
    keep_minus_one: bool = False,
) -> Reference:
    """Read a reference once, so that any number of panels can be made from it.

    `label`, `layer`, `values` and `donor` can be lists with an entry for each file. Without a
    column of labels, the cells are clustered. A reference that is already loaded keeps every
    setting that is not given here, and is read again only if it must be.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest.
    prefer
        The kind of matrix to propose, if the file has it: 'rna' or 'antibody'.
    cluster
        The address of a Dask scheduler whose workers are to do the reading.
    progress
        Called with the share of the work that is done, and a short message.
    layer
        The table of values, such as X, raw or layers/counts; else the best.
    values
        What kind of values it holds.
    donor
        The column of donors or samples, or none; else found.
    merge
        A label of the file, and the type that it joins.
    drop
        Labels to leave out.
    keep_cells
        A column, such as tissue or disease, and the values whose cells are used.
    species
        human, mouse, or the name of another; else judged by the genes.
    clustering
        Use clusters in place of any labels: usual, finer, coarser, or a number (1 is usual).
    further
        How each file after the first is read.
    lineages
        A column of coarser labels that groups the types, or none to infer them; else found.
    lineage_names
        The name proposed for a lineage, and your own.
    todays_symbols
        Show and order genes under today's symbols, such as RACK1 for GNB2L1.
    keep_minus_one
        Take the label -1 for a type, not for unlabelled cells.
    """

def plan_colours(
    data: Data,
    markers: str | Sequence[str] | SortPlan | Panel,
    *,
    label: str | None = None,
    cytometer: str | os.PathLike[str] = 'aria',
    antibodies: Sequence[str] = (),
    spectral: bool | None = None,
    fixed: Mapping[str, str] = ...,
    dump: Sequence[str] = (),
    viability: str = 'auto',
    levels: Mapping[str, Literal['dim', 'medium', 'bright']] = ...,
) -> ColourPlan:
    """Give each marker a fluorophore, or check a panel that has them.

    Antibody counts are used if the file has them. A sort brings its own reference.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    markers
        Up to 30 antigens or genes, a `SortPlan`, or a FACS `Panel`. An entry with a dye, such
        as 'CD4 APC', keeps that dye.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    cytometer
        One of aria, aria-3, melody, canto, fortessa, symphony, cytoflex, cytoflex-lx, attune,
        aurora, northern-lights; or your own layout, as a file or with one laser a line.
    antibodies
        The conjugates that the lab owns, which are used first; else those of the sort or panel.
    spectral
        Whether the cytometer unmixes spectra; else judged by its number of detectors.
    fixed
        A marker, and the dye that it must have.
    dump
        Markers of unwanted cells, to share one colour.
    viability
        The viability dye: auto, none, or a name such as DAPI.
    levels
        A marker, and whether it is dim, medium or bright, if you know better than the
        reference.
    """

def plan_imaging(
    reference: Reference,
    panel: Panel,
    *,
    kit: Literal['auto', 'multiplex', 'hiplex', 'hcr'] = 'auto',
    channels: int | tuple[str, ...] | None = None,
    rounds: int | None = None,
    owned_probes: Mapping[str, str] = ...,
    in_round: Mapping[str, int] = ...,
    in_channel: Mapping[str, str] = ...,
    read_together: Sequence[Sequence[str]] = (),
    background: Mapping[str, float] = ...,
    probe_tags: Sequence[str] = (),
    positive_controls: Sequence[str] = ('POLR2A', 'PPIB', 'UBC'),
    negative_control: str = 'dapB',
) -> ImagingPlan:
    """Give each gene of a small panel its round, channel and probe, for RNAscope or HCR.

    Bright genes go where tissue glows, a bright gene is not beside a dim one in the same cells,
    and genes that are read together share a round. A base panel is imaged too.
    Options that are not given are those of the panel's `Fish` assay.

    Parameters
    ----------
    reference
        A loaded `Reference`, from `load_reference`.
    panel
        A `Panel`, from `select_panel`.
    kit
        RNAscope Multiplex, RNAscope HiPlex or HCR; else the one that fits the genes.
    channels
        Your microscope's channels besides DAPI: how many of the kit's, or their names, such as
        '488, Cy3, Opal 690'.
    rounds
        The rounds of imaging; else as few as hold the genes.
    owned_probes
        A gene whose probe you own, and its channel, tail or amplifier: C2, T5 or B3.
    in_round
        A gene, and the round that it must be in.
    in_channel
        A gene, and the channel that it must be in.
    read_together
        Groups of genes that you will compare in one image. Each group shares a round.
    background
        A channel, and how hard a dim gene is to see in it: 0 as in far red, 1 as in green.
    probe_tags
        Your kit's probe channels, tails or amplifiers, if not the usual ones. HiPlex's run
        through your channels, round by round.
    positive_controls
        The genes of the positive control, dimmest first.
    negative_control
        The probe of the negative control.
    """

def plan_sort(
    data: Data,
    label: str | None,
    target: str | Iterable[str],
    max_markers: int = 4,
    *,
    values: Values = 'auto',
    antibodies: Sequence[str] = (),
    progress: Progress = ...,
    purity_weight: float = 0.5,
    frequencies: Mapping[str, float] = ...,
    tune_to_frequencies: bool = False,
    thresholds: Mapping[str, Mapping[str, float]] = ...,
    require: Sequence[str] = (),
    exclude: Sequence[str] = (),
    dump: Sequence[str] = (),
    usual_gates: bool = True,
    strategies: Mapping[str, str] = ...,
    donor: str | None = 'auto',
    cells_wanted: int = 100000,
    prefer_antibodies: bool = True,
    seed: int = 0,
) -> SortPlan:
    """Find the gates that collect one type or several.

    Antibody counts are used if the file has them, unless `values` or a loaded reference names
    another matrix.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    target
        The type to sort, or a list of them. Each gets its own tube.
    max_markers
        The most colours, for all targets together.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    antibodies
        The lab's own, such as "CD8 APC". Only these may be chosen.
    progress
        Called with the share of the work that is done, and a short message.
    purity_weight
        Near 0 favours recovery, and near 1 purity.
    frequencies
        A target's share of the real sample, such as 0.05 or 5%. It corrects the purity.
    tune_to_frequencies
        Also choose the gates for those shares.
    thresholds
        Move a gate, named by its marker in the file and its sign, such as CD56+.
    require
        Markers that must be gated on. Each takes a colour.
    exclude
        Markers that you cannot buy, that activate the cells, or that digestion cuts.
    dump
        Markers that the targets lack, to share one colour; 'auto' proposes them.
    usual_gates
        Keep the routine lineage antigens, such as CD3, wherever the data bear them out. Off,
        only purity and recovery count.
    strategies
        Your own gates for a target, such as 'CD3+ CD4+ CD25 high CD127 low', to be scored too.
    donor
        The samples in each of which thresholds are set anew.
    cells_wanted
        How many cells of each target you need.
    prefer_antibodies
        Use the file's antibody counts, not its RNA.
    seed
        Picks the cells on which the gates are tested.
    """

def select_panel(
    data: Data,
    label: str | None = None,
    m: int = 25,
    c: float | None = None,
    *,
    values: Values = 'auto',
    progress: Progress = ...,
    method: Literal['refined', 'sepsolve', 'sepsolve-ilp', 'top-de'] = 'refined',
    require: Sequence[str] = (),
    exclude: Sequence[str] = (),
    base: Sequence[str] = (),
    choose_from: Sequence[str] = (),
    keep_absent: bool = False,
    priorities: Priorities = ...,
    assay: Assay | None = None,
    all_genes: bool = False,
    time_limit: float = 30.0,
    keep: Sequence[str] = (),
    targets: Sequence[str] = (),
    markers_per_type: int | None = None,
    allow: Sequence[str] = (),
    prefer: Sequence[str] = (),
    gene_sets: Mapping[str, Sequence[str]] = ...,
    per_set: int = 5,
    states: float | None = None,
    condition: str | None = None,
    together: Sequence[Sequence[str]] = (),
    known_markers: bool = True,
) -> Panel:
    """Choose `m` genes that tell apart the cell types in the column `label`.

    A file without labels is clustered, and most of its panel goes to variation among the cells.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    m
        The number of genes. A base panel that you own comes on top.
    c
        The separation that the panel works for before it turns to more readable genes. Left
        open, it comes from the data; SepSolve then takes its paper's 0.4.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    progress
        Called with the share of the work that is done, and a short message.
    method
        How the genes are chosen.
    require
        Genes that must be in the panel. They count towards m.
    exclude
        Genes that are never chosen.
    base
        A panel that you already own. It costs nothing of m.
    choose_from
        If you give this list, no other gene is chosen.
    keep_absent
        A required name that is no gene of this species, such as GFP, keeps its place.
    priorities
        Which distinctions matter.
    assay
        The experiment that the panel is for.
    all_genes
        SepSolve chooses among all genes, not the 2,000 most variable.
    time_limit
        SepSolve's time limit, in seconds.
    keep
        Genes of an earlier panel that stay while others are replaced or added.
    targets
        Only these types must stand out from all the rest.
    markers_per_type
        Clear positive markers for each type, where the data have them. Left open, it is one as
        soon as the panel has room.
    allow
        Families or genes to let back in, of those left out as unspecific. 'all' lets in all.
    prefer
        Genes to take wherever they do nearly as well as others.
    gene_sets
        Sets that each get some genes. 'name: A, B; other: C, D', a GMT file, a table, or a
        shipped module's name
    per_set
        The number of genes from each gene set.
    states
        The share of the panel for variation within types. Left open, it is none, or most of the
        panel in a file without labels.
    condition
        A column such as treatment or disease. Some genes are chosen to show it within types.
    together
        Pairs or complexes to include, in order, while there is room: each whole or not at all.
    known_markers
        Favour genes that are known as markers, wherever the data bear them out.
    """

def stress_panel(
    data: Data,
    label: str | None,
    genes: GeneList,
    *,
    values: Values = 'auto',
    skip_missing: bool = False,
    progress: Progress = ...,
    seed: int = 0,
    donor: str | None = 'auto',
    folds: int = 5,
    cells: int = 6000,
) -> Stress:
    """Score a list as detection falls, as cells spill into each other, and as each probe fails.

    The classifier is trained anew under each condition, as it would be on the real experiment.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    genes
        The genes to score, or a `Panel`.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    skip_missing
        Leave out genes that the reference lacks, which are otherwise an error.
    progress
        Called with the share of the work that is done, and a short message.
    seed
        The seed. Another number gives other random draws of the cells.
    donor
        The column whose groups are held out whole: auto looks for a donor or batch, and none
        holds out single cells.
    folds
        The cells are cut into this many parts (folds), and each is tested once.
    cells
        The most cells to score. Rare types stay whole.
    """

def sweep_panels(
    data: Data,
    label: str | None = None,
    m: int | Iterable[int] | None = None,
    c: float | Iterable[float | None] | None = None,
    *,
    values: Values = 'auto',
    progress: Progress = ...,
    method: Literal['refined', 'sepsolve', 'sepsolve-ilp', 'top-de'] = 'refined',
    require: Sequence[str] = (),
    exclude: Sequence[str] = (),
    base: Sequence[str] = (),
    choose_from: Sequence[str] = (),
    keep_absent: bool = False,
    priorities: Priorities = ...,
    assay: Assay | None = None,
    all_genes: bool = False,
    time_limit: float = 30.0,
    keep: Sequence[str] = (),
    targets: Sequence[str] = (),
    markers_per_type: int | None = None,
    allow: Sequence[str] = (),
    prefer: Sequence[str] = (),
    gene_sets: Mapping[str, Sequence[str]] = ...,
    per_set: int = 5,
    states: float | None = None,
    condition: str | None = None,
    together: Sequence[Sequence[str]] = (),
    known_markers: bool = True,
    seed: int = 0,
    donor: str | None = 'auto',
    folds: int = 5,
    cells: int = 6000,
) -> Sweep:
    """Cross-validate every combination of `m` and `c` on the same folds, as measured.

    Parameters
    ----------
    data
        A path, an AnnData or a loaded `Reference`, or a list of them.
    label
        The column of cell types; else the likeliest, or that of a loaded reference.
    m
        The sizes to try; else about fifteen, from 1 to 100 or more, or up to 25 for proteins.
    c
        The separations to try.
    values
        What kind of values the matrix holds; 'auto' judges by the values themselves.
    progress
        Called with the share of the work that is done, and a short message.
    method
        How the genes are chosen.
    require
        Genes that must be in the panel. They count towards m.
    exclude
        Genes that are never chosen.
    base
        A panel that you already own. It costs nothing of m.
    choose_from
        If you give this list, no other gene is chosen.
    keep_absent
        A required name that is no gene of this species, such as GFP, keeps its place.
    priorities
        Which distinctions matter.
    assay
        The experiment that the panel is for.
    all_genes
        SepSolve chooses among all genes, not the 2,000 most variable.
    time_limit
        SepSolve's time limit, in seconds.
    keep
        Genes of an earlier panel that stay while others are replaced or added.
    targets
        Only these types must stand out from all the rest.
    markers_per_type
        Clear positive markers for each type, where the data have them. Left open, it is one as
        soon as the panel has room.
    allow
        Families or genes to let back in, of those left out as unspecific. 'all' lets in all.
    prefer
        Genes to take wherever they do nearly as well as others.
    gene_sets
        Sets that each get some genes. 'name: A, B; other: C, D', a GMT file, a table, or a
        shipped module's name
    per_set
        The number of genes from each gene set.
    states
        The share of the panel for variation within types. Left open, it is none, or most of the
        panel in a file without labels.
    condition
        A column such as treatment or disease. Some genes are chosen to show it within types.
    together
        Pairs or complexes to include, in order, while there is room: each whole or not at all.
    known_markers
        Favour genes that are known as markers, wherever the data bear them out.
    seed
        The seed. Another number gives other random draws of the cells.
    donor
        The column whose groups are held out whole: auto looks for a donor or batch, and none
        holds out single cells.
    folds
        The cells are cut into this many parts (folds), and each is tested once.
    cells
        The most cells to score. Rare types stay whole.
    """
