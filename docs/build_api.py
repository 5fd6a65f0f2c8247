"""Write api.md from the docstrings of the public names. A test checks that it is up to date."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import docstring_parser

import batchphys

PAGE = Path(__file__).with_name("api.md")


def page() -> str:
    """Return the text of the reference."""
    names = sorted(batchphys.__all__, key=lambda name: (name != "World", name.lower()))
    parts = [
        "# API reference",
        "Built from the docstrings by `python docs/build_api.py`. All names are under `batchphys`.",
        ", ".join(f"[`{name}`](#{name.lower()})" for name in names),
    ]
    for name in names:
        parts += _entry(name, getattr(batchphys, name), "##")
    return "\n\n".join(filter(None, parts)) + "\n"


def _entry(title: str, item: Any, heading: str) -> Iterator[str]:
    yield f"{heading} {title}"
    if callable(item) and (signature := _signature(item)):
        yield f"```text\n{title}{signature}\n```"
    yield from _rendered(inspect.getdoc(item) or "")
    members = _members(item)
    if properties := {name: member for name, member in members.items() if isinstance(member, property)}:
        rows = (f"| `{name}` | {_one_line(member.__doc__)} |" for name, member in properties.items())
        yield "\n".join(["| Attribute | Meaning |", "| --- | --- |", *rows])
    for name in sorted(members.keys() - properties.keys()):
        yield from _entry(f"{title}.{name}", members[name], "###")


def _members(item: Any) -> dict[str, Any]:
    if isinstance(item, ModuleType):
        return {name: getattr(item, name) for name in item.__all__}
    owners = [owner for owner in getattr(item, "__mro__", ()) if owner.__module__.startswith("batchphys")]
    members = {name: getattr(item, name) for owner in owners for name in vars(owner) if name[0] != "_"}
    return {name: m for name, m in sorted(members.items()) if isinstance(m, property) or inspect.isroutine(m)}


def _signature(item: Any) -> str:
    """Leave out the types, which the docstrings give, and the constructors that only the library calls."""
    if inspect.isclass(item) and "Parameters\n---" not in (inspect.getdoc(item) or ""):
        return ""
    parameters = inspect.signature(item).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))


def _rendered(text: str) -> Iterator[str]:
    parsed = docstring_parser.parse(text, docstring_parser.DocstringStyle.NUMPYDOC)
    yield parsed.short_description or ""
    yield parsed.long_description or ""
    yield "\n".join(_item(f"`{p.arg_name}`", p.type_name, p.description) for p in parsed.params)
    yield "\n".join(
        _item(f"Returns {r.return_name or ''}".strip(), r.type_name, r.description)
        for r in parsed.many_returns
    )


def _item(name: str, kind: str | None, description: str | None) -> str:
    return f"- {name}{f' ({kind})' if kind else ''}{f': {_one_line(description)}' if description else ''}"


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
