"""Give classes and functions the path by which users import them.

Pickles then name only public paths, and survive any move of the private modules.
"""

import sys
from typing import Any


class _PublicPath(str):
    """A class's `__module__` that reads as the public path, and as a key finds the real module.

    `pickle` writes out `__module__`, while `inspect` looks for a class's source in the file of
    `sys.modules[cls.__module__]`. A plain string can serve only one of them.
    """

    defined_in: str

    def __hash__(self) -> int:
        return hash(self.defined_in)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.defined_in)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def publish(package: str) -> None:
    """Do so for all that the package lists in `__all__`."""
    module = sys.modules[package]
    for value in (getattr(module, name) for name in module.__all__):
        if isinstance(value, type):
            path = _PublicPath(package)
            path.defined_in = getattr(value.__module__, "defined_in", value.__module__)
            line = vars(value).get("__firstlineno__")
            value.__module__ = path
            if line is not None:  # from Python 3.13 `inspect` needs it, and that has deleted it
                value.__firstlineno__ = line  # type: ignore[attr-defined]
        elif callable(value):
            value.__module__ = package
