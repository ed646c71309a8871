"""Check a panel against its FISH platform before it is ordered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import pandas as pd

from panelsmith.assays.fish.crowding import PanelLoad, crowding_notes, panel_load
from panelsmith.assays.fish.imaging import imaged_genes, layout_of
from panelsmith.assays.fish.kits import KITS
from panelsmith.assays.fish.platforms import FishSettings
from panelsmith.assays.fish.reference_zip import written_genes
from panelsmith.assays.fish.rules import DESIGNABLE, TOO_BRIGHT, UNKNOWN_GENES, Rule, screen_genes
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

    def said(self, most: int) -> str:
        """The detail, after the names of at `most` so many genes."""
        names = name_some(dict.fromkeys(gene for gene, _ in self.genes), most)
        return f"Affects {names}. {self.detail}" if names else self.detail


@dataclass(frozen=True, eq=False)
class Checklist:
    """The `checks`, those to review first.

    `genes` has a row for each gene and check that it fails: `gene`, `role`, `check`, `finding`.
    `names` are those under which the `platform` takes genes.
    """

    checks: tuple[Check, ...]
    genes: pd.DataFrame
    load: PanelLoad
    platform: str
    names: OrderNames

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each `check`, with its `status` and a `detail` that names every gene."""
        rows = [(one.check, one.status, one.said(len(one.genes))) for one in self.checks]
        return pd.DataFrame(rows, columns=["check", "status", "detail"])

    @property
    def passed(self) -> bool:
        """Whether nothing is left to review. Some checks may not have been possible."""
        return not (self.table["status"] == "review").any()

    @property
    def verdict(self) -> str:
        """The checklist in a sentence."""
        checks = self.table.groupby("status")["check"].agg(list)
        review, unchecked = checks.get("review", []), checks.get("not checked", [])
        passed, total = len(checks.get("passed", [])), len(self.checks)
        if review:
            titles = name_all(f"'{title}'" for title in review)
            start = f"Before you order, review {len(review)} of {total} checks: {titles}."
            owned = int((self.genes["role"] == "base").groupby(self.genes["check"]).all().sum())
            if owned == len(review):
                start += " Only genes of the base panel are at fault."
            elif owned:
                start += f" In {owned} of them, only genes of the base panel are at fault."
        elif unchecked:
            start = f"The panel passes {passed} of {total} checks."
        else:
            return f"The panel passes all {total} checks."
        titles = name_all(f"'{title}'" for title in unchecked)
        return f"{start} Not checked: {titles}." if unchecked else start


def check_panel(reference: Reference, panel: Panel, fish: FishSettings) -> Checklist:
    """Name everything in a panel, base included, that breaks a rule of the platform."""
    screen, preset = screen_genes(reference, fish, panel.design), fish.preset
    load = panel_load(reference, panel, fish, screen)
    names = panel_names(reference, panel.design, fish.designable)
    labels = names.labels([*panel.genes, *panel.base])
    # The genes to order come first: a catalogue panel always has many that are dim in one tissue.
    known = [gene for gene in labels if gene not in panel.absent]
    columns = dict(
        zip(map(labels.__getitem__, known), reference.genes.positions(known), strict=True)
    )
    ordered = names.of(panel.genes).rename(index=labels)
    checks = [
        *(_rule_check(rule, columns) for rule in screen.rules if rule.title != DESIGNABLE),
        *([_crowding_check(reference, fish, load)] if load.max_load or not fish.by_eye else ()),
        *(
            [_marker_check(reference, panel), kit_check(reference, panel, fish)]
            if fish.by_eye
            else ()
        ),
        _size_check(panel, fish),
        _symbol_check(reference, ordered),
        *_absence_checks(reference, panel),
        *([_id_check(reference, ordered, columns)] if preset.gene_list.has_ids else ()),
        _designable_check(fish, ordered),
        *(_upload_checks(reference, names) if preset.takes_reference else ()),
    ]
    checks.sort(key=lambda check: ("review", "not checked", "passed").index(check.status))
    best = reference.genes.names[list(screen.best.values())]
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
    return Checklist(tuple(checks), genes, load, preset.title, names)


def _about_genes(title: str, demand: str, faults: list[tuple[str, str]]) -> Check:
    if not faults:
        return Check(title, "passed", f"{demand}.")
    return Check(title, "review", f"The rule: {demand[0].lower()}{demand[1:]}.", tuple(faults))


def _rule_check(rule: Rule, columns: Mapping[str, int]) -> Check:
    if rule.obstacle:
        return Check(rule.title, "not checked", f"Not possible, as {rule.obstacle}.")
    faults = [(gene, rule.evidence(at)) for gene, at in columns.items() if rule.broken[at]]
    unknown = [
        gene for gene, at in columns.items() if rule.unknown is not None and rule.unknown[at]
    ]
    if unknown and not faults:
        detail = f"Not known for {name_all(unknown)}; no other gene breaks the rule."
        return Check(rule.title, "not checked", detail)
    check = _about_genes(rule.title, rule.demand, faults)
    if faults and rule.title == TOO_BRIGHT:
        advice = "A type's best marker stays anyway. Ask the vendor about fewer probes for it."
        return check._replace(detail=f"{check.detail} {advice}")
    return check


def _designable_check(fish: FishSettings, ordered: pd.DataFrame) -> Check:
    """Only for the genes to order: a base panel has its probes."""
    if not fish.designable:
        return Check(DESIGNABLE, "not checked", NO_LIST)
    unlisted = ordered.index[~ordered["listed"].astype(bool)]
    faults = [
        (str(gene), "not on the vendor's list, or marked as not designable") for gene in unlisted
    ]
    return _about_genes(DESIGNABLE, "On the vendor's list of designable genes", faults)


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
    wanted = type_signatures(reference, panel)
    demand = "To be read by eye, each type of interest needs a gene that is on in it alone."
    if wanted["clear"].all():
        return Check("Clear markers", "passed", demand)
    names = name_all(wanted["cell_type"][~wanted["clear"]])
    advice = "" if panel.design.targets else " Name the types that you are after as targets."
    return Check("Clear markers", "review", f"{demand} The panel has none for {names}.{advice}")


def kit_check(reference: Reference, panel: Panel, fish: FishSettings) -> Check:
    """Whether the genes fit the kit, and whether that is another than most users expect."""
    size = len(imaged_genes(reference, panel))
    try:
        layout = layout_of(reference, panel, fish, fish.platform)
    except PanelsmithError as error:
        return Check("Kit", "review", str(error))
    detail = f"{counted(size, 'gene')}: {layout.title}."
    if fish.kit == "auto" and layout.kit is KITS["hiplex"]:
        detail += (
            " That is another kit than RNAscope Multiplex, which takes four genes in one round, "
            "and the probes of one do not work in the other. Choose your kit before you order."
        )
        return Check("Kit", "review", detail)
    if layout.rounds > 1 and not fish.rounds and not layout.kit.tag_is_place:
        return Check(
            "Kit", "review", f"{detail} {layout.kit.between_rounds} Set the rounds to accept."
        )
    return Check("Kit", "passed", detail)


def _size_check(panel: Panel, fish: FishSettings) -> Check:
    most, size = fish.most_genes(on_base=bool(panel.design.base)), len(panel.genes)
    if not most:
        return Check("Panel size", "not checked", "No limit on the number of genes is set.")
    # Where each gene takes a colour, those that the lab already owns take theirs too.
    size += len(panel.design.base) if fish.by_eye else 0
    source = (
        "Your rounds hold that many." if fish.by_eye and fish.rounds else fish.source("max_genes")
    )
    detail = f"{counted(size, 'gene')}; the limit is {most:,.0f}. {source}"
    return Check("Panel size", "review" if size > most else "passed", detail)


def _symbol_check(reference: Reference, ordered: pd.DataFrame) -> Check:
    if reference.genes.species is None:
        return Check("Outdated symbols", "not checked", f"Not possible, as {UNKNOWN_GENES}.")
    outdated = ordered["todays"][ordered["todays"] != ""]
    if outdated.empty:
        return Check("Outdated symbols", "passed", "No symbol is known to be outdated.")
    faults = tuple((str(gene), f"now called {symbol}") for gene, symbol in outdated.items())
    return Check("Outdated symbols", "review", "A vendor may know only today's symbols.", faults)


def _absence_checks(reference: Reference, panel: Panel) -> Iterator[Check]:
    base = not_in_reference(panel.design.base, reference.genes)
    if unknown := [*panel.absent, *(symbol for symbol, _ in base)]:
        detail = "The reference lacks these, so no rule was checked for them, nor their crowding."
        faults = tuple((gene, "no single gene of the reference matches") for gene in unknown)
        yield Check("Not in the reference", "review", detail, faults)


def _id_check(reference: Reference, ordered: pd.DataFrame, columns: Mapping[str, int]) -> Check:
    faults, advice = [], set()
    for gene, used in ordered["id"].items():
        if not used:
            faults.append((str(gene), "no Ensembl id is known; fill it in"))
            advice.add("Where no id is known, fill it in before you upload the list.")
        elif gene in columns and (own := reference.genes.ids[columns[str(gene)]]) not in ("", used):
            faults.append((str(gene), f"{own} in the reference, but ordered as {used}"))
            advice.add(
                "Where your reference has another id, the order already uses the current or the "
                "vendor's one. See that the vendor's designer shows the same gene."
            )
    if not faults:
        return Check("Ensembl ids", "passed", "Each gene has an id.")
    return Check("Ensembl ids", "review", " ".join(sorted(advice)), tuple(faults))


def _upload_checks(reference: Reference, names: OrderNames) -> Iterator[Check]:
    title, columns = "Reference for the vendor", written_genes(reference)
    if not reference.has_counts:
        detail = "The reference holds no counts, so the order has no reference for the vendor."
        yield Check(title, "review", detail)
        return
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
        faults.append(
            f"For {counted(looked_up, 'feature')} without ids, we looked them up by symbol."
        )
    advice = (
        "If the panel designer refuses it, load the unfiltered counts, or use the vendor's own."
    )
    if faults:
        yield Check(title, "review", " ".join([*faults, advice]))
    else:
        yield Check(title, "passed", "It has counts of all genes, each with its id.")
