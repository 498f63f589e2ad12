"""Which of a target's two classes is the event, and in what order ordinal classes come.

Unless the user names the positive class, it is chosen by the words of the two labels: "died" over
"survived", "yes" over "no". Frequency plays no part, since which class is rarer can change from one
month's table to the next. The order of three or more ordinal classes comes from the user, the file
or the labels' numbers, and never from the alphabet.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Final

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
    """A pattern that finds any of the phrases, inflected or not.

    The phrases are separated by white space. A hyphen within one stands for a space or for nothing.
    """
    choices = "|".join(phrases.split()).replace("-", " ?")
    return re.compile(rf"\b(?:{choices})(?:e?[sd]|ers?|ing)?\b")


_AFFIRMATIVE: Final = {"yes", "y", "true", "t", "1", "+1", "1.0", "ja", "oui", "sí", "si", "sim"}
# Bad outcomes, which are what most models predict.
_MISHAPS: Final = _any_of("""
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
_EVENTS: Final = _any_of("""
    positive pos present detected occurred exposed success successful succeeded fail failure won
    win lost loss cured recovered remission responder responded response converted conversion
    click purchase bought buyer subscribed enrolled claim
""")
# Words for an event's not having happened.
_ABSENCES: Final = _any_of("""
    false none nothing neither absent absence negative neg control ctrl placebo sham healthy
    normal benign alive living lived survive survivor survival censored cleared
    good repaid fully-paid paid-off paid-in-full performing solvent on-time low-risk legit
    legitimate genuine authentic stay retained existing loyal ham clean safe harmless
    ok okay intact working functional operational nominal
""")
_YES: Final = _any_of("yes true")
_NEGATION: Final = re.compile(r"\b(?:no|not|non|never|without|(?:did|does|is|was|has)nt)\b|. free$")
_NEGATED_WORD: Final = re.compile(r"(?:non|not|no|un)(.{3,})|(.{3,})(?:free|less)")
# These prefixes begin many other words, so they deny only a word of the other class.
_DENIALS: Final = ("non", "not", "no", "un", "in", "im", "il", "ir", "dis", "a")


def positive_class(target: str, levels: Sequence[str], wanted: Label | None) -> int:
    """The index of the class whose probability is modelled.

    It is the `wanted` class, or else the one of two that reads more like an event, or else the
    second.
    """
    if wanted is None:
        first, second = levels[:2]
        if (first, second) == ("0", "1"):  # the commonest case, which has no words to weigh
            return 1
        return (
            0 if len(levels) == 2 and _event_rank(first, second) > _event_rank(second, first) else 1
        )
    if len(levels) > 2:
        raise InputError(
            f"{option('positive')} needs a target with two classes, and {target!r} has "
            f"{len(levels)}."
        )
    return level_named(wanted, levels, "The positive class", target)


def _event_rank(label: str, partner: str) -> int:
    """How much a label reads like an event, beside the other class's label, `partner`.

    3 is a plain yes, 2 a mishap, 1 another event, 0 unknown, and below 0 an event's absence.
    """
    if label.isdigit() and partner.isdigit():  # the usual codes, which have no words to look up
        return 3 if label in _AFFIRMATIVE else 0
    # What stands in brackets explains a label, as in "default (no payment)".
    head, other_head = (name.partition("(")[0].strip() for name in (label, partner))
    if head and other_head and head != other_head:
        label = head
        partner = other_head
    text = _words(label)
    # As in "HIV+" beside "HIV-".
    partner_with_plus = re.sub("[-\u2212\u2013]", "+", partner)
    differs_in_signs = partner_with_plus == label.replace("-", "+")
    has_plus_for_minus = differs_in_signs and label.count("+") > partner.count("+")
    if has_plus_for_minus or label.casefold() in _AFFIRMATIVE or _YES.match(text):
        return 3
    partner_words = _words(partner).split()
    denials = {prefix + word for prefix in _DENIALS for word in partner_words if len(word) > 2}
    text = " ".join(_with_explicit_negation(word, denials) for word in text.split())
    # A negation inside a known phrase, as in "no show", is part of the event's name.
    if _NEGATION.search(_MISHAPS.sub("event", text)):
        return -_vocabulary_rank(text) or -1
    return _vocabulary_rank(text)


def _words(label: str) -> str:
    """A label's words in lower case with single spaces, as from ChargedOff or CHARGED_OFF."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub("['\u2019]", "", label))
    return " ".join(re.findall(r"[^\W\d_]+", spaced.casefold()))


def _with_explicit_negation(word: str, denials: set[str]) -> str:
    """Rewrite a word such as "nonfraud" as "not fraud", and any of the `denials` as "not"."""
    if _vocabulary_rank(word):
        return word
    if (parts := _NEGATED_WORD.fullmatch(word)) and _vocabulary_rank(stem := parts[1] or parts[2]):
        return f"not {stem}"
    return "not" if word in denials else word


def _vocabulary_rank(text: str) -> int:
    """2 for a mishap or 1 for another event, less 2 for an absence: "disease absent" gives 0."""
    event = 2 if _MISHAPS.search(text) else int(bool(_EVENTS.search(text)))
    return event - 2 * bool(_ABSENCES.search(_MISHAPS.sub("event", text)))


_NUMBER_WORDS: Final = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905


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
    """Whether the target's levels have a declared order, or the formula calls them ordered."""
    call = Target.among(str(source.roles.target), source.rows.table.names).expression
    is_called = call and call.function and (call.function in ORDERED or "ordered" in call.keywords)
    return bool(is_called) or has_declared_order(source)


def with_ordered_classes(request: FitRequest, source: Source) -> Source:
    """Put an ordinal target's classes in order, from the lowest up.

    The order is that of the option `order`, of number words, or the one that the levels have.
    Raises InputError for three or more texts whose order nothing declares.
    """
    target = source.roles.target or "y"
    outcome = source.rows.outcome
    if request.positive is not None or target in request.reference:
        given = option("reference" if request.positive is None else "positive")
        raise InputError(
            f"{given} cannot go with an ordinal target, whose odds are always those of a higher "
            f"class. To turn the scale round, reverse {option('order')}."
        )
    if request.order is not None:
        return _in_listed_order(source, list(request.order), target)
    words = [label.lower() for label in outcome.labels if isinstance(label, str)]
    if words and set(words) <= set(_NUMBER_WORDS):
        return source.in_order(
            sorted(range(len(words)), key=lambda k: _NUMBER_WORDS.index(words[k]))
        )
    if len(words) > 2 and not has_declared_order(source):
        raise InputError(
            f"The classes of {target!r} are text, so their order is not known: "
            f"{listed(outcome.levels, 12)}. List them from the lowest up in {option('order')}."
        )
    return source


def _in_listed_order(source: Source, order: list[Label], target: str) -> Source:
    """Order the classes as the user listed them. The list must have each class exactly once."""
    levels = source.rows.outcome.levels
    names = respell(map(spell, order), levels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{option('order')} lists {listed(repeated)} more than once.")
    absent = [name for name in names if name not in levels]
    if lacking := [level for level in levels if level not in names]:
        advice = f" It lists {listed(absent)}, which no row has." if absent else ""
        if any("," in level for level in lacking):
            advice += ' A class with a comma goes in double quotes, as in "(0,5]","(5,9]".'
        raise InputError(
            f"The target {target!r} has {listed(lacking)}, which {option('order')} lacks.{advice}"
        )
    if absent:
        source = source.with_notes(AbsentClasses(tuple(absent)))
    return source.in_order([levels.index(name) for name in names if name in levels])
