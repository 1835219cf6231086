"""Asks the user what the cluster cannot tell."""

from collections.abc import Sequence

import typer

from aiconform.errors import UsageError
from aiconform.report.text import one_line


class Questions:
    """Questions on the terminal. With `take_defaults`, each is printed with its default answer instead."""

    def __init__(self, *, take_defaults: bool) -> None:
        self.take_defaults = take_defaults

    def say(self, text: str = "", indent: int = 0) -> None:
        typer.echo(" " * indent + one_line(text))

    def text(self, question: str, default: str | None = None) -> str:
        """Return an answer that is not blank."""
        if self.take_defaults and default is not None:
            self.say(f"{question}: {default} (the default)")
            return default
        while True:
            try:
                answer = str(typer.prompt(one_line(question), default)).strip()
            except typer.Abort as error:
                if isinstance(error.__context__, EOFError):
                    typer.echo()
                    raise UsageError(
                        "nothing was written: a question got no answer. --yes takes the defaults"
                    ) from None
                raise
            if answer:
                return answer

    def confirm(self, question: str) -> bool:
        """Return the answer to a question whose default is yes."""
        while (answer := self.text(f"{question} (yes or no)", "yes").lower()) not in ("y", "yes", "n", "no"):
            self.say("Answer yes or no.")
        return answer.startswith("y")

    def choose(self, question: str, choices: Sequence[str], default: int) -> int:
        """Return the index of one of the choices."""
        numbers = [str(number) for number in range(1, len(choices) + 1)]
        self.say(question)
        for number, choice in zip(numbers, choices, strict=True):
            self.say(f"{number}. {choice}", indent=2)
        while (answer := self.text("Number", numbers[default])) not in numbers:
            self.say(f"Answer with a number from 1 to {len(choices)}.")
        return numbers.index(answer)
