"""Write the signature and docstring of `ogive.fit`, and the manual's table, from the options.

Run it, as `make options`, after a change to `ogive/options/table.py`.
"""

import ast
import inspect
import json
import textwrap
from pathlib import Path

from ogive.api.options.table import OPTIONS, TASKS, Options

ROOT = Path(__file__).parents[1]
ENTRY = ROOT / "src/ogive/api/entry.py"
REFERENCE = ROOT / "docs/reference.md"


def written_types():
    """Each option's type, as the table's source spells it."""
    (table,) = ast.parse(inspect.getsource(Options)).body
    fields = [node for node in table.body if isinstance(node, ast.AnnAssign)]
    return {
        field.target.id: ast.unparse(field.annotation.slice.elts[0]).replace("'", '"')
        for field in fields
    }


def written_default(option):
    return json.dumps(option.default) if isinstance(option.default, str) else repr(option.default)


def meaning(option):
    return f"{option.summary} {option.details}".strip()


def signature():
    return "".join(
        f"    {name}: {hint} = {written_default(OPTIONS[name])},\n"
        for name, hint in written_types().items()
    )


def parameters():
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
    lines = []
    for task, options in TASKS.items():
        lines += [f"### {task.title}", ""]
        lines += [f"`ogive fit --help {task.word}` lists these. [Read more]({task.page}).", ""]
        lines += ["| Flag | Keyword | Meaning |", "|---|---|---|"]
        for option in options:
            flags = [f"`{f'{flag} {option.metavar}'.strip()}`" for flag in option.flags]
            flags += ["repeatable"] if option.value.repeats else []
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
    """What each file should hold."""
    entry = replaced(ENTRY.read_text("utf-8"), "    *,\n", ") -> Analysis:", signature())
    entry = replaced(entry, "a pattern of files.\n", "\n    Returns\n", parameters())
    marks = "<!-- Written by `make options`. -->\n\n", "## `fit --json`"
    return {ENTRY: entry, REFERENCE: replaced(REFERENCE.read_text("utf-8"), *marks, manual())}


if __name__ == "__main__":
    for path, text in current_texts().items():
        path.write_text(text, "utf-8")
