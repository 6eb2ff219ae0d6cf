"""A plain HTTP client for a broker's schema registry, and a few schemas."""

import json
from urllib.parse import quote

import httpx

from harness.processes import LOOPBACK, free_port
from harness.waiting import DEADLINE

SETTING = "cordwood.registry.listener"


def with_registry():
    return {SETTING: f"{LOOPBACK}:{free_port()}"}


def record(*fields, name="R"):
    """An Avro record of ints. A field that ends with "=" has a default."""
    listed = [
        {"name": each.rstrip("="), "type": "int", **({"default": 0} if "=" in each else {})}
        for each in fields
    ]
    return json.dumps({"type": "record", "name": name, "fields": listed})


def framed(schema_id, payload=b"\x02"):
    return schema_id.to_bytes(5) + payload


class Rest:
    def __init__(self, broker, scheme="http", verify=False, **options):
        self.url = f"{scheme}://{broker.settings[SETTING]}"
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(
            base_url=self.url,
            timeout=DEADLINE,
            limits=limits,
            verify=verify,
            trust_env=False,
            **options,
        )

    def __call__(self, method, path, **body):
        answer = self.http.request(method, path, json=body or None)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def error(self, method, path, **body):
        """Its code, of which the status must be the start."""
        answer = self.http.request(method, path, json=body or None)
        assert answer.status_code != 200, answer.text
        code = answer.json()["error_code"]
        assert str(code).startswith(str(answer.status_code)) and answer.json()["message"]
        return code

    def register(self, subject, schema, **more):
        path = f"/subjects/{quote(subject, safe='')}/versions"
        return self("POST", path, schema=schema, **more)["id"]
