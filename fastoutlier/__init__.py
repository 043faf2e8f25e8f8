"""Fast, exact neighbour-based outlier detection."""

from importlib import import_module
from typing import Any

from fastoutlier._names import MODULE_OF

__version__ = "0.3.0"
__all__ = list(MODULE_OF)


# Names load on first use, so that the command line starts without Numba or scikit-learn.
def __getattr__(name: str) -> Any:
    if name not in MODULE_OF:
        raise AttributeError(f"module 'fastoutlier' has no attribute {name!r}")
    return getattr(import_module(MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
