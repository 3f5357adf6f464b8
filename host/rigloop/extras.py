"""The libraries that only an extra installs."""

from importlib import import_module
from typing import Any

from rigloop_codegen.errors import UserError


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(f'This needs {module}. In the checkout, run: pip install ".[{extra}]"') from error
