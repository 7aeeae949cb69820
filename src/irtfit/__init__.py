"""Which item response model predicts best, and which items misfit?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irtfit.selection.comparison import Comparison
    from irtfit.fitting.fit import Fit
    from irtfit.errors import FitWarning
    from irtfit.errors import InputError
    from irtfit.fitting.model import Model
    from irtfit.data.responses import Responses
    from irtfit.models.spec import Spec
    from irtfit.diagnostics.classical import classical
    from irtfit.selection.compare import compare
    from irtfit.examples import example
    from irtfit.fitting.fit import fit
    from irtfit.diagnostics.item_fit import item_fit
    from irtfit.fitting.storage import load
    from irtfit.diagnostics.model_fit import model_fit
    from irtfit.diagnostics.person_fit import person_fit
    from irtfit.data.responses import read

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Fit",
    "FitWarning",
    "InputError",
    "Model",
    "Responses",
    "Spec",
    "classical",
    "compare",
    "example",
    "fit",
    "item_fit",
    "load",
    "model_fit",
    "person_fit",
    "read",
]

# Each name is imported on first use, so that `irtfit --help` does not wait for Numba and pandas.
_HOMES = {
    "Comparison": "selection.comparison",
    "Fit": "fitting.fit",
    "FitWarning": "errors",
    "InputError": "errors",
    "Model": "fitting.model",
    "Responses": "data.responses",
    "Spec": "models.spec",
    "classical": "diagnostics.classical",
    "compare": "selection.compare",
    "example": "examples",
    "fit": "fitting.fit",
    "item_fit": "diagnostics.item_fit",
    "load": "fitting.storage",
    "model_fit": "diagnostics.model_fit",
    "person_fit": "diagnostics.person_fit",
    "read": "data.responses",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'irtfit' has no attribute '{name}'")
    globals()[name] = getattr(import_module(f"irtfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
