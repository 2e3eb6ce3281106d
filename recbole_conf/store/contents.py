"""The files that a run needs in order to be opened, as plain values."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole_conf.core.errors import UserError
from recbole_conf.io import tensors
from recbole_conf.io.writing import digest, write_json
from recbole_conf.settings.files import dump_settings, parse_value
from recbole_conf.store.folder import RESULT

FORMAT_VERSION = 2
MODEL, DATA, CURVES = "model.safetensors", "data.safetensors", "curves.json"


@dataclass(frozen=True)
class Contents:
    """`docs/run-folder.md` says what each part holds."""

    result: dict[str, Any]
    curves: dict[str, Any]
    settings: dict[str, Any]
    model: dict[str, Any]
    data: dict[str, Any]

    def write(self, path: Path) -> dict[str, Any]:
        """Returns the result as it was written. That file comes last, since it marks the run as whole."""
        tensors.write(path / MODEL, {"settings": dump_settings(self.settings), **self.model})
        tensors.write(path / DATA, self.data)
        write_json(path / CURVES, self.curves)
        checksums = {name: digest(path / name) for name in (MODEL, DATA, CURVES)}
        write_json(
            path / RESULT, result := self.result | {"format_version": FORMAT_VERSION, "sha256": checksums}
        )
        return result


def read_contents(path: Path) -> Contents:
    """In the format that the folder has."""
    result, model = _checked_result(path), tensors.read(path / MODEL)
    curves, settings = json.loads((path / CURVES).read_bytes()), parse_value(model.pop("settings"))
    return Contents(result, curves, settings, model, tensors.read(path / DATA))


def _checked_result(path: Path) -> dict[str, Any]:
    if not (path / RESULT).is_file():
        cause = f"it has no {RESULT}" if path.is_dir() else "there is no such folder"
        raise UserError(
            f"{path} is not a finished run: {cause}. If it was interrupted, run its command again."
        )
    name = RESULT
    try:
        result = json.loads((path / RESULT).read_bytes())
        if result["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {result['format_version']}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade recbole_conf."
            )
        for name, expected in [(name, result["sha256"][name]) for name in (MODEL, DATA, CURVES)]:
            if digest(path / name) != expected:
                raise ValueError
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else "is damaged"
        raise UserError(f"{path / name} {cause}. Restore it from a copy, or train again.") from error
    return result
