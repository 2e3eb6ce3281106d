"""Users' own classes, which settings name as `module:Class`.

Only a name that the user gives may be passed to `named_class`, and never one from a run folder: importing runs code.
"""

import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from recbole_conf.config.errors import UserError

_GIVEN: dict[str, type] = {}  # those that were passed as classes, and cannot be imported


def is_source(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[\w.]+:[\w.<>]+", name))


def as_source(value: object) -> object:
    """A class as `module:Class`, under which this process finds it again. Anything else stays as it is."""
    if not isinstance(value, type):
        return value
    source = f"{value.__module__}:{value.__qualname__}"
    if getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value:
        _GIVEN.pop(source, None)  # so that a reloaded module's new class is found
    else:
        _GIVEN[source] = value
    return source


def class_name(source: str) -> str:
    """`my_module:MyClass` -> `MyClass`. A plain name stays as it is."""
    return re.split("[.:]", source)[-1] if is_source(source) else source


def named_class(source: str) -> type:
    """The module is also looked for in the working directory."""
    if source in _GIVEN:
        return _GIVEN[source]
    sys.path.append(folder := str(Path.cwd()))
    try:
        found = resolve_name(source)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(f"Cannot import {source}: {error}.") from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
    if not isinstance(found, type):
        raise UserError(f"{source} is no class.")
    return found


def require_methods(own_class: type, kind: str, methods: Iterable[str]) -> None:
    for method in methods:
        if not callable(getattr(own_class, method, None)):
            raise UserError(f"{own_class.__name__} needs the method {method} to be a {kind}.")


def answer_of(part: object, method: str, *arguments: object) -> object:
    """What the method returns. If it fails, the error names it."""
    name = type(part).__name__
    try:
        return getattr(part, method)(*arguments)
    except UserError:
        raise
    except NotImplementedError as error:
        raise UserError(f"{name} needs the method {method}.") from error
    except Exception as error:
        line = traceback.extract_tb(error.__traceback__)[-1]
        raise UserError(
            f"{name}.{method} failed with {type(error).__name__}: {error} ({line.filename}, line {line.lineno})"
        ) from error


def code_digest(sources: Iterable[str]) -> str:
    """It changes when one of these classes, or its file, is edited."""
    digest = hashlib.sha256()
    for own_class in map(named_class, sources):
        # A notebook has no file, but it keeps the text of each method.
        for part in (sys.modules.get(own_class.__module__), *vars(own_class).values()):
            if inspect.ismodule(part) or inspect.isfunction(part):
                with suppress(OSError, TypeError):
                    digest.update(inspect.getsource(part).encode())
    return digest.hexdigest()
