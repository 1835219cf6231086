"""The metrics that an endpoint picker reads from the probe's model servers."""

from prometheus_client.parser import text_string_to_metric_families

from manifests.probe import serve


def test_a_server_has_every_series_of_the_model_server_protocol(monkeypatch):
    monkeypatch.setattr(serve, "signal", lambda: "40")
    samples = {family.name: family.samples[0] for family in text_string_to_metric_families(serve.load("small"))}
    assert samples["vllm:num_requests_waiting"].value == samples["vllm:num_requests_running"].value == 40
    assert 0 < samples["vllm:kv_cache_usage_perc"].value <= 1
    adapters = samples["vllm:lora_requests_info"].labels
    assert adapters == {"max_lora": "0", "running_lora_adapters": "", "waiting_lora_adapters": ""}
    cache = samples["vllm:cache_config_info"].labels
    assert min(int(cache["block_size"]), int(cache["num_gpu_blocks"])) > 0
