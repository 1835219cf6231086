"""Code mutants: each makes one small change to a function of a stand-in or of the simulated driver."""

import ast
import copy
import itertools
from collections import Counter
from dataclasses import dataclass

from aiconform.lab.faults import FAULTS
from tests.mutate.trials import CODE, Trial, rank, requirement_of

ACCESS = "secure_accelerator_access"
DEVICE_USERS = (
    *(ACCESS, "dra_support", "driver_runtime_management", "gang_scheduling", "pod_autoscaling"),
    *("cluster_autoscaling", "accelerator_metrics"),
)


@dataclass(frozen=True)
class Target:
    program: str  # what to restart: a stand-in's name, or `driver`
    scenarios: tuple[str, ...]  # the starts of the titles of the scenarios that are concerned
    affects: tuple[str, ...] = ()  # other requirements that rest on it


TARGETS = {
    "standins/adapter.py": Target("adapter", ("pod_autoscaling/",)),
    # A node that it fails to remove has no composable devices.
    "standins/autoscaler.py": Target("autoscaler", ("cluster_autoscaling/",), ("composable_devices",)),
    "standins/composer.py": Target(
        "composer",
        tuple(f"composable_devices/{start}" for start in ("A request", "With no node", "Conflicting", "An unknown")),
    ),
    "standins/engine.py": Target("engine", ("disaggregated_inference/",)),
    "standins/exporter.py": Target("exporter", ("accelerator_metrics/",)),
    "standins/gang.py": Target("gang", ("gang_scheduling/",)),
    "standins/inference.py": Target("inference", ("advanced_inference_ingress/",), ("ai_inference",)),
    "standins/operator.py": Target("operator", ("robust_controller/",)),
    "sim/accelerator.py": Target(
        "driver",
        ("dra_support/", "driver_runtime_management/", f"{ACCESS}/A holder opens", f"{ACCESS}/Concurrent holders"),
        DEVICE_USERS,
    ),
    "sim/fractions.py": Target("driver", ("gpu_sharing/", "virtualized_accelerator/")),
    "sim/nics.py": Target("driver", ("high_performance_networking/",)),
    "sim/partitions.py": Target("driver", ("dra_partitionable_devices/",), ("gpu_sharing",)),
}
# These programs run as root. A function that makes one of these calls changes the machine, and is never mutated.
MACHINE_CALLS = {
    *("unlink", "rename", "touch", "mkdir", "rmdir", "rmtree", "chmod", "mknod", "write_text", "write_bytes"),
    *("ioctl", "pwrite", "mount", "run", "Popen", "system", "kill", "make", "label"),
}
NEVER = {"sim/nics.py": {"Nics.edits"}}  # it returns a command that makes links
OPERATORS = {
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.In: ast.NotIn, ast.NotIn: ast.In, ast.Is: ast.IsNot},
    **{ast.IsNot: ast.Is, ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt},
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.FloorDiv, ast.Div: ast.Mult, ast.Mod: ast.Mult},
    **{ast.And: ast.Or, ast.Or: ast.And},
}
FUNCTIONS = {"min": "max", "max": "min", "any": "all", "all": "any"}


def _is_faults(node):
    return ast.unparse(node).removesuffix("()").endswith("faults")


def when_healthy(node, known):
    """Return whether an expression is true while no fault or lab option is on, or None if that does not settle it."""
    match node:
        case ast.Compare(ops=[ast.In() | ast.NotIn() as op], comparators=[right]) if _is_faults(right):
            return isinstance(op, ast.NotIn)
        case ast.Call(func=ast.Attribute(attr="has" | "is_crowded")) | ast.Attribute(attr="STOCK"):
            return False
        case ast.BinOp(op=ast.BitAnd()) if _is_faults(node.left) or _is_faults(node.right):
            return False
        case ast.UnaryOp(op=ast.Not()):
            return {True: False, False: True, None: None}[when_healthy(node.operand, known)]
        case ast.BoolOp():
            values = [when_healthy(value, known) for value in node.values]
            deciding = isinstance(node.op, ast.Or)
            return deciding if deciding in values else None if None in values else not deciding
        case ast.Name():
            return known.get(node.id)
    return None


def _reached(node, known):
    """Yield the nodes under this one that a healthy lab can reach, without the tests for faults themselves."""
    if isinstance(node, ast.expr) and when_healthy(node, known) is not None:
        return
    if isinstance(node, ast.Dict) and any(getattr(key, "value", None) in FAULTS for key in node.keys):
        return
    if any(_is_faults(loop.iter) for loop in [node, *getattr(node, "generators", [])] if hasattr(loop, "iter")):
        return
    if isinstance(node, ast.keyword) and node.arg in ("timeout", "retry_seconds"):
        return
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        children = [node.value]  # another index would mostly be a crash, which is too easy to catch
    elif isinstance(node, ast.If | ast.IfExp) and (holds := when_healthy(node.test, known)) is not None:
        branch = node.body if holds else node.orelse
        children = branch if isinstance(branch, list) else [branch]
    else:
        yield node
        children = [child for child in ast.iter_child_nodes(node) if child is not getattr(node, "annotation", None)]
    for child in children:
        yield from _reached(child, known)
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        known[node.targets[0].id] = when_healthy(node.value, known)


def _with(node, **parts):
    other = copy.copy(node)
    vars(other).update(parts)
    return other


def _variants(node):
    """Yield each replacement for the node."""
    match node:
        case ast.Compare(ops=[op]):
            yield _with(node, ops=[OPERATORS[type(op)]()])
        case ast.BinOp() | ast.BoolOp() if type(node.op) in OPERATORS:
            yield _with(node, op=OPERATORS[type(node.op)]())
        case ast.UnaryOp(op=ast.Not()):
            yield node.operand
        case ast.If() | ast.IfExp() if isinstance(node.test, ast.Name | ast.Call | ast.NamedExpr | ast.Attribute):
            yield _with(node, test=ast.UnaryOp(ast.Not(), node.test))
        case ast.Constant(value=bool()):
            yield ast.Constant(not node.value)
        case ast.Constant(value=int() | float()):
            yield ast.Constant(2 * node.value or 1)
        case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS:
            yield _with(node, func=ast.Name(FUNCTIONS[name]))
        case ast.Expr(value=ast.Call()) | ast.AugAssign() | ast.Continue():
            yield ast.Pass()
        case ast.Assign(targets=[ast.Subscript() | ast.Attribute()]):
            yield ast.Pass()


def _functions(file, tree):
    """Yield the name and the node of each function that may be mutated."""
    for top in tree.body:
        owner = f"{top.name}." if isinstance(top, ast.ClassDef) else ""
        for node in top.body if owner else [top]:
            if isinstance(node, ast.FunctionDef) and node.name != "__init__":
                calls = [call.func for call in ast.walk(node) if isinstance(call, ast.Call)]
                names = {getattr(call, "attr", None) or getattr(call, "id", None) for call in calls}
                if not names & MACHINE_CALLS and owner + node.name not in NEVER.get(file, ()):
                    yield owner + node.name, node


def _first_line(node):
    return ast.unparse(node).splitlines()[0]


def _context(function, node):
    """Return the text around a constant, which alone would not say where it is."""
    parents = {child: parent for parent in ast.walk(function) for child in ast.iter_child_nodes(parent)}
    parent = parents[node]
    if isinstance(parent, ast.Dict) and node in parent.values:
        return f"{ast.unparse(parent.keys[parent.values.index(node)])}: {ast.unparse(node)}"
    while isinstance(parent, ast.UnaryOp | ast.Slice):
        parent = parents[parent]
    return _first_line(parent)


def _edits(file, tree):
    """Yield the id of each mutant, with the node and its replacement."""
    seen = Counter()
    for name, function in _functions(file, tree):
        known = {}
        for node in itertools.chain.from_iterable(_reached(statement, known) for statement in function.body):
            for variant in _variants(node):
                where = f" in {_context(function, node)}" if isinstance(node, ast.Constant) else ""
                text = f"{file} | {name} | {_first_line(node)} -> {_first_line(variant)}{where}"
                seen[text] += 1
                yield text + (f" ({seen[text]})" if seen[text] > 1 else ""), node, variant


def ids(file, source):
    return [text for text, _, _ in _edits(file, ast.parse(source))]


def mutated(file, source, mutant):
    """Return the source with the change that this id names."""
    tree = ast.parse(source)
    old, new = next((node, variant) for text, node, variant in _edits(file, tree) if text == mutant)

    class Replace(ast.NodeTransformer):
        def visit(self, node):
            return new if node is old else self.generic_visit(node)

    return ast.unparse(ast.fix_missing_locations(Replace().visit(tree)))


def still_possible(folder, trials):
    """Return the trials of earlier results, without the mutants of code that the lab in `folder` no longer has."""
    known = {text for file in TARGETS if (folder / file).exists() for text in ids(file, (folder / file).read_text())}
    kept = []
    for trial in trials:
        if trial.type == CODE and trial.id not in known:
            print(f"Left out, since the code has changed: {trial.id}", flush=True)
        else:
            kept.append(trial)
    return kept


def sample(folder, titles, seed, count):
    """Choose mutants of the lab in `folder`, from each file in turn. `titles` are the scenarios that pass there."""
    by_file = []
    for file, target in TARGETS.items():
        scenarios = [title for title in titles if title.startswith(target.scenarios)]
        if scenarios and (folder / file).exists():
            affects = sorted({*map(requirement_of, scenarios), *target.affects})
            ranked = sorted(ids(file, (folder / file).read_text()), key=lambda text: rank(seed, text))
            by_file.append([Trial(text, CODE, scenarios, {"file": file}, affects) for text in ranked])
    return [trial for turn in itertools.zip_longest(*by_file) for trial in turn if trial][:count]
