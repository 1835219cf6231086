"""`aiconform submit` and `aiconform validate`. They need no cluster."""

import difflib
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiconform.errors import UsageError
from aiconform.report.text import one_line

if TYPE_CHECKING:
    from aiconform.submission.template import Template


def _say(line: str) -> None:
    typer.echo(one_line(line))


def _is_accepted(path: Path, *, check_links: bool = False, members: Collection[str] | None = None) -> bool:
    from aiconform.submission import rules

    problems = rules.check(path, check_links=check_links, members=members)
    for problem in problems:
        _say(f"{path}:{problem.line}: {'error' if problem.is_error else 'warning'}: {problem.text}. {problem.fix}.")
    errors = sum(problem.is_error for problem in problems)
    unchecked = " and ".join(["links"] * (not check_links) + ["membership"] * (members is None))
    verdict = f"would {'reject' if errors else 'accept'} it: {errors} error(s), {len(problems) - errors} warning(s)"
    _say(f"{path}: the CNCF's validator {verdict}.{f' Not checked: {unchecked}.' * bool(unchecked)}")
    return not errors


def validate(
    paths: Annotated[list[Path], typer.Argument(metavar="PRODUCT.yaml...")],
    check_links: Annotated[bool, typer.Option("--check-links", help="Fetch every URL in it.")] = False,
    check_membership: Annotated[bool, typer.Option("--check-membership", help="Look the vendor up online.")] = False,
    landscape: Annotated[str | None, typer.Option(metavar="FILE", help="Look it up in this landscape.yml.")] = None,
) -> None:
    """Check a submission by the rules of the CNCF's validator. Exits with 1 if that would reject it."""
    from aiconform.submission import online

    members = online.members(landscape or online.LANDSCAPE) if check_membership or landscape else None
    files = [path / "PRODUCT.yaml" if path.is_dir() else path for path in paths]
    accepted = [_is_accepted(path, check_links=check_links, members=members) for path in files]
    raise typer.Exit(0 if all(accepted) else 1)


def _complete(template: "Template", release: str, settings: list[str]) -> dict[str, str]:
    """Fills in the metadata from the options, and then from the user. Returns all of it."""
    from aiconform.submission.metadata import FIELDS, OPTIONAL, flaw, is_placeholder
    from aiconform.submission.product import Value
    from aiconform.submission.rules import minor_of

    written = {field: (template.given(field) or Value()).text for field in FIELDS}
    values = written | {field: "" for field, text in written.items() if is_placeholder(text)}
    stale: set[str] = set()
    if minor_of(values["kubernetesVersion"]) != release:
        values["kubernetesVersion"], stale = f"v{release}", {"platformVersion", "k8sConformanceUrl"}
    for field, equals, text in (setting.partition("=") for setting in settings):
        if field not in FIELDS or not equals:
            nearest = difflib.get_close_matches(field, FIELDS, 1) or FIELDS
            raise UsageError(f"--set takes FIELD=TEXT, and {field!r} is not that; try {', '.join(nearest)}")
        values[field], stale = text.strip(), stale - {field}
    for field in (field for field in FIELDS if sys.stdin.isatty() and field not in OPTIONAL):
        while flaw(field, Value(values[field])) or field in stale:
            values[field] = typer.prompt(f"{field}, {FIELDS[field]}", one_line(values[field]) or None).strip()
            stale.discard(field)
    if flaws := {field: said for field in FIELDS if (said := flaw(field, Value(values[field])))}:
        lines = [f"  {field} {said}: {FIELDS[field]}" for field, said in flaws.items()]
        raise UsageError("\n".join(["metadata is needed. Put it in the template, or give --set FIELD=TEXT:", *lines]))
    for field, text in values.items():
        if text != written[field] or not (template.given(field) or Value()).is_text:
            template.set(field, text)
    if stale:
        _say(f"The template is of another release: check {' and '.join(sorted(stale))}.")
    return values


def _destination(root: Path, release: str, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{name!r} cannot name a folder; give --name, such as my-platform")
    folder = root if root.resolve().parent.name == f"v{release}" else root / f"v{release}" / name
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(
            f"{folder} is there already, and nothing is overwritten; move it away, or choose another with -o"
        )
    return folder


def submit(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="A report's folder.")],
    template: Annotated[
        Path, typer.Option(metavar="FILE", help="The CNCF's blank template, or your last PRODUCT.yaml.")
    ],
    root: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="It gets vX.Y/NAME/.")] = Path(
        "submission"
    ),
    name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: as last time, or from platformName.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=TEXT", help="Metadata; repeatable.")
    ] = None,
    blank: Annotated[
        Path | None, typer.Option(metavar="FILE", help="This release's template, for descriptions.")
    ] = None,
    mask: Annotated[bool, typer.Option("--mask", help="Replace node names and addresses.")] = False,
) -> None:
    """Write the folder for a pull request to the CNCF, from a report."""
    from aiconform.report import folder as report_folder
    from aiconform.submission import filling, privacy
    from aiconform.submission.template import Template

    report = privacy.without_credentials(report_folder.read(source))
    if reasons := filling.refusals(report):
        typer.echo("\n  ".join(["aiconform: this run cannot be submitted.", *map(one_line, reasons)]), err=True)
        raise typer.Exit(1)
    product, wording = Template(template), Template(blank) if blank else None
    values, home = _complete(product, report.checklist, settings or []), template.resolve().parent
    made_up = re.sub(r"[^a-z0-9]+", "-", values["platformName"].lower()).strip("-")
    usual = home.name if re.fullmatch(r"v\d+\.\d+", home.parent.name) else made_up
    folder = _destination(root, report.checklist, name or usual)

    names = privacy.exposed(report, filling.published_text(report))
    _say("These will be masked:" if mask else "These will be published, unless you give --mask:")
    for kind, listed in (names or {"nothing": []}).items():
        typer.echo(f"  {kind}: {one_line(', '.join(listed))}")
    if mask or (names and sys.stdin.isatty() and typer.confirm("Mask them?")):
        report = privacy.masked(report, names)
    submission = filling.fill(product, report, wording)
    filling.write(submission, folder)
    for line in (f"Wrote {folder}", *dict.fromkeys(submission.notices)):
        _say(line)
    raise typer.Exit(0 if _is_accepted(folder / "PRODUCT.yaml") else 1)
