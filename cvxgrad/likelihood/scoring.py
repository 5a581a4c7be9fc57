"""Whether a function's variables and its rows' log-likelihoods mean the same on other rows.

Nothing in a function says so, and so it is called on parts of the data that it was fitted to.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.likelihood.program import Program, Stated
from cvxgrad.util.aliases import Array

# A row's log-likelihood is the same to this share, whichever rows come with it.
SAME = 1e-9

PER_ROW = "the function has a variable for each row, or works only on these very rows"
ENTANGLED = (
    "a row's loglik depends on the other rows, as when the function standardises columns or "
    "numbers their levels. Do that before the fit, with the same constants for new rows"
)


def require_scorable(program: Program, params: Mapping[str, Any]) -> None:
    """Raise InputError, with the reason, unless the fit can score new rows."""
    program.stated.require_rows(program.sample, "logpdf needs")
    sample, whole = program.sample, program.stated.at(params)
    shuffled, ranked = np.random.default_rng(0).permutation(len(sample)), np.argsort(whole)
    half = (len(sample) + 1) // 2
    is_tested = False
    for rows in (shuffled[1:], ranked[:half], ranked[half:], shuffled[:2], ranked[:2], ranked[-2:]):
        part = _on_rows(program, rows)
        if part is not None and part.loglik.size == len(rows):
            if not np.allclose(part.at(params), whole[rows], SAME, SAME * np.abs(whole).mean()):
                raise InputError(f"This fit cannot score new rows: {ENTANGLED}.")
            is_tested |= len(rows) <= half
    if not is_tested:
        raise InputError(f"This fit cannot score new rows: {PER_ROW}.")


def require_row_terms(program: Program, what: str) -> None:
    """Raise InputError unless each row has its own loglik, of variables that all rows share."""
    program.stated.require_rows(program.sample, f"{what} needs")
    require_shared_variables(program, what)


def require_shared_variables(program: Program, what: str) -> None:
    """Raise InputError unless the function has the same variables with some rows left out."""
    sample, whole, rng = program.sample, program.stated, np.random.default_rng(0)
    if sample.count is None:
        raise InputError(f"{what} needs rows, and this {type(sample.data).__name__} has none.")
    for _ in range(3):  # By chance, a part may lack a rare level.
        rows = np.sort(rng.permutation(len(sample))[1 + len(sample) // 20 :])
        part = _on_rows(program, rows)
        if part is not None and (whole.loglik.size != len(sample) or part.loglik.size == len(rows)):
            return
    raise InputError(f"{what} does not apply, as {PER_ROW}.")


def _on_rows(program: Program, rows: Array) -> Stated | None:
    """What the function makes of these rows, or None if it fails or has other variables."""
    try:
        with np.errstate(all="ignore"):
            part = program.model.state(program.sample.take(rows).data)
    except Exception:  # It is the user's own code, and may fail in any way.
        return None
    return part if part.shapes == program.stated.shapes else None
