"""What chains and directed graphs share: a density made of several certified fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cvxgrad.certificate import Certificate
from cvxgrad.errors import InputError
from cvxgrad.fit import Fit, Sampler, SolverStats
from cvxgrad.gradient.check import TRUE_DENSITY
from cvxgrad.gradient.mapped import Mapped
from cvxgrad.report.blocks import Block, Grid

Part = Any  # The fit of a GModel or of a Regression.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CompoundFit(Fit, Mapped, Sampler):
    """`parts` are the fits by label. Their parameters appear in `params` as "label.name"."""

    parts: Mapping[str, Part]

    @classmethod
    def of(cls, parts: Mapping[str, Part], claim: str, **fields: Any) -> Self:
        """The compound of `parts`. Its certificate shows each condition at its worst."""
        if all(part.certificate.claim.endswith(TRUE_DENSITY) for part in parts.values()):
            claim += TRUE_DENSITY
        stats = [part.solver_stats for part in parts.values()]
        return cls(
            parts=dict(parts),
            params=prefixed({label: part.params for label, part in parts.items()}),
            multipliers=prefixed({label: part.multipliers for label, part in parts.items()}),
            df=sum(part.df for part in parts.values()),
            certificate=joined_certificate(
                {label: part.certificate for label, part in parts.items()}, claim
            ),
            solver_stats=SolverStats(
                stats[0].solver,
                next((each.status for each in stats if each.status != "optimal"), "optimal"),
                sum(each.iterations for each in stats),
                sum(each.seconds for each in stats),
            ),
            **fields,
        )

    def findings(self) -> Sequence[Block]:
        lines = [
            (label, self._describe(part), part.df, part.objective, f"{part.certificate.gap:.1e}")
            for label, part in self.parts.items()
        ]
        return [Grid(("part", "model", "df", "objective", "gap"), lines)]

    def _describe(self, part: Part) -> str:
        model = getattr(part.model, "model", part.model)  # A Regression holds a GModel.
        terms = " + ".join(term.label for term in model.terms)
        given = ", ".join(map(str, part.covariates))
        return f"{terms}, given {given}" if given else terms

    def to_dict(self) -> dict[str, Any]:
        tables = [part.to_dict() for part in self.parts.values()]
        sizes = [len(table["estimate"]) for table in tables]
        stacked = {name: [cell for table in tables for cell in table[name]] for name in tables[0]}
        return {"part": np.repeat(list(self.parts), sizes).tolist(), **stacked}


def starting_parts(start: Fit | None, kind: type[CompoundFit], count: int) -> list[Part | None]:
    """Where each of `count` parts starts, given a user's earlier fit of the whole."""
    if start is None:
        return [None] * count
    if not isinstance(start, kind) or len(start.parts) != count:
        raise InputError(f"start must be an earlier {kind.__name__} with {count} parts.")
    return list(start.parts.values())


def prefixed(groups: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The parts' entries in one dictionary, as "label.name"."""
    return {f"{label}.{name}": x for label, group in groups.items() for name, x in group.items()}


def joined_certificate(certificates: Mapping[str, Certificate], claim: str) -> Certificate:
    """The certificate of the sum of separate programs."""
    worst: dict[tuple[str, str], Any] = {}
    for label, certificate in certificates.items():
        for condition in certificate.conditions:
            key = condition.name, condition.formula
            if key not in worst or condition.residual > worst[key].residual:
                where = f"{label}: {condition.where}" if condition.where else label
                worst[key] = replace(condition, where=where if condition.residual else "")
    parts = certificates.values()
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    primal, dual = sum(part.primal for part in parts), sum(part.dual for part in parts)
    return Certificate(tuple(worst.values()), primal, dual, max(p.tol for p in parts), claim, notes)
