"""The files that a run needs in order to be opened, as plain values."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from recbole_conf.config.errors import UserError
from recbole_conf.config.files import Values, dump_settings, parse_value
from recbole_conf.data.arrays import State
from recbole_conf.data.files import tensors
from recbole_conf.data.files.writing import digest, write_json
from recbole_conf.evaluator.curves import Curves
from recbole_conf.report.summary import RunResult
from recbole_conf.runs.store.folder import RESULT

FORMAT_VERSION = 3
MODEL, DATA, CURVES = "model.safetensors", "data.safetensors", "curves.json"


@dataclass(frozen=True)
class Contents:
    """`docs/run-folder.md` says what each part holds."""

    result: RunResult
    curves: Curves
    settings: Values
    model: State
    data: State

    def write(self, path: Path) -> RunResult:
        """Returns the result as it was written. That file comes last, since it marks the run as whole."""
        tensors.write(path / MODEL, {"settings": dump_settings(self.settings), **self.model})
        tensors.write(path / DATA, self.data)
        write_json(path / CURVES, self.curves)
        checksums = {name: digest(path / name) for name in (MODEL, DATA, CURVES)}
        # A run comes after the one that it was made from, whatever the clocks say.
        finished = max(time.time(), self.result.get("finished", 0) + 0.001)
        result = self.result | RunResult(finished=finished, format_version=FORMAT_VERSION, sha256=checksums)
        write_json(path / RESULT, result)
        return result


def read_contents(path: Path) -> Contents:
    """In the format that the folder has."""
    result, model = _checked_result(path), tensors.read(path / MODEL)
    curves, settings = json.loads((path / CURVES).read_bytes()), parse_value(model.pop("settings"))
    return Contents(result, curves, settings, model, tensors.read(path / DATA))


def _checked_result(path: Path) -> RunResult:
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
