"""Runs the command, or imports every module, without what Python lacks on Windows. It is a simulation."""

import builtins
import importlib
import os
import pkgutil
import platform
import signal
import sys

MODULES = ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty")
MISSING = {
    signal: "SIGHUP SIGKILL SIGQUIT SIGPIPE SIGALRM SIGUSR1 alarm",
    os: "fork killpg setsid getpgid getuid geteuid getgid chown statvfs posix_spawn",
}
real_import = builtins.__import__


def restricted_import(name, globals=None, locals=None, fromlist=(), level=0):
    """Libraries choose their imports by sys.platform, so only our own are refused."""
    if name in MODULES and not level and (globals or {}).get("__name__", "").startswith("aiconform"):
        raise ModuleNotFoundError(f"No module named {name!r}")
    return real_import(name, globals, locals, fromlist, level)


if __name__ == "__main__":
    for module, missing in MISSING.items():
        for attribute in missing.split():
            delattr(module, attribute)
    builtins.__import__ = restricted_import
    platform.system = lambda: "Windows"
    import aiconform.cli

    if sys.argv[1:]:
        aiconform.cli.main()
    for found in pkgutil.walk_packages(aiconform.__path__, "aiconform."):
        if not found.name.startswith("aiconform.lab."):
            importlib.import_module(found.name)
