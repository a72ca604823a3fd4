"""`help()` and a type checker are enough to use the public names."""

import doctest
import inspect
import os
import pydoc
import re
import subprocess
import sys
from functools import cached_property

import cardume
import pytest
from cardume import local, ml, sklearn
from support import ROOT

MODULES = (cardume, ml, local)
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if name != "INVALID"  # a number, which its module's docstring describes
}
LOCAL = {name: value for name, value in PUBLIC.items() if name.startswith("cardume.local.")}
EXAMPLES = {"cardume.local": local, **LOCAL, "cardume.sklearn": sklearn} | {
    f"cardume.sklearn.{name}": getattr(sklearn, name) for name in sklearn.__all__
}
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]
RESULTS = [name for name in LOCAL if name.endswith("Result")]
STAGES = [name for name in ml.__all__ if not name.endswith(("Model", "Summary", "evaluate"))]


def entries(docstring, title):
    """Return the names that a section of a NumPy-style docstring lists."""
    section = docstring.partition(f"{title}\n{'-' * len(title)}\n")[2]
    return re.findall(r"^(\w+) : ", re.split(r"\n\n.+\n-+\n", section)[0], re.MULTILINE)


def undocumented_members(kind):
    """Return our public methods and properties of a class that `help()` would leave bare."""
    members = property | cached_property | classmethod
    return [
        member.name
        for member in inspect.classify_class_attrs(kind)
        if not member.name.startswith("_")
        and member.defining_class.__module__.startswith("cardume")
        and (inspect.isfunction(member.object) or isinstance(member.object, members))
        and not getattr(kind, member.name).__doc__
    ]


def test_the_modules_introduce_what_they_export():
    for module in MODULES:
        # Each result class is named by the function that returns it.
        exported = {name for name in module.__all__ if not name.endswith("Result")}
        assert exported <= set(re.findall(r"\w+", module.__doc__))


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_a_docstring(name):
    value = PUBLIC[name]
    # A dataclass with no docstring is given its signature as one, which has neither section.
    assert re.search(r"(Examples|See Also)\n *-+\n", value.__doc__ or "")
    if inspect.isclass(value):
        assert not undocumented_members(value)
        if hasattr(value, "SUMMARY"):
            assert not undocumented_members(value.SUMMARY)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_parameters_and_has_an_example(name):
    docstring = inspect.getdoc(PUBLIC[name])
    assert entries(docstring, "Parameters") == list(inspect.signature(PUBLIC[name]).parameters)
    assert "Returns\n-------\n" in docstring
    assert doctest.DocTestParser().get_examples(docstring)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_describes_its_fields(name):
    fields = {field for field in LOCAL[name].__dataclass_fields__ if not field.startswith("_")}
    assert fields <= set(entries(inspect.getdoc(LOCAL[name]), "Attributes"))


@pytest.mark.parametrize("name", STAGES)
def test_help_shows_the_params_of_a_stage(name):
    stage = getattr(ml, name)
    params = list(inspect.signature(stage).parameters)
    assert sorted(params) == [param.name for param in stage().params]
    assert entries(inspect.getdoc(stage.__init__), "Parameters") == params
    page = pydoc.plain(pydoc.render_doc(stage))
    signature = page[: page.index(stage.__doc__.splitlines()[0])]
    assert all(f"{param}: " in signature and f" {param} : " in page for param in params)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_local_examples_give_their_output(name):
    runner = doctest.DocTestRunner(verbose=False)
    report = []
    for test in doctest.DocTestFinder().find(EXAMPLES[name], name):
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)


def test_the_generated_params_are_current():
    subprocess.run([sys.executable, ROOT / "scripts/generate_params.py", "--check"], check=True)


# `assert_type` fails on `Any`, so a lost annotation cannot pass for an accepted call.
PROGRAM = """\
import numpy as np
from pyspark.sql import DataFrame
from typing_extensions import assert_type

from cardume import KMeans, KMeansModel, local


def use(df: DataFrame, X: np.ndarray, e: list[tuple[str, str]]) -> None:
    assert_type(KMeans().setSeed(1), KMeans)
    assert_type(KMeans(k=3).fit(df).clusterCenters(), list[np.ndarray])
    assert_type(KMeansModel.load("path"), KMeansModel)
    assert_type(local.spectral(X, 2), local.SpectralResult).eigenvalues
    assert_type(local.spectral(edges=e, k=2), local.GraphResult).nodes
    KMeans(featursCol="x")  # rejected: call-arg
    KMeans().setSeed("a")  # rejected: arg-type
    local.dbscan(X, 1.0, min_samples=3)  # rejected: call-arg
"""


@pytest.mark.slow
def test_mypy_accepts_good_calls_and_rejects_bad_ones(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", "program.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(ROOT / "lib"), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    errors = re.findall(r"^program.py:(\d+): error: .*\[([\w-]+)\]$", checked.stdout, re.MULTILINE)
    expected = [
        (str(number), line.partition("# rejected: ")[2])
        for number, line in enumerate(PROGRAM.splitlines(), 1)
        if "# rejected" in line
    ]
    assert errors == expected, checked.stdout + checked.stderr
