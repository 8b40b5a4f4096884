"""A user's own agent, named by its import path."""

import ast
import inspect
import pkgutil
import sys
from functools import cache
from typing import Any, get_args

from stitchrl.agents.base import Agent
from stitchrl.agents.settings.base import Settings
from stitchrl.errors import InputError
from stitchrl.files import derive_seed, import_from_working_folder


def _declared_settings(agent: type) -> type[Settings]:
    """The most specific S, or bound of one, in any `class Name(Base[S])` that it comes from."""
    found: list[Any] = [
        getattr(argument, "__bound__", argument)
        for each in agent.__mro__
        for base in vars(each).get("__orig_bases__", ())
        for argument in get_args(base)
    ]
    found = [each for each in found if isinstance(each, type) and issubclass(each, Settings)]
    return max(found, key=lambda each: len(each.__mro__))


def _code(*classes: type) -> list[str]:
    """The user's modules that define them and their bases, without comments or layout."""
    modules = {base.__module__ for each in classes for base in each.__mro__}
    libraries = {"stitchrl", "torch", *sys.stdlib_module_names}
    own = sorted(name for name in modules if name.partition(".")[0] not in libraries)
    return [ast.unparse(ast.parse(inspect.getsource(sys.modules[name]))) for name in own]


@cache
def imported_settings(path: str) -> type[Settings]:
    import_from_working_folder()
    try:
        agent = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"the agent '{path}' cannot be imported ({error}). Write it as module:Class, with the "
            "module installed or in the working folder."
        ) from None
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise InputError(f"'{path}' is not a subclass of stitchrl.agents.base.Agent.")
    settings = _declared_settings(agent)
    # Runs of the code as it was before an edit must not pass for runs of the new code.
    version = derive_seed(settings.version, _code(agent, settings)) % 2**48
    return type(settings.__name__, (settings,), {"implementation": path, "version": version})
