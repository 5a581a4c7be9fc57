"""`penalty_path`: fits along a sequence of penalties, and the choice of one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.covariance import Covariance, is_covariance
from cvxgrad.data.table import Table, as_table
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.gaussian.missing.completion import Completion, incomplete_rows
from cvxgrad.gaussian.missing.imputation import IncompleteRows
from cvxgrad.gaussian.models import MTP2, GraphicalLasso
from cvxgrad.gaussian.selection.criteria import CRITERIA, edge_price, require_gamma
from cvxgrad.gaussian.selection.penalties import with_penalty
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator, require_choice, require_count
from cvxgrad.util.parallel import parallel_map, progress_bar
from cvxgrad.util.threads import one_thread

NAMES = CRITERIA | {"cv": "cross-validation"}

# A quarter of what AIC charges for one edge.
CLEAR_FALL = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath(Tabular):
    """A certified fit for each of `alphas`, which decrease, and its score: lower is better.

    A score is the information criterion, or for "cv" the mean negative log-density of the held-out
    rows. `errors` are then its standard errors across the folds.
    """

    alphas: Array
    fits: tuple[GaussianFit, ...]
    scores: Array
    criterion: str
    errors: Array | None = None

    @property
    def index(self) -> int:
        """The position of the best penalty."""
        return int(self.scores.argmin())

    @property
    def alpha(self) -> float:
        """The penalty with the lowest score."""
        return float(self.alphas[self.index])

    @property
    def best(self) -> GaussianFit:
        """The fit at `alpha`."""
        return self.fits[self.index]

    @property
    def edge_counts(self) -> Array:
        """The number of edges at each penalty."""
        return np.array([_edge_count(fit) for fit in self.fits])

    def to_dict(self) -> dict[str, Any]:
        """A row for each penalty."""
        columns = {
            "alpha": self.alphas,
            "edges": self.edge_counts,
            "loglik": [fit.loglik for fit in self.fits],
            self.criterion: self.scores,
        }
        return columns if self.errors is None else columns | {"standard_error": self.errors}

    def report(self) -> Report:
        columns = self.to_dict() | {"": ["best" * (fit is self.best) for fit in self.fits]}
        blocks: list[Block] = [
            f"By {NAMES[self.criterion]}, the best is alpha = {self.alpha:.4g}, with "
            f"{_edge_count(self.best)} edges. Each fit is certified; the choice is an estimate.",
            Grid.of(columns, most=len(self.fits)),
        ]
        if 0 < self.index == len(self.fits) - 1 and self.alpha > 0:
            blocks.append("The best penalty is the smallest tried; a smaller one may be better.")
        return Report(f"Penalty path of {type(self.best.model).__name__}", blocks)


@one_thread()
def penalty_path(
    model: MTP2 | GraphicalLasso,
    data: Any,
    alphas: Any = 30,
    *,
    criterion: str = "ebic",
    gamma: float = 0.5,
    folds: int = 5,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
    missing: str = "raise",
    weights: Any = None,
    **options: Any,
) -> PenaltyPath:
    """Fit `model` for decreasing penalties, each from the last, and choose among them.

    Args:
        model: `GraphicalLasso` or `MTP2`. Its alpha is replaced, or if it is a matrix, multiplied.
        alphas: the penalties, or how many to space evenly on a log scale below the least that
            gives no edges. More are then added while the score still clearly falls.
        criterion: "ebic", the extended BIC with weight `gamma`; "bic"; "aic"; or "cv".
        folds, rng, n_jobs: for "cv", which deals the rows into folds at random.
        progress: whether to show a bar, on a terminal or in a notebook.
        missing, weights, options: as for `model.fit`.
    """
    if not isinstance(model, MTP2 | GraphicalLasso):
        raise InputError(f"A path needs cg.GraphicalLasso() or cg.MTP2(); got {model!r}.")
    require_choice("criterion", criterion, NAMES)
    require_gamma(gamma)
    if criterion == "cv" and is_covariance(data):
        raise InputError("Cross-validation needs rows. For a Covariance, use criterion='ebic'.")
    if criterion == "cv":
        data, weights = as_table(data, missing=missing, weights=weights), None
    whole = _Walk(model, data, missing, weights, options)
    sample = whole.sample
    price = None if criterion == "cv" else edge_price(criterion, sample.n, sample.p, gamma)
    held_out = _deal(len(data), folds, rng) if price is None else []
    fits: list[GaussianFit] = []
    tried, scores = np.empty(0), np.empty((0, max(len(held_out), 1)))
    for batch in penalties(alphas, model, sample):
        found = list(whole.along(batch, progress))
        if price is None:
            score = partial(whole.losses, data, batch)
            losses = parallel_map(
                score, held_out, description="Cross-validation", n_jobs=n_jobs, progress=progress
            )
        else:
            losses = [np.array([_criterion(fit, criterion, price) for fit in found])]
        fits, tried = fits + found, np.append(tried, batch)
        scores = np.vstack([scores, np.transpose(losses)])
        if not _still_falling(scores.mean(axis=1) * (2 * data.n if held_out else 1)):
            break
    errors = scores.std(axis=1, ddof=1) / np.sqrt(folds) if held_out else None
    return PenaltyPath(tried, tuple(fits), scores.mean(axis=1), criterion, errors)


class _Walk:
    """Fits of one model to one data set, each started from the one before."""

    def __init__(
        self, model: Any, data: Any, missing: str, weights: Any, options: dict[str, Any]
    ) -> None:
        self.model, self.missing, self.options = model, missing, dict(options)
        self.last = self.options.pop("start", None)
        self.data: Any
        if (table := incomplete_rows(data, missing, weights)) is not None:
            rows = Completion(model, table)
            self.data, self.sample = table, rows.covariance(rows.first_moments())
        else:
            self.data = self.sample = model.bind(data, missing, weights).sample

    def along(self, alphas: Array, progress: bool) -> Iterator[GaussianFit]:
        with progress_bar(len(alphas), "Penalty path", progress) as bar:
            for alpha in alphas:
                model = with_penalty(self.model, alpha)
                self.last = model.fit(
                    self.data, missing=self.missing, start=self.last, **self.options
                )
                yield self.last
                bar.update()

    def losses(self, table: Table, alphas: Array, held_out: Array) -> Array:
        """The mean negative log-density of the `held_out` rows, under fits to the others."""
        test = table.take(held_out)
        rows = IncompleteRows(test.values, test.frequencies)
        try:
            walk = _Walk(self.model, table.take(~held_out), self.missing, None, self.options)
            fits = walk.along(alphas, progress=False)
            return np.array([-rows.expected(fit.mean, fit.precision).loglik for fit in fits])
        except NoMLEError as error:
            message = f"With one fold held out: {error} Or use criterion='ebic'."
            raise NoMLEError(message, error.columns) from None


def _still_falling(scores: Array) -> bool:
    """Whether the last score, on the scale of −2 loglik, is clearly the lowest."""
    return bool(scores[-1] < scores[:-1].min(initial=np.inf) - CLEAR_FALL)


def _deal(rows: int, folds: int, rng: Seed) -> list[Array]:
    """A mask of the held-out rows for each fold."""
    require_count("folds", folds, least=2)
    if folds > rows or rows - np.ceil(rows / folds) < 2:
        raise InputError(f"{rows} rows are too few for {folds} folds. Use criterion='ebic'.")
    dealt = as_generator(rng).permutation(rows) % folds
    return [dealt == fold for fold in range(folds)]


def _edge_count(fit: GaussianFit) -> int:
    return (int(np.count_nonzero(fit.params["scaled_precision"])) - len(fit.names)) // 2


def _criterion(fit: Any, criterion: str, price: float) -> float:
    if criterion == "aic":
        return fit.aic
    return fit.bic + (price - np.log(fit.nobs)) * _edge_count(fit)


SPAN, WIDE_SPAN, DEEPEST = 0.01, 0.1, 1e-5


def penalties(alphas: Any, model: Any, sample: Covariance) -> Iterator[Array]:
    """The decreasing penalties, then batches of smaller ones if the user gave only a count."""
    if not np.iterable(alphas):
        require_count("alphas", alphas, least=2)
        span = SPAN if (sample.n or 0) > sample.p else WIDE_SPAN
        steps = np.arange(np.log(DEEPEST) / np.log(span) * (alphas - 1) + 0.5)
        grid = _emptying_penalty(model, sample) * span ** (steps / (alphas - 1))
        yield from np.split(grid, np.arange(alphas, len(grid), 1 + alphas // 4))
        return
    try:
        grid = np.unique(np.asarray(alphas, dtype=float))[::-1]
    except (TypeError, ValueError):
        grid = np.empty(0)
    if not len(grid) or not (np.isfinite(grid) & (grid >= 0)).all():
        raise InputError(
            f"alphas must be a count, or finite numbers of at least 0; got {alphas!r}."
        )
    yield grid


def _emptying_penalty(model: Any, sample: Covariance) -> float:
    """The least alpha at which zero is within every penalised pair's bounds; 1 if that is 0."""
    S = sample.correlation() if model.standardize else sample.matrix
    bounds = with_penalty(model, 1.0).bounds(sample.names)
    room = np.where(S > 0, -bounds.lower, bounds.upper)
    np.fill_diagonal(room, 0.0)
    return float(np.max(np.abs(S[room > 0]) / room[room > 0], initial=0.0)) or 1.0
