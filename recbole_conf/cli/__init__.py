"""The command line: the only code that reads `sys.argv` or prints.

A command imports its work only when it runs, so that `--help` loads no torch.
"""

import errno
import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from recbole_conf.cli import later_commands, serving_commands, training_commands
from recbole_conf.config import __version__
from recbole_conf.config.errors import UserError, spelt_out

logger = logging.getLogger("recbole_conf")

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="recbole_conf %(version)s")
def commands() -> None:
    """RecBole recommenders with a confidence that is a probability.

    \b
      recbole-conf run --model=UAMF --dataset=ml-100k
      recbole-conf recommend RUN --min_confidence=0.3
    """


for _command in (
    training_commands.run,
    training_commands.models,
    training_commands.calibrate,
    serving_commands.predict,
    serving_commands.recommend,
    later_commands.audit,
    later_commands.update,
    serving_commands.serve,
    training_commands.benchmark,
):
    commands.add_command(_command)


class _PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return spelt_out(record.message)


def program(*first: str) -> NoReturn:
    """Be the whole process: run the typed command, after the words `first`, and exit."""
    # The imports make a million objects, and sweeping them takes a fifth of their time.
    gc.set_threshold(50_000)
    status = main([*first, *sys.argv[1:]])
    gc.freeze()  # nor need they be swept at the end
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for a mistake of the user's."""
    typed = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    handler, level = logging.StreamHandler(sys.stderr), logger.level
    handler.setFormatter(_PlainFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with commands.make_context("recbole-conf", typed) as context:
            return commands.invoke(context) or 0
    except click.exceptions.Exit as finished:
        return finished.exit_code
    except click.UsageError as error:
        error.show()
        return 2
    except UserError as error:
        click.echo(f"Error: {error}", err=True)
        return 2
    except KeyboardInterrupt:
        click.echo("Interrupted. A run goes on from where it was if you repeat its command.", err=True)
        return 130
    except BrokenPipeError:  # as under `| head`
        _drop_unwritten_output()
        return 141
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        _drop_unwritten_output()
        click.echo(f"Error: Cannot write {error.filename or 'the output'}: {error.strerror}.", err=True)
        return 2
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _drop_unwritten_output() -> None:
    """Python would try it again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
