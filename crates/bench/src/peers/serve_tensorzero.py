"""Serves the Rust gateway that TensorZero's Python package embeds, and writes its port to a file."""

import signal
from pathlib import Path
from urllib.parse import urlsplit

from tensorzero import _start_http_gateway  # type: ignore[import-not-found]  # only --peers installs it

gateway = _start_http_gateway(
    config_file="tensorzero.toml", clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
Path("port").write_text(str(urlsplit(gateway.base_url).port))
signal.pause()
