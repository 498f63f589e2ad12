"""Which of two classes is the event whose odds are modelled.

Only the words decide. Which class is rarer can change from one month's table to the next.

The order of an ordinal target's classes. The alphabet is never taken for one.
"""

import re
from collections import Counter
from collections.abc import Sequence

from ogive._util.errors import InputError, option
from ogive.methods.preparation.automatic_terms import level_named
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import Source
from ogive.model.terms.formula.syntax import ORDERED, bound, function_of
from ogive.model.terms.formula.target import Target
from ogive.tables.columns import Label
from ogive.tables.formatting import listed, spell
from ogive.tables.notes import AbsentClasses
from ogive.tables.spelling import respell
from ogive.tables.table import Table


def _any_of(phrases: str) -> re.Pattern[str]:
    """Finds any of the phrases, inflected or not. A hyphen stands for a space or for nothing."""
    choices = "|".join(phrases.split()).replace("-", " ?")
    return re.compile(rf"\b(?:{choices})(?:e?[sd]|ers?|ing)?\b")


_AFFIRMATIVE = {"yes", "y", "true", "t", "1", "+1", "1.0", "ja", "oui", "sí", "si", "sim"}
_MISHAPS = _any_of("""
    case event dead death die deceased fatal fatality killed mortality perish drowned expired
    relapse recur recurred recurrence recurrent progressed progression metastasis metastatic
    disease sick ill illness infected infection affected malignant malignancy cancer cancerous
    carcinoma melanoma tumor tumour lesion pathological abnormal atypical diabetes diabetic
    demented dementia depressed depression stroke sepsis septic pneumonia hypertension
    hypertensive obese injured injury fracture complication adverse readmitted readmission toxic
    poisonous
    default delinquent delinquency arrears late overdue past-due unpaid not-paid not-fully-paid
    charged?-off writ(?:e|ten)-off bankrupt bankruptcy insolvent foreclosed foreclosure
    distressed bad risky high-risk at-risk fraud fraudulent fraudster scam illicit suspicious
    counterfeit forged fake denied rejected declined recidivist reoffend arrested
    churn attrited attrition lapsed cancel cancelled cancellation terminated resigned quit exited
    leaver drop-out dropped-out abandoned no-show complaint complained
    spam junk phishing malicious malware attack intrusion abuse abusive offensive bot
    fault faulty defect defective broken damaged cracked error anomaly anomalous outlier crash
    accident incident outage leak scrap delayed nok
""")
# These yield to a mishap: "died" against "cured". "failure" and "lost" tie with their opposites.
_EVENTS = _any_of("""
    positive pos present detected occurred exposed success successful succeeded fail failure won
    win lost loss cured recovered remission responder responded response converted conversion
    click purchase bought buyer subscribed enrolled claim
""")
_ABSENCES = _any_of("""
    false none nothing neither absent absence negative neg control ctrl placebo sham healthy
    normal benign alive living lived survive survivor survival censored cleared
    good repaid fully-paid paid-off paid-in-full performing solvent on-time low-risk legit
    legitimate genuine authentic stay retained existing loyal ham clean safe harmless
    ok okay intact working functional operational nominal
""")
_YES = _any_of("yes true")
_NEGATION = re.compile(r"\b(?:no|not|non|never|without|(?:did|does|is|was|has)nt)\b|. free$")
_NEGATED_WORD = re.compile(r"(?:non|not|no|un)(.{3,})|(.{3,})(?:free|less)")
# These prefixes begin many other words, so they deny only a word of the other class.
_DENIALS = ("non", "not", "no", "un", "in", "im", "il", "ir", "dis", "a")


def positive_class(target: str, levels: Sequence[str], wanted: Label | None) -> int:
    """The wanted class, else the one that reads more like an event, else the later one."""
    if wanted is None:
        first, second = levels[:2]
        return 0 if len(levels) == 2 and _rank(first, second) > _rank(second, first) else 1
    if len(levels) > 2:
        raise InputError(
            f"{option('positive')} needs a target with two classes, and {target!r} has "
            f"{len(levels)}."
        )
    return level_named(wanted, levels, "The positive class", target)


def _rank(label: str, partner: str) -> int:
    """Above 0 for an event, and below 0 for its absence."""
    # What stands in brackets explains a label, as in "default (no payment)".
    head, other_head = (name.partition("(")[0].strip() for name in (label, partner))
    if head and other_head and head != other_head:
        label, partner = head, other_head
    text = _words(label)
    is_plus = "+" in label and re.sub("[-\u2212\u2013]", "+", partner) == label.replace("-", "+")
    is_plus = is_plus and label.count("+") > partner.count("+")
    if is_plus or label.casefold() in _AFFIRMATIVE or _YES.match(text):
        return 3
    others = _words(partner).split()
    denials = {prefix + word for prefix in _DENIALS for word in others if len(word) > 2}
    text = " ".join(_spelled_out(word, denials) for word in text.split())
    # A negation inside a known phrase, as in "no show", is part of the event's name.
    if _NEGATION.search(_MISHAPS.sub("event", text)):
        return -_sense(text) or -1
    return _sense(text)


def _words(label: str) -> str:
    """In lower case with single spaces, whether written as ChargedOff or as CHARGED_OFF."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("['\u2019]", "", label))
    return " ".join(re.findall(r"[^\W\d_]+", spaced.casefold()))


def _spelled_out(word: str, denials: set[str]) -> str:
    """A word such as "nonfraud" as "not fraud"."""
    if _sense(word):
        return word
    if (parts := _NEGATED_WORD.fullmatch(word)) and _sense(stem := parts[1] or parts[2]):
        return f"not {stem}"
    return "not" if word in denials else word


def _sense(text: str) -> int:
    """What the known words add up to: those of "disease absent" cancel."""
    event = 2 if _MISHAPS.search(text) else int(bool(_EVENTS.search(text)))
    return event - 2 * bool(_ABSENCES.search(_MISHAPS.sub("event", text)))


_SPELLED = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905


def has_declared_order(source: Source) -> bool:
    """Whether the file, the frame or the formula puts the target's levels in an order."""
    if source.roles.target is None or not isinstance(table := source.rows.cells, Table):
        return False
    target = Target.among(source.roles.target, table.names)
    if (call := target.expression) is None:
        return target.name in table.names and table.cells(target.name).is_ordered
    if call.function is None or target.counts:
        return False
    return function_of(call) == "cut" or "levels" in bound(call)


def looks_ordered(source: Source) -> bool:
    """Whether it has such an order, or the formula at least calls it ordered."""
    call = Target.among(str(source.roles.target), source.rows.table.names).expression
    is_called = call and call.function and (call.function in ORDERED or "ordered" in call.keywords)
    return bool(is_called) or has_declared_order(source)


def in_order(request: FitRequest, source: Source) -> Source:
    """The rows with their classes from the lowest up."""
    target, outcome = source.roles.target or "y", source.rows.outcome
    if request.positive is not None or target in request.reference:
        given = option("reference" if request.positive is None else "positive")
        raise InputError(
            f"{given} cannot go with an ordinal target, whose odds are always those of a higher "
            f"class. To turn the scale round, reverse {option('order')}."
        )
    if request.order is not None:
        return _as_listed(source, list(request.order), target)
    words = [label.lower() for label in outcome.labels if isinstance(label, str)]
    if words and set(words) <= set(_SPELLED):
        return source.in_order(sorted(range(len(words)), key=lambda k: _SPELLED.index(words[k])))
    if len(words) > 2 and not has_declared_order(source):
        raise InputError(
            f"The classes of {target!r} are text, so their order is not known: "
            f"{listed(outcome.levels, 12)}. List them from the lowest up in {option('order')}."
        )
    return source


def _as_listed(source: Source, order: list[Label], target: str) -> Source:
    levels = source.rows.outcome.levels
    names = respell(map(spell, order), levels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{option('order')} lists {listed(repeated)} more than once.")
    absent = [name for name in names if name not in levels]
    if lacking := [level for level in levels if level not in names]:
        others = f" It lists {listed(absent)}, which no row has." if absent else ""
        if any("," in level for level in lacking):
            others += ' A class with a comma goes in double quotes, as in "(0,5]","(5,9]".'
        raise InputError(
            f"The target {target!r} has {listed(lacking)}, which {option('order')} lacks.{others}"
        )
    if absent:
        source = source.with_notes(AbsentClasses(tuple(absent)))
    return source.in_order([levels.index(name) for name in names if name in levels])
