"""Several fits in one table."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cvxgrad.data.convert import column_names
from cvxgrad.data.table import Table
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.report.text import listing

HEADINGS = {"aic": "AIC", "bic": "BIC", "held_out": "held-out", "held_out_error": "± vs best"}

# Relative. Allows for single precision, but not for a covariance with the divisor n − 1.
SAME_SPREAD = 1e-6

USERS_OWN = (
    "The loglik of a Likelihood is taken to include its constants, and to be of the same outcome."
)


@dataclass(frozen=True)
class Entry:
    """One fit's figures, each None where it does not apply.

    `held_out` is the mean log-density of the test rows. `held_out_error` is the standard error
    of its difference from the best fit's, paired by row.
    """

    model: str
    edges: int | None
    df: float
    loglik: float | None
    aic: float | None
    bic: float | None
    held_out: float | None
    held_out_error: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """Fits by label, and an `Entry` for each. Index it by label or by position."""

    fits: Mapping[str, Any]
    entries: tuple[Entry, ...]
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: int | str) -> Entry:
        if isinstance(key, str):
            return {entry.model: entry for entry in self.entries}[key]
        return self.entries[key]

    def __len__(self) -> int:
        return len(self.entries)

    def best(self, by: str = "bic") -> Any:
        """The fit with the lowest "aic" or "bic", or the highest "held_out" score."""
        return self.fits[self.winner(by)]

    def winner(self, by: str = "bic") -> str:
        """The label of `best`."""
        if by not in self._criteria():
            raise InputError(f"These fits can be ranked by {self._criteria()}, not by {by!r}.")
        choose = max if by == "held_out" else min
        return choose(self.entries, key=lambda entry: getattr(entry, by)).model

    def _criteria(self) -> list[str]:
        differ = incomparability(list(self.fits.values()))
        candidates = ("held_out",) if differ else ("aic", "bic", "held_out")
        return [by for by in candidates if all(getattr(e, by) is not None for e in self.entries)]

    def to_dict(self) -> dict[str, Any]:
        """A row for each fit."""
        rows = [asdict(entry) for entry in self.entries]
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        return {key: cells for key, cells in columns.items() if set(cells) != {None}}

    def report(self) -> Report:
        columns = {HEADINGS.get(key, key): cells for key, cells in self.to_dict().items()}
        blocks: list[Block] = [Grid.of(columns, len(self))]
        if winners := [f"by {HEADINGS[by]}, {self.winner(by)}" for by in self._criteria()]:
            blocks.append(f"Best {'; '.join(winners)}.")
        return Report("Comparison of fits", [*blocks, *self.notes])


def compare(fits: Iterable[Fit] | Mapping[str, Fit], test: Any = None) -> Comparison:
    """Tabulate edges, log-likelihood, AIC, BIC and, given `test` rows, the held-out score.

    `fits` is a list, or a dictionary by label. Raises `InputError` unless they are distributions
    of the same columns, and are all discrete or all continuous. Their covariates may differ.
    """
    labelled = _labelled(fits)
    scores = {} if test is None else _scores(labelled, test)
    best = max(scores.values(), key=np.mean, default=None)
    entries = tuple(
        Entry(
            label,
            len(fit.edges) if hasattr(fit, "edges") else None,
            fit.df,
            fit.loglik,
            fit.aic,
            fit.bic,
            float(scores[label].mean()) if scores else None,
            _paired_error(scores[label], best) if scores else None,
        )
        for label, fit in labelled.items()
    )
    reason = incomparability(list(labelled.values()))
    notes = [f"{reason} Only held-out scores compare."] if reason else []
    if any(map(_is_users_own, labelled.values())):
        notes.append(USERS_OWN)
    return Comparison(labelled, entries, tuple(notes))


def incomparability(fits: list[Any]) -> str:
    """Why the log-likelihoods of fits to the same columns do not compare; empty if they do."""
    if len({fit.nobs for fit in fits}) > 1:
        return "The fits saw different numbers of rows."
    if len({getattr(fit, "incomplete", None) for fit in fits} - {None}) > 1:
        return "Only some of the fits saw missing cells."
    first: dict[Any, float] = {}
    for name, spread in (item for fit in fits for item in _spreads(fit).items()):
        if not math.isclose(first.setdefault(name, spread), spread, rel_tol=SAME_SPREAD):
            return f"The fits saw {name!r} in different rows or units."
    return ""


def _spreads(fit: Any) -> dict[Any, float]:
    """The standard deviations of the columns that were fitted, if the fit keeps them."""
    scale = np.asarray(getattr(fit, "scale", ()))
    if scale.shape != (len(fit.names),) or getattr(fit, "incomplete", False):
        return {}
    measured = hasattr(type(fit), "precision") or getattr(fit.model, "standardize", False)
    if not measured or getattr(fit.model, "mean", None) is not None:
        return {}
    return dict(zip(fit.names, scale.tolist(), strict=True))


def _labelled(fits: Any) -> dict[str, Any]:
    given = list(fits.values() if isinstance(fits, Mapping) else fits if np.iterable(fits) else [])
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise InputError("compare takes a list of fits, or a dictionary of them by label.")
    if known := [fit for fit in given if not _is_users_own(fit)]:
        _require_comparable(known)
    if isinstance(fits, Mapping):
        return {str(label): fit for label, fit in fits.items()}
    labels = [
        fit.model.name if _is_users_own(fit) else type(getattr(fit, "search", fit.model)).__name__
        for fit in given
    ]
    repeats = Counter(labels)
    return {
        label if repeats[label] == 1 else f"{label} #{k}": fit
        for k, (label, fit) in enumerate(zip(labels, given, strict=True), start=1)
    }


def _is_users_own(fit: Fit) -> bool:
    """Whether a user wrote its likelihood, so that we cannot tell what it is a likelihood of."""
    return getattr(fit, "is_users_own", False)


def _require_comparable(fits: list[Fit]) -> None:
    """Likelihoods compare only if they are of the same columns, with the same measure."""
    first, *others = (set(getattr(fit, "variables", fit.names)) for fit in fits)
    if odd := {name for variables in others for name in variables ^ first}:
        raise InputError(
            f"Only some of the fits give a distribution to {listing(sorted(odd, key=str))}. "
            "Likelihoods compare only on the same columns, leaving aside covariates."
        )
    if len({hasattr(fit, "levels") for fit in fits}) > 1:
        raise InputError(
            "Some of the fits give probabilities to levels, and others give a density. "
            "Their likelihoods do not compare."
        )
    if len(kinds := {_correlations(fit) for fit in fits}) > 1:
        raise InputError(
            f"The fits are to {listing(sorted(kinds))} correlations. Only Pearson's of complete "
            "rows give the likelihood of those rows, so these do not compare."
        )


def _correlations(fit: Fit) -> str:
    return getattr(fit, "method", "pearson") if hasattr(type(fit), "precision") else "pearson"


def _scores(fits: Mapping[str, Any], test: Any) -> dict[str, Any]:
    if isinstance(test, Table) and test.weights is not None:
        raise InputError("The test rows must be unweighted.")
    if (kind := _correlations(next(iter(fits.values())))) not in ("pearson", "pairwise"):
        raise InputError(f"A fit to {kind} correlations gives no density to the test rows.")
    if unable := [label for label, fit in fits.items() if not hasattr(fit, "logpdf")]:
        raise InputError(f"The fit {unable[0]!r} gives no density to the test rows.")
    named = isinstance(test, Table) or column_names(test) is not None
    if not named and len({fit.names for fit in fits.values() if not _is_users_own(fit)}) > 1:
        raise InputError(
            "The fits do not have the same columns in the same order, so the test rows need "
            "column names. Pass a frame, or cg.Table(rows, names)."
        )
    scores = {label: np.atleast_1d(fit.logpdf(test)) for label, fit in fits.items()}
    if not all(map(len, scores.values())):
        raise InputError("The test data has no rows.")
    return scores


def _paired_error(scores: Any, best: Any) -> float | None:
    if scores is best or len(scores) < 2 or not np.isfinite(scores + best).all():
        return None
    return float(np.std(scores - best, ddof=1)) / math.sqrt(len(scores))
