"""The analyses of a network study, and how its report presents them."""

import platform
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

import cvxgrad as cg
from cvxgrad.cli.report_page import Html, picture, table
from cvxgrad.cli.wording import in_options
from cvxgrad.data.counts import as_counts
from cvxgrad.graphs.communities import group_labels

Parts = list[Html | str]

# As in R's qgraph; and fewer for the Ising model, each of whose graphs is fitted twice.
GAUSSIAN_PENALTIES, ISING_PENALTIES = 100, 30

# The penalty that finds an Ising graph halves its couplings. They are fitted again with this share
# of it, which still keeps them finite.
RELAXED = 0.01

MODELS = {
    "glasso": "a Gaussian graphical model, by the graphical lasso",
    "mtp2": "a Gaussian graphical model with no negative partial correlation (MTP2)",
    "ising": "an Ising model, by the pseudo-likelihood with a lasso penalty",
}
CORRELATIONS = {
    "polychoric": "polychoric, polyserial or Pearson correlations, by the kinds of the columns",
    "pearson": "Pearson correlations",
    "spearman": "correlations estimated from Spearman's rho",
    "kendall": "correlations estimated from Kendall's tau",
}


@dataclass(frozen=True)
class Estimator:
    """The whole way from rows to a chosen fit, which each resample repeats."""

    model: str
    correlation: str
    rule: str
    gamma: float

    @property
    def penalties(self) -> int:
        return ISING_PENALTIES if self.model == "ising" else GAUSSIAN_PENALTIES

    def sample(self, rows: Any) -> Any:
        """What the model is fitted to."""
        if self.model == "ising":
            return as_counts(rows, missing=self.rule, ordered=False)
        return cg.Covariance.from_rows(rows, self.correlation, missing=self.rule)

    def __call__(self, rows: Any) -> Any:
        ising = cg.Ising(ferromagnetic=False, method="pseudo")
        model = {"glasso": cg.GraphicalLasso(), "mtp2": cg.MTP2(), "ising": ising}[self.model]
        sample = self.sample(rows)
        fit = cg.penalty_path(model, sample, self.penalties, gamma=self.gamma, progress=False).best
        if model is ising:
            return replace(ising, graph=fit.edges, alpha=RELAXED * fit.model.alpha).fit(sample)
        return fit


@dataclass(frozen=True)
class Study:
    """The results. `groups` are the user's groups of columns, or else the communities."""

    estimator: Estimator
    seed: int
    fit: Any
    groups: Any
    found_groups: bool
    refits: Any
    stability: Any
    by: str | None
    comparison: Any

    def sections(self, notices: list[str]) -> dict[str, Parts]:
        from cvxgrad.plots.canvas import MARKERS

        positions = cg.plots.layout(self.fit)
        count = len(set(group_labels(self.groups, self.fit.names)))
        style = {
            "positions": positions,
            "groups": self.groups if 1 < count <= len(MARKERS) else None,
        }
        sections = {
            "Network": self._network(style),
            "Certificate": self._certificate(),
            "Centrality": self._centrality(),
            "Edge intervals": self._intervals(),
            "Stability": self._stability(),
        }
        if self.comparison is not None:
            sections[f"Comparison by {self.by}"] = self._comparison(style)
        return sections | {"Methods": [self._methods(), *map(in_options, notices)]}

    def _network(self, style: dict[str, Any]) -> Parts:
        reading = "An edge joins two columns that are related, given all the others."
        if self.found_groups and style["groups"] is not None:
            reading += " Colours and markers show the communities that were found."
        return [reading, picture(self.fit.plot(**style), "The network"), table(self.fit.to_dict())]

    def _certificate(self) -> Parts:
        return [
            "The certificate recomputes the conditions for a maximum from the data. It proves the "
            "optimum at the chosen penalty, not that the model suits the data.",
            Html(f'<div class="scroll">{self.fit.certificate.report().html()}</div>'),
        ]

    def _centrality(self) -> Parts:
        return [
            "Strength sums the sizes of a column's edges, and expected influence their signed "
            "weights. Predictability is the share of its variance that the others explain. Bridge "
            "measures count only what crosses between groups. Read an order only if it is stable.",
            picture(cg.plots.centrality(self.refits), "Centralities"),
            *_parts(self.fit.centrality(self.groups).report()),
        ]

    def _intervals(self) -> Parts:
        columns = self.refits.to_dict()
        order = np.argsort(-np.abs(columns[self.fit.strength_name]), kind="stable")
        return [
            *(block for block in self.refits.report().blocks if isinstance(block, str)),
            picture(cg.plots.intervals(self.refits), "The strongest edges and their ranges"),
            table({name: [values[k] for k in order] for name, values in columns.items()}),
        ]

    def _stability(self) -> Parts:
        return [*_parts(self.stability.report()), picture(self.stability.plot(), "Stability")]

    def _comparison(self, style: dict[str, Any]) -> Parts:
        figure = cg.plots.side_by_side(self.comparison, **style)
        return [picture(figure, "Each group's network"), *_parts(self.comparison.report())]

    def _methods(self) -> str:
        estimator, fit = self.estimator, self.fit
        sentences = [f"We fitted {MODELS[estimator.model]}, to {len(fit.names)} columns."]
        criterion = (
            f"was chosen from {estimator.penalties} or more values by the extended BIC "
            f"(γ = {estimator.gamma:g}, n = {fit.nobs:.0f})"
        )
        if estimator.model == "ising":
            sentences.append(
                f"The penalty {criterion}, each graph being scored without it. The couplings were "
                f"then fitted on that graph with {RELAXED:.0%} of it, α = {fit.model.alpha:.3g}."
            )
        else:
            pairs = ", each from the rows that have both values" * (estimator.rule == "pairwise")
            sentences.append(f"It used {CORRELATIONS[estimator.correlation]}{pairs}.")
            sentences.append(f"The penalty, α = {fit.model.alpha:.3g}, {criterion}.")
        sentences += [
            f"The fit was certified as the optimum, to a tolerance of {fit.certificate.tol:g}.",
            f"Ranges are percentiles of {self.refits.draws:,} bootstrap samples, and stability is "
            f"from {self.stability.correlations['edges'].size:,} subsamples of 25% to 95% of the "
            "rows. Each sample repeated the whole estimation.",
        ]
        if self.found_groups:
            sentences.append(
                "Communities have the highest modularity on absolute weights among repeated runs "
                "of the Louvain method."
            )
        if self.comparison is not None:
            sentences.append(
                f"Groups were compared by {len(self.comparison.simulated):,} permutations in which "
                "each kept its own margins, with Westfall and Young's correction for the edges."
            )
        software = ", ".join(f"{name} {version(name)}" for name in ("cvxgrad", "numpy", "scipy"))
        sentences.append(
            f"We used {software} and Python {platform.python_version()}, with the seed {self.seed}."
        )
        return " ".join(sentences)


def _parts(report: Any) -> Parts:
    """A result's own paragraphs and tables."""
    return [
        block
        if isinstance(block, str)
        else table(dict(zip(block.header, zip(*block.rows, strict=True), strict=True)))
        for block in report.blocks
    ]
