"""The classes that a saved fit may hold. Their names and their fields' names are the format."""

from importlib import import_module
from typing import Any

CLASSES = {
    "certificate": "Certificate Condition",
    "extension": "Extension",
    "fit": "SolverStats",
    "saving.codec": "Unsaved",
}

_MODULES = {
    name: f"cvxgrad.{module}" for module, names in CLASSES.items() for name in names.split()
}


def is_listed(cls: type) -> bool:
    """False for a user's class, even if it has a listed class's name or inherits from one."""
    return _MODULES.get(cls.__name__) == cls.__module__


def find(name: str) -> Any:
    if name not in _MODULES:
        raise ValueError(f"unknown type {name!r}")
    return getattr(import_module(_MODULES[name]), name)
