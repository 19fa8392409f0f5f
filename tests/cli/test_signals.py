"""Ctrl-C and `kill` end the program quietly, wherever in Python they land."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, weakref
from crawlsift.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)

def send(*_):
    signal.raise_signal(int(sys.argv[1]))

class Finalized:
    __del__ = send

class HalfMade:
    def __init__(self):
        send()
        self.handle = 1

    def __del__(self):
        self.handle

def in_a_library():
    try:
        send()
    except KeyboardInterrupt:
        raise RuntimeError("Query interrupted") from None

def go_on():
    print("went on")

def command():
    try:
        {step}
        go_on()
    finally:
        print("cleaned up")

main.main = command
main.program()
"""


def run(folder, step, number):
    (folder / "signalled.py").write_text(PROGRAM.format(step=step))
    command = [sys.executable, "-m", "signalled", str(int(number))]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("step", "number"),
    [
        ("exec('send()')", signal.SIGINT),  # as while a named tuple is defined
        ("exec('send()')", signal.SIGTERM),
        ("Finalized()", signal.SIGINT),
        ("[Finalized(), Finalized()]", signal.SIGTERM),
        ("kept = weakref.ref(set(), send)", signal.SIGINT),
        ("HalfMade()", signal.SIGINT),
        ("in_a_library()", signal.SIGINT),
    ],
)
def test_a_signal_stops_the_program_wherever_it_lands(tmp_path, step, number):
    ran = run(tmp_path, step, number)
    assert (ran.returncode, ran.stdout, ran.stderr) == (128 + number, "cleaned up\n", "")


def test_without_a_signal_a_finalizers_error_is_shown(tmp_path):
    ran = run(tmp_path, "object.__new__(HalfMade)", 0)
    assert (ran.returncode, ran.stdout) == (0, "went on\ncleaned up\n")
    assert "AttributeError" in ran.stderr
