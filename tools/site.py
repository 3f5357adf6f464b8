"""A hook of MkDocs. It adds the README and the changelog, and writes the reference from the code."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from mkdocs.structure.files import File
from typer.cli import get_docs_for_click

from rigloop.cli import build_app
from rigloop.control.learning.problem import Settings as Learning
from rigloop.control.settings import Settings as Design
from rigloop.rig import Rig

ROOT = Path(__file__).parents[1]
BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "to", "exclusiveMaximum": "under"}
UNBOUNDED = 1e29


def on_files(files, config):
    pages = {
        "index.md": from_root("README.md"),
        "changelog.md": from_root("CHANGELOG.md"),
        "reference/commands.md": commands(),
        "reference/python.md": python(),
        "reference/rig.md": "\n".join(rig_tables()),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, page, **_) -> str:
    """The site has no source files, so a link to one becomes its path."""
    above = "../" * (1 + page.file.src_uri.count("/"))
    return re.sub(
        rf"\[([^]]*)\]\({re.escape(above)}([^)]*)\)",
        lambda link: f"{link[1]} (`{link[2]}`)" if link[2] not in link[1] else link[1],
        markdown,
    )


def from_root(name: str) -> str:
    text = (ROOT / name).read_text(encoding="utf-8")
    return text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def commands() -> str:
    command = typer.main.get_command(build_app())
    return get_docs_for_click(obj=command, ctx=typer.Context(command), name="rigloop", title="Commands")


def python() -> str:
    lines = ["# Python", "", "Each of these is `rigloop.NAME`.", ""]
    for node in ast.parse((ROOT / "host/rigloop/__init__.pyi").read_text(encoding="utf-8")).body:
        lines += [f"::: rigloop.{node.module}.{name.name}\n" for name in node.names]
    return "\n".join(lines)


def rig_tables() -> Iterator[str]:
    yield "# rig.toml\n\nEvery key, with its type and default. [Rigs](../rigs.md) says what they mean."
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
        return "a part: " + ", ".join(f"[{kind}](#kind-{kind})" for kind in field["discriminator"]["mapping"])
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
