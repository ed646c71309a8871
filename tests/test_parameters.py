"""`help()` and editors show and describe every argument of the public functions."""

import inspect

import panelsmith as ps
from panelsmith.options import declared, option, options
from panelsmith.parameters import described, public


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
