"""The step definitions: one module for each feature, and common_*.py for steps that several features use."""

import aiconform  # noqa: F401 (it keeps the old names in this package importable)
