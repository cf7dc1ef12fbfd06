"""Writes reference.md from the signatures and docstrings in the code: `python docs/generate_reference.py`.

Signatures come from the source text, since the `repr` of an annotation depends on the versions of Python and NumPy.
"""

import ast
import functools
import importlib
import inspect
import itertools
import re
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path

from lem_framework.plugin_manager import list_plugins
from lem_framework.plugin_manager.registration import HOOK_NAMES

REFERENCE_PATH = Path(__file__).with_name("reference.md")
MAX_SIGNATURE_LENGTH = 100
SUBPACKAGES = ("journal", "tables", "language", "testing")
INTRODUCTION = """\
# Reference

The [hooks](#hooks), the standard [plugins](#plugins) with their options, and the [Python API](#python).
`python docs/generate_reference.py` writes this page from the code.

## Hooks

| The results combine as | Meaning |
|---|---|
| First result | The plugin named last is called first, and `None` defers to the next. |
| Chained | Plugins are called in the order named. Each gets the result of the one before, and `None` keeps it. |
| All results | Every plugin is called, in the order named. |

pluggy's `tryfirst`, `trylast`, `specname` and wrappers work as it documents them. A wrapper receives the first result,
or else the list of results; of a chained hook, the last item counts."""


@functools.cache
def parse_module(module_name: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(importlib.import_module(module_name))).body


def iterate_definitions(body: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt, str]]:
    """Yield the name, the node and the docstring of each function, class and attribute in `body`."""
    for node, successor in itertools.zip_longest(body, body[1:]):
        match node:
            case ast.FunctionDef() | ast.ClassDef():
                yield node.name, node, ast.get_docstring(node) or ""
            case (
                ast.AnnAssign(target=ast.Name(id=name) | ast.Attribute(attr=name))
                | ast.Assign(targets=[ast.Name(id=name) | ast.Attribute(attr=name)])
            ):
                match successor:
                    case ast.Expr(value=ast.Constant(value=str(docstring))):
                        yield name, node, inspect.cleandoc(docstring)
                    case _:
                        yield name, node, ""


def find_definition(module_name: str, name: str) -> tuple[str, ast.stmt, str]:
    """Return the defining module, the node and the docstring of `name`, following imports."""
    body = parse_module(module_name)
    for node in body:
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names if not alias.asname):
            return find_definition(str(node.module), name)
    return {key: (module_name, node, docstring) for key, node, docstring in iterate_definitions(body)}[name]


def format_signature(name: str, node: ast.stmt) -> str:
    """Return the declaration of `node` on one line, without `self` and without attrs' validators."""
    match node:
        case ast.FunctionDef(returns=ast.expr() as returns):
            if any(ast.unparse(decorator).endswith("property") for decorator in node.decorator_list):
                return f"{name}: {ast.unparse(returns)}"
            parameters = ast.unparse(node.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
            parameters = re.sub(r"(?<=\S)=(?=\S)", " = ", parameters)
            return f"{name}({parameters})" + ("" if node.name == "__init__" else f" -> {ast.unparse(returns)}")
        case ast.ClassDef():
            return f"class {name}({', '.join(map(ast.unparse, node.bases))})".removesuffix("()")
        case ast.AnnAssign(value=ast.Call(keywords=keywords)):
            defaults = [ast.unparse(keyword.value) for keyword in keywords if keyword.arg == "default"]
            defaults += [f"{ast.unparse(keyword.value)}()" for keyword in keywords if keyword.arg == "factory"]
            return " = ".join([f"{name}: {ast.unparse(node.annotation)}", *defaults])
        case ast.AnnAssign(target=ast.Name(), value=value) if not isinstance(value, ast.Dict):
            return ast.unparse(node)
        case ast.AnnAssign():
            return f"{name}: {ast.unparse(node.annotation)}"
    return name


def format_members(module_name: str, definition: ast.ClassDef) -> Iterator[str]:
    """Yield a list item for the constructor and for each public member, including those of bases in the same module."""
    classes = {node.name: node for node in parse_module(module_name) if isinstance(node, ast.ClassDef)}
    bases = [classes[name] for name in map(ast.unparse, definition.bases) if name in classes]
    members = list({item[0]: item for node in (*bases, definition) for item in iterate_definitions(node.body)}.values())
    for name, node, _ in tuple(members):
        if name == "__init__" and isinstance(node, ast.FunctionDef):
            members += [item for item in iterate_definitions(node.body) if f"self.{item[0]}" in ast.unparse(node)]
    for name, node, docstring in members:
        if name == "__init__" or not name.startswith("_"):
            signature = format_signature(definition.name if name == "__init__" else name, node)
            yield "- " + textwrap.indent(f"`{signature}`. {docstring}".removesuffix(". "), "  ").lstrip()


def format_definition(module_name: str, name: str, heading: str) -> Iterator[str]:
    defining_module, node, docstring = find_definition(module_name, name)
    signature = format_signature(name, node)
    yield f"{heading} {name}"
    if signature not in (name, f"class {name}"):
        if len(signature) > MAX_SIGNATURE_LENGTH:
            signature = re.sub(r"(\(|, )(?=\*|\w+: )", lambda match: f"{match[1].strip()}\n    ", signature)
        yield f"```py\n{signature}\n```"
    yield re.sub(r"^:param (\w+):", r"- `\1`:", docstring, flags=re.MULTILINE)
    if isinstance(node, ast.ClassDef):
        yield "\n".join(format_members(defining_module, node))


def format_plugins() -> Iterator[str]:
    """Yield the sections of `core` and the standard plugins, whatever else is installed."""
    standard_names = {"core"}
    for manifest in REFERENCE_PATH.parents[1].glob("plugins/*/pyproject.toml"):
        entry_points = tomllib.loads(manifest.read_text("utf-8"))["project"].get("entry-points", {})
        standard_names.update(entry_points.get("lem_framework", {}))
    plugins = {plugin.name: plugin for plugin in list_plugins()}
    for name in sorted(standard_names):
        if (plugin := plugins[name]).error:
            raise ImportError(f"cannot load plugin {name!r}: {plugin.error}")
        hooks, presets = (", ".join(f"`{item}`" for item in items) for items in (plugin.hooks, plugin.presets))
        yield from (f"### {name}", plugin.summary, f"Hooks: {hooks}. Presets: {presets or 'none'}.")
        yield "\n".join(
            f"- `{option.name}: {option.type} = {option.default!r}`. {option.doc}".rstrip()
            + "".join(f" In `{preset}`: `{value!r}`." for preset, value in option.preset_values.items())
            for option in plugin.options
        )


def generate_reference() -> str:
    """Return the Markdown text of the whole page."""
    blocks = [INTRODUCTION]
    for name in HOOK_NAMES:
        blocks += format_definition("lem_framework.hookspecs", name, "###")
    blocks += ["## Plugins", *format_plugins(), "## Python"]
    for module_name in ("lem_framework._exports", *(f"lem_framework.{name}" for name in SUBPACKAGES)):
        blocks.append(f"### {module_name.removesuffix('._exports')}")
        for name in importlib.import_module(module_name).__all__:
            blocks += format_definition(module_name, name, "####")
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(generate_reference(), "utf-8")
