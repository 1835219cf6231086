"""Runs the `aiconform` command in the test's own process, which saves the second that its imports take."""

import contextlib
import io
import os
import signal
import subprocess
import sys
from unittest import mock

from aiconform import cli
from tests.support import environment


def invoke(*arguments, env=None, check=False):
    """Like `support.aiconform`. Only the main thread may call it, since the command handles signals."""
    argv = ["aiconform", *map(str, arguments)]
    stdout = io.StringIO()
    stderr = io.StringIO()
    status = 0
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.enter_context(mock.patch.object(sys, "argv", argv))
        stack.enter_context(mock.patch.dict(os.environ, environment(**env or {}), clear=True))
        stack.enter_context(contextlib.redirect_stdout(stdout))
        stack.enter_context(contextlib.redirect_stderr(stderr))
        try:
            cli.main()
        except SystemExit as ending:
            status = ending.code
    done = subprocess.CompletedProcess(argv, status, stdout.getvalue(), stderr.getvalue())
    assert not check or status == 0, done.stdout + done.stderr
    return done
