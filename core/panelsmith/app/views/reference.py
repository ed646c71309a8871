"""Choose the files of the reference, and say how each is read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd
import streamlit as st

from panelsmith.app.background import panel_if_ready
from panelsmith.app.draft import Draft, PickedFile
from panelsmith.app.views.file_picker import path_box, upload_box
from panelsmith.app.widgets import action, linked, plain, statement, upload_once
from panelsmith.app.workspace import Workspace
from panelsmith.errors import counted, name_some
from panelsmith.install import SAMPLES, sample_path
from panelsmith.io.dataset import Dataset
from panelsmith.reference.clusters import USUAL_RESOLUTION
from panelsmith.reference.donors import donor_columns
from panelsmith.reference.join import file_names, join
from panelsmith.reference.labels import label_columns, propose_label, read_labels
from panelsmith.reference.read import each_file
from panelsmith.reference.reference import FileSettings, Reference, ReferenceSettings
from panelsmith.reference.subset import column_values, describe_kept, kept_parts, whole_files

VALUE_NAMES = {
    "counts": "Counts of molecules or reads",
    "linear": "Normalised, such as TPM",
    "log": "Already on a log scale",
    "antibody": "Antibody counts",
    "intensity": "Cytometry intensities",
}
LAYER_NAMES = {"X": "The main table (X)", "raw": "The raw table"}
RESOLUTIONS = {0.25: "Far coarser", 0.5: "Coarser", 1.0: "Usual", 2.0: "Finer", 4.0: "Far finer"}
FIND_CLUSTERS = "No column: find clusters"
NO_DONORS = "No column: treat all alike"
WHERE_TO_GET_A_FILE = """\
You need single-cell RNA-seq of **your tissue and species**, with counts and a type for each cell.
It should hold every type that your experiment will meet, from several donors if possible.

- [CZ CELLxGENE Discover](https://cellxgene.cziscience.com/datasets): human and mouse. Filter by
  tissue, press Download, and take the .h5ad. It opens here as it is.
- [Allen Brain Cell Atlas](https://portal.brain-map.org): mouse and human brain.
- [GEO](https://www.ncbi.nlm.nih.gov/geo/): the data of a paper that you trust. Its labels often
  come as a second file, which you can add here.
- Your own lab's data: ask for the Seurat object (.rds) or the .h5ad.

From a whole atlas you can keep one tissue or condition once it is open."""


def welcome() -> Any:
    """What the product is, and that the data are a sample. Returns a row for the sample's genes."""
    with st.container(border=True):
        st.markdown(
            "**Panelsmith** chooses the genes of a FISH or FACS panel from single-cell data, and "
            "says whether they will identify your cell types. :orange-badge[Sample data] is "
            "loaded so that you can try it. For a real panel, give your own file below."
        )
        row = st.container(horizontal=True, wrap=False, vertical_alignment="center")
        row.page_link("pages/design.py", label="See the sample's panel", icon=":material/tune:")
    return row


def first_genes(work: Workspace) -> None:
    if work.is_untouched and (panel := panel_if_ready(work)):
        st.caption(plain(f"Its genes: {name_some(panel.table['symbol'], 8)}"))


def choose_file(work: Workspace) -> None:
    """A sample, an upload or a path; in place of the reference, or as one more of its files."""
    reference, adding = work.reference, f"add file {work.reference.token}"

    def start(picked: PickedFile) -> None:
        if project := work.awaited:
            work.proceed(replace(project, files=(*project.files, picked)))
        elif st.session_state.get(adding):
            settings, files = reference.decided, whole_files(reference.source)
            if reference.is_clustered:  # The new cells will change the clusters.
                settings = replace(settings, merge={}, drop=())
            both = PickedFile(picked.name, lambda: join([*files, picked.open()]))
            work.draft = Draft(both, replace(settings, further=(*settings.further, FileSettings())))
        else:
            work.draft = Draft(picked)

    def start_sample(name: str | None) -> None:
        if name:
            start(PickedFile.at(sample_path(name)))

    sample, upload, path = st.columns(3)
    with upload:
        upload_box(work, "reference", "Or upload your own", start)
    with path:
        path_box(work, "reference", start)
    sample.selectbox(
        "Choose a sample",
        list(SAMPLES),
        index=0 if work.sample else None,
        format_func=SAMPLES.__getitem__,
        help="Published data to try Panelsmith on.",
        **linked(work, "sample", work.sample, start_sample),
    )
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        with st.popover("No file yet?", icon=":material/travel_explore:"):
            st.markdown(WHERE_TO_GET_A_FILE)
        st.toggle(
            plain(f"Add my next file to {reference.source.name}, as another study of this tissue"),
            key=adding,
            help="The panel is then chosen to work in every study, and scored in each.",
        )


@dataclass(frozen=True)
class _Form:
    """The files and their settings as the page shows them: those of a waiting draft, if any."""

    work: Workspace
    parts: tuple[Dataset, ...]
    settings: ReferenceSettings
    in_use: Reference | None

    @property
    def columns(self) -> list[list[str]]:
        """For each file, the columns that sort its cells into groups."""
        return self.work.cached(_grouping_columns, self.parts)

    @property
    def files(self) -> list[FileSettings]:
        return each_file(self.parts, self.settings)

    def with_file(self, number: int, **changes: Any) -> ReferenceSettings:
        files = self.files
        files[number] = replace(files[number], **changes)
        return self.with_files(files)

    def with_files(self, files: list[FileSettings]) -> ReferenceSettings:
        return replace(self.settings, **asdict(files[0]), further=tuple(files[1:]))

    def read(self, settings: ReferenceSettings, parts: Sequence[Dataset] = ()) -> None:
        source = join(parts or self.parts)
        self.work.draft = Draft(PickedFile(source.name, source), settings, earlier=self.in_use)

    def read_fewer(self, settings: ReferenceSettings, parts: Sequence[Dataset] = ()) -> None:
        """As `read`, without the merges and drops of types that the remaining cells lack."""
        parts = parts or self.parts
        keep = {c: own for c, own in settings.keep_cells.items() if any(c in p.obs for p in parts)}
        files = zip(kept_parts(join(parts), keep), each_file(parts, settings), strict=True)
        columns = [
            read_labels(part.obs, file.label, settings.keep_minus_one)
            for part, file in files
            if file.label
        ]
        labels = {name for column in columns for name in column.categories}
        merge = {label: name for label, name in settings.merge.items() if label in labels}
        drop = [name for name in settings.drop if name in {*labels, *merge.values()}]
        self.read(replace(settings, merge=merge, drop=drop, keep_cells=keep), parts)

    def select(
        self,
        where: Any,
        title: str,
        key: str,
        options: Iterable[Any],
        value: Any,
        settings_for: Callable[[Any], ReferenceSettings],
        **more: Any,
    ) -> None:
        """A select box whose change reads the files again, with `settings_for` the new value."""
        where.selectbox(
            title,
            [option for option in dict.fromkeys([*options, value]) if option is not None],
            index=None if value is None else 0,
            **linked(self.work, key, value, lambda v: self.read(settings_for(v)) if v else None),
            **more,
        )

    def keep(self, column: str, values: Sequence[str]) -> None:
        """Use the cells with these values; with none given, all of them."""
        rules = {**self.settings.keep_cells, column: values}
        self.read_fewer(replace(self.settings, keep_cells={c: v for c, v in rules.items() if v}))


def _grouping_columns(parts: Sequence[Dataset]) -> list[list[str]]:
    return [label_columns(part.obs) for part in parts]


def how_to_read(work: Workspace) -> None:
    """Each file's columns and values, the species, and labels from a second file."""
    reference = work.reference
    if work.draft and (source := work.draft.source):
        form = _Form(work, whole_files(source), work.draft.settings, None)
    else:
        form = _Form(work, whole_files(reference.source), reference.decided, reference)
    names = file_names(form.parts)
    st.subheader(plain(f"How {name_some(names)} {'are' if names[1:] else 'is'} read"), anchor=False)
    for number, name in enumerate(names):
        if names[1:]:
            statement(f"File {number + 1}: {name}", "Remove", action(work, _remove, form, number))
        _file_controls(form, number)
    _shared_controls(form)
    _kept_cells(form)

    bare = [
        number
        for number, (part, file) in enumerate(zip(form.parts, form.files, strict=True))
        if not file.label and not propose_label(part.obs, part.joined_columns)
    ]
    if bare or not form.in_use:
        _label_file(form, bare[0] if bare else len(names) - 1)
    else:
        with st.expander("Labels from a second file"):
            _label_file(form, len(names) - 1)


def _remove(form: _Form, number: int) -> None:
    parts, files = list(form.parts), form.files
    del parts[number], files[number]
    form.read_fewer(form.with_files(files), parts)


def _file_controls(form: _Form, number: int) -> None:
    part, file, suffix = form.parts[number], form.files[number], f" {number}" if number else ""

    def with_label(column: str) -> ReferenceSettings:
        found = column == FIND_CLUSTERS
        settings = form.with_file(
            number,
            label=None if found else column,
            donor="auto" if column == file.donor else file.donor,
        )
        return replace(settings, merge={}, drop=(), clustering=USUAL_RESOLUTION if found else None)

    columns = form.columns[number]
    first, second, third, fourth = st.columns(4)
    form.select(
        first,
        "Cell types are in",
        f"label{suffix}",
        [*columns, FIND_CLUSTERS],
        FIND_CLUSTERS if form.settings.clustering else file.label,
        with_label,
        placeholder="The likeliest column",
        help="The column that names each cell's type. Without one, similar cells are grouped.",
    )
    form.select(
        second,
        "Donors or samples are in",
        f"donor{suffix}",
        [*donor_columns(part.obs, file.label), *(c for c in columns if c != file.label), NO_DONORS],
        None if file.donor == "auto" else file.donor or NO_DONORS,
        lambda column: form.with_file(number, donor=None if column == NO_DONORS else column),
        placeholder="The likeliest column",
        help="Genes are then chosen to work in every donor, and not only in the largest.",
    )
    form.select(
        third,
        "Table of values",
        f"layer{suffix}",
        part.layers,
        file.layer,
        lambda layer: form.with_file(number, layer=layer, values="auto"),
        format_func=lambda layer: LAYER_NAMES.get(layer, layer.removeprefix("layers/")),
        placeholder="The best one",
        help="A file can hold several. Counts are best, and are taken where there are any.",
    )
    reference = form.in_use
    why = f" Chosen because {reference.reading.reason}." if reference and not form.parts[1:] else ""
    form.select(
        fourth,
        "Its values are",
        f"values{suffix}",
        VALUE_NAMES,
        None if file.values == "auto" else file.values,
        lambda kind: form.with_file(number, values=kind),
        format_func=VALUE_NAMES.__getitem__,
        help=plain(f"This decides how cells are put on one scale before genes are chosen.{why}"),
    )


def _shared_controls(form: _Form) -> None:
    settings = form.settings
    species: str | None = settings.species.casefold()
    if species == "auto":
        species = (form.in_use.genes.species or "other") if form.in_use else None
    first, column, values = st.columns([1, 1, 2])
    form.select(
        first,
        "Species",
        "species",
        ["human", "mouse", "other"],
        species,
        lambda name: replace(settings, species=name),
        format_func=str.capitalize,
        placeholder="Judged by the genes",
        help="Gene ids, lengths and former names are looked up for human and mouse. Any other "
        "species works with the names in its file.",
    )
    _choose_cells(form, column, values)
    if form.in_use and settings.todays_symbols:
        back = action(form.work, lambda: form.work.set_reference(todays_symbols=False))
        first.button("Back to the file's own symbols", type="tertiary", on_click=back)
    if settings.clustering:
        form.select(
            first,
            "Clusters, finer or coarser",
            "clustering",
            RESOLUTIONS,
            settings.clustering,
            lambda resolution: replace(settings, clustering=resolution, merge={}, drop=()),
            format_func=lambda value: RESOLUTIONS.get(value, f"Resolution {value:g}"),
            help="Finer gives more clusters, and coarser fewer. They lose the names that you gave.",
        )


def _choose_cells(form: _Form, left: Any, right: Any) -> None:
    columns = [*dict.fromkeys(name for own in form.columns for name in own)]
    column = left.selectbox(
        "Keep only some cells, by",
        sorted(columns, key=lambda name: str(name).casefold()),
        index=None,
        placeholder="Tissue, disease…",
        help="Use the cells of one tissue, condition or preparation. Any column will do.",
    )
    if column is None:
        return
    sizes = form.work.cached(_cells_by_value, form.parts, column)
    with right.container(horizontal=True, vertical_alignment="bottom"):
        values = st.multiselect(
            "Values to keep",
            list(sizes),
            [value for value in form.settings.keep_cells.get(column, ()) if value in sizes],
            format_func=lambda value: f"{value} ({counted(sizes[value], 'cell')})",
            help="A file that lacks this column keeps all of its cells.",
        )
        keep = action(form.work, form.keep, column, values)
        st.button("Keep these cells", disabled=not values, on_click=keep)


def _cells_by_value(parts: Sequence[Dataset], column: str) -> dict[Any, int]:
    values = [pd.Series(column_values(p.obs[column])) for p in parts if column in p.obs]
    return pd.concat(values).value_counts().to_dict()


def _kept_cells(form: _Form) -> None:
    """The filters in force, and warnings of mixed nuclei and cells or of duplicated cells."""
    work = form.work
    for column, values in form.settings.keep_cells.items():
        rule = f"Only cells whose {describe_kept({column: values})} are used."
        statement(rule, "Use all again", action(work, form.keep, column, ()))
    for mixture in form.in_use.reading.mixtures if form.in_use else ():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning(plain(mixture.sentence))
            for cells, values in mixture.remedies.items():
                keep = action(work, form.keep, mixture.column, values)
                st.button(f"Keep {cells}", key=f"keep {cells} by {mixture.column}", on_click=keep)


def _label_file(form: _Form, number: int) -> None:
    work, part = form.work, form.parts[number]
    order = f"same order {id(part)}"
    settings = replace(form.with_file(number, label=None), merge={}, drop=(), clustering=None)
    before, after = form.parts[:number], form.parts[number + 1 :]

    def take(name: str, content: bytes) -> None:
        from panelsmith.io.label_file import join_labels

        source, in_order = join(form.parts), st.session_state.get(order, False)

        def labelled() -> Dataset:
            return join([*before, join_labels(part, content, name, by_position=in_order), *after])

        work.draft = Draft(PickedFile(source.name, labelled), settings, source, (name, content))

    def take_again() -> None:
        if work.draft and work.draft.label_file:
            take(*work.draft.label_file)

    st.caption(plain(f"If you have the types of the cells in {part.name} as a table, add it here."))
    if not part.has_cell_ids:
        st.checkbox(
            "The label file has one row for each cell, in the same order",
            help="This file has no cell ids, so labels can only be matched by their order.",
            key=order,
            on_change=take_again,
        )
    upload_once(
        work,
        "Label file",
        take,
        key="label file",
        help="CSV, TSV, Excel or a Loupe export, with a barcode and a type for each cell.",
    )
