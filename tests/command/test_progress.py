"""Progress is drawn on a terminal, and nowhere else."""

import contextlib
import json
import os
import pty
import termios

from driver import feedmill, finish, pipeline, started

ESCAPE = "\x1b"


def on_a_terminal(*arguments):
    """The standard output, and what a terminal got as standard error."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with (
        started(*arguments, stderr=terminal, env={"TERM": "xterm"}) as process,
        open(screen, "rb", 0) as file,
    ):
        os.close(terminal)
        drawn = b""
        # Reading fails once the command has closed its end.
        with contextlib.suppress(OSError):
            while part := file.read(4096):
                drawn += part
        return finish(process).stdout, drawn.decode()


def test_run_draws_a_bar_on_a_terminal_and_keeps_it_out_of_the_results(pets, tmp_path):
    stdout, drawn = on_a_terminal("run", pipeline(tmp_path, pets), "--json")
    assert "/10 batches" in drawn
    assert json.loads(stdout)["batches"] == 10


def test_warm_draws_a_bar_on_a_terminal():
    _, drawn = on_a_terminal("warm", "--device", "opencl:0")
    assert " programs" in drawn


def test_nothing_is_drawn_into_a_pipe(pets, tmp_path):
    result = feedmill("run", pipeline(tmp_path, pets), env={"TERM": "xterm"})
    assert "batches" not in result.stderr
    assert ESCAPE not in result.stdout + result.stderr
