"""The pytest plugin that runs llama-server's suite on the stand-ins, and writes each test's outcome to a file."""

import fnmatch
import importlib
import io
import json
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest
import requests

import stand_ins

LEFT_OUT = tomllib.loads(Path(__file__).with_name("left_out.toml").read_text())
outcomes: dict[str, str] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcomes", type=Path, required=True, help="JSON file for each test's outcome")


def name_of(node_id: str) -> str:
    return node_id.removeprefix("unit/")


def is_left_out(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for patterns in LEFT_OUT.values() for pattern in patterns)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    return is_left_out(collection_path.name) or None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    # Slow tests download models of gigabytes.
    dropped = [item for item in items if is_left_out(name_of(item.nodeid)) or item.get_closest_marker("slow")]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


def pytest_sessionstart() -> None:
    suite: Any = importlib.import_module("utils")
    suite.ServerPreset.load_all = lambda: None
    start = suite.ServerProcess.start

    def start_offline(server: Any, *args: Any, **options: Any) -> None:
        server.offline = True
        if str(server.model_hf_repo).endswith("-infill"):
            server.override_kv = stand_ins.INFILL_OVERRIDES
        start(server, *args, **options)

    suite.ServerProcess.start = start_offline


@pytest.fixture(autouse=True)
def own_disk_cache(monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory) -> None:
    """Simmer would otherwise answer one test from what another had cached."""
    monkeypatch.setenv("SIMMER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def local_images(monkeypatch: pytest.MonkeyPatch) -> None:
    get = requests.get

    def get_locally(url: str, *args: Any, **options: Any) -> requests.Response:
        name = Path(urlsplit(url).path).name
        if name not in stand_ins.IMAGES:
            return get(url, *args, **options)
        response = requests.Response()
        response.status_code, response.raw = 200, io.BytesIO(Path("tmp", name).read_bytes())
        return response

    monkeypatch.setattr(requests, "get", get_locally)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        outcomes[name_of(report.nodeid)] = report.outcome


def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.getoption("outcomes").write_text(json.dumps(outcomes, indent=1))
