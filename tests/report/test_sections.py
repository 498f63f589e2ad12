"""A terminal, a notebook and the page render the same sections."""

import html
import re
import subprocess
import sys

from oracles import PENGUINS, customers

import ogive
from ogive.report.page.document import Report
from ogive.report.render.html import write_html
from ogive.report.render.text import as_notebook, as_text


def words_of(markup):
    return html.unescape(
        re.sub("<[^>]+>", " ", re.sub("</?(bdi|strong|small)>", "", markup))
    ).split()


def test_the_pages_sections_say_the_same_in_all_three(tmp_path):
    table = customers().assign(site=lambda rows: rows.index % 20).rename(columns={"age": "a<g>e"})
    fit = ogive.fit("churn ~ `a<g>e` + plan + (1 | site)", table, crude=True, tests=True)
    page = Report(fit._results).page()
    write_html(page, tmp_path / "page.html")
    written = iter(words_of((tmp_path / "page.html").read_text(encoding="utf-8")))
    shared = [s for s in page.sections if s.key in ("says", "paper", "tests", "groups", "methods")]
    text = [word for word in as_text(shared).split() if word.strip("-")]
    assert len(shared) == 5
    assert "a<g>e" in text
    assert words_of(as_notebook(shared)) == text
    assert [word for word in text if word not in written] == []  # in order, among the charts


def test_the_report_and_the_demo_load_no_optional_library(tmp_path):
    program = f"""
import sys, pathlib, ogive, ogive.cli.demonstration, ogive.plots
ogive.fit("sex", {str(PENGUINS)!r}, crude=True, curve="body_mass_g", report="page.html")
ogive.cli.demonstration.run(pathlib.Path("demo"))
print(sorted({{"matplotlib", "sklearn", "pandas"}} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert run.stdout.strip() == b"[]", run.stderr
