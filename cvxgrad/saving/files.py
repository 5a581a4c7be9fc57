"""The file around a saved fit: its version, and a checksum that shows damage."""

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

from cvxgrad.errors import CvxgradError, InputError
from cvxgrad.fit import Fit
from cvxgrad.saving.codec import decode, encode
from cvxgrad.util.atomic import replacing

FORMAT = "cvxgrad"

# Version 2 added types, and fields with defaults, so a file of version 1 opens as it is.
VERSION = 2


def save(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write `fit` to `path`. A failure leaves any file that was there whole.

    Raises:
        InputError: if the fit's density is a user's own code, or the file cannot be written.
    """
    omissions: list[bool] = []
    content = encode(fit, lambda: omissions.append(True))
    if omissions:
        warnings.warn(
            "The functions given to subject_to and penalized are code, and are not saved. The "
            "loaded fit has the same parameters, densities, samples and certificate; to fit or "
            "certify again, state the model again. Use pickle to keep the functions too.",
            stacklevel=3,
        )
    document = {"format": FORMAT, "version": VERSION, "sha256": checksum(content), "fit": content}
    with replacing(path) as draft:
        draft.write_text(json.dumps(document, allow_nan=False) + "\n", encoding="utf-8")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a fit that `fit.save` wrote. Nothing in the file is run as code.

    Raises:
        InputError: if the file is absent, damaged, not a saved fit, or from a newer cvxgrad.
    """
    name = repr(os.fspath(path))
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is damaged, or is not a saved fit: {error}.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a saved fit. Write one with fit.save or --save.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{name} has format version {version}, and this cvxgrad reads up to {VERSION}. "
            "Upgrade cvxgrad to open it."
        )
    try:
        if version not in range(1, VERSION + 1) or document["sha256"] != checksum(document["fit"]):
            raise ValueError("it has changed since it was saved")
        fit = decode(document["fit"])
        if not isinstance(fit, Fit):
            raise ValueError("it holds no fit")
    except (CvxgradError, *_MALFORMED) as error:
        raise InputError(f"{name} is damaged: {error}. Restore it, or fit again.") from error
    return fit


# What the constructors of a fit's parts raise when they are given the wrong things.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def checksum(content: Any) -> str:
    """SHA-256 of a canonical spelling, so that indenting the file or sorting keys does no harm."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
