"""Imports point one way, and no check can lean on a solver."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import cvxgrad as cg

PACKAGE = Path(cg.__file__).parent
FAMILIES = {"gaussian", "gradient", "discrete"}
SURFACES = {"cli", "plots", "sklearn", "dispatch", "__main__"}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
CHECKS = [name for name in MODULES if name.split(".")[-1] == "check"]


def imports(module):
    """Every module that `module` names in an import, at any depth, other than for types."""
    found, nodes = set(), [ast.parse(MODULES[module].read_text(encoding="utf-8"))]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            inside = {f"{node.module}.{alias.name}" for alias in node.names}
            # `from cvxgrad import newton` names a module, and takes nothing from the package.
            found |= {name if name in MODULES else node.module for name in inside}
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += ast.iter_child_nodes(node)
    return found


def part(module):
    return module.split(".")[1] if module.startswith("cvxgrad.") else None


def test_imports_point_one_way():
    # `plot()` is a method of every result, and hands over to the plots when it is called.
    allowed = {("cvxgrad.display", "cvxgrad.plots")}
    wrong = [
        (module, target)
        for module in MODULES
        if part(module) not in SURFACES
        for target in imports(module)
        if part(target) in (FAMILIES | SURFACES) - {part(module)} or target == "cvxgrad"
    ]
    assert set(wrong) <= allowed


def test_each_family_has_a_check():
    assert {part(check) for check in CHECKS} >= FAMILIES


@pytest.mark.parametrize("check", CHECKS)
def test_a_check_imports_no_solver(check):
    solvers = {"cvxpy", "clarabel", "scs", "native", "program", "newton", "step"}
    code = f"import sys, {check}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )
    ours = [name for name in loaded.stdout.split() if "." not in name or part(name)]
    assert [name for name in {*ours, *imports(check)} if solvers & set(name.split("."))] == []


def test_every_public_name_resolves_and_is_documented():
    assert [name for name in cg.__all__ if not getattr(cg, name).__doc__] == []
