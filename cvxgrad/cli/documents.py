"""Results as the plain data that --json prints."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import cvxgrad as cg
from cvxgrad.cli.inputs import WIDE

FIT_FIELDS = ("names", "nobs", "df", "objective", "loglik", "aic", "bic", "params")
# What some kinds of fit have besides.
EXTRA_FIELDS = ("mean", "precision", "covariance", "levels", "signs", "signs_optimal")
MATRICES = ("params", "precision", "covariance")


def document(result: Any) -> dict[str, Any]:
    """The figures of a fit, a certificate, a verdict, a test or a scan."""
    if isinstance(result, cg.Fit):
        return _fit(result)
    if isinstance(result, cg.Certificate):
        return {"ok": result.ok, "gap": result.gap} | dataclasses.asdict(result)
    if isinstance(result, cg.Verdict):
        return {"ok": result.ok} | dataclasses.asdict(result)
    if isinstance(result, cg.RatioTest):
        return _fields(result, "hypothesis", "statistic", "pvalue", "notes")
    triplets = [_fields(triplet, "columns", *result.figures) for triplet in result]
    return _fields(result, "names", "margins", "skipped") | {"triplets": triplets}


def _fit(fit: Any) -> dict[str, Any]:
    """Of a wide fit, the edges come with their strengths, in place of any matrix."""
    wide = len(fit.names) > WIDE
    names = [name for name in FIT_FIELDS + EXTRA_FIELDS if not (wide and name in MATRICES)]
    found = {"model": fit.title} | _fields(fit, *(name for name in names if hasattr(fit, name)))
    if hasattr(fit.model, "alpha"):
        found["alpha"] = fit.model.alpha
    if hasattr(fit, "edges"):
        strengths = fit.to_dict()[fit.strength_name] if wide else fit.strengths
        found |= {"edges": fit.edges, fit.strength_name: strengths}
    if hasattr(fit, "cells"):
        found |= {"cells": fit.cells, "probabilities": np.exp(fit.log_probabilities)}
    stats = dataclasses.asdict(fit.solver_stats)
    return found | {"certificate": document(fit.certificate), "solver_stats": stats}


def _fields(result: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def plain(value: Any) -> Any:
    """`value` in JSON's own types. JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind in "fiub" and np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
