"""Every kind of fit survives a file and a pickle, and no damaged file passes for a fit."""

import json
import pickle
import pkgutil
from dataclasses import MISSING, fields
from functools import cache
from importlib import import_module
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cvxgrad as cg
from cvxgrad.saving.catalogue import find
from cvxgrad.saving.codec import decode, encode
from cvxgrad.saving.files import VERSION, checksum

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(80, 3)) + RNG.normal(size=(80, 1))
ROWS = cg.Table(VALUES, names=("a", "b", "c"))
ITEMS = {
    name: np.where(column > 0, "yes", "no") for name, column in zip("abc", VALUES.T, strict=True)
}
SEI = cg.Quadratic() + cg.ThreeWay()
FREE = np.full((3, 3), np.inf)
MIXED = {"a": VALUES[:, 0].round(1), "b": np.maximum(VALUES[:, 1], 0), "c": ITEMS["c"]}


@cg.Likelihood
def location(x):
    return -cp.square(x - cp.Variable(name="mean")) / 2


RECIPES = {
    "mtp2": lambda: cg.MTP2(alpha=0.1, graph=[("a", "b"), ("b", "c")]).fit(ROWS),
    "matrix": lambda: cg.MTP2().fit(cg.Covariance(np.cov(VALUES.T)), solver="SCS"),
    "graph": lambda: cg.GraphicalModel([("a", "b")]).fit(ROWS),
    "lasso": lambda: cg.GraphicalLasso(0.1).fit(ROWS),
    "bounded": lambda: cg.BoundedGaussian(-0.1, FREE).fit(ROWS),
    "signed": lambda: cg.SignedMTP2().fit(ROWS),
    "tree": lambda: cg.ChowLiu().fit(ROWS),
    "stepwise": lambda: cg.stepwise(ROWS),
    "sei": lambda: cg.GModel(SEI).penalized(cg.LassoPenalty(0.01, "three_way")).fit(ROWS),
    "logistic": lambda: cg.GModel(cg.Spline(3) + cg.Linear(), cg.Logistic()).fit(ROWS),
    "radial": lambda: cg.GModel(cg.Quadratic() + cg.Radial(), cg.Hyperbolic()).fit(ROWS),
    "ridge": lambda: (
        cg.GModel(cg.Quadratic() + cg.Ridge(np.eye(3), "softplus"), cg.HyperbolicSecant())
        .penalized(cg.RidgePenalty(0.01, "ridge"))
        .penalized(cg.GroupPenalty(0.01, "ridge"))
        .fit(ROWS)
    ),
    "blocks": lambda: cg.GModel(cg.Curtain(0.5).on("a", "b") + cg.Quadratic().on("c")).fit(ROWS),
    "fixed": lambda: cg.GModel(
        cg.Fixed(cg.Quadratic().at(np.eye(3))) + cg.LogSumExp(np.eye(3))
    ).fit(ROWS),
    "chain": lambda: cg.Chain(cg.Spline(3) + cg.Linear(), cg.Quadratic()).fit(ROWS),
    "regression": lambda: cg.Regression(responses=["a", "b"], shape="c", knots=2).fit(ROWS),
    "dag": lambda: cg.DAG({"b": ["a"], "c": ["b"]}).fit(ROWS),
    "auto": lambda: cg.AutoDensity(rng=0).fit(cg.Table(np.exp(VALUES), names=ROWS.names)),
    "transport": lambda: cg.AutoDensity(layers=1, rng=0).fit(ROWS),
    "ising": lambda: cg.Ising().fit(ITEMS),
    "pseudo": lambda: cg.Ising(method="pseudo").fit(ITEMS),
    "signed ising": lambda: cg.SignedIsing().fit(ITEMS),
    "table": lambda: cg.DiscreteMTP2().fit(ITEMS),
    "sparse ising": lambda: cg.Ising(alpha=0.01).fit(ITEMS),
    "latent": lambda: cg.LatentLasso(0.1, 0.2).fit(ROWS),
    "laplacian": lambda: cg.Laplacian().fit(ROWS),
    "joint": lambda: cg.JointLasso(0.1, 0.1).fit({"x": ROWS, "y": ROWS.take(np.arange(40))}),
    "mixed": lambda: cg.AutoDensity(rng=0).fit(MIXED),
    "likelihood": lambda: location.fit(VALUES[:, 0]),
}


@cache
def made(kind):
    return RECIPES[kind]()


def draws_and_densities(fit):
    if isinstance(fit.model, cg.Likelihood):
        return fit.logpdf(VALUES[:, 1], model=location)
    if isinstance(fit.model, cg.Laplacian):
        return fit.variogram
    if hasattr(fit, "groups"):
        return [draws_and_densities(group) for group in fit.groups.values()]
    if isinstance(fit.model, cg.Regression):
        draws = fit.sample(4, rng=1, covariates={"c": 0.5})
        return draws, fit.logpdf(ROWS)
    draws = fit.sample(4, rng=1)
    return draws, fit.logpdf(draws)


@pytest.mark.parametrize("kind", RECIPES)
def test_a_saved_or_pickled_fit_is_the_same_fit(kind, tmp_path):
    fit = made(kind)
    fit.save(tmp_path / "fit.json")
    for copy in cg.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert type(copy) is type(fit)
        assert copy.summary() == fit.summary()
        assert copy.certificate == fit.certificate
        np.testing.assert_equal(dict(copy.params), dict(fit.params))
        np.testing.assert_equal(draws_and_densities(copy), draws_and_densities(fit))


def test_the_recipes_cover_every_kind_of_fit():
    for module in pkgutil.walk_packages(cg.__path__, "cvxgrad."):
        if module.name.split(".")[1] in (
            "gaussian",
            "gradient",
            "discrete",
            "density",
            "likelihood",
        ):
            import_module(module.name)

    def leaves(cls):
        return {leaf for child in cls.__subclasses__() for leaf in leaves(child)} or {cls}

    fits = [*map(made, RECIPES), *made("joint").groups.values()]
    assert leaves(cg.Fit) <= set(map(type, fits))


def saved_fields(name):
    return [f for f in fields(find(name)) if f.init and f.metadata.get("saved", True)]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_released_field_is_still_read_and_every_later_one_has_a_default(version):
    released = json.loads((Path(__file__).parent / "saved" / f"fields-{version}.json").read_text())
    for name, theirs in released.items():
        ours = saved_fields(name)
        required = {f.name for f in ours if f.default is MISSING and f.default_factory is MISSING}
        assert required <= set(theirs) <= {f.name for f in ours}, name


def test_files_of_version_1_open_with_their_densities():
    folder = Path(__file__).parent / "saved"
    expected = json.loads((folder / "densities-1.json").read_text())
    assert expected
    for kind, densities in expected.items():
        fit = cg.load(folder / "version-1" / f"{kind}.json")
        rows = ITEMS if hasattr(fit, "levels") else ROWS if fit.names[0] == "a" else VALUES
        assert fit.logpdf(rows)[:3] == pytest.approx(densities, rel=1e-9)
        assert "passed" in fit.summary()


def figures(fit):
    """A few numbers that depend on all that a fit holds."""
    if hasattr(fit, "groups"):
        return [figures(group)[0] for group in fit.groups.values()]
    found = draws_and_densities(fit)
    return np.ravel(found[1] if isinstance(found, tuple) else found)[:4].tolist()


def test_files_of_version_2_open_with_their_figures():
    folder = Path(__file__).parent / "saved"
    expected = json.loads((folder / "figures-2.json").read_text())
    assert expected
    for kind, numbers in expected.items():
        fit = cg.load(folder / "version-2" / f"{kind}.json")
        assert figures(fit) == pytest.approx(numbers, rel=1e-9)
        assert "passed" in fit.summary()


@pytest.mark.parametrize(
    "value", [np.array([1.5, -np.inf]), np.arange(30_000).reshape(2, -1), np.eye(2) > 0, np.eye(0)]
)
def test_arrays_keep_every_bit(value):
    copy = decode(json.loads(json.dumps(encode(value, None), allow_nan=False)))
    np.testing.assert_array_equal(copy, value, strict=True)


def test_a_sparse_array_keeps_its_entries_and_a_wild_index_is_refused():
    matrix = sparse.csr_array(np.array([[2.0, 0, -1], [0, 3, 0], [-1, 0, 4]]))
    content = json.loads(json.dumps(encode(matrix, None)))
    np.testing.assert_array_equal(decode(content).toarray(), matrix.toarray())
    content["indices"]["values"][0] = 99
    with pytest.raises(ValueError, match="indices"):
        decode(content)


def test_a_users_penalty_is_left_out_with_a_warning_but_pickles(tmp_path):
    model = cg.GModel(SEI).penalized(lambda p: 0.1 * cp.abs(p["three_way"]))
    fit = model.fit(ROWS)
    with pytest.warns(UserWarning, match="not saved"):
        fit.save(tmp_path / "fit.json")
    loaded = cg.load(tmp_path / "fit.json")
    np.testing.assert_equal(loaded.logpdf(ROWS), fit.logpdf(ROWS))
    with pytest.raises(cg.InputError, match="State the model again"):
        loaded.model.fit(ROWS)
    assert pickle.loads(pickle.dumps(fit)).model.fit(ROWS).objective == fit.objective


def test_a_users_term_is_refused_and_the_old_file_kept(tmp_path):
    class Quadratic(cg.Quadratic):
        pass

    path = tmp_path / "fit.json"
    path.write_text("old")
    with pytest.raises(cg.InputError, match=r"your own code.*pickle"):
        cg.GModel(Quadratic()).fit(ROWS).save(path)
    assert path.read_text() == "old"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.json"
    made("sei").save(path)
    return path, path.read_bytes()


def rewritten(saved, **changes):
    path, original = saved
    path.write_text(json.dumps(json.loads(original) | changes, indent=2, sort_keys=True))
    return path


def test_reformatting_does_no_harm(saved):
    assert cg.load(rewritten(saved)).objective == made("sei").objective


def test_strange_files_are_named(saved, tmp_path):
    with pytest.raises(cg.InputError, match="Upgrade cvxgrad"):
        cg.load(rewritten(saved, version=VERSION + 1))
    with pytest.raises(cg.InputError, match="not a saved fit"):
        cg.load(rewritten(saved, format="other"))
    with pytest.raises(cg.InputError, match="Cannot read"):
        cg.load(tmp_path / "absent.json")
    foreign = {"type": "Path", "fields": {}}
    with pytest.raises(cg.InputError, match="unknown type 'Path'"):
        cg.load(rewritten(saved, fit=foreign, sha256=checksum(foreign)))


@settings(max_examples=200)
@given(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=3))
def test_damaged_bytes_give_an_error_or_the_same_fit(saved, where, lost, gained):
    path, original = saved
    at = int(where * len(original))
    path.write_bytes(original[:at] + gained + original[at + lost :])
    try:
        loaded = cg.load(path)
    except cg.InputError as error:
        assert "fit.json" in str(error)
    else:
        assert encode(loaded, None) == encode(made("sei"), None)


def slots(node):
    """Every (container, key) in JSON data."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from slots(node[key])


@settings(max_examples=200)
@given(
    st.sampled_from(list(RECIPES)),
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 10**30, 1e300, "x", [], [[1]], {}, {"type": "dict", "items": [1]}]),
)
def test_an_edit_with_a_fresh_checksum_raises_nothing_but_input_error(saved, kind, where, value):
    content = encode(made(kind), None)
    places = list(slots(content))
    container, key = places[where % len(places)]
    container[key] = value
    try:
        loaded = cg.load(rewritten(saved, fit=content, sha256=checksum(content)))
    except cg.InputError as error:
        assert "damaged" in str(error)
    else:
        assert isinstance(loaded, cg.Fit)
