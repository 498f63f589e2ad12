"""Which of these results were asked for, in any of the forms that a user may write."""

import csv
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ogive._util.errors import InputError, option


@dataclass(frozen=True)
class RequestedEffects:
    """`contrast` and `curve` are a column, `COLUMN=VALUES`, a list of those, or a dict."""

    contrast: Any = ()
    curve: Any = ()
    hypothesis: Any = ()
    crude: bool = False
    per: Mapping[str, Any] = field(default_factory=dict)
    label: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("per", "label"):
            if not isinstance(getattr(self, name), Mapping):
                raise InputError(f"{option(name)} must be a dict, with columns for its keys.")
        for name in ("contrast", "curve", "hypothesis"):
            object.__setattr__(self, name, own := _several(getattr(self, name)))
            if not all(isinstance(text, str) for text in own):
                raise InputError(f"{option(name)} must be text, a list of texts, or a dict.")


def _several(given: Any) -> Any:
    if isinstance(given, Mapping):
        return dict(given)
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def columns_with_values(given: Any, columns: Collection[str]) -> Iterator[tuple[str, list[Any]]]:
    """Each column with its values. A name may hold `=`, and values are quoted as in a CSV file."""
    if isinstance(given, Mapping):
        for name, values in given.items():
            yield name, [] if values is None else _several(values)
        return
    for text in given:
        cuts = [k for k, sign in enumerate(text) if sign == "="]
        end = next((k for k in [len(text), *cuts] if text[:k] in columns), [*cuts, len(text)][0])
        yield text[:end], next(csv.reader([text[end + 1 :]], skipinitialspace=True), [])
