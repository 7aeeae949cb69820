"""Which item response model predicts best, and which items misfit?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irtfit.data.responses import Responses, read
    from irtfit.errors import FitWarning, InputError
    from irtfit.examples import example
    from irtfit.fitting.fit import Fit, fit
    from irtfit.fitting.model import Model
    from irtfit.fitting.storage import load
    from irtfit.models.spec import Spec
    from irtfit.selection.compare import compare
    from irtfit.selection.comparison import Comparison

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Fit",
    "FitWarning",
    "InputError",
    "Model",
    "Responses",
    "Spec",
    "compare",
    "example",
    "fit",
    "load",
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
    "compare": "selection.compare",
    "example": "examples",
    "fit": "fitting.fit",
    "load": "fitting.storage",
    "read": "data.responses",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'irtfit' has no attribute '{name}'")
    globals()[name] = getattr(import_module(f"irtfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
