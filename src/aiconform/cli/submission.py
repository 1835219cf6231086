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
    """Print the problems of a PRODUCT.yaml, and return whether the CNCF's validator would accept it."""
    from aiconform.submission import rules

    problems = rules.check(path, check_links=check_links, members=members)
    for problem in problems:
        _say(f"{path}:{problem.line}: {'error' if problem.is_error else 'warning'}: {problem.text}. {problem.fix}.")
    errors = sum(problem.is_error for problem in problems)
    decision = "reject" if errors else "accept"
    line = f"{path}: the CNCF's validator would {decision} it: {errors} error(s), {len(problems) - errors} warning(s)."
    unchecked = []
    if not check_links:
        unchecked.append("links")
    if members is None:
        unchecked.append("membership")
    if unchecked:
        line += f" Not checked: {' and '.join(unchecked)}."
    _say(line)
    return not errors


def validate(
    paths: Annotated[list[Path], typer.Argument(metavar="PRODUCT.yaml...")],
    check_links: Annotated[
        bool, typer.Option("--check-links", help="Also check that every URL in the file can be fetched.")
    ] = False,
    check_membership: Annotated[
        bool, typer.Option("--check-membership", help="Also check, online, that the vendor is a CNCF member.")
    ] = False,
    landscape: Annotated[
        str | None, typer.Option(metavar="FILE", help="Check CNCF membership in this copy of landscape.yml.")
    ] = None,
) -> None:
    """Check a PRODUCT.yaml by the rules of the CNCF's validator. Exits with 1 if the validator would reject it."""
    from aiconform.submission import online

    members = online.members(landscape or online.LANDSCAPE) if check_membership or landscape else None
    files = [path / "PRODUCT.yaml" if path.is_dir() else path for path in paths]
    accepted = [_is_accepted(path, check_links=check_links, members=members) for path in files]
    raise typer.Exit(0 if all(accepted) else 1)


def _complete_metadata(template: "Template", release: str, settings: list[str]) -> dict[str, str]:
    """Fill in the template's metadata from --set, and then by prompting at a terminal. Return every field."""
    from aiconform.submission.metadata import FIELDS, OPTIONAL, flaw, is_placeholder
    from aiconform.submission.product import Value
    from aiconform.submission.rules import minor_of

    written = {field: (template.given(field) or Value()).text for field in FIELDS}
    values = written | {field: "" for field, text in written.items() if is_placeholder(text)}
    stale: set[str] = set()  # fields that may still describe the template's older Kubernetes version
    if minor_of(values["kubernetesVersion"]) != release:
        values["kubernetesVersion"] = f"v{release}"
        stale = {"platformVersion", "k8sConformanceUrl"}
    for setting in settings:
        field, equals, text = setting.partition("=")
        if field not in FIELDS or not equals:
            nearest = difflib.get_close_matches(field, FIELDS, 1) or FIELDS
            raise UsageError(
                f"--set takes FIELD=TEXT with a metadata field, but got {field!r}; try the field {', '.join(nearest)}"
            )
        values[field] = text.strip()
        stale.discard(field)
    for field in FIELDS:
        if not sys.stdin.isatty() or field in OPTIONAL:
            continue
        while flaw(field, Value(values[field])) or field in stale:
            values[field] = typer.prompt(f"{field}, {FIELDS[field]}", one_line(values[field]) or None).strip()
            stale.discard(field)
    flaws = {field: flaw(field, Value(values[field])) for field in FIELDS}
    lines = [f"  {field} {problem}: {FIELDS[field]}" for field, problem in flaws.items() if problem]
    if lines:
        heading = "the submission's metadata is incomplete. Put these in the template, or pass --set FIELD=TEXT:"
        raise UsageError("\n".join([heading, *lines]))
    for field, text in values.items():
        if text != written[field] or not (template.given(field) or Value()).is_text:
            template.set(field, text)
    if stale:
        _say(f"The template is not for Kubernetes {release}: check {' and '.join(sorted(stale))} in PRODUCT.yaml.")
    return values


def _destination(root: Path, release: str, name: str) -> Path:
    """Return the submission's folder, `root`/vX.Y/`name`, after checking that it is new or empty."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{name!r} is not a valid folder name; choose one with --name, such as my-platform")
    folder = root if root.resolve().parent.name == f"v{release}" else root / f"v{release}" / name
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists, and `aiconform submit` never overwrites. Move it, or change -o")
    return folder


def _refuse(reasons: list[str]) -> None:
    """Print the reasons why nothing can be submitted and exit with 1, if there are any."""
    if reasons:
        typer.echo("\n  ".join(["aiconform: this run cannot be submitted.", *map(one_line, reasons)]), err=True)
        raise typer.Exit(1)


def submit(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run's report.")],
    template: Annotated[
        Path, typer.Option(metavar="FILE", help="The CNCF's blank template, or your last PRODUCT.yaml.")
    ],
    root: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder in which to create vX.Y/NAME/.")
    ] = Path("submission"),
    name: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The product's folder name. Default: that of your last submission, or made from platformName.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=TEXT", help="Set a metadata field of PRODUCT.yaml. Repeatable."),
    ] = None,
    blank: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The CNCF's blank template for this Kubernetes version, to copy the descriptions from."
        ),
    ] = None,
    mask: Annotated[
        bool,
        typer.Option(
            "--mask", help="Replace node and pool names, IP addresses, hosts and the context with placeholders."
        ),
    ] = False,
    attest: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="Let a requirement that the run did not judge stand on your own links in the template. Repeatable.",
        ),
    ] = None,
    upstream_results: Annotated[
        list[Path] | None,
        typer.Option(
            "--upstream",
            metavar="PATH",
            help="Add your results from the CNCF's suite: a junit.xml, results.json or e2e.log, or their folder. "
            "Repeatable.",
        ),
    ] = None,
) -> None:
    """Turn a run's report into a CNCF conformance submission. Writes the folder for the pull request."""
    from aiconform.report import folder as report_folder
    from aiconform.submission import filling, privacy, scope, upstream
    from aiconform.submission.template import Template

    whole = privacy.without_credentials(report_folder.read(source))
    report = scope.for_submission(whole)
    _refuse(filling.refusals(report, attest or ()))
    product = Template(template)
    own = filling.VendorEvidence(attest or (), upstream.read(upstream_results or ()))
    _refuse(filling.evidence_refusals(product, report, own))
    descriptions = Template(blank) if blank else None
    values = _complete_metadata(product, report.checklist, settings or [])
    home = product.home
    from_platform_name = re.sub(r"[^a-z0-9]+", "-", values["platformName"].lower()).strip("-")
    default_name = home.name if re.fullmatch(r"v\d+\.\d+", home.parent.name) else from_platform_name
    folder = _destination(root, report.checklist, name or default_name)

    names = privacy.exposed(report, filling.published_text(report, own.attested))
    if mask:
        _say("These names from your cluster will be masked in the submission:")
    else:
        _say("These names from your cluster will be published in the submission, unless you pass --mask:")
    for kind, listed in (names or {"nothing": []}).items():
        typer.echo(f"  {kind}: {one_line(', '.join(listed))}")
    is_masked = mask or bool(names and sys.stdin.isatty() and typer.confirm("Mask them?"))
    submission = filling.fill(product, privacy.masked(report, names) if is_masked else report, descriptions, own)
    if is_masked:
        submission.notify(
            "Your own text and files are never masked, and these contain names that the evidence masks",
            privacy.files_naming(submission.files, names),
        )
    unlisted = privacy.only_in(submission.files, report, names)
    submission.notify(
        "Your own text and files are never masked, and they publish more names from your cluster, in "
        + ", ".join(privacy.files_naming(submission.files, unlisted)),
        [name for listed in unlisted.values() for name in listed],
    )
    filling.write(submission, folder)
    for line in (f"Wrote {folder}", *dict.fromkeys(submission.notices), *scope.notices(whole)):
        _say(line)
    raise typer.Exit(0 if _is_accepted(folder / "PRODUCT.yaml") else 1)
