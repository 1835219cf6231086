"""The metrics that an endpoint picker reads from the probe's model servers."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from manifests.probe import serve


def scrape(monkeypatch, signal):
    monkeypatch.setattr(serve, "signal", lambda: signal)
    return {family.name: family.samples[0] for family in text_string_to_metric_families(serve.load("small"))}


@pytest.mark.parametrize(
    ("signal", "queue", "cache"),
    [("", 0, 0), ("queue=40,cache=0.75", 40, 0.75), ("queue=40,cache=0", 40, 0), ("queue=0,cache=1", 0, 1)],
)
def test_the_queue_and_the_cache_are_set_apart(monkeypatch, signal, queue, cache):
    samples = scrape(monkeypatch, signal)
    assert samples["vllm:num_requests_waiting"].value == samples["vllm:num_requests_running"].value == queue
    assert samples["vllm:kv_cache_usage_perc"].value == samples["vllm:gpu_cache_usage_perc"].value == cache


def test_a_server_has_every_series_of_the_model_server_protocol(monkeypatch):
    samples = scrape(monkeypatch, "")
    adapters = samples["vllm:lora_requests_info"].labels
    assert adapters == {"max_lora": "0", "running_lora_adapters": "", "waiting_lora_adapters": ""}
    cache = samples["vllm:cache_config_info"].labels
    assert min(int(cache["block_size"]), int(cache["num_gpu_blocks"])) > 0
