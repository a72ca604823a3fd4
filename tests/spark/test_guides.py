"""Runs the code blocks of each guide, in order. Their own `assert` lines state what the text claims."""

import re
import shlex

import pytest
from cardume.cli import main
from support import ROOT, SAMPLES


@pytest.mark.parametrize(
    "guide", sorted((ROOT / "docs/guides").glob("*.md")), ids=lambda path: path.stem
)
@pytest.mark.slow
def test_guide(spark, guide, tmp_path):
    (tmp_path / "sample_data").symlink_to(SAMPLES)
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    blocks, names = re.findall(r"(?s)```(sh|python)\n(.*?)```", guide.read_text()), {}
    assert blocks
    for language, code in blocks:
        # The session's JVM has a working folder of its own.
        code = re.sub(r"(?<![\w/])(output|sample_data|conf)/", rf"{tmp_path}/\1/", code)
        if language == "python":
            exec(code, names)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert (program, main(arguments)) == ("cardume", 0)
