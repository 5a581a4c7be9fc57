"""`penalty_path`: fits along a sequence of penalties, and the choice of one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.data.covariance import is_covariance
from cvxgrad.errors import InputError, NoMLEError
from cvxgrad.inference.criteria import CRITERIA, prices, require_gamma
from cvxgrad.inference.folds import splits
from cvxgrad.inference.tuning import Solved, Tunable, Tuning
from cvxgrad.model import Model
from cvxgrad.report.blocks import Block, Grid, Report
from cvxgrad.report.results import Tabular
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import require_choice, require_count
from cvxgrad.util.parallel import parallel_map, progress_bar
from cvxgrad.util.threads import one_thread

NAMES = CRITERIA | {"cv": "cross-validation"}

# A count of penalties spans this ratio, or the second if the rows do not outnumber the columns.
SPAN, WIDE_SPAN = 0.01, 0.1

# While the score falls at the smallest penalty, the path goes on, down to this share of the first.
# With too few rows every information criterion falls in the end, so there it stops at SPAN.
DEEPEST = 1e-5

# A fall counts if it is a quarter of what AIC charges for one parameter.
CLEAR_FALL = 0.5

# How many values of a second penalty are tried, unless the user says.
BETAS = 5


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath(Tabular):
    """A certified fit for each of `alphas`, which decrease, and its score: lower is better.

    A score is the information criterion, or for "cv" the mean negative log-density of the held-out
    rows. `errors` are then its standard errors across the folds. A model with two penalties has
    one run of `alphas` after another, and `betas` gives each fit's second penalty. `edge_counts`
    is None for a model without a graph.
    """

    alphas: Array
    solved: tuple[Solved, ...]
    scores: Array
    criterion: str
    errors: Array | None = None
    edge_counts: Any = None
    betas: Array | None = None

    @property
    def fits(self) -> tuple[Any, ...]:
        """The fit at each penalty."""
        return tuple(each.fit for each in self.solved)

    @property
    def index(self) -> int:
        """The position of the best penalty: of those that tie, the one that shrinks least."""
        return len(self.scores) - 1 - int(self.scores[::-1].argmin())

    @property
    def alpha(self) -> float:
        """The penalty with the lowest score."""
        return float(self.alphas[self.index])

    @property
    def beta(self) -> float | None:
        """The second penalty with the lowest score, if the model has one."""
        return None if self.betas is None else float(self.betas[self.index])

    @property
    def best(self) -> Any:
        """The fit with the lowest score."""
        return self.solved[self.index].fit

    def to_dict(self) -> dict[str, Any]:
        """A row for each penalty."""
        columns = {
            "alpha": self.alphas,
            "beta": self.betas,
            "edges": self.edge_counts,
            "df": [fit.df for fit in self.fits] if self.edge_counts is None else None,
            "loglik": None if self.best.loglik is None else [fit.loglik for fit in self.fits],
            self.criterion: self.scores,
            "standard_error": self.errors,
        }
        return {name: column for name, column in columns.items() if column is not None}

    def report(self) -> Report:
        marks = ["best" * (k == self.index) for k in range(len(self.alphas))]
        best = f"alpha = {self.alpha:.4g}"
        if self.beta is not None:
            best += f" and beta = {self.beta:.4g}"
        if self.edge_counts is not None:
            best += f", with {self.edge_counts[self.index]} edges"
        blocks: list[Block] = [
            f"By {NAMES[self.criterion]}, the best is {best}. Each fit is certified; the choice is "
            "an estimate.",
            Grid.of(self.to_dict() | {"": marks}, most=len(self.alphas)),
        ]
        alone = np.count_nonzero(self.scores == self.scores.min()) == 1
        if alone and 0 < self.alpha == self.alphas.min() < self.alphas.max():
            blocks.append("The best penalty is the smallest tried; a smaller one may be better.")
        return Report(f"Penalty path of {type(self.best.model).__name__}", blocks)


@one_thread()
def penalty_path(
    model: Any,
    data: Any,
    alphas: Any = 30,
    *,
    betas: Any = None,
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
        model: a model with a penalty, such as `GraphicalLasso`, `MTP2` or `Ising`. Its alpha is
            replaced. A matrix of penalties, or the penalty of a `Likelihood`, is multiplied.
        alphas: the penalties, or how many to space evenly on a log scale below the least that
            gives no edges. More are then added while the score still clearly falls.
        betas: the same for a model with a second penalty. By default, five.
        criterion: "ebic", the extended BIC with weight `gamma`; "bic"; "aic"; or "cv".
        folds, rng, n_jobs: for "cv", which deals the rows into folds at random. Copies of a row
            that chance cannot explain stay in one fold.
        progress: whether to show a bar, on a terminal or in a notebook.
        missing, weights, options: as for `model.fit`.

    Raises:
        NoMLEError: if columns are dependent, so that the score would fall for ever.
    """
    if not isinstance(model, Tunable):
        raise InputError(
            "A path needs a model with a penalty, such as cg.GraphicalLasso(), cg.MTP2() or "
            f"cg.Ising(); got {model!r}."
        )
    require_choice("criterion", criterion, NAMES)
    require_gamma(gamma)
    if criterion == "cv" and is_covariance(data):
        raise InputError("Cross-validation needs rows. For a Covariance, use criterion='ebic'.")
    model = model.kept() if isinstance(model, Model) else model
    if "by" in options and hasattr(model, "rows"):
        data, weights = model.rows(data, missing, weights, options.pop("by")), None
    tuning, start = model.tuning(data, missing, weights), options.pop("start", None)
    if held_out := criterion == "cv":
        parts = list(splits(tuning.rows(data, weights), folds, rng))
        score = partial(_held_out, parts, options, n_jobs=n_jobs, progress=progress)
    else:
        score = partial(_criterion, *prices(criterion, tuning.n, tuning.p, gamma))

    def descend(tuning: Tuning) -> list[tuple[Solved, Array]]:
        """One run of penalties with their scores. It goes on while the score clearly falls."""
        wide = tuning.is_wide()
        steps: list[tuple[Solved, Array]] = []
        for batch in _batches(tuning, alphas, wide, SPAN if wide and not held_out else DEEPEST):
            found = []
            with progress_bar(len(batch), "Penalty path", progress) as bar:
                for each in tuning.along(batch, steps[-1][0].fit if steps else start, **options):
                    found.append(each)
                    bar.update()
            if not found:
                break
            steps += zip(found, score(tuning, found), strict=True)
            totals = np.mean([scores for _, scores in steps], axis=1)
            totals *= 2 * (tuning.n or 1) if held_out else 1  # Both on the scale of −2 loglik.
            if len(steps) > 1 and totals[-1] < totals[-2] and not wide:
                tuning.require_bounded()
            if (
                len(found) < len(batch)
                or totals[-1] >= totals[:-1].min(initial=np.inf) - CLEAR_FALL
            ):
                break
        return steps

    runs = _second_penalties(tuning, betas)
    steps = [(beta, *step) for beta, each in runs.items() for step in descend(each)]
    seconds, solved, scores = zip(*steps, strict=True)
    edges = [each.complexity.edges for each in solved]
    return PenaltyPath(
        np.array([each.alpha for each in solved]),
        solved,
        np.mean(scores, axis=1),
        criterion,
        np.std(scores, axis=1, ddof=1) / math.sqrt(folds) if held_out else None,
        None if None in edges else np.array(edges),
        None if None in runs else np.array(seconds),
    )


def _criterion(parameter: float, selection: float, _: Tuning, found: list[Solved]) -> Array:
    """The information criterion (alphas, 1), by the price of a parameter and of its selection."""
    sizes = (each.complexity for each in found)
    return np.array([[s.misfit + parameter * s.df + selection * s.selected] for s in sizes])


def _held_out(
    parts: list[Any], options: dict[str, Any], tuning: Tuning, found: list[Solved], **workers: Any
) -> Array:
    """The loss (alphas, folds), from the `parts`: each fold's training and test rows."""
    model, missing, alphas = tuning.model, tuning.missing, np.array([each.alpha for each in found])

    def losses(part: tuple[Any, Any]) -> list[float]:
        try:
            trained = model.tuning(part[0], missing, None)
            fits = (each.fit for each in trained.along(alphas, None, **options))
            return [trained.loss(fit, part[1]) for fit in fits]
        except NoMLEError as error:
            message = f"With one fold held out: {error} Or use criterion='ebic'."
            raise NoMLEError(message, error.columns) from None

    folds = parallel_map(losses, parts, description="Cross-validation", **workers)
    return np.transpose([each + [np.inf] * (len(alphas) - len(each)) for each in folds])


def _batches(tuning: Tuning, alphas: Any, wide: bool, deepest: float) -> Iterator[Array]:
    """The decreasing penalties, then batches of smaller ones if the user gave only a count."""
    if np.iterable(alphas):
        yield _as_penalties("alphas", alphas)
        return
    require_count("alphas", alphas, least=2)
    span = WIDE_SPAN if wide else SPAN
    if floor := tuning.smallest():
        largest = tuning.largest()
        yield np.geomspace(largest, min(max(floor, span * largest), largest), alphas)
        return
    steps = np.arange(math.log(deepest) / math.log(span) * (alphas - 1) + 0.5)
    grid = tuning.largest() * span ** (steps / (alphas - 1))
    yield from np.split(grid, np.arange(alphas, len(grid), 1 + alphas // 4))


def _second_penalties(tuning: Tuning, betas: Any) -> dict[float | None, Tuning]:
    largest = tuning.largest_beta()
    if largest is None:
        if betas is not None:
            raise InputError(f"{type(tuning.model).__name__} has one penalty. Leave betas= out.")
        return {None: tuning}
    if np.iterable(betas):
        grid = _as_penalties("betas", betas)
    else:
        require_count("betas", count := BETAS if betas is None else betas, least=2)
        grid = largest * np.geomspace(1, SPAN, count)
    return {b: replace(tuning, model=replace(tuning.model, beta=b)) for b in grid.tolist()}


def _as_penalties(name: str, given: Any) -> Array:
    try:
        grid = np.unique(np.asarray(given, dtype=float))[::-1]
    except (TypeError, ValueError):
        grid = np.empty(0)
    if not len(grid) or not (np.isfinite(grid) & (grid >= 0)).all():
        raise InputError(f"{name} must be a count, or finite numbers of at least 0; got {given!r}.")
    return grid
