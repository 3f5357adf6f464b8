"""The table of control methods. Each module here is the method of its name.

It has one function, `candidates(setup, seed)`, which yields controllers in the order that it prefers them.
"""

import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module

from rigloop.control.candidate import Candidate
from rigloop.control.setup import Setup
from rigloop_codegen.errors import UserError, suggest

Method = Callable[[Setup, int], Iterator[Candidate]]


def find_method(name: str) -> Method:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in names:
        raise UserError(f"There is no control method {name!r}. {suggest(name, names)}")
    method: Method = import_module(f"{__name__}.{name}").candidates
    return method
