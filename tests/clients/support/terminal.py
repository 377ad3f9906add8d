"""The binary in a pseudo-terminal, and the screen as a person would see it."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import termios

import pyte

from .binary import BINARY, wait_for

COLUMNS, ROWS = 120, 34


class Terminal:
    """Runs `retake ARGS`, or another `program`, inside a `with` block."""

    def __init__(self, retake, *args, program=BINARY):
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)
        self._ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self._screen.write_process_input = self.type
        self._process = subprocess.Popen(
            [program, *args],
            cwd=retake.cwd,
            env=retake.env | {"TERM": "xterm-256color"},
            preexec_fn=lambda: os.login_tty(theirs),
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        os.close(self._ours)

    def text(self):
        # Reading fails once the program has closed its end.
        with contextlib.suppress(OSError):
            while select.select([self._ours], [], [], 0)[0] and (data := os.read(self._ours, 9999)):
                self._stream.feed(data)
        return "\n".join(self._screen.display)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def see(self, text):
        wait_for(lambda: text in self.text(), lambda: f"{text!r} in:\n{self.text()}")

    def exit_code(self):
        wait_for(lambda: self.text() and self._process.poll() is not None, self.text)
        return self._process.returncode
