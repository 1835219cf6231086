"""ai_inference: a Gateway splits and routes inference traffic."""

from collections.abc import Iterator

from aiconform.checks.advice import Advice
from aiconform.checks.networking import gateway_classes, gateway_manifest, gateways
from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.config import Config
from aiconform.errors import Inconclusive


def _preflight(preflight: Preflight, result: Readiness) -> None:
    kind = "Gateway" if preflight.config.gateway.existing else "GatewayClass"
    names = gateways.candidates(preflight.workspace)
    result.found += [f"{kind} {name}" for name in names]
    if not preflight.config.gateway.existing:
        ranking = gateway_classes.rank(preflight.workspace)
        result.warnings += [f"{text}." for text in ranking.unfit]
        if limitation := ranking.classes[0].traits.limitation:  # such a class is ranked only if the config names it
            raise Inconclusive(
                f"GatewayClass {names[0]} will not pass, since {limitation}. "
                "Set gateway.className in the config to another class, or remove it"
            )
        gateway_manifest.require_certificate(preflight.workspace)
        why = (
            f"The GatewayClass of the Gateway that aiconform creates (available: {', '.join(names)}). "
            "Setting it stops aiconform from trying the others. "
            "To use a Gateway of your own instead, set `existing: namespace/name`."
        )
        result.choices.append(Advice(why, {"gateway": {"className": names[0]}}))


def _costs(config: Config) -> Iterator[str]:
    if not config.gateway.existing:
        yield gateways.COST
        if any(gateway_manifest.certificate_permissions(config.gateway, config.namespace)):
            yield f"copy the Secret {config.gateway.certificate}, with its private key, to the run's namespace"
        if not config.gateway.class_name:
            yield gateways.FALLBACK_COST


REQUIREMENT = Requirement(
    id="ai_inference",
    preflight=_preflight,
    permissions=gateways.PERMISSIONS,
    config_permissions=lambda _, config: gateway_manifest.certificate_permissions(config.gateway, config.namespace),
    costs=_costs,
    seconds=90,
)
