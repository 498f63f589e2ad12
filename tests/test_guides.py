"""The manual's commands and code run, and print what it shows.

A page's `python` blocks share their names. In `sh` blocks, lines that begin with `ogive ` are run.
In a guide, a `text` block is what the block before it prints, or a part of that.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GUIDES = [f"docs/guides/{path.name}" for path in sorted(ROOT.glob("docs/guides/*.md"))]
GUIDES += ["docs/codes.md", "docs/text.md"]
PAGES = ["README.md", "docs/auto.md", "docs/migrating.md", *GUIDES]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ogive ")]


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", PAGES)
def test_page_runs(page, cli, tmp_path, capsys):
    # Pages name a table either by its path from the root or by itself.
    for folder in (tmp_path, tmp_path / "examples"):
        shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    text = (ROOT / page).read_text(encoding="utf-8")
    names, printed, steps = {"__name__": "__main__"}, "", 0
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        if language == "python":
            # Padded, so that a traceback gives the page's own line.
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + body, ROOT / page, "exec"), names)
            printed, steps = capsys.readouterr().out, steps + 1
        elif language == "sh":
            outputs = [cli(*arguments).stdout for arguments in commands(body)]
            printed, steps = "".join(outputs), steps + len(outputs)
        elif language == "text" and page in GUIDES:
            assert words(body), "an output block is empty"
            assert words(body) in words(printed), printed
    assert steps, "the page has nothing to run"


def test_links_lead_to_files_and_headings():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"`.*?`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
                assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], (
                    page
                )
