"""Reading property files, ours and RecBole's."""

import logging
import re
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from recbole_conf.config.errors import UserError

logger = logging.getLogger(__name__)

Values = Mapping[str, Any]  # settings by key, of any types, as property files and RecBole hold them

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package; a checkout has it at the top level.
PROPERTIES = _PACKAGE / "properties" if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent / "properties"

_DEEPEST = 32
_MOST_REPEATED = 1_000_000  # characters that aliases may stand for


class _Loader(yaml.SafeLoader):
    """Safe YAML in which `1e-3` is a number, while `2024-10-10` and `007` stay text."""

    def get_single_node(self) -> yaml.Node | None:
        try:
            root = super().get_single_node()
        except RecursionError:
            raise self._too_deep() from None
        if root is not None:
            self._check_size(root)
        return root

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        names = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in names:
                self._set_twice(f"{self.name}, line {key.start_mark.line + 1}: {key.value} is set twice.")
            names.add(key.value)
        return super().construct_mapping(node, deep)

    def _set_twice(self, message: str) -> None:
        raise UserError(message)

    def _check_size(self, root: yaml.Node) -> None:
        """Walk the document with its aliases written out, as all that reads the settings will."""
        waiting, seen, repeated = [(root, 0)], set(), 0
        while waiting:
            node, depth = waiting.pop()
            if depth > _DEEPEST:
                raise self._too_deep()
            repeated += 1 + len(node.value) if node in seen else 0
            if repeated > _MOST_REPEATED:
                raise UserError(f"{self._source}: its aliases repeat over {_MOST_REPEATED:,} characters.")
            seen.add(node)
            if isinstance(node, yaml.MappingNode):
                waiting += [(part, depth + 1) for pair in node.value for part in pair]
            elif isinstance(node, yaml.SequenceNode):
                waiting += [(part, depth + 1) for part in node.value]

    def _too_deep(self) -> UserError:
        return UserError(f"{self._source} is nested more than {_DEEPEST} levels deep.")

    @property
    def _source(self) -> str:
        return "A setting's value" if self.stream is None else str(self.name)


_Loader.yaml_implicit_resolvers = {
    first: [pair for pair in pairs if not pair[0].endswith((":timestamp", ":int"))]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _pattern in {
    "int": r"[-+]?(0|[1-9][0-9_]*)$",
    "float": r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$",
    "null": r"None$",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), list("-+.0123456789N"))


class _PropertyLoader(_Loader):
    """For the files that RecBole reads too, in which a key may be repeated."""

    def _set_twice(self, message: str) -> None:
        logger.warning("%s The later value counts, as in RecBole.", message)


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would read as something else, and writes any object as its `str`."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: pairs + yaml.SafeDumper.yaml_implicit_resolvers.get(first, [])
        for first, pairs in _Loader.yaml_implicit_resolvers.items()
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent(dumper: _Dumper, value: Any) -> yaml.Node:
    import numpy as np  # not at the top, where it would slow --help

    is_of_numpy = isinstance(value, np.generic | np.ndarray)
    return dumper.represent_data(value.tolist()) if is_of_numpy else dumper.represent_str(str(value))


_Dumper.add_multi_representer(object, _represent)


def dump_settings(values: Values) -> str:
    return yaml.dump(
        dict(values), Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def recbole_folder() -> Path:
    """Where RecBole is installed, found without importing it."""
    spec = find_spec("recbole")
    if spec is None or spec.origin is None:
        raise UserError("RecBole is not installed. Run `pip install .` in the recbole_conf folder.")
    return Path(spec.origin).parent


def parse_value(text: str) -> Any:
    """The value that a typed string stands for; the string itself if it is not YAML."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError:
        return text


def read_settings(path: str | PathLike[str], *, may_repeat: bool = False) -> dict[str, Any]:
    """The settings in one YAML file. With `may_repeat`, a key that is set twice only gets a warning."""
    try:
        with Path(path).open("rb") as stream:
            content = yaml.load(stream, _PropertyLoader if may_repeat else _Loader)
    except OSError as error:
        raise UserError(f"Cannot read the settings file {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise UserError(
            f"{path} is not valid YAML: {error}\nIndent with spaces, and quote intervals such as '[5,inf)'."
        ) from error
    if content is not None and not isinstance(content, dict):
        raise UserError(f"{path} must hold lines of the form `key: value`.")
    return content or {}


def read_defaults(folder: Path, name: str) -> dict[str, Any]:
    """The settings in `folder/name.yaml`, or none if there is no such file."""
    return deepcopy(_defaults_in(folder / f"{name}.yaml"))


@cache
def _defaults_in(path: Path) -> dict[str, Any]:
    return read_settings(path) if path.is_file() else {}


def recbole_defaults() -> dict[str, Any]:
    """RecBole's general settings. Its classes read them all, also those that are in no section of ours."""
    folder = recbole_folder() / "properties"
    return read_defaults(folder, "overall") | read_defaults(folder / "dataset", "sample")


def names_in(kind: str) -> list[str]:
    """The names of our property files of one kind, such as `protocol`."""
    return sorted(path.stem for path in (PROPERTIES / kind).glob("*.yaml"))
