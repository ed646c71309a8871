import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from panelsmith.report.panel_figures import separation_heatmap
from panelsmith.report.style import BLUE, GREEN, ORANGE, PALETTE, pair_colours

TYPES = [str(number) for number in range(40)]


def test_two_types_keep_their_colours_if_those_differ_clearly():
    assert pair_colours(TYPES, "1", "2") == (ORANGE, GREEN)


def test_a_pair_is_never_drawn_in_one_colour_or_in_two_blues():
    assert pair_colours(TYPES, "0", str(len(PALETTE))) == (BLUE, ORANGE)
    assert pair_colours(TYPES, "0", "4") == (BLUE, ORANGE)


@pytest.mark.parametrize("types", [2, 4, 12])
def test_long_names_leave_room_for_the_heat_maps_rows(types):
    names = [f"CD4-positive, alpha-beta memory T cell {number}" for number in range(types)]
    layout = separation_heatmap(pd.DataFrame(1.0, names, names)).layout
    assert (layout.height - layout.margin.t - layout.margin.b) / types >= 26


def test_shares_are_rounded_rather_than_cut_off():
    def script():
        import pandas as pd

        from panelsmith.app.widgets import percent_column, table

        frame = pd.DataFrame({"share": [2 / 3], "other": [2 / 3]})
        table(frame, "shares", "", column_config={"share": percent_column("Share"), "other": "X"})

    assert AppTest.from_function(script).run().dataframe[0].value.iloc[0].tolist() == [0.667, 2 / 3]
