"""The only module that uses Numba's private names, which any release of Numba may change.

They give kernels our cache, and options that make them cheaper to compile and to call. The releases
that they are tested with are those that `pyproject.toml` allows. If a name fails, kernels compile
without it: the results are the same, and each new process starts more slowly.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from cardume.numeric import kernel_cache


def private_options(allocates: bool, called_from_python: bool) -> dict[str, bool]:
    """Return the options that leave out reference counting and unused wrappers, if Numba has them."""
    wanted = {
        "_nrt": allocates,
        "no_cfunc_wrapper": True,
        "no_cpython_wrapper": not called_from_python,
    }
    with suppress(ImportError, AttributeError):
        from numba.core.cpu import CPUTargetOptions

        return {name: value for name, value in wanted.items() if hasattr(CPUTargetOptions, name)}
    return {}


def attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Make the compiled function look in our cache before it compiles, and save what it compiles."""
    if hasattr(dispatcher, "_cache"):
        dispatcher._cache = _Cache(function, dispatcher._cache)


class _Cache:
    """Stands in for a dispatcher's own cache, which does nothing."""

    def __init__(self, function: Callable[..., Any], original: Any) -> None:
        self._function = function
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):  # whatever went wrong, compiling still works
            from numba.core import compiler
            from numba.core.runtime import rtsys

            if stored := kernel_cache.load(self._function, _variant(signature, context)):
                rtsys.initialize(context)
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            from numba.core import serialize

            variant = _variant(signature, compiled.target_context)
            kernel_cache.save(self._function, variant, serialize.dumps(compiled._reduce()))


def _variant(signature: Any, context: Any) -> object:
    return numba.__version__, context.codegen().magic_tuple(), signature


def has_feature(context: Any, name: str) -> bool:
    """Return whether the code that is being generated may use this feature of the processor."""
    with suppress(Exception):
        return f"+{name}" in context.codegen().magic_tuple()[2].split(",")
    return False
