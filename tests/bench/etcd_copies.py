"""Copies one node and its objects inside the lab's etcd, which is many times quicker than creating them by API.

The copies have the bytes that the API server stored, apart from their names and UIDs. Run it in the lab's network.
"""

import base64
import http.client
import json
import re
import sys
import uuid

MOST_OPERATIONS = 128  # in one etcd transaction
UID = re.compile(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
PREFIXES = ("/registry/minions/", "/registry/resourceslices/", "/registry/pods/default/")


def name(number):
    """Return a node's name. All have one length, so that one can replace another in a protobuf message."""
    return f"large-{number:04}"


def _encoded(**fields):
    return {field: base64.b64encode(value).decode() for field, value in fields.items()}


def main(count):
    etcd = http.client.HTTPConnection("127.0.0.1", 2379, timeout=120)

    def call(method, body):
        etcd.request("POST", f"/v3/kv/{method}", json.dumps(body))
        response = etcd.getresponse()
        if response.status != 200:
            sys.exit(f"etcd answered {response.status}: {response.read().decode()}")
        return json.load(response)

    first, originals = name(0).encode(), []
    for prefix in PREFIXES:
        key = prefix.encode() + first
        for entry in call("range", _encoded(key=key, range_end=key + b"\xff"))["kvs"]:
            originals.append([base64.b64decode(entry[part]) for part in ("key", "value")])
    step = MOST_OPERATIONS // len(originals)
    for start in range(1, count, step):
        puts = []
        for number in range(start, min(start + step, count)):
            new = name(number).encode()
            for key, value in originals:
                copy = UID.sub(str(uuid.uuid4()).encode(), value.replace(first, new), count=1)
                puts.append({"requestPut": _encoded(key=key.replace(first, new), value=copy)})
        call("txn", {"success": puts})


if __name__ == "__main__":
    main(int(sys.argv[1]))
