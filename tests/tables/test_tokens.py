"""Splitting texts into words, and telling free text from other columns."""

import numpy as np
import polars as pl
import pytest

from ogive.tables.free_text import is_free_text
from ogive.tables.tokens import Tokens


def words_of(tokens):
    texts = np.split(tokens.codes, tokens.starts[1:-1])
    return [[tokens.words[code] for code in codes] for codes in texts]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t CALL, 'please'!", "don't call , please !"),
        ("£20\tor\n07700900123 E404", "£ 20 or ########### e404"),
        ("Straße cafe\u0301 ＷＩＤＥ co\u00adop", "strasse café wide coop"),
        ("Привет, МИР", "привет , мир"),
        ("मुझे हिंदी पसंद", "मुझे हिंदी पसंद"),
        ("لا أريد", "لا أريد"),
        ("用git提交。", "用 git 提 交 。"),
        ("ไม่ดี", "ไ ม่ ดี"),
        ("ok❤️😀", "ok ❤ 😀"),
        ("a\0b", "a b"),
        (" N/A ", ""),
        ("x" * 50, "x" * 40),
    ],
)
def test_words(text, words):
    for tokens in (Tokens.of([text, None]), Tokens.of_series(pl.Series([text, None]))):
        assert words_of(tokens) == [words.split(), []]


def test_many_texts_split_as_each_would_alone():
    rng = np.random.default_rng(0)
    characters = [*"ab' É\u0301¨!1234\n\0中ก่-", "  ", "NA"]
    texts = ["".join(rng.choice(characters, rng.integers(0, 12))) for _ in range(2000)]
    tokens = Tokens.of_series(pl.Series(texts))
    assert words_of(tokens) == [words_of(Tokens.of([text]))[0] for text in texts]
    assert words_of(tokens.take(np.array([7, 3, 7]))) == words_of(
        Tokens.of([texts[7], texts[3], texts[7]])
    )


def joined(*choices, separator=" "):
    rng = np.random.default_rng(1)
    return [separator.join(rng.choice(options) for options in choices) for _ in range(300)]


WORDS = ["bill", "late", "router", "slow", "call", "help", "price", "move", "again", "today"]
NAMES = [word.title() + end for word in WORDS for end in ("son", "ley", "ton")]
NUMBERS = [str(number) for number in range(1, 29)]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", joined(*[WORDS] * 3), True),
        ("x", [text.upper() for text in joined(*[WORDS] * 8)], True),
        ("x", joined(*[list("我想取消服务账单太贵了很好")] * 16, separator=""), True),
        ("film title", joined(NAMES, NAMES), True),
        ("passenger", joined(NAMES, ["Mr.", "Mrs."], NAMES, NAMES), False),
        ("home", joined(NUMBERS, NAMES, ["Street,", "Road,"], NAMES), False),
        ("Address 1", joined(*[WORDS] * 8), False),
        ("note", joined(NUMBERS, ["Jan", "Feb"], ["2023", "2024"], NUMBERS, ["am"]), False),
        ("occupation", joined(*[WORDS] * 8)[:60] * 5, False),
        ("x", ["; ".join(sorted(set(text.split()))) for text in joined(*[WORDS] * 5)], False),
    ],
)
def test_what_is_free_text(name, cells, expected):
    assert is_free_text(name, cells) == expected


def test_a_few_sentences_among_stock_phrases_are_free_text_and_a_few_titles_are_not():
    stock = ["left a message", "no answer"] * 450
    assert is_free_text(
        "x", stock + [f"spoke to her about bill {k} on the phone" for k in range(50)]
    )
    assert not is_free_text("x", stock + [f"head of unit {k}" for k in range(50)])
