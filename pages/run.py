"""Name the cells of a run and judge its probes; weigh one cell, or a typed table."""

from panelsmith.app.navigation import open_page
from panelsmith.app.views.run import run_section
from panelsmith.app.views.run_inspector import cell_section
from panelsmith.app.views.run_q_table import typed_section
from panelsmith.app.views.run_state import choose_section

work = open_page("What are these cells?")
{"run": run_section, "cell": cell_section, "table": typed_section}[choose_section(work)](work)
