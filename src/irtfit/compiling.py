"""The one way in which irtfit compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so Numba need not count references, which it would do for each person.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: Function) -> Function:
    """Compile on first use: serial, free of the GIL, and cached where a folder is writable."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found nowhere to keep its cache.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a small helper that only other compiled functions call."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
