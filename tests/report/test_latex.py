"""A table in LaTeX compiles whatever the letters of its levels, or says that it will not."""

import shutil
import subprocess

import pytest

import ogive

LEVELS = ["Dębica", "Suðurland", "Þingeyri", "Đakovo", "Ελλάδα", "ΩΜΕΓΑ", "CO₂", "Ḥalab", "«Ⅳ»"]


def table_of(levels, path):
    trial = {"place": levels, "ill": [10] * len(levels), "well": [30] * len(levels)}
    ogive.fit("cbind(ill, well) ~ place", trial).write_table(path)
    return path.read_text(encoding="utf-8")


def test_letters_become_macros(tmp_path):
    text = table_of(LEVELS, tmp_path / "table.tex")
    assert text.isascii()
    for macro in (r"\selectfont\k{e}", r"$\acute{\alpha}$", r"\textsubscript{2}", r"\d{H}alab"):
        assert macro in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles(tmp_path):
    table_of([*LEVELS, "Śląskie", "Iași"], tmp_path / "table.tex")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "table.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout


def test_cyrillic_brings_its_fonts(tmp_path):
    text = table_of(["Москва", "Казань"], tmp_path / "table.tex")
    assert text.count(r"\usepackage[T2A]{fontenc}") == 2  # in its own preamble, and as a note


def test_other_scripts_get_a_warning(tmp_path):
    with pytest.warns(ogive.DataWarning, match="'東', '京'.*XeLaTeX"):
        assert "東京" in table_of(["東京", "Lima"], tmp_path / "table.tex")
