import re
import subprocess
import sys

from support import ROOT


def test_the_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "scripts/reference.py"], text=True)
    assert (ROOT / "docs/reference.md").read_text() == generated


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[^)]*\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_no_command_stands_in_a_block_that_is_not_run():
    """The reference has only the commands' forms, and `sh` blocks are for what needs a cluster."""
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        if page.name != "reference.md":
            assert not re.findall(r"(?m)^ {4}cardume [a-z].*--.*", page.read_text()), page.name
