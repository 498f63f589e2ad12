"""How a workbook reads pasted cells: numbers, dates, levels and multiple-choice answers.

A cell may hold a number, text, TRUE or FALSE, an error or nothing, whatever its column is meant to
hold. It is found by its column's heading and its row's number, and never by a direct reference. So
rows can be sorted, cut and deleted, and columns can be pasted in another order.

Text is read in the same way under any regional settings. A categorical cell finds its level in the
tables of `export.level_matching`.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Final, Literal

from ogive.export.level_matching import UTC_MARKS, Folding, LevelKeys
from ogive.export.summands import memoised
from ogive.export.workbook.arithmetic import operation
from ogive.export.workbook.sheets import (
    MISSING,
    MOST_NESTED_CALLS,
    TITLE,
    Block,
    Computed,
    Sheets,
    characters,
    constant,
    position,
)
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.tables.spelling import INVISIBLE, MARKERS, NUMBER_MARKERS, TRUTHS

Holds = Literal["numbers", "dates", "text"]

#: Stands for a number or a date that is not missing and cannot be read, which `predict` refuses.
_UNREADABLE: Final = '"?"'
#: The serial numbers from 1900-03-01, before which the programs' calendars differ, up to 10000.
_SERIAL_DAYS: Final = (61, 2_958_466)
_MILLISECONDS_IN_DAY: Final = 86_400_000
_DIGITS: Final = "0123456789"


class WorkbookExporter:
    """What a column's encoder calls to read that column in a workbook.

    It implements the protocol `Exporter`, which documents its methods. A value is a reference to a
    cell of the workings, which holds empty text where the value is missing.
    """

    title = TITLE

    def __init__(self, sheets: Sheets) -> None:
        self._sheets = sheets
        self._workings = sheets.workings
        self._spellings = sheets.spellings
        self._lines = {column: line for line, column in enumerate(sheets.columns)}
        self._headings = self._list_headings()
        #: What each column was read as.
        self.holds: dict[str, Holds] = {}
        #: By column, a formula that is true where its cell cannot be read, or is a new level.
        self._unreadable: dict[str, str] = {}
        self._unseen: dict[str, str] = {}
        #: Formulas that are true where the as-of date cannot be the row's.
        self._wrong_as_of: list[str] = []
        #: The results of `apply`.
        self._computed: set[str] = set()
        #: The results of the `memoised` methods.
        self.memo: dict[str, str] = {}

    @memoised
    def numbers(self, column: str) -> str:
        self.holds.setdefault(column, "numbers")
        cell = self._number_or_word(column)
        from_text = _numeral(cell, _UNREADABLE)
        for word, number in TRUTHS.items():
            from_text = f'IF({cell}="{word}",{number},{from_text})'
        return self._read(column, cell, cell, from_text)

    def days(self, column: str, day_first: bool | None) -> str:
        self.holds[column] = "dates"
        return self._days(column)

    @memoised
    def as_of_day(self, day: float) -> str:
        cell = self._sheets.as_of
        self._wrong_as_of.append(f"NOT(ISNUMBER({cell}))")
        return self._workings.number("as-of date", f"{cell}-DATE(1970,1,1)", [cell])

    def refuse_later_dates(self, days_before: str) -> None:
        """Leave a row unscored if its `days_before` show that the as-of date is out of date."""
        self._wrong_as_of.append(f"IF(ISNUMBER({days_before}),{days_before}<0,FALSE)")

    @memoised
    def ticked(self, column: str, separator: str, options: Sequence[str], option: str) -> str:
        listed = self._ticked_list(column, separator, options)
        forms = Folding(options).option_keys(option)
        keys = self._spellings.add([column, separator + key + separator, option] for key in forms)
        is_listed = f"SUMPRODUCT(--ISNUMBER(FIND({keys.column(1)},{listed})))>0"
        formula = f"IF(LEN({listed})=0,{MISSING},IF({is_listed},1,0))"
        return self._workings.value(f"{column}[{option}]", formula)

    @memoised
    def level_codes(self, encoder: CodedEncoder) -> str:
        column = encoder.column
        keys = LevelKeys(encoder)
        cell = self._number_or_text(column)
        tidy = self._workings.value(f"{column}: tidy", self._tidied(column, cell, keys))
        # A single letter keeps its case, as in `LevelKeys.key`.
        lower = self._lowered(column, tidy, keys)
        key = self._workings.value(f"{column}: key", f"IF(LEN({tidy})>1,{lower},{tidy})")
        stem = self._workings.value(f"{column}: stem", _without_stop(key))
        markers = {text: code for text, code in keys.folded.items() if code == encoder.missing_code}
        levels = {text: code for text, code in keys.folded.items() if text not in markers}

        attempts = [
            self._by_text(encoder, cell, keys.exact),
            self._by_text(encoder, tidy, keys.cased),
            self._by_text(encoder, stem, levels),
        ]
        if keys.timestamps:
            days = self._as_days(column, cell, key)
            moments = {_milliseconds(text): code for text, code in keys.timestamps.items()}
            moment = f"IF(ISNUMBER({days}),ROUND({days}*{_MILLISECONDS_IN_DAY},0),NA())"
            attempts.append(self._by_number(encoder, moment, moments))
        if keys.numbers:
            number = f"IF(ISNUMBER({cell}),{cell},{_numeral(key, 'NA()')})"
            number = self._workings.number(f"{column}: number", number, [])
            decimals = {float(text): code for text, code in keys.numbers.items()}
            attempts.append(self._by_number(encoder, number, decimals))
        attempts.append(self._by_text(encoder, key, markers))

        formula = f"IF(LEN({tidy})=0,{encoder.missing_code},{encoder.average})"
        for attempt in filter(None, reversed(attempts)):
            formula = f"IFERROR({attempt},{formula})"
        code = self._workings.value(f"{column}: level", formula)
        self._unseen[column] = f"{code}={encoder.average}"
        return code

    def apply(self, name: str, *arguments: str | float) -> str:
        operands = [x if isinstance(x, str) else constant(x) for x in arguments]
        are_computed = not self._computed.isdisjoint(operands)
        result = operation(self._workings, f"step: {name}", name, operands, are_computed)
        self._computed.add(result)
        return result

    def problem(self) -> str:
        """A column that says why `predict` would refuse the row, or else is empty."""
        places = self._headings.column(1)
        first_absent = f"INDEX({self._headings.column(0)},MATCH(0,{places},0))"
        names = self._names("unreadable", self._unreadable)
        unreadable = f'IF(LEN({names})>0,"Cannot read "&{names},{MISSING})'
        if self._wrong_as_of:
            advice = f'"Set the as-of date on {self._sheets.model.name}"'
            unreadable = f"IF(OR({','.join(self._wrong_as_of)}),{advice},{unreadable})"
        formula = f'IF(MIN({places})=0,"No column is headed "&{first_absent},{unreadable})'
        return self._workings.value("problem", formula)

    def unseen(self) -> str:
        """A column that names the columns in which the row has a level that training never saw."""
        return self._names("unseen levels in", self._unseen)

    def _names(self, label: str, conditions: Mapping[str, str]) -> str:
        """A column that lists the names of the columns whose conditions hold."""
        parts = [
            f'IF({condition},", "&{self._headings.cell(0, self._lines[column])},{MISSING})'
            for column, condition in conditions.items()
        ]
        listed = self._workings.joined(label, "&", parts) or MISSING
        return self._workings.value(label, f"MID({listed},3,1000)")

    def _list_headings(self) -> Block:
        """List the model's columns, each with its place on the first sheet, or 0 if it has none."""
        listing = self._spellings
        listing.begin(["Heading"], ["Its column's number"])
        headings = f"INDEX({self._sheets.inputs},1,0)"
        first = len(listing.lines) + 1
        block = listing.add(
            [column, Computed(f"IFERROR({position(f'A{first + line}', headings)},0)", line + 1)]
            for column, line in self._lines.items()
        )
        listing.begin(["Column", "Spelling", "Stands for"], ["Number"])
        return block

    def _pasted(self, column: str) -> str:
        """A reference to the row's cell in a column of the first sheet."""
        place = self._headings.cell(1, self._lines[column])
        return f"INDEX({self._sheets.inputs},{self._workings.row},{place})"

    @memoised
    def _number_or_text(self, column: str) -> str:
        """The cell's number or its text. An error, such as #N/A, is missing."""
        self.holds.setdefault(column, "text")
        cell = self._pasted(column)
        truth = f'IF({cell},"True","False")'
        formula = f'IF(ISLOGICAL({cell}),{truth},IF(ISNUMBER({cell}),{cell},{cell}&""))'
        return self._workings.value(f"{column}: cell", f"IFERROR({formula},{MISSING})")

    @memoised
    def _number_or_word(self, column: str) -> str:
        """The same for a column of numbers or dates, whose text is trimmed and in lower case."""
        cell = self._pasted(column)
        word = f'LOWER(TRIM(SUBSTITUTE({cell},{characters(chr(0xA0))}," ")))'
        formula = f"IF(ISNUMBER({cell})+ISLOGICAL({cell}),{cell}+0,{word})"
        return self._workings.value(f"{column}: cell", f"IFERROR({formula},{MISSING})")

    def _read(self, column: str, cell: str, from_number: str, from_text: str) -> str:
        """A column's number or date, given the formulas for a cell with a number and with text."""
        is_marker = f"ISNUMBER({position(cell, self._markers('numbers and dates'))})"
        from_text = f"IF(LEN({cell})=0,{MISSING},IF({is_marker},{MISSING},{from_text}))"
        value = self._workings.value(column, f"IF(ISNUMBER({cell}),{from_number},{from_text})")
        self._unreadable[column] = f"{value}={_UNREADABLE}"
        return value

    @memoised
    def _markers(self, among: Literal["numbers and dates", "ticked options"]) -> str:
        """A reference to the markers of a missing value, in lower case."""
        markers = MARKERS if among == "ticked options" else NUMBER_MARKERS
        lines = ([f"(any of {among})", marker, "(missing)"] for marker in sorted(markers - {""}))
        return self._spellings.add(lines).column(1)

    @memoised
    def _days(self, column: str) -> str:
        cell = self._number_or_word(column)
        days = self._as_days(column, cell, cell)
        return self._read(column, cell, days, days)

    def _as_days(self, column: str, cell: str, text: str) -> str:
        """Days since 1970, from a `cell` with a serial number, or else its ISO `text`."""
        workings = self._workings
        # What follows the date, as "t06:30:00+02:00" or " 06:30 utc" does.
        clock = f"MID({text},12,99)"
        for mark in (*UTC_MARKS[-2:], " "):
            clock = f'SUBSTITUTE({clock},"{mark}",{MISSING})'
        clock = workings.value(f"{column}: time", f"IF(ISTEXT({cell}),{clock},{MISSING})")
        zone_starts = f'MIN(FIND("+",{clock}&"+"),FIND("-",{clock}&"-"))'
        zone = workings.value(f"{column}: zone", f"MID({clock},{zone_starts},99)")
        least, beyond = _SERIAL_DAYS
        serial = f"IF(AND({cell}>={least},{cell}<{beyond}),{cell}-DATE(1970,1,1),NA())"
        iso = f"{_iso_day(text)}+{_time_of_day(clock, zone)}"
        seconds = workings.number(
            f"{column}: seconds", f"86400*IF(ISNUMBER({cell}),{serial},{iso})", []
        )
        # Without a serial number's rounding error, a time on a bin's edge falls as in `predict`.
        whole = f"ROUND({seconds},0)"
        days = f"IF(ABS({seconds}-{whole})<0.00001,{whole},{seconds})/86400"
        return workings.value(f"{column}: days", f"IF(ISNUMBER({seconds}),{days},{_UNREADABLE})")

    @memoised
    def _ticked_list(self, column: str, separator: str, options: Sequence[str]) -> str:
        """A cell such as "Radio; Post" in the form ";radio;post;", or else missing."""
        folding = Folding(options)
        cell = self._number_or_text(column)
        tidy = self._workings.value(f"{column}: tidy", self._tidied(column, cell, folding))
        bare = f'SUBSTITUTE({self._lowered(column, tidy, folding)}," ",{MISSING})'
        bare = self._workings.value(f"{column}: key", bare)
        mark = self._spellings.add([[column, separator, "(between options)"]]).cell(1)
        is_marker = f"ISNUMBER({position(bare, self._markers('ticked options'))})"
        formula = f"IF(OR(LEN({bare})=0,{is_marker}),{MISSING},{mark}&{bare}&{mark})"
        return self._workings.value(f"{column}: options", formula)

    def _tidied(self, column: str, text: str, folding: Folding) -> str:
        """Text without padding, repeated spaces or invisible marks, as `Folding.tidy` gives it."""
        changes = [(mark, "") for mark in INVISIBLE]
        changes += [(space, " ") for space in folding.spaces[1:]]
        return f"TRIM({self._replaced(column, text, changes)})"

    def _lowered(self, column: str, text: str, folding: Folding) -> str:
        """Tidy text as `Folding.lower` gives it."""
        return f"LOWER({self._replaced(column, text, folding.variants.items())})"

    def _replaced(self, column: str, text: str, changes: Iterable[tuple[str, str]]) -> str:
        """Nested calls of SUBSTITUTE, one for each (old, new), over as many columns as needed."""
        for count, (old, new) in enumerate(changes, 1):
            text = f"SUBSTITUTE({text},{characters(old)},{characters(new)})"
            if count % MOST_NESTED_CALLS == 0:
                text = self._workings.value(f"{column}: step", text)
        return text

    def _by_text(self, encoder: CodedEncoder, text: str, codes: Mapping[str, int]) -> str | None:
        """A formula for the code of a text, which fails on any other. None if there are none."""
        table = self._table(encoder, [(key, code) for key, code in codes.items() if key])
        if not table.length:
            return None
        return f"INDEX({table.column(3)},{position(text, table.column(1))})"

    def _by_number(self, encoder: CodedEncoder, number: str, codes: Mapping[float, int]) -> str:
        """The same for a number."""
        table = self._table(encoder, codes.items())
        return f"INDEX({table.column(3)},MATCH({number},{table.column(1)},0))"

    def _table(self, encoder: CodedEncoder, codes: Iterable[tuple[str | float, int]]) -> Block:
        names = level_names(encoder)
        return self._spellings.add([encoder.column, key, names[code], code] for key, code in codes)


def level_names(encoder: CodedEncoder) -> list[str]:
    """What each of an encoder's codes stands for."""
    unseen = "(unseen or missing)" if encoder.missing_code == encoder.average else "(unseen)"
    last = "(missing)" if encoder.missing_code == encoder.unscorable else "(not used)"
    return [*encoder.levels, unseen, last]


def _without_stop(text: str) -> str:
    """Text without a stray full stop at its end, as `spelling.without_stop` gives it."""
    ending = f"RIGHT({text},2)"
    has_stop = f'AND(LEN({text})>2,RIGHT({text})=".",{ending}<>"..",{ending}<>" .")'
    return f"IF({has_stop},LEFT({text},LEN({text})-1),{text})"


def _count(text: str, wanted: str) -> str:
    """How many characters of a text are among the `wanted`."""
    array = ",".join(map(characters, wanted))
    return f"SUMPRODUCT(LEN({text})-LEN(SUBSTITUTE({text},{{{array}}},{MISSING})))"


def _decimal(text: str) -> str:
    """Text as a number with a decimal point. VALUE would follow the regional settings."""
    return f'_xlfn.NUMBERVALUE({text},".",",")'


def _numeral(text: str, otherwise: str) -> str:
    """Text in lower case, such as "-1.5e-3", as a number.

    NUMBERVALUE alone would take 1,5 for 15, 1 2 for 12, 5% for 0.05 and 1-2 for a date.
    """
    unsigned = f'SUBSTITUTE(SUBSTITUTE("e"&{text},"e-","e"),"e+","e")'
    is_plain = f"AND({_count(text, _DIGITS)}>0,{_count(unsigned, f'{_DIGITS}.e')}=LEN({unsigned}))"
    return f"IF({is_plain},IFERROR({_decimal(text)},{otherwise}),{otherwise})"


def _iso_day(text: str) -> str:
    """Days since 1970 for text that begins as 2024-01-31 does. It fails on any other."""
    year, month, day = (f"VALUE(MID({text},{at}))" for at in ("1,4", "6,2", "9,2"))
    # DATE knows no year before 1900, but the calendar repeats every 400 years, or 146,097 days.
    date = f"DATE(2000+MOD({year},400),{month},{day})"
    checks = [
        f"{_count(f'LEFT({text},10)', _DIGITS)}=8",
        f'MID({text},5,1)&MID({text},8,1)="--"',
        f'ISNUMBER(FIND(MID({text}&" ",11,1)," t"))',
        f"MONTH({date})={month}",  # DATE would take February 30 for a day in March
    ]
    return f"IF(AND({','.join(checks)}),{date}-DATE(1970,1,1)+146097*(INT({year}/400)-5),NA())"


def _time_of_day(clock: str, zone: str) -> str:
    """The part of a day in UTC for a `clock` such as 06:30:15.5+02:00, which ends in its `zone`."""
    local = f"LEFT({clock},LEN({clock})-LEN({zone}))"
    hours, minutes = (f"VALUE(MID({clock},{at},2))" for at in (1, 4))
    seconds = _decimal(f'"0"&MID({local},7,99)')
    offset = f'SUBSTITUTE({zone},":",{MISSING})&"00000"'
    sign = f'IF(LEFT({zone})="-",-1,1)'
    ahead = f"{sign}*(VALUE(MID({offset},2,2))*60+VALUE(MID({offset},4,2)))"
    checks = [
        f"{_count(clock, f'{_DIGITS}:.+-')}=LEN({clock})",
        f'MID({clock},3,1)&MID({local}&":",6,1)="::"',
        f"{hours}<24,{minutes}<60,{seconds}<60",
    ]
    fraction = f"(({hours}*60+{minutes}-{ahead})*60+{seconds})/86400"
    return f"IF(LEN({clock})=0,0,IF(AND({','.join(checks)}),{fraction},NA()))"


def _milliseconds(timestamp: str) -> float:
    """The whole milliseconds from 1970 to a timestamp in UTC, which is all that a cell keeps."""
    elapsed = datetime.fromisoformat(timestamp) - datetime(1970, 1, 1)
    return round(elapsed / timedelta(milliseconds=1))
