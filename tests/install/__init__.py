"""Tests of `aiconform doctor --print-install`."""
