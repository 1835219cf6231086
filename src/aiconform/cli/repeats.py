"""Warns when an option that takes one value is given twice, since the parser drops the first in silence."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from aiconform.report.text import one_line


class CommandThatWarnsOfRepeats(TyperCommand):
    """A command that says which value it uses. It does not refuse, since scripts append options to override them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not option.multiple and not option.is_flag
            if takes_one and count > 1 and not ctx.resilient_parsing:  # that is set during shell completion
                name = max(option.opts, key=len)
                last = values[str(option.name)]
                typer.echo(one_line(f"Warning: {name} takes one value, so only the last is used: {last}"), err=True)
        return super().parse_args(ctx, args)
