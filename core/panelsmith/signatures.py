"""The public functions that take `**options`. signatures.pyi spells those out for editors."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    "panelsmith",
    submod_attrs={
        "assays.facs.colours.plan": ["plan_colours"],
        "assays.facs.sorting": ["plan_sort"],
        "assays.fish.imaging": ["plan_imaging"],
        "evaluation.compare": ["compare_panels"],
        "evaluation.evaluate": ["cross_validate", "evaluate_panel"],
        "evaluation.separation": ["assess_separation"],
        "evaluation.stability": ["assess_stability"],
        "evaluation.stress": ["stress_panel"],
        "evaluation.sweep": ["sweep_panels"],
        "evaluation.variation": ["assess_variation"],
        "evidence.model": ["annotate_file"],
        "reference.load": ["load_reference"],
        "selection.select": ["select_panel"],
    },
)
