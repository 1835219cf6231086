"""A loaded config, turned back into settings for `init` and for the report."""

import itertools

import pytest

from aiconform.config import Config
from aiconform.config.as_written import as_written
from aiconform.config.exporters import built_in_exporters


def test_init_keeps_what_was_given_and_nothing_of_a_built_in_profile():
    given = {"accelerators": [{"name": "nvidia", "shared": True}], "exporters": [{"name": "dcgm", "port": 9401}]}
    default = {"timeouts": {"api": 60}}
    config = Config.model_validate(given | default)
    assert (as_written(config, keep_defaults=True), as_written(config)) == (given | default, given)


@pytest.mark.parametrize("name", built_in_exporters())
def test_an_exporter_that_repeats_built_in_values_loads_again_as_it_was(name):
    built_in = built_in_exporters()[name]
    repeated = [key for key in ("pod", "podWithPort", "port", "identity") if key in built_in]
    for own in ({}, {"pod": "ours-.*"}, {"nodeLabels": {"gpu": "yes"}}):
        for keys in [*itertools.combinations(repeated, 1), repeated, list(built_in)]:
            entry = {"name": name} | {key: built_in[key] for key in keys} | own
            config = Config.model_validate({"exporters": [entry]})
            assert Config.model_validate(as_written(config)).model_dump() == config.model_dump(), entry
