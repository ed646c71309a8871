"""Write core/panelsmith/signatures.pyi, from which editors learn the options of each function.

Run `python tests/writers/write_signatures.py` after changing an option or its help.
"""

import ast
import inspect
import sys
import textwrap
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import panelsmith
from panelsmith import signatures

STUB = Path(signatures.__file__).with_suffix(".pyi")
HEADER = """\
# Written by tests/writers/write_signatures.py from the declarations of the options. Do not edit.
# ruff: noqa
# fmt: off
"""


def spelt(annotation, function, imports):
    """An annotation as source text. What it names is added to `imports`."""
    if isinstance(annotation, str):
        for node in ast.walk(ast.parse(annotation)):
            if isinstance(node, ast.Name):
                imports.update(import_of(node.id, function))
        return annotation
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        imports.add("from typing import Literal")
        return f"Literal{list(parts)}"
    if origin:
        inner = [spelt(part, function, imports) for part in parts]
        if origin in (Union, UnionType):
            return " | ".join(inner)
        return f"{spelt(origin, function, imports)}[{', '.join(inner)}]"
    if annotation in (NoneType, ...):
        return "..." if annotation is ... else "None"
    if annotation.__module__ != "builtins":
        imports.add(f"from {annotation.__module__} import {annotation.__name__}")
    return annotation.__name__


def import_of(name, function):
    """The statement that brings a name from where the function has it."""
    module = sys.modules[function.__module__]
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name:
                source = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                return [f"{source}import {ast.unparse(alias)}"]
    return [f"from {module.__name__} import {name}"] if name in vars(module) else []


def definition(name, imports):
    function, lines = getattr(panelsmith, name), []
    signature = inspect.signature(function)
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        line = f"{parameter.name}: {spelt(parameter.annotation, function, imports)}"
        if (default := parameter.default) is not parameter.empty:
            is_plain = isinstance(default, str | int | float | tuple | None)
            line += f" = {default!r}" if is_plain else " = ..."
        lines.append(line)
    arguments = "".join(f"    {line},\n" for line in lines)
    result = spelt(signature.return_annotation, function, imports)
    docstring = textwrap.indent(f'"""{inspect.getdoc(function)}\n"""', "    ")
    return f"def {name}(\n{arguments}) -> {result}:\n{docstring}\n"


def stub():
    imports = set()
    definitions = [definition(name, imports) for name in signatures.__all__]
    return "\n".join([HEADER + "\n".join(sorted(imports)) + "\n", *definitions])


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8", newline="\n")
