"""Headers of several rows, and files that have none."""

import io

import pandas as pd
import pytest

from ogive import InputError

ANSWERS = [
    [f"2024-01-{k + 1:02} 10:00:00", "100", ("Yes", "No")[k % 2], ("Agree", "Neutral")[k % 3 > 0]]
    for k in range(24)
]
CODES = ["StartDate", "Progress", "Q1", "Q2"]
TEXTS = ["Start Date", "Progress", "Would you\ncome again?", "All in all, it went well."]
IMPORTS = ['{"ImportId":"startDate","timeZone":"Z"}', *(f'{{"ImportId":"QID{k}"}}' for k in "012")]


def saved(rows, form="csv"):
    frame, file = pd.DataFrame(rows), io.BytesIO()
    if form == "xlsx":
        frame.to_excel(file, index=False, header=False)
    else:
        settings = {"sep": "\t", "encoding": "utf-16"} if form == "tsv" else {}
        frame.to_csv(file, index=False, header=False, **settings)
    return file.getvalue()


@pytest.mark.parametrize("form", ["csv", "tsv", "xlsx"])
@pytest.mark.parametrize("extra", [[TEXTS], [TEXTS, IMPORTS], [IMPORTS]], ids=len)
@pytest.mark.parametrize("first", [0, 2], ids=["whole", "questions alone"])
def test_qualtrics(read, form, extra, first):
    table = read(saved([row[first:] for row in [CODES, *extra, *ANSWERS]], form))
    assert table.names == tuple(CODES[first:])
    assert table.text("Q1").to_list() == ["Yes", "No"] * 12
    assert table.notes[0].code == "survey_header"


def test_a_first_respondent_with_rare_answers_stays(read):
    assert len(read(saved([CODES[2:], ["Yes", "No idea?"], *(r[2:] for r in ANSWERS)]))) == 25
    assert len(read("arm,outcome\nA,Response\nB,None\nA,Response\n")) == 3


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("first", [0, 3], ids=["whole", "questions alone"])
def test_surveymonkey(read, form, first):
    rows = [
        ["Respondent ID", "Collector ID", "Start Date", "Again?", "Age", "Heard", "", "Rate", ""],
        ["", "", "", "Response", "Open-Ended Response", "Post", "Web", "Food", "Staff"],
        ["101", "7", "2024-01-31", "Yes", "31", "Post", "", "Good", "Bad"],
        ["102", "7", "2024-01-31", "No", "45", "", "Web", "Bad", "Good"],
        ["103", "7", "2024-01-31", "No", "52", "Post", "Web", "Good", "Good"],
    ]
    table = read(saved([row[first:] for row in rows], form))
    questions = ("Again?", "Age", "Heard - Post", "Heard - Web", "Rate - Food", "Rate - Staff")
    assert table.names == (*rows[0][first:3], *questions)
    assert table.numbers("Age").tolist() == [31, 45, 52]
    assert table.numbers("Heard - Web").tolist() == [0, 1, 1]
    assert table.text("Rate - Staff").to_list() == ["Bad", "Good", "Good"]


def rows_like(template):
    words = ("left", "stayed", "stayed")
    cells = (template.format(n=20 + k * 7 % 31, k=k, word=words[k % 3]) for k in range(30))
    return "".join(f"{row}\n" for row in cells)


@pytest.mark.parametrize(
    ("first", "template"),
    [
        ("34,left,1.5", "{n},{word},{k}.5"),
        ("39,77516,1", "{n},{n}000,{k}"),
        ("Ann,34,1", "{word},{n},{k}"),
        ("34,moved,1.5", "{n},{word},{k}.5"),
        ("?,left,1.5", "{n},{word},{k}.5"),
        (",left,1.5", "{n},{word},{k}.5"),
        ("left,stayed,left", "{word},{word},{word}"),
        ("2024-01-31,left,1985", "2024-02-01,{word},19{n}"),
        ("left,it was 2 far,so 1 went home", "{word},it was {k},and {k} it is"),
        ("34 left 1.5", "{n} {word} {k}.5"),
    ],
)
def test_a_first_row_of_data_is_no_header(read, first, template):
    table = read(f"{first}\n{rows_like(template)}")
    assert (table.names, len(table)) == (("column_1", "column_2", "column_3"), 31)
    assert (table.notes[0].code, table.notes[0].values) == ("no_header", {"place": "line 1"})
    with pytest.raises(InputError, match="Without a header"):
        table.column("left")


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("y,2019,2020", "{k},{n},{n}"),
        ("outcome,2019,2020", "{word},{n}00,{n}00"),
        ("outcome,1,2", "{word},{n},{k}"),
        ("0,1,2", "{k},{k},{k}"),
        ("2010,2015,2020", "{n}.5,{n}.5,{n}.5"),
        ("gene,2024-01-31,2024-02-29", "G{k},{n},{n}"),
        ("left,note", "{word},{word} early"),
    ],
)
def test_names_that_look_like_data_are_names(read, header, template):
    assert read(f"{header}\n{rows_like(template)}").names == tuple(header.split(","))


@pytest.mark.parametrize("text", ["Title\n1.5,2,3\n3,4,5\n", "0,1\n1,0\n0,0\n"])
def test_a_doubtful_header_is_refused(read, text):
    with pytest.raises(InputError, match="no header"):
        read(text)
