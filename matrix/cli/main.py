"""The `matrix` command: its subcommands, and how errors become exit codes."""

import importlib
import io
import sys
import traceback
from typing import NoReturn

import click

from matrix.core.errors import ExitCode, InfraError, InputError, RunFolderError
from matrix.core.stopping import stop_signals_handled
from matrix.core.text import printable
from matrix.core.url_secrets import without_secrets

# Name to module and summary, so that --help imports none of them.
_COMMANDS = {
    "run": ("run", "Run the matrix, print the table, write a run folder."),
    "plan": ("plan", "List the cells and downloads of a run, and do nothing."),
    "list": ("catalogue", "Show the built-in catalogue."),
    "report": ("report", "Print a stored run as a table, Markdown, HTML and more."),
    "qualify": ("qualify", "Decide whether an upgrade is safe."),
    "scan": ("scan", "List what an upgrade would break in your code, without running it."),
    "compare": ("qualify", "Make the same decision from two stored runs."),
    "bisect": ("bisect", "Find the releases between which a verdict changes."),
    "findings": ("findings", "List the faults in a run, and write a script for each."),
    "expect": ("expect", "Record the verdicts of runs as their scenarios' expectations."),
    "identify": ("identify", "Explain a failed job's log, and look it up in the catalogue."),
    "new": ("new", "Turn a script and its error into a scenario folder."),
    "envs": ("envs", "Build, list and prune cached environments."),
    "doctor": ("doctor", "Say what this machine or cluster can run."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"matrix.cli.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="torch-dist-matrix")
@click.option("-v", "--verbose", is_flag=True, help="Log what each process is doing, on standard error.")
def commands(verbose: bool) -> None:
    """Find out whether a PyTorch upgrade changes your training, and which releases have a distributed bug.

    \b
      matrix qualify --from 2.10.0 --to 2.13.0 --steps 20 -- torchrun --nproc-per-node 2 train.py
    """
    if verbose:
        from matrix.core import logs

        logs.be_verbose()


def invoke(arguments: list[str], command: click.Command = commands, name: str = "matrix") -> int:
    try:
        with stop_signals_handled():
            return int(command.main(arguments, prog_name=name, standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return ExitCode.BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        return ExitCode.INTERRUPTED
    except InputError as error:
        return _fail(str(error), ExitCode.BAD_INPUT)
    except (InfraError, RunFolderError, OSError) as error:
        return _fail(str(error), ExitCode.INCOMPLETE)
    except Exception:
        # Python's own exit code, 1, would read as a verdict.
        return _fail(
            f"a bug in matrix itself; please report it\n{traceback.format_exc()}", ExitCode.INCOMPLETE
        )


def _fail(message: str, code: ExitCode) -> ExitCode:
    click.echo(f"matrix: error: {printable(without_secrets(message))}", err=True)
    return code


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = invoke(sys.argv[1:])
    # A stop that struck inside an exec(), as in many an import, makes CPython die of SIGINT at its exit,
    # though we caught it. The next exec() clears that.
    exec("")
    sys.exit(code)
