"""Generate the signature and docstring of `ogive.fit`, and the manual's tables of options.

Run it, as ``make options``, after a change to src/ogive/api/options/table.py. It rewrites the
generated parts of two files in place. A test fails while either is out of date.
"""

import ast
import inspect
import json
import textwrap
from pathlib import Path
from typing import Final

from ogive.api.options.table import OPTIONS, TASKS, Options

ROOT: Final = Path(__file__).parents[1]
ENTRY: Final = ROOT / "src/ogive/api/entry.py"
REFERENCE: Final = ROOT / "docs/reference.md"


def written_types():
    """Each option's type as the table's source spells it: the T in ``name: Annotated[T, ...]``."""
    (table,) = ast.parse(inspect.getsource(Options)).body
    fields = [node for node in table.body if isinstance(node, ast.AnnAssign)]
    return {
        field.target.id: ast.unparse(field.annotation.slice.elts[0]).replace("'", '"')
        for field in fields
    }


def written_default(option):
    """An option's default as Python source, with text in double quotes."""
    return json.dumps(option.default) if isinstance(option.default, str) else repr(option.default)


def meaning(option):
    """An option's whole help: the summary, then the details."""
    return f"{option.summary} {option.details}".strip()


def signature():
    """The keyword-only parameters of `fit`, one a line."""
    return "".join(
        f"    {name}: {hint} = {written_default(OPTIONS[name])},\n"
        for name, hint in written_types().items()
    )


def parameters():
    """The entries of the options in the Parameters section of `fit`'s docstring."""
    lines = []
    for name, hint in written_types().items():
        option = OPTIONS[name]
        default = "optional" if option.default is None else f"default {written_default(option)}"
        hint = hint.removesuffix(" | None").replace("Texts", "str | Sequence[str]")
        lines.append(f"    {name} : {hint}, {default}")
        lines += textwrap.wrap(
            meaning(option), 100, initial_indent=" " * 8, subsequent_indent=" " * 8
        )
    return "\n".join(lines) + "\n"


def manual():
    """A Markdown section for each task, with a table of its options."""
    lines = []
    for task, options in TASKS.items():
        lines += [f"### {task.title}", ""]
        lines += [f"`ogive fit --help {task.word}` lists these. [Read more]({task.page}).", ""]
        lines += ["| Flag | Keyword | Meaning |", "|---|---|---|"]
        for option in options:
            usages = [f"{flag} {option.metavar}".strip() for flag in option.flags]
            flags = [f"`{usage}`" for usage in usages]
            if option.value.repeats:
                flags.append("repeatable")
            keyword = f"`{option.name}={written_default(option)}`"
            cells = [", ".join(flags), keyword, meaning(option)]
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines) + "\n"


def replaced(text, start, end, middle):
    """The text with `middle` in place of all between the first `start` and the next `end`."""
    first = text.index(start) + len(start)
    return text[:first] + middle + text[text.index(end, first) :]


def current_texts():
    """Map each generated file's path to the text that it should hold."""
    entry = replaced(ENTRY.read_text("utf-8"), "    *,\n", ") -> Analysis:", signature())
    entry = replaced(entry, "a pattern of files.\n", "\n    Returns\n", parameters())
    start = "<!-- Written by `make options`. -->\n\n"
    reference = replaced(REFERENCE.read_text("utf-8"), start, "## `fit --json`", manual())
    return {ENTRY: entry, REFERENCE: reference}


if __name__ == "__main__":
    for path, text in current_texts().items():
        path.write_text(text, "utf-8")
