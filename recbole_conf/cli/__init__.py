"""The command line: the only code that reads `sys.argv` or prints."""

import logging
import os
import sys
from collections.abc import Callable, Sequence

from recbole_conf import __version__, registry
from recbole_conf.cli import benchmark, serve, text
from recbole_conf.config.flags import parse_flags
from recbole_conf.config.resolve import resolve
from recbole_conf.errors import UserError, suggest

logger = logging.getLogger("recbole_conf")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake of the user's."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    handler, level = logging.StreamHandler(sys.stderr), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        if command in ("-h", "--help", "--version"):
            print(f"recbole_conf {__version__}" if command == "--version" else text.OVERVIEW)
            return 0
        if command not in _COMMANDS:
            hint = suggest(command, _COMMANDS) or f" The commands are {', '.join(_COMMANDS)}."
            raise UserError(f"There is no command '{command}'.{hint}")
        if command in _HELP and {"-h", "--help"} & set(rest):
            print(_HELP[command])
            return 0
        return _COMMANDS[command](rest) or 0
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. A run goes on from where it was if you repeat its command.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _run(arguments: list[str]) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(text.run_help())
        return
    settings = resolve(*parse_flags(arguments))
    logger.setLevel(settings.values["state"])
    from recbole_conf.pipeline import execute

    run = execute(settings)
    print(text.result_table(run.result, settings.values["metric_decimal_place"]))
    print(f"\nRun folder: {run.path}", file=sys.stderr)


def _models(arguments: list[str]) -> None:
    names = [argument for argument in arguments if not argument.startswith("-")]
    backbone = next(
        (argument.partition("=")[2] for argument in arguments if argument.startswith("--backbone=")), None
    )
    print("\n\n".join(text.model_help(registry.find(name, backbone)) for name in names) or text.model_list())


_COMMANDS: dict[str, Callable[[list[str]], int | None]] = {
    "run": _run,
    "predict": serve.predict,
    "recommend": serve.recommend,
    "benchmark": benchmark.run_benchmark,
    "models": _models,
}
_HELP = {"predict": serve.PREDICT, "recommend": serve.RECOMMEND, "benchmark": benchmark.HELP}
