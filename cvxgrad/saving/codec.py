"""The values that fits are made of, to and from plain JSON."""

import base64
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from cvxgrad.convex.extension import Extension
from cvxgrad.errors import InputError
from cvxgrad.saving.catalogue import find, is_listed
from cvxgrad.util.aliases import Array

# Arrays up to this size are written as numbers that people can read; larger ones as bytes.
READABLE_SIZE = 10_000

DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}

SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Unsaved:
    """Stands in a loaded model where a user's constraint or penalty was."""

    def __call__(self, parameters: object) -> NoReturn:
        raise InputError(
            "This model was loaded from a file, which cannot hold the functions that you gave to "
            "subject_to or penalized. State the model again to fit or certify with it."
        )


def encode(value: Any, left_out: Callable[[], None]) -> Any:
    """`value` as JSON data. `left_out` is called for each constraint or penalty that is code.

    Raises:
        InputError: if anything else in `value` is a user's own code.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in DTYPES:
        return _encode_array(value)
    if isinstance(value, tuple):
        return [encode(item, left_out) for item in value]
    if isinstance(value, list):
        return {"type": "list", "items": encode(tuple(value), left_out)}
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        parts = {name: _encode_array(getattr(rows, name)) for name in SPARSE_PARTS}
        return {"type": "sparse", "shape": list(map(int, rows.shape)), **parts}
    if isinstance(value, Extension):
        value = _without_code(value, left_out)
    if is_dataclass(value) and is_listed(type(value)):
        kept = [f.name for f in fields(value) if f.init and f.metadata.get("saved", True)]
        content = {name: encode(getattr(value, name), left_out) for name in kept}
        return {"type": type(value).__name__, "fields": content}
    if isinstance(value, Mapping):
        return {"type": "dict", "items": encode(tuple(value.items()), left_out)}
    name = getattr(value, "__name__", type(value).__name__)
    raise InputError(
        f"This fit holds your own code or object, {name!r}, and a saved fit holds neither, so that "
        "loading one is safe. Nothing was written. Use pickle for it, or save `fit.params` and "
        "rebuild it with `model.distribution(**params)`."
    )


def _without_code(extension: Extension, left_out: Callable[[], None]) -> Extension:
    def kept(statement: Any) -> Any:
        if is_listed(type(statement)):
            return statement
        left_out()
        return Unsaved()

    return replace(
        extension,
        constraints=tuple(map(kept, extension.constraints)),
        penalties=tuple(map(kept, extension.penalties)),
    )


def _encode_array(array: Array) -> dict[str, Any]:
    dtype = DTYPES[array.dtype.kind]
    head = {"type": "array", "dtype": dtype, "shape": list(array.shape)}
    if array.size <= READABLE_SIZE and np.isfinite(array).all():
        return head | {"values": array.ravel().tolist()}
    raw = array.astype(np.dtype(dtype).newbyteorder("<"), copy=False).tobytes()
    return head | {"base64": base64.b64encode(raw).decode()}


def decode(data: Any) -> Any:
    """The inverse of `encode`. It builds only the classes in the catalogue."""
    if isinstance(data, list):
        return tuple(map(decode, data))
    if not isinstance(data, dict):
        return data
    match data["type"]:
        case "float":
            return float(data["value"])
        case "list":
            return list(decode(data["items"]))
        case "dict":
            return dict(decode(data["items"]))
        case "array":
            return _decode_array(data)
        case "sparse":
            parts = tuple(_decode_array(data[name]) for name in SPARSE_PARTS)
            matrix = sparse.csr_array(parts, shape=tuple(data["shape"]))
            matrix.check_format()  # scipy's compiled code trusts the indices.
            return matrix
    return find(data["type"])(**{name: decode(item) for name, item in data["fields"].items()})


def _decode_array(data: dict[str, Any]) -> Array:
    if data["dtype"] not in DTYPES.values():
        raise ValueError(f"unknown dtype {data['dtype']!r}")
    dtype = np.dtype(data["dtype"])
    if "values" in data:
        flat = np.array(data["values"], dtype=dtype)
    else:
        raw = base64.b64decode(data["base64"], validate=True)
        flat = np.frombuffer(raw, dtype=dtype.newbyteorder("<")).astype(dtype)
    return flat.reshape(data["shape"])
