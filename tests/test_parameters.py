"""`help()` and editors show and describe every argument of the public functions."""

import inspect
import re
from pathlib import Path

import pytest

import panelsmith as ps
from panelsmith.options import declared, option, options
from panelsmith.parameters import described, public
from writers.write_signatures import STUB, stub


@options
class Baking:
    """How to bake."""

    minutes: int = option(30, "How long.")
    heat: float = option(180.0, "How hot.")
    secret: bool = option(False, "Not for callers.")


@public(Baking, without=["secret"])
def bake(data, flour, sugar, minutes=20, **options):
    """Bake a cake.

    Parameters
    ----------
    flour, sugar : float
        Grams,
        weighed dry.

    Returns
    -------
    cake
        The settings.
    """
    return Baking(minutes=minutes, **options)


def test_options_become_keyword_arguments():
    assert (
        str(inspect.signature(bake)) == "(data, flour, sugar, minutes=20, *, heat: float = 180.0)"
    )
    assert bake(None, 1, 2, heat=200) == Baking(20, 200)


def test_the_parameters_section_is_completed_in_order():
    texts = described(bake.__doc__)
    assert list(texts) == ["data", "flour", "sugar", "minutes", "heat"]
    assert (texts["sugar"], texts["heat"]) == ("Grams, weighed dry.", "How hot.")
    assert bake.__doc__.startswith("Bake a cake.") and bake.__doc__.endswith("The settings.")


def test_a_class_of_options_describes_its_fields():
    assert list(described(ps.Design.__doc__)) == list(declared(ps.Design))


FUNCTIONS = [name for name in ps.__all__ if inspect.isfunction(getattr(ps, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_shows_and_describes_every_argument(name):
    function = getattr(ps, name)
    parameters = inspect.signature(function).parameters
    assert not [one for one in parameters.values() if one.kind is one.VAR_KEYWORD]
    assert list(described(function.__doc__)) == list(parameters)
    assert function.__name__ == name and "Validator" not in str(inspect.signature(function))


def test_editors_see_the_same_arguments():
    hidden = {n for n in FUNCTIONS if getattr(ps, n).__code__.co_flags & inspect.CO_VARKEYWORDS}
    names = Path(ps.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    assert set(re.findall(r"from \.signatures import (\w+)", names)) == hidden
    advice = "run python tests/writers/write_signatures.py"
    assert STUB.read_text(encoding="utf-8") == stub(), advice
