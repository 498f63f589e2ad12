"""Numbers and names inside sentences."""

import math
import zlib
from collections.abc import Sequence

from markupsafe import Markup

from ogive.model import Model
from ogive.report.layout import number, odds_ratio, printable
from ogive.tables import spell_day

_LONGEST_NAME = 1000


def short(text: str) -> str:
    """A user's text, which the page wraps. Past any name's length, a checksum keeps it apart."""
    if len(text) > _LONGEST_NAME:
        checksum = zlib.crc32(text.encode(errors="backslashreplace"))
        text = f"{text[:60]}…{text[-60:]} #{checksum:08x}"
    return printable(text)


def say(sentence: str, *names: str) -> Markup:
    """Fill the `{}` in one of our sentences with users' text, which is escaped and set apart."""
    marked = (
        n if isinstance(n, Markup) else Markup("<bdi>{}</bdi>").format(short(n)) for n in names
    )
    return Markup(sentence).format(*marked)


def outcome(model: Model, label: str) -> Markup:
    """That a row is of a class, as a clause."""
    if has_trials(model):
        return say("a trial is a " + ("success" if label == "1" else "failure"))
    return say("{} is {}", model.target or "the target", label)


def has_trials(model: Model) -> bool:
    """Whether its rows count successes and failures, which are the classes 1 and 0."""
    return str(model.target).startswith("cbind(") and model.class_names == ["0", "1"]


def listing(names: Sequence[str], most: int = 3) -> Markup:
    """Some names, joined as in a sentence."""
    parts = [say("{}", name) for name in names[:most]]
    parts += [Markup(f"{len(names) - most:,} more")] if len(names) > most else []
    return Markup(" and ").join(filter(None, [Markup(", ").join(parts[:-1]), *parts[-1:]]))


def amount(value: float, digits: int = 4) -> str:
    """A value without needless zeros."""
    if value == 0 or not 1e-5 <= abs(value) < 1e9:
        return f"{value + 0.0:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "−")


def place(value: float, span: float, is_date: bool = False) -> str:
    """A value of a column, with enough digits to tell it from others within `span`."""
    if is_date:
        return spell_day(value)
    extra = max(round(math.log10(abs(value) / span)), 0) if value and span else 0
    text = amount(value, 3 + extra)
    return text.replace(",", "") if abs(value) < 10_000 else text  # it may be a year


def rounded(value: float, span: float) -> float:
    """The number that `place` writes."""
    return float(place(value, span).replace(",", "").replace("−", "-"))


def percent(share: float) -> str:
    """A share, which is never rounded to none or all."""
    edge = min(share, 1 - share)
    if 0 < edge < 0.0001:
        return "under 0.01%" if share < 0.5 else "over 99.99%"
    if 0 < edge < 0.001:
        return f"{share:.2%}"
    return f"{share:.1%}" if 0 < edge < 0.0495 else f"{share:.0%}"


def times(log_odds: float, width: float = math.inf) -> str:
    """An odds ratio to three digits, or to as many as tell it from 1 and from others in `width`."""
    if abs(log_odds) > 700:
        return odds_ratio(log_odds)
    ratio, finest = math.exp(log_odds), min(abs(log_odds), width / 2) or 1.0
    digits = min(max(3, 1 - math.floor(math.log10(finest))), 10)
    return f"{ratio:,.0f}" if 99.95 <= ratio < 1e6 else number(ratio, digits)
