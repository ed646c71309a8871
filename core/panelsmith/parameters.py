"""Show every argument of a public function in `help()`, each from its one declaration."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar, get_type_hints

Function = TypeVar("Function", bound=Callable[..., Any])
HEADING = "Parameters\n----------\n"
SHARED = {
    "data": "A path, an AnnData or a loaded `Reference`, or a list of them.",
    "label": "The column of cell types; else the likeliest, or that of a loaded reference.",
    "values": "What kind of values the matrix holds; 'auto' judges by the values themselves.",
    "reference": "A loaded `Reference`, from `load_reference`.",
    "panel": "A `Panel`, from `select_panel`.",
    "progress": "Called with the share of the work that is done, and a short message.",
}


def public(*classes: type, without: Collection[str] = ()) -> Callable[[Function], Function]:
    """Spell out a function's `**options` as the fields of these `@options` classes.

    The fields in `without` are left out. The docstring's Parameters section is completed from the
    fields' help and from `SHARED`, so it need describe only the function's own arguments. The
    function itself is not wrapped, and behaves as before.
    """
    fields = {
        name: field
        for owner in classes
        for name, field in owner.__pydantic_fields__.items()  # type: ignore[attr-defined]
        if name not in without
    }
    # Unlike the fields' own annotations, these are free of pydantic's validators.
    hints = {name: hint for owner in classes for name, hint in get_type_hints(owner).items()}

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = {
            name: parameter
            for name, parameter in signature.parameters.items()
            if not (classes and parameter.kind is parameter.VAR_KEYWORD)
        }
        keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        added = [
            keyword(name, default=field.default, annotation=hints[name])
            for name, field in fields.items()
            if name not in own
        ]
        signature = signature.replace(parameters=[*own.values(), *added])
        function.__signature__ = signature  # type: ignore[attr-defined]
        helps = {name: field.description for name, field in fields.items()}
        function.__doc__ = with_parameters(function.__doc__, signature.parameters, SHARED | helps)
        return function

    return decorate


def described(docstring: str | None) -> dict[str, str]:
    """The entries of a docstring's Parameters section, in numpydoc's layout."""
    entries = re.findall(r"^(\S[^:\n]*).*\n((?: +.*\n?)+)", _sections(docstring)[1], re.MULTILINE)
    return {
        name.strip(" *"): " ".join(text.split())
        for names, text in entries
        for name in names.split(",")
    }


def with_parameters(docstring: str | None, names: Collection[str], helps: Mapping[str, Any]) -> str:
    """The docstring with an entry for each of `names`: its own, or else that in `helps`."""
    before, _, after = _sections(docstring)
    texts = {**helps, **described(docstring)}
    entries = [
        f"{name}\n{textwrap.indent(textwrap.fill(texts[name], 88), '    ')}"
        for name in names
        if texts.get(name)
    ]
    section = HEADING + "\n".join(entries) if entries else ""
    return "\n\n".join(part.strip() for part in (before, section, after) if part)


def _sections(docstring: str | None) -> tuple[str, str, str]:
    """What comes before the Parameters section, its entries, and the sections after it."""
    before, _, rest = inspect.cleandoc(docstring or "").partition(HEADING)
    entries, *after = re.split(r"\n(?=[\w ]+\n-{3,}\n)", rest, maxsplit=1)
    return before, entries, "".join(after)
