"""The examples in the stages' docstrings give the output that they show."""

import doctest

import cardume
import pytest
from cardume import ml

DOCUMENTED = {"cardume": cardume, "cardume.ml": ml} | {
    name: getattr(ml, name) for name in ml.__all__
}


@pytest.mark.parametrize("name", DOCUMENTED)
@pytest.mark.slow
def test_the_examples_give_their_output(name, spark):
    docstring = DOCUMENTED[name].__doc__
    test = doctest.DocTestParser().get_doctest(docstring, {"spark": spark}, name, None, 0)
    assert test.examples or "See Also" in docstring
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not outcome.failed, "".join(report)
