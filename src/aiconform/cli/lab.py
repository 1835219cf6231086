"""`aiconform lab`. The lab's modules are imported only after checking that this machine can run the lab."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from aiconform import user_files
from aiconform.cli import options
from aiconform.errors import UsageError
from aiconform.lab import host
from aiconform.lab.faults import FAULTS
from aiconform.lab.layout import POOL, Lab

app = typer.Typer(help="Manage the lab, a local cluster with simulated accelerators. Use it to try aiconform.")


class Switch(StrEnum):
    """Whether to turn a fault on or off."""

    ON = "on"
    OFF = "off"


def say(line: str) -> None:
    """Print a progress message to stderr."""
    typer.echo(line, err=True)


def this_lab(*, running: bool = False) -> Lab:
    """Return the lab, after checking that this machine can run it and, with `running`, that it is up."""
    host.check()
    from aiconform.lab import lifecycle

    lab = Lab.from_env()
    if running and not lifecycle.is_up(lab):
        raise UsageError("the lab is not running; start it with `aiconform lab up`")
    return lab


@app.command()
def up(
    stock_timing: Annotated[
        bool, typer.Option("--stock-timing", help="Use the slower timings of a typical cloud cluster.")
    ] = False,
    one_accelerator: Annotated[
        bool, typer.Option("--one-accelerator", help="Start with a single accelerator, allocated by DRA.")
    ] = False,
    bare: Annotated[
        bool, typer.Option("--bare", help="Start with no accelerators or add-ons, like a new kind cluster.")
    ] = False,
    one_pool: Annotated[
        bool, typer.Option("--one-pool", help="Have accelerators only in an autoscaled pool, of at least one node.")
    ] = False,
    from_zero: Annotated[
        bool, typer.Option("--from-zero", help="Have accelerators only in an autoscaled pool, which starts empty.")
    ] = False,
) -> None:
    """Start the lab. The first start downloads its programs."""
    shapes = {"one-pool": one_pool, "from-zero": from_zero, "one-accelerator": one_accelerator, "bare": bare}
    chosen = [option for option, is_on in shapes.items() if is_on]
    if (one_pool or from_zero) and len(chosen) > 1:
        raise UsageError(f"--{chosen[0]} and --{chosen[1]} are different shapes of the lab; choose one")
    lab = this_lab()
    from aiconform.lab import lifecycle

    if not lifecycle.up(lab, say, ["stock-timing", *chosen] if stock_timing else chosen):
        say("The lab is already up")
    say("Test it with `aiconform run --lab`, or look around with `aiconform lab exec -- kubectl get nodes`.")


@app.command()
def down() -> None:
    """Stop the lab and delete its cluster and files. Downloads stay cached."""
    lab = this_lab()
    from aiconform.lab import lifecycle

    lifecycle.down(lab)
    say("The lab is down")


@app.command()
def status() -> None:
    """Show whether the lab is up, its nodes, active faults and file paths. Exits with 1 if it is down."""
    lab = this_lab()
    from aiconform.lab import lifecycle

    if not lifecycle.is_up(lab):
        left = " (it crashed or did not finish starting; `aiconform lab down` clears it)" if lab.state.exists() else ""
        typer.echo(f"down{left}")
        raise typer.Exit(1)
    typer.echo(f"up\nnodes: {', '.join(node.name for node in lab.wanted_nodes())}")
    if lab.is_pooled:
        typer.echo(f"shape: {lifecycle.describe(lab)}")
        typer.echo(f"pool: {', '.join(node.name for node in lab.pool_nodes if node.group == POOL) or 'empty'}")
    typer.echo(f"faults: {', '.join(sorted(lab.active_faults())) or 'none'}")
    typer.echo(f"kubeconfig: {lab.kubeconfig}\nconfig: {lab.config}\nlogs: {lab.logs}")


@app.command()
def kubeconfig() -> None:
    """Print the path of the lab's kubeconfig."""
    typer.echo(this_lab(running=True).kubeconfig)


@app.command()
def faults() -> None:
    """List the faults that can break the lab on purpose: name, affected requirement, and effect."""
    for entry in FAULTS.values():
        typer.echo(f"{entry.name:<32} {entry.requirement:<28} {entry.does}")


@app.command()
def fault(switch: Switch, names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Turn faults on or off. A fault breaks the lab on purpose, to show that a scenario notices."""
    if unknown := [name for name in names if name not in FAULTS]:
        raise UsageError(f"unknown fault {unknown[0]!r}; `aiconform lab faults` lists them")
    lab = this_lab(running=True)
    from aiconform.lab.switch import turn

    if lab.has("bare"):
        raise UsageError(
            "faults need accelerators and add-ons, and this lab was started with --bare. Restart it without --bare"
        )
    turn(lab, names, switch is Switch.ON)
    say(f"Turned {switch}: {', '.join(names)}")


@app.command()
def load(image: Annotated[Path, typer.Argument(metavar="IMAGE.tar", exists=True, dir_okay=False)]) -> None:
    """Load a container image archive, as written by `docker save`, into every lab node."""
    lab = this_lab(running=True)
    from aiconform.lab import lifecycle

    lifecycle.load(lab, image)
    say(f"Loaded {image} into {len(lab.wanted_nodes())} node(s)")


@app.command()
def addons(
    image: Annotated[
        str, typer.Option(metavar="NAME", help="The add-ons' image: the Dockerfile built with EXTRAS=[lab].")
    ],
    write_config: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to write the config for `aiconform run --config`.")
    ],
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Install the simulated accelerator and the lab's stand-in products on a kind cluster."""
    host.check_extra("cryptography")
    from aiconform.kube.client import Cluster
    from aiconform.lab import kind

    cluster = Cluster.connect(kubeconfig, context, retry_seconds=0)
    if not context and not cluster.context.startswith("kind-"):
        raise UsageError(
            f"{cluster.context} is not a kind context, and these add-ons are privileged and replace the Gateway API. "
            "To install them anyway, on a disposable cluster, name the context with --context"
        )
    if write_config.exists() and user_files.read(write_config).decode(errors="replace") != kind.settings():
        raise UsageError(f"{write_config} already exists with other contents. Move it, or change --write-config")
    cluster.version()
    write_config.write_text(kind.settings())
    say(f"Installing the add-ons in context {cluster.context}")
    kind.install(cluster, image)
    say(f"The add-ons are ready. Test them with `aiconform run --config {write_config}`.")


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(command: Annotated[list[str], typer.Argument(metavar="-- CMD...")]) -> None:
    """Run a command in the network namespace of the lab's API server, with kubectl and KUBECONFIG set up."""
    lab = this_lab(running=True)
    from aiconform.lab import lifecycle

    lifecycle.enter(lab, command)
