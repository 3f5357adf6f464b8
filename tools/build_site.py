"""Builds the manual in build/site with Sphinx, with a reference that is written from the code."""

import ast
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from sphinx.cmd.build import build_main
from typer.cli import get_docs_for_click

from rigloop.cli import build_app
from rigloop.control.learning.problem import Settings as Learning
from rigloop.control.settings import Settings as Design
from rigloop.rig import Rig

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "build/site-source"
SECTIONS = {
    "Guides": "guides/heater guides/motor guides/balancer guides/arm guides/log guides/policy tutorial",
    "Rigs": "rigs boards live hil firmware",
    "Models": "logs models discovery structured-models arms plants estimation",
    "Controllers": "tuning control mpc tracking learning policies codegen",
    "Reference": "commands python rig-toml changelog benchmarks",
    "Developing": "contributing architecture",
}
CONFIGURATION = {
    "project": "Rigloop",
    "extensions": ["myst_parser", "sphinx.ext.autodoc"],
    "html_theme": "furo",
    "html_title": "Rigloop",
    "html_show_copyright": False,
    "default_role": "code",
    "highlight_language": "none",
    "myst_heading_anchors": 3,
    "add_module_names": False,
    "autodoc_member_order": "bysource",
    "autodoc_typehints": "none",  # NumPy's aliases would be spelt out in full
    "maximum_signature_line_length": 90,
}
BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "to", "exclusiveMaximum": "under"}
UNBOUNDED = 1e29


def main() -> int:
    """Any warning fails it, such as one of a broken link or of a page that no section lists."""
    shutil.rmtree(SOURCE, ignore_errors=True)
    shutil.copytree(ROOT / "docs", SOURCE)
    pages = {
        "conf.py": "\n".join(f"{key} = {value!r}" for key, value in CONFIGURATION.items()),
        "index.md": from_root("README.md") + "".join(contents()),
        "changelog.md": from_root("CHANGELOG.md"),
        "commands.md": commands(),
        "python.rst": "\n".join(python()),
        "rig-toml.md": "\n".join(rig_tables()),
    }
    for page in SOURCE.glob("*.md"):  # the site has no source files to link to
        pages[page.name] = re.sub(r"\[([^]]*)\]\(\.\./[^)]*\)", r"\1", page.read_text(encoding="utf-8"))
    for name, text in pages.items():
        (SOURCE / name).write_text(text, encoding="utf-8")
    return build_main(["-q", "-E", "--fail-on-warning", str(SOURCE), str(ROOT / "build/site")])


def contents() -> Iterator[str]:
    for caption, pages in SECTIONS.items():
        yield "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages.split(), "```", ""])


def from_root(name: str) -> str:
    text = (ROOT / name).read_text(encoding="utf-8")
    return text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def commands() -> str:
    command = typer.main.get_command(build_app())
    return get_docs_for_click(obj=command, ctx=typer.Context(command), name="rigloop", title="Commands")


def python() -> Iterator[str]:
    yield "Python\n======\n\nEach of these is ``rigloop.NAME``.\n"
    for node in ast.parse((ROOT / "host/rigloop/__init__.pyi").read_text(encoding="utf-8")).body:
        for name in (each.name for each in node.names):
            directive = "autoclass" if name[0].isupper() else "autofunction"
            yield (
                f".. {directive}:: rigloop.{name}\n"
                + "   :members:\n   :undoc-members:\n" * name[0].isupper()
            )


def rig_tables() -> Iterator[str]:
    yield "# rig.toml\n\nEvery key, with its type and default. [Rigs](rigs.md) says what they mean."
    rig = Rig.model_json_schema()
    yield from table("The top level", rig)
    yield from table("`[design]`", Design.model_json_schema())
    yield from table("`[learn]`", Learning.model_json_schema())
    for name, schema in sorted(rig["$defs"].items(), key=lambda item: "kind" in item[1]["properties"]):
        kind = schema["properties"].get("kind")
        yield from table(f'`kind = "{kind["const"]}"`' if kind else name, schema)


def table(title: str, schema: dict[str, Any]) -> Iterator[str]:
    yield f"\n## {title}\n\n| Key | Takes | Default |\n|---|---|---|"
    for key, field in schema["properties"].items():
        if key not in ("kind", "folder"):
            default = field.get("default")
            shown = f"`{str(default).lower() if isinstance(default, bool) else repr(default)}`"
            is_empty = default is None or isinstance(default, dict) or default == []
            required = key in schema.get("required", ())
            yield f"| `{key}` | {takes(field)} | {'required' if required else '' if is_empty else shown} |"


def takes(field: dict[str, Any]) -> str:
    if "$ref" in field:
        name = field["$ref"].rsplit("/", 1)[1]
        return f"[a table](#{name.lower()})"
    if "discriminator" in field:
        return "a part: " + ", ".join(
            f"[{kind}](#kind--{kind})" for kind in field["discriminator"]["mapping"]
        )
    if "anyOf" in field:
        return " or ".join(takes(each) for each in field["anyOf"] if each.get("type") != "null")
    if "enum" in field or "const" in field:
        return ", ".join(f"`{each!r}`" for each in field.get("enum") or [field["const"]])
    if "prefixItems" in field:
        return f"[{', '.join(map(takes, field['prefixItems']))}]"
    if field.get("type") == "array":
        return f"a list, each {takes(field['items'])}"
    if isinstance(values := field.get("additionalProperties"), dict):
        return f"by name, {takes(values)}"
    bounds = [
        f"{word} {field[key]:g}" for key, word in BOUNDS.items() if abs(field.get(key, UNBOUNDED)) < UNBOUNDED
    ]
    return " ".join([field.get("type", "any"), *bounds])


if __name__ == "__main__":
    sys.exit(main())
