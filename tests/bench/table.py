"""Prints the benchmarks' table, one row as soon as it is known."""


class NotMeasured(Exception):
    """A part of the benchmark has no figure, for the reason in the message."""


def row(measure, value="", other="", ratio="", target="", holds=None):
    verdict = "" if holds is None else ": met" if holds else ": MISSED"
    print(f"{measure:<68} {value:>11} {other:>11} {ratio:>6}  {target}{verdict}".rstrip(), flush=True)


def compare(measure, value, other, unit="", *, at_most=None):
    """Print two figures and their ratio. `at_most` is the target for the ratio."""
    target = (f"{at_most:g} or less", value / other <= at_most) if at_most else ()
    row(
        measure,
        *(f"{figure:,.{int(unit == ' s')}f}{unit}" for figure in (value, other)),
        f"{value / other:.2f}",
        *target,
    )
