"""Which proxy a URL gets. kubectl 1.34 gives the same answer in each row of NO_PROXY."""

import os

import pytest

from aiconform.kube import proxies

PROXY = "http://proxy.example:3128"
# The server, NO_PROXY, and whether the proxy is used.
NO_PROXY = [
    ("https://api.example.test", "", True),
    ("https://api.example.test", "*", False),
    ("https://api.example.test", "other.test, * ", False),
    ("https://api.example.test", "api.example.test:443", False),
    ("https://api.example.test", "api.example.test:", False),
    ("https://api.example.test", "api.example.test:6443", True),
    ("https://api.example.test", ":443,,", True),
    ("https://api.example.test:6443", "api.example.test", False),
    ("https://api.example.test:6443", "example.test:6443", False),
    ("https://api.example.test:6443", "api.example.test:443", True),
    ("http://api.example.test", "api.example.test:80", False),
    ("http://api.example.test", "api.example.test:443", True),
    ("https://API.Example.test", " other.test , EXAMPLE.test ", False),
    ("https://api.example.test", ".example.test", False),
    ("https://api.example.test", "*.example.test:443", False),
    ("https://example.test", ".example.test", True),
    ("https://example.test", "*.example.test", True),
    ("https://api.example.test", "ample.test", True),
    ("https://api.example.test", "*example.test", True),
    ("https://api.example.test", "other.test api.example.test", True),
    ("https://api.example.test", "https://api.example.test", True),
    ("https://api.example.test", "0.0.0.0/0", True),
    ("https://192.0.2.7", "192.0.2.7", False),
    ("https://192.0.2.7", "192.0.2.7:443", False),
    ("https://192.0.2.7:6443", "192.0.2.7:443", True),
    ("https://192.0.2.7:6443", "192.0.2.0/24", False),
    ("https://192.0.2.7", "192.0.2.99/24", False),
    ("https://192.0.2.7", "192.0.2.8/29,2001:db8::/32,192.0.2.0/99", True),
    ("https://192.0.2.7", ".2.7,2.7,192.0.2.*", True),
    ("https://192.0.2.7", "::ffff:192.0.2.7", False),
    ("https://[2001:db8::7]", "2001:DB8:0::7", False),
    ("https://[2001:db8::7]", "[2001:db8::7]:443", False),
    ("https://[2001:db8::7]:6443", "[2001:db8::7]:443", True),
    ("https://[2001:db8::7]", "[2001:db8::7]", True),
    ("https://[2001:db8::7]", "2001:db8::/32", False),
    ("https://localhost", "", False),
    ("https://127.0.0.2", "", False),
    ("https://[::1]", "", False),
]


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(("server", "no_proxy", "is_used"), NO_PROXY)
def test_no_proxy(monkeypatch, server, no_proxy, is_used):
    for name, value in {"HTTPS_PROXY": PROXY, "HTTP_PROXY": PROXY, "NO_PROXY": no_proxy}.items():
        monkeypatch.setenv(name, value)
    assert proxies.from_environment(server) == (PROXY if is_used else "")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"https_proxy": "proxy.example:3128"}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://other.example"}, PROXY),
        ({"HTTPS_PROXY": "", "https_proxy": PROXY}, PROXY),
        ({"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, ""),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "example.test"}, ""),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "example.test", "NO_PROXY": "other.test"}, PROXY),
    ],
)
def test_which_variable_counts(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxies.from_environment("https://api.example.test") == expected
