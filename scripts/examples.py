"""Run the examples of the manual, and write what they print into their pages.

A `console` block has `$ cardume …` lines and their output, and a `pycon` block has Python's prompts and
theirs. A `python` block only has to run. The blocks of a page run in order, in one folder of their own.
"""

import doctest
import io
import re
import shlex
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from cardume.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(console|pycon|python)\n(.*?)^```")
_COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n")
_SECONDS = re.compile(r"in \d+\.\d s")


class Examples:
    """Runs the blocks of one page."""

    def __init__(self, folder):
        self.folder = folder
        self.names = {}
        for name in ("sample_data", "conf"):
            (folder / name).symlink_to(ROOT / name)

    def with_output(self, page):
        """Return the text of a page, with what its examples print now."""
        return BLOCK.sub(
            lambda block: f"```{block[1]}\n{getattr(self, block[1])(block[2])}```", page
        )

    def python(self, code):
        exec(self._in_folder(code), self.names)
        return code

    def pycon(self, block):
        shown = []
        for example in doctest.DocTestParser().get_examples(block):
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(self._in_folder(example.source), "example", "single"), self.names)
            typed = ">>> " + example.source.rstrip("\n").replace("\n", "\n... ")
            shown.append(f"{typed}\n{self._as_shown(printed)}")
        return "".join(shown)

    def console(self, block):
        return "".join(f"$ {line}\n{self._command(line)}" for line in _COMMAND.findall(block))

    def _command(self, line):
        """Return what a command prints, or its error if it refuses the input."""
        program, *arguments = shlex.split(self._in_folder(line).replace("\\\n", " "), comments=True)
        assert program == "cardume", line
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as log:
            status = main(arguments)
        assert status in (0, 2), log.getvalue()
        if status:
            print(log.getvalue().splitlines()[-1], file=printed)
        return self._as_shown(printed)

    def _in_folder(self, code):
        """Make the paths absolute, as a session's JVM has a working folder of its own."""
        return re.sub(r"(?<![\w/])(output|sample_data|conf)/", rf"{self.folder}/\1/", code)

    def _as_shown(self, printed):
        text = printed.getvalue().replace(f"{self.folder}/", "").replace(f"{ROOT}/", "")
        return re.sub(r"(?m) +$", "", text)


def without_times(text):
    return _SECONDS.sub("in … s", text)


if __name__ == "__main__":
    for path in list(map(Path, sys.argv[1:])) or PAGES:
        with tempfile.TemporaryDirectory() as name:
            before = path.read_text()
            after = Examples(Path(name)).with_output(before)
        if without_times(after) != without_times(before):
            path.write_text(after)
            print(f"{path}: updated")
