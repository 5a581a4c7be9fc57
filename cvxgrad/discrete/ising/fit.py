"""A fitted Ising model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cvxgrad.data.alignment import map_codes
from cvxgrad.data.counts import Counts
from cvxgrad.data.levels import Levels, decode
from cvxgrad.discrete.inputs import draw
from cvxgrad.discrete.ising import walsh
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.discrete.ising.likelihood import MAX_EXACT_ITEMS, distribution
from cvxgrad.discrete.ising.sampler import coupled_draws
from cvxgrad.discrete.pairwise import PairwiseModel
from cvxgrad.errors import InputError
from cvxgrad.fit import Density, Sampler
from cvxgrad.graphs.edges import GraphFit
from cvxgrad.graphs.signs import describe_signs, signs_of
from cvxgrad.report.blocks import Block, Grid
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator, require_count

if TYPE_CHECKING:
    from cvxgrad.graphs.uncertainty import EdgeUncertainty

# The sample mean of sᵢsⱼ has a standard error of at most 1/√n. This many of them are no accident.
CLEAR_MISFIT = 4.0

PSEUDO_NOTE = (
    "The objective is the pseudo-likelihood: the mean over rows of Σᵢ log p(sᵢ | the other "
    "items). It is not a likelihood, so there is no loglik, AIC or BIC."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class IsingFit(GraphFit, Density, Sampler):
    """p(s) ∝ exp(Σᵢ hᵢsᵢ + Σᵢ<ⱼ Jᵢⱼsᵢsⱼ), where an item's low level is s = −1 and its high +1.

    `params` holds the `field` h and the symmetric `coupling` J. `multipliers["coupling"]` is
    M − T, the model's means of sᵢsⱼ minus the sample's.

    Attributes:
        levels: each item's (low, high) labels.
        misfit: (p, p), how far the model overstates the mean of each sᵢsⱼ.
        explained: for a pseudo-likelihood, the `predictability` in the sample.
    """

    strength_name: ClassVar[str] = "coupling"

    levels: tuple[Levels, ...]
    misfit: Array
    explained: Array | None = None

    @property
    def strengths(self) -> Array:
        return self.params["coupling"]

    @property
    def predictability(self) -> Array:
        """For each item, 1 − E(sᵢ − E[sᵢ | the other items])² / Var sᵢ.

        The means are under the fitted law, or for a pseudo-likelihood, over the sample.
        """
        if self.explained is not None:
            return self.explained
        table, shares = self._enumerated()[0], []
        for i in range(len(self.names)):
            low, high = table.reshape(2**i, 2, -1).transpose(1, 0, 2)
            conditional = low * high / np.maximum(low + high, np.finfo(float).tiny)
            shares.append(conditional.sum() / (low.sum() * high.sum()))
        return 1 - np.array(shares)

    @property
    def method(self) -> str:
        """What was maximised: the "exact" likelihood or the "pseudo" one."""
        return self.model.method

    @property
    def log_odds(self) -> Array:
        """4J: the log odds ratio of each pair of items, given all the others."""
        return 4 * self.params["coupling"]

    @property
    def signs(self) -> Array:
        """−1 for each item that the model reverses, and +1 for the others."""
        return signs_of(self.model.signs, self.names)

    @property
    def biased(self) -> bool:
        """Whether a penalty or a constraint shaped the couplings, beyond a given graph."""
        return bool(self.model.ferromagnetic or self.model.alpha or self.model.extension)

    def uncertainty(
        self,
        rows: Any = None,
        *,
        weights: Any = None,
        draws: int = 200,
        rng: Seed = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> "EdgeUncertainty":
        """Standard errors, intervals and p-values of the couplings, from the data that was fitted.

        They are the sandwich's, or with missing answers come from `draws` resamples. If the fit is
        `biased`, they refer to the model with free couplings and no penalty.
        """
        from cvxgrad.discrete.ising.uncertainty import uncertainty

        return uncertainty(
            self, rows, weights, draws=draws, rng=rng, n_jobs=n_jobs, progress=progress
        )

    def _enumerated(self) -> tuple[Array, float]:
        p = len(self.names)
        if p > MAX_EXACT_ITEMS:
            raise InputError(
                f"Probabilities need a sum over all patterns, which is possible for up to "
                f"{MAX_EXACT_ITEMS} items, and this fit has {p}."
            )
        every = Couplings.free(p)
        return distribution(every, every.pack(self.params["field"], self.params["coupling"]))

    @property
    def probabilities(self) -> Array:
        """The 2 x ... x 2 table. Raises InputError if there are too many items to enumerate."""
        return self._enumerated()[0].reshape((2,) * len(self.names))

    def to_counts(self) -> Counts:
        """The probabilities as `Counts`, which has marginals and conditionals."""
        return Counts(self.probabilities, self.names, self.levels)

    def to_pairwise(self) -> PairwiseModel:
        """The same distribution, as potentials on the nodes and the edges."""
        spins = np.array([-1.0, 1.0])
        nodes = np.exp(np.outer(self.params["field"], spins))
        return PairwiseModel(
            {(a, b): np.exp(J * np.outer(spins, spins)) for a, b, J in self._weighted_edges()},
            dict(zip(self.names, nodes, strict=True)),
            dict(zip(self.names, self.levels, strict=True)),
        )

    def logpdf(self, rows: Any) -> Array:
        log_total = self._enumerated()[1]

        def of_codes(codes: Array) -> Array:
            spins = 2.0 * codes - 1
            fields = self.params["field"] + spins @ self.params["coupling"] / 2
            return (spins * fields).sum(axis=1) - log_total

        return map_codes(of_codes, rows, self.names, self.levels)

    def _draw(self, n: int, rng: Seed = None) -> Array:
        require_count("n", n, least=0)
        if (p := len(self.names)) <= MAX_EXACT_ITEMS:
            spins = walsh.spins_at(draw(self._enumerated()[0], n, rng), p)
        else:
            field, coupling = self.params["field"], self.params["coupling"]
            spins = coupled_draws(field, coupling, n, as_generator(rng))
        return decode((spins > 0).astype(np.int8), self.levels)

    @property
    def title(self) -> str:
        kind = "Signed ferromagnetic" if self.model.signs is not None else "Ferromagnetic"
        kind = kind if self.model.ferromagnetic else "Free"
        objective = "pseudo-likelihood" if self.method == "pseudo" else "likelihood"
        if self.model.alpha:
            return f"{kind} Ising model, alpha = {self.model.alpha:.3g}, by {objective}"
        return f"{kind} Ising model, by maximum {objective}"

    def findings(self) -> Sequence[Block]:
        items = zip(self.names, self.levels, self.params["field"].tolist(), strict=True)
        rows = [(name, str(low), str(high), field) for name, (low, high), field in items]
        return [
            *([PSEUDO_NOTE] if self.method == "pseudo" else []),
            *([describe_signs(self.names, self.signs)] if self.model.signs is not None else []),
            Grid(("item", "low", "high", "field"), rows),
            *self._edge_table(),
            self._worst_misfit(),
        ]

    def _worst_misfit(self) -> str:
        i, j = np.unravel_index(np.abs(self.misfit).argmax(), self.misfit.shape)
        worst = self.misfit[i, j]
        if abs(worst) <= self.certificate.tol:
            return "The model matches how often each pair of items agrees."
        sentence = (
            f"Worst misfit: the model {'over' if worst > 0 else 'under'}states how often "
            f"{listing([self.names[i], self.names[j]])} agree, by {abs(worst) / 2:.2%} of the rows."
        )
        plain = self.model.ferromagnetic and self.model.signs is None
        if plain and worst * float(self.nobs or 0) ** 0.5 > CLEAR_MISFIT:
            sentence += " If some items are reverse-keyed, try SignedIsing()."
        return sentence
