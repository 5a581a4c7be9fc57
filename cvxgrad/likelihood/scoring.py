"""Whether a function's variables and its rows' log-likelihoods mean the same on other rows.

Nothing in a function says so, and so it is called on parts of the data that it was fitted to.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.likelihood.program import Program, Stated
from cvxgrad.likelihood.rows import Sample
from cvxgrad.util.aliases import Array

# A row's log-likelihood is the same to this share, whichever rows come with it.
SAME = 1e-9

PER_ROW = "the function has a variable for each row, or works only on these very rows"
ENTANGLED = (
    "a row's loglik depends on the other rows, as when the function standardises columns or "
    "numbers their levels. Do that before the fit, with the same constants for new rows"
)


def scoring_obstacle(model: Any, program: Program, params: Mapping[str, Any]) -> str:
    """Why the fit cannot score new rows, as a sentence; or ""."""
    try:
        program.require_rows("logpdf needs")
    except InputError as error:
        return str(error)
    sample, whole = program.sample, program.stated.at(params)
    shuffled, ranked = np.random.default_rng(0).permutation(len(sample)), np.argsort(whole)
    half = (len(sample) + 1) // 2
    is_tested = False
    for rows in (shuffled[1:], ranked[:half], ranked[half:], shuffled[:2], ranked[:2], ranked[-2:]):
        part = _on_rows(model, sample, rows, program.stated)
        if part is not None and part.loglik.size == len(rows):
            if not np.allclose(part.at(params), whole[rows], SAME, SAME * np.abs(whole).mean()):
                return f"This fit cannot score new rows: {ENTANGLED}."
            is_tested |= len(rows) <= half
    return "" if is_tested else f"This fit cannot score new rows: {PER_ROW}."


def sandwich_obstacle(model: Any, program: Program) -> str:
    """Why the rows' scores do not show the variance, as a sentence; or ""."""
    try:
        program.require_rows("The sandwich needs")
        require_shared_variables(model, program.sample, "The sandwich")
    except InputError as error:
        return str(error)
    return ""


def require_shared_variables(model: Any, sample: Sample, what: str) -> None:
    """Raise InputError unless the function has the same variables with some rows left out."""
    if sample.count is None:
        raise InputError(f"{what} needs rows, and this {type(sample.data).__name__} has none.")
    whole, rng = model.state(sample.data), np.random.default_rng(0)
    for _ in range(3):  # By chance, a part may lack a rare level.
        rows = np.sort(rng.permutation(len(sample))[1 + len(sample) // 20 :])
        part = _on_rows(model, sample, rows, whole)
        if part is not None and (whole.loglik.size != len(sample) or part.loglik.size == len(rows)):
            return
    raise InputError(f"{what} does not apply, as {PER_ROW}.")


def _on_rows(model: Any, sample: Sample, rows: Array, whole: Stated) -> Stated | None:
    """What the function makes of these rows, or None if it fails or has other variables."""
    try:
        with np.errstate(all="ignore"):
            part = model.state(sample.take(rows).data)
    except Exception:  # It is the user's own code, and may fail in any way.
        return None
    return part if part.shapes == whole.shapes else None
