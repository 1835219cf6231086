"""`disaggregatedInference.headers`: what the config accepts, and that no error, report or snapshot has a value."""

import pytest
import yaml

from aiconform.config import Config, loader
from aiconform.doctor.snapshot.settings import stored
from aiconform.errors import UsageError
from aiconform.runner.recorded_config import recorded

KEY = "disaggregatedInference"
START = f"""{KEY}:
  namespace: llm
  url: http://router
  model: m
  prefill: {{podLabels: {{role: prefill}}}}
  decode: {{podLabels: {{role: decode}}}}
  headers:
"""


def load(folder, *lines):
    (folder / "c.yaml").write_text(START + "".join(f"    {line}\n" for line in lines))
    return loader.load(folder / "c.yaml")


def test_values_stay_the_text_that_was_written(tmp_path):
    config = load(tmp_path, "A: 007", "B: no", "C: 1.10", "D: $(HOME) $a", "E: ''", "F: 10:30", "Host: llm.example")
    expected = ["007", "no", "1.10", "$(HOME) $a", "", "10:30", "llm.example"]
    assert list(config.disaggregated_inference.headers.values()) == expected


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        (['X-Key: "hunter2\\r\\nX-Other: a"'], "line 8: .*headers.X-Key: a header's value must be one line"),
        (["X-Key: |", "  hunter2"], "no line break at its end"),
        (["X-Key: hunter2é"], "printable ASCII"),
        ([f"X-Key: {'hunter2' * 1200}"], "at most 8192 characters"),
        (["X-Key: [hunter2]"], "headers.X-Key: Input should be a valid string"),
        (["X-Key:"], "headers.X-Key: Input should be a valid string"),
        (["X-Key: $prefill:8000"], "must be the whole value"),
        (["{Authorization:Bearer hunter2}"], "Write each header as `name: value`"),
        (['"X-Key\\n": hunter2'], "a header's name may have only"),
        (["- 'X-Key: hunter2'"], "headers: Input should be a valid dictionary"),
        (["content-LENGTH: hunter2"], "aiconform decides the header content-length itself"),
        (["Accept-Encoding: hunter2"], "aiconform decides the header accept-encoding itself"),
        (["X-Key: hunter2", "x-key: hunter2"], "the header x-key is given twice"),
        (['X-Key: "hunter2'], "line"),
    ],
)
def test_a_bad_header_is_refused_without_its_value(tmp_path, lines, problem):
    with pytest.raises(UsageError, match=problem) as refusal:
        load(tmp_path, *lines)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("secret", ["hunter2", "$hunter2", "Bearer hunter2"])
def test_a_report_and_a_snapshot_keep_a_valid_config_without_the_value(tmp_path, secret):
    config = load(tmp_path, f"X-Tenant: {secret}", "x-prefiller-host-port: $prefill")
    assert recorded(config)[KEY]["headers"] == {"X-Tenant": "removed", "x-prefiller-host-port": "$prefill"}
    assert "hunter2" not in yaml.dump(stored(config)) + repr(config)
    assert Config.model_validate(stored(config)).disaggregated_inference.headers == {"removed": "removed"}


def test_a_snapshot_asks_for_no_secret_where_the_cluster_needed_none(tmp_path):
    assert "headers" not in stored(load(tmp_path, "x-prefiller-host-port: $prefill"))[KEY]
