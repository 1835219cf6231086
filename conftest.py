"""Loads the plugins, the fixtures and every step module."""

from pathlib import Path

pytest_plugins = [
    "aiconform.runner.plugin",
    "aiconform.runner.preload",
    "aiconform.runner.extensions.plugin",
    *(
        f"{package}.{path.stem}"
        for package in ("fixtures", "steps")
        for path in sorted(Path(__file__).with_name(package).glob("[a-z]*.py"))
    ),
]
