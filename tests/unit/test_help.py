"""What the command line shows: its help, and its progress."""

import os
import pty
import re
import shlex
import sys
from pathlib import Path

import click
import pytest

from matrix.cli.main import commands, invoke
from matrix.core.verdicts import Verdict
from matrix.engine.progress import Progress
from matrix.reports.progress import shown

pytestmark = pytest.mark.quick


def help_of(command, capsys):
    assert invoke([*command.split(), "--help"]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("command", ["run", "plan", "qualify", "compare", "bisect", "new"])
def test_help_leads_with_an_example_that_parses_and_groups_its_options(command, capsys):
    text = help_of(command, capsys)
    example = re.search(rf"(?m)^ +matrix {command} ((.*\\\n)*.*)", text)
    context = click.Context(commands)
    commands.get_command(context, command).make_context(command, shlex.split(example[1].replace("\\\n", "")))
    groups = re.findall(r"(?m)^\w.*:\n((?:  .*\n)+)", text[example.end() :])
    assert len(groups) > 1 and max(len(re.findall(r"(?m)^  -", each)) for each in groups) < 15


@pytest.mark.parametrize(
    ("command", "flag", "message"),
    [("qualify", "--torch", "instead of --torch"), ("bisect", "--max-slowdown", "not time or memory")],
)
def test_help_lists_no_option_that_the_command_refuses(command, flag, message, capsys):
    assert not re.search(rf"(?m)^  {flag} ", help_of(command, capsys))
    assert re.search(rf"(?m)^  {flag} ", help_of("run", capsys))
    assert invoke([command, flag, "1"]) == 2 and message in capsys.readouterr().err


def test_help_shows_defaults(capsys):
    text = " ".join(help_of("run", capsys).split())
    assert all(f"[default: {each}]" in text for each in ("1,2,4", "gloo,nccl", "180", "auto"))


HALF_WAY = Progress(Path(), 20, 4, {Verdict.PASSED: 2}, 75, "[bold]job, 0:09: step 3")


def test_a_log_gets_a_plain_line_now_and_then(capsys):
    with shown() as show:
        show(HALF_WAY)
        show(HALF_WAY)
    assert (
        capsys.readouterr().err
        == "[ 20 s] 2 of 4 cells, about 1:15 left, 2 passed\n  [bold]job, 0:09: step 3\n"
    )


def test_a_terminal_gets_a_bar_with_the_time_left(monkeypatch):
    screen, terminal = pty.openpty()
    with open(terminal, "w", encoding="utf-8") as file, monkeypatch.context() as patch:
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stderr", file)
        with shown() as show:
            show(HALF_WAY)
        print(end="\0", file=file, flush=True)
        received = b""
        while not received.endswith(b"\0"):  # a terminal hands its text over in pieces
            received += os.read(screen, 1 << 16)
    os.close(screen)
    text = received.decode()
    assert "━" in text and "2 of 4 cells, about 1:15 left" in text and "[bold]job, 0:09: step 3" in text
