"""The latent and the joint lasso as one problem, which the programs, solvers and check all read."""

from dataclasses import dataclass
from typing import Any

from cvxgrad.certificate import Certificate
from cvxgrad.util.aliases import Array, Name


@dataclass(frozen=True, eq=False)
class Lasso:
    """The groups' matrices S (G, p, p), with weights w (G,), on the model's scale.

    `kind` is what `beta` charges for: "latent", which has one group, "group" or "fused".
    """

    kind: str
    S: Array
    w: Array
    alpha: float
    beta: float
    positive: bool
    names: tuple[Name, ...]


@dataclass(frozen=True, eq=False)
class Point:
    """An answer to any structured model.

    Attributes:
        X: the primal's variables (k, p, p): T and L, or each group's K, or the Laplacian.
        certificate: its check, if the solver has had it made already.
        solution: with a user's statements, what the general solver found.
    """

    X: Array
    iterations: int = 0
    certificate: Certificate | None = None
    solution: Any = None
