"""Declare an option once, with its default, bounds and help.

Python's keyword arguments, the command line, the project file and a widget's help are all derived
from that declaration. The `check_` functions serve arguments that belong to no class of options.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, TypeVar, dataclass_transform

import numpy as np
import pydantic
from pydantic.fields import FieldInfo

from panelsmith.errors import PanelsmithError, name_some
from panelsmith.parameters import with_parameters

Options = TypeVar("Options")
CONFIG = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass(frozen=True)
class CommandLine:
    """How an option is typed. `parse` turns its one word into a value, such as a list of genes.

    `flag` may hold several spellings, with spaces between them.
    """

    flag: str | None = None
    words: str | tuple[str, ...] | None = None
    parse: Callable[[str], Any] | None = None


def option(default: Any, help: str, cli: CommandLine | None = CommandLine(), **bounds: Any) -> Any:
    """A field of an `@options` class. With `cli=None` it has no flag; `bounds` are pydantic's."""
    field = pydantic.Field(default=default, description=help, **bounds)
    field.metadata.append(cli)
    return field


@dataclass_transform(frozen_default=True)
def options(cls: type[Options]) -> type[Options]:
    """A frozen dataclass that checks and converts its fields, also in `dataclasses.replace`."""

    def plain(_: type, value: object, about: pydantic.ValidationInfo) -> object:
        value = _without_numpy(value)
        if isinstance(value, bool) and declared(cls)[str(about.field_name)].annotation is int:
            raise ValueError("must be a whole number")
        return value

    cls._plain = pydantic.field_validator("*", mode="before")(classmethod(plain))  # type: ignore
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=CONFIG)
    initialise = checked.__init__

    @wraps(initialise)
    def __init__(self: Options, *args: object, **kwargs: object) -> None:
        if unknown := [name for name in kwargs if name not in declared(cls)]:
            raise PanelsmithError(
                f"There is no option {name_some(unknown)}. "
                f"Choose among {name_some(declared(cls), 30)}."
            )
        with plain_errors():
            initialise(self, **dict(zip(declared(cls), args, strict=False)), **kwargs)

    checked.__init__ = __init__
    helps = {name: field.description for name, field in declared(checked).items()}
    checked.__doc__ = with_parameters(cls.__doc__, helps, helps)
    return checked


def _without_numpy(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {_without_numpy(key): _without_numpy(entry) for key, entry in value.items()}
    return [*map(_without_numpy, value)] if isinstance(value, list | tuple | Iterator) else value


def declared(cls: Any) -> dict[str, FieldInfo]:
    """The fields of an `@options` class."""
    return cls.__pydantic_fields__


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn pydantic's report into one sentence: the option, what is allowed and what was given."""
    try:
        yield
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), PanelsmithError):
            raise cause from None
        name = " ".join(str(part) for part in fault["loc"] if not str(part).endswith("]"))
        allowed = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
        allowed = allowed.replace("a valid integer", "a whole number").replace("a valid", "a")
        allowed = allowed.partition(", got")[0].partition(", unable")[0]
        allowed = allowed if allowed.startswith("must") else f"is wrong ({allowed.lower()})"
        raise PanelsmithError(f"{name} {allowed}; got {fault['input']!r:.80}.") from None


def as_names(entries: object) -> tuple[str, ...]:
    """No name, one or several, as text and each once. Types and genes may be numbered."""
    if entries is None:
        return ()
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        return (str(entries),)
    return tuple(dict.fromkeys(map(str, entries)))


Names = Annotated[Sequence[str], pydantic.BeforeValidator(as_names)]
"""Held as a tuple."""


def check_whole(what: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse anything but a whole number in this range."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not least <= _number(value) <= most:
        allowed = f", {least} or more" if most == math.inf else f" from {least} to {most:,}"
        raise PanelsmithError(f"{what} must be a whole number{allowed}; got {value!r}.")


def check_positive(what: str, value: object) -> None:
    """Refuse anything but a finite number above zero."""
    if not 0 < _number(value) < math.inf:
        raise PanelsmithError(f"{what} must be a positive number; got {value!r}.")


def check_share(what: str, value: object) -> None:
    """Refuse anything but a number from 0 to 1."""
    if not 0 <= _number(value) <= 1:
        raise PanelsmithError(f"{what} must be from 0 to 1; got {value!r}. Write 80% as 0.8.")


def check_inner_share(what: str, value: object) -> None:
    """As `check_share`, but refuse 0 and 1 too."""
    if not 0 < _number(value) < 1:
        raise PanelsmithError(f"{what} must lie between 0 and 1 (0.05 is 5%); got {value!r}.")


def _number(value: object) -> float:
    """NaN, which lies in no range, for anything that is no number."""
    return float(value) if isinstance(value, Real) else math.nan


def existing_file(what: str, path: str | os.PathLike[str]) -> Path:
    """The path of a file that is there."""
    file = Path(path).expanduser()
    if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises on a very long name.
        raise PanelsmithError(f"There is no {what} at {file}. Check the path.")
    return file
