"""Words that several sentences share, among them those that depend on the link."""

from collections.abc import Sequence

from ogive.model.model import Model


def joined(names: Sequence[str], most: int = 100) -> str:
    """Names as a list in a sentence, "a, b and c", with semicolons if the names have commas.

    A list is cut to `most` items, of which the last counts the rest: "a, b and 7 more".
    """
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    mark = "; " if any(", " in name for name in names) else ", "
    return " and ".join(filter(None, [mark.join(names[:-1]), *names[-1:]]))


def capitalised(text: str) -> str:
    """The text with a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def with_article(noun: str) -> str:
    """A noun with its article: "an odds ratio", "a hazard ratio" or, letter by letter, "an HR"."""
    vowel_sounds = "AEFHILMNORSX" if noun.isupper() else "aeiou"
    return f"{'an' if noun[0] in vowel_sounds else 'a'} {noun}"


def effect(model: Model) -> str:
    """What a term's effect is called, such as "odds ratio", "hazard ratio" or "coefficient"."""
    return model.family.scale.ratio or "coefficient"


def parallel_slopes(model: Model) -> str:
    """An ordinal model's assumption: "proportional odds" or "hazards", or "parallel slopes"."""
    quantity = model.family.link.scale.quantity  # "odds", "hazard" or None
    return "parallel slopes" if quantity is None else f"proportional {quantity.removesuffix('s')}s"
