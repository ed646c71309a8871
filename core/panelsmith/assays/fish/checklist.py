"""Check a panel against its FISH platform before it is ordered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import pandas as pd

from panelsmith.assays.fish.crowding import PanelLoad, crowding_notes, panel_load
from panelsmith.assays.fish.imaging import imaged_genes, layout_of
from panelsmith.assays.fish.kits import KITS
from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.reference_zip import written_genes
from panelsmith.assays.fish.rules import (
    DESIGNABLE,
    NOT_ON_LIST,
    ON_LIST,
    TOO_BRIGHT,
    UNKNOWN_GENES,
    Rule,
    screen_genes,
)
from panelsmith.assays.fish.vendor_names import OrderNames, not_in_reference, panel_names
from panelsmith.errors import PanelsmithError, counted, name_all, name_some
from panelsmith.reference.reference import Reference
from panelsmith.selection.markers import type_signatures
from panelsmith.selection.panel import Panel

Status = Literal["review", "not checked", "passed"]
# Cell Ranger's smallest annotation, that of the Flex probe sets, has a few more genes.
SMALLEST_ANNOTATION = 18_000
# A matrix with all genes has thousands that no cell shows; filters remove those first.
LEAST_SHARE_UNDETECTED = 0.01
NO_LIST = (
    "Without the vendor's list of the genes that it has probes for, any gene may be turned down. "
    "Load that list, or look each gene up in the vendor's catalogue."
)


class Check(NamedTuple):
    """One line of the checklist. `genes` pairs the symbol of each gene at fault with the fault."""

    check: str
    status: Status
    detail: str
    genes: tuple[tuple[str, str], ...] = ()

    def sentence(self, most: int) -> str:
        """The detail, after the genes at fault, of which `most` are named."""
        names = name_some(dict.fromkeys(gene for gene, _ in self.genes), most)
        return f"Affects {names}. {self.detail}" if names else self.detail


@dataclass(frozen=True, eq=False)
class Checklist:
    """The `checks`, those to review first.

    `genes` has a row for each gene and check that it fails: `gene`, `role`, `check`, `finding`.
    """

    checks: tuple[Check, ...]
    genes: pd.DataFrame
    load: PanelLoad
    platform: str

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each `check`, with its `status` and a `detail` that names every gene."""
        rows = [(one.check, one.status, one.sentence(len(one.genes))) for one in self.checks]
        return pd.DataFrame(rows, columns=["check", "status", "detail"])

    @property
    def passed(self) -> bool:
        """Whether nothing is left to review. Some checks may not have been possible."""
        return all(one.status != "review" for one in self.checks)

    @property
    def verdict(self) -> str:
        """The checklist in a sentence."""
        review, unchecked, passed = (
            [f"'{one.check}'" for one in self.checks if one.status == status]
            for status in get_args(Status)
        )
        total = len(self.checks)
        text = f"The panel passes {f'{len(passed)} of' if unchecked else 'all'} {total} checks."
        if review:
            text = f"Before you order, review {len(review)} of {total} checks: {name_all(review)}."
        if owned := (self.genes["role"] == "base").groupby(self.genes["check"]).all().sum():
            text += f" In {owned} of them, only genes of the base panel are at fault."
        return f"{text} Not checked: {name_all(unchecked)}." if unchecked else text


def check_panel(reference: Reference, panel: Panel, fish: FishSettings) -> Checklist:
    """Name everything in a panel, base included, that breaks a rule of the platform."""
    screen, preset = screen_genes(reference, fish, panel.design), fish.preset
    load = panel_load(reference, panel, fish, screen)
    names = panel_names(reference, panel.design, fish.designable)
    labels = names.labels([*panel.genes, *panel.base])
    # The genes to order come first: a catalogue panel always has many that are dim in one tissue.
    known = [gene for gene in labels if gene not in panel.absent]
    columns = {labels[g]: at for g, at in zip(known, reference.genes.positions(known), strict=True)}
    ordered = names.of(panel.genes).rename(index=labels)
    checks = [_rule_check(rule, columns) for rule in screen.rules if rule.title != DESIGNABLE]
    if load.max_load or not fish.by_eye:
        checks.append(_crowding_check(reference, fish, load))
    if fish.by_eye:
        checks += [_marker_check(reference, panel), kit_check(reference, panel, fish)]
    checks += [size_check(panel, fish), _symbol_check(reference, ordered)]
    checks += [*_absence_checks(reference, panel), _designable_check(fish, ordered)]
    if preset.has_designer:
        checks += [_id_check(reference, ordered, columns), _upload_check(reference, names)]
    checks.sort(key=lambda check: get_args(Status).index(check.status))
    best = reference.genes.names[list(screen.best)]
    roles = {
        **dict.fromkeys(panel.genes, "chosen"),
        **dict.fromkeys(best.intersection(panel.genes), "best marker"),
        **dict.fromkeys(reference.genes.names[screen.rescued].intersection(panel.genes), "rescued"),
        **dict.fromkeys(panel.table.index[panel.table["required"]], "required"),
    }
    roles = {labels[gene]: role for gene, role in roles.items()}
    faults = [
        (gene, roles.get(gene, "base"), check.check, finding)
        for check in checks
        for gene, finding in check.genes
    ]
    faults.sort(key=lambda fault: fault[1] == "base")
    genes = pd.DataFrame(faults, columns=["gene", "role", "check", "finding"])
    return Checklist(tuple(checks), genes, load, preset.title)


def _gene_check(title: str, demand: str, faults: Mapping[Any, str], advice: str = "") -> Check:
    """Passed, unless there are `faults`, by the symbols of their genes."""
    if not faults:
        return Check(title, "passed", f"{demand}.")
    advice = advice or f"The rule: {demand[0].lower()}{demand[1:]}."
    return Check(title, "review", advice, tuple(faults.items()))


def _rule_check(rule: Rule, columns: Mapping[str, int]) -> Check:
    if rule.obstacle:
        return Check(rule.title, "not checked", f"Not possible, as {rule.obstacle}.")
    faults = {gene: rule.evidence(at) for gene, at in columns.items() if rule.broken[at]}
    if not faults and (unknown := [gene for gene, at in columns.items() if at in rule.unknown]):
        detail = f"Not known for {name_all(unknown)}; no other gene breaks the rule."
        return Check(rule.title, "not checked", detail)
    advice = (
        f"The rule is {rule.demand.lower()}, but a type's best marker stays anyway. Ask the vendor "
        "about fewer probes for it."
    )
    return _gene_check(rule.title, rule.demand, faults, advice if rule.title == TOO_BRIGHT else "")


def _designable_check(fish: FishSettings, ordered: pd.DataFrame) -> Check:
    """Only for the genes to order: a base panel has its probes."""
    if not fish.designable:
        return Check(DESIGNABLE, "not checked", NO_LIST)
    unlisted = ordered.index[~ordered["listed"].astype(bool)]
    return _gene_check(DESIGNABLE, ON_LIST, dict.fromkeys(unlisted, NOT_ON_LIST))


def _crowding_check(reference: Reference, fish: FishSettings, load: PanelLoad) -> Check:
    detail = " ".join([load.verdict, *load.probe_set_notes, *crowding_notes(reference, fish)])
    if load.max_load is None:
        return Check("Crowding", "not checked", detail)
    blamed = [
        (str(gene), f"{amount:,.0f} of the panel's {load.totals[name]:,.0f} per 10,000 in {name}")
        for name in load.crowded
        for gene, amount in load.blamed(name).items()
    ]
    return Check("Crowding", "review" if blamed else "passed", detail, tuple(blamed))


def _marker_check(reference: Reference, panel: Panel) -> Check:
    """To be read by eye, each wanted type needs a gene that is on in it alone."""
    unmarked = type_signatures(reference, panel).query("not clear")["cell_type"]
    if unmarked.empty:
        return Check("Clear markers", "passed", "Each type that you are after has a clear marker.")
    detail = f"No gene of the panel is a clear marker of {name_all(unmarked)}."
    advice = "" if panel.design.targets else " Name the types that you are after, as targets."
    return Check("Clear markers", "review", detail + advice)


def kit_check(reference: Reference, panel: Panel, fish: FishSettings) -> Check:
    """Whether the genes fit the kit. A kit or rounds that the user did not ask for need review."""
    try:
        layout = layout_of(reference, panel, fish, fish.platform)
    except PanelsmithError as error:
        return Check("Kit", "review", str(error))
    detail, warning = f"{counted(len(imaged_genes(reference, panel)), 'gene')}: {layout.title}.", ""
    if fish.kit == "auto" and layout.kit is KITS["hiplex"]:
        warning = (
            " RNAscope Multiplex takes only four genes, and HiPlex is another kit with its own "
            "probes. Confirm your kit before you order."
        )
    elif layout.rounds > 1 and not fish.rounds and not layout.kit.tag_is_place:
        warning = f" {layout.kit.between_rounds} To confirm this, set the number of rounds."
    return Check("Kit", "review" if warning else "passed", detail + warning)


def size_check(panel: Panel, fish: FishSettings) -> Check:
    """Whether the platform takes so many genes. Read by eye, base genes need a channel too."""
    most = fish.size_limit(on_base=bool(panel.design.base))
    if not most.value:
        return Check("Panel size", "not checked", "No limit on the number of genes is set.")
    size = len(panel.genes) + (len(panel.design.base) if fish.by_eye else 0)
    detail = f"The panel has {counted(size, 'gene')}, and the limit is {most.value:,.0f}."
    return Check(
        "Panel size", "review" if size > most.value else "passed", f"{detail} {most.source}"
    )


def _symbol_check(reference: Reference, ordered: pd.DataFrame) -> Check:
    title, advice = "Outdated symbols", "A vendor may know only today's symbols."
    if reference.genes.species is None:
        return Check(title, "not checked", f"Not possible, as {UNKNOWN_GENES}.")
    faults = {gene: f"now called {symbol}" for gene, symbol in ordered["todays"].items() if symbol}
    return _gene_check(title, "No symbol is known to be outdated", faults, advice)


def _absence_checks(reference: Reference, panel: Panel) -> Iterator[Check]:
    base = not_in_reference(reference, panel.design.base)
    if unknown := [*panel.absent, *(symbol for symbol, _ in base)]:
        detail = "The reference lacks these, so no rule was checked for them, nor their crowding."
        faults = tuple((gene, "no single gene of the reference matches") for gene in unknown)
        yield Check("Not in the reference", "review", detail, faults)


def _id_check(reference: Reference, ordered: pd.DataFrame, columns: Mapping[Any, int]) -> Check:
    faults = {}
    for gene, used in ordered["id"].items():
        if not used:
            faults[gene] = "no Ensembl id is known; fill it in"
        elif gene in columns and (own := reference.genes.ids[columns[gene]]) not in ("", used):
            faults[gene] = f"{own} in the reference, but ordered as {used}"
    advice = (
        "Fill in any missing id before you upload the list. Where an id was updated, see that the "
        "vendor's designer shows the same gene."
    )
    return _gene_check("Ensembl ids", "Each gene has an id", faults, advice)


def _upload_check(reference: Reference, names: OrderNames) -> Check:
    title, columns = "Reference for the vendor", written_genes(reference)
    if not reference.has_counts:
        return Check(title, "review", "The reference holds no counts, so the order lacks it.")
    undetected = (reference.summary.detected.sum(axis=0)[columns] == 0).mean()
    faults = []
    if len(columns) < SMALLEST_ANNOTATION or undetected < LEAST_SHARE_UNDETECTED:
        faults.append(
            f"Its genes seem to have been filtered: it holds {len(columns):,}, and the vendor "
            "wants all, even those that no cell shows."
        )
    if len(nameless := names.symbols[columns][names.ids[columns] == ""]):
        faults.append(
            f"No Ensembl id is known for {counted(len(nameless), 'feature')}, which the upload "
            f"lists by name, such as {name_all(nameless[:3])}."
        )
    if looked_up := int(((reference.genes.ids == "") & (names.ids != ""))[columns].sum()):
        faults.append(f"We looked up the ids of {counted(looked_up, 'feature')} by symbol.")
    if not faults:
        return Check(title, "passed", "It has counts of all genes, each with its id.")
    advice = "If the designer refuses it, load the unfiltered counts, or use the vendor's own."
    return Check(title, "review", " ".join([*faults, advice]))
