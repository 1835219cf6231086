"""Each real product, healthy and broken, and the verdict that it must get. Importing an area adds its checks."""

from tests.interop.checks import autoscalers, composable, disaggregation, gang, gateways, monitoring, operators
from tests.interop.checks.base import CHECKS, DEPLOYMENTS, Check

__all__ = [
    "CHECKS",
    "DEPLOYMENTS",
    "Check",
    "autoscalers",
    "composable",
    "disaggregation",
    "gang",
    "gateways",
    "monitoring",
    "operators",
]
