from collections.abc import Iterator

import pytest
from clients import CONVERSATIONS, Conversation
from harness import PROTOCOLS, Simulator, run_gateway, run_simulator

# One attempt, so that a scripted fault reaches the client instead of being retried.
CONFIG = """
[retries]
attempts = 1
"""


@pytest.fixture(scope="session")
def simulator(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Simulator]:
    with run_simulator(tmp_path_factory.mktemp("simulator")) as simulator:
        yield simulator


@pytest.fixture
def sim(simulator: Simulator) -> Simulator:
    """The simulator, with no scripts and no records."""
    simulator.reset()
    return simulator


@pytest.fixture(scope="session")
def gateway(tmp_path_factory: pytest.TempPathFactory, simulator: Simulator) -> Iterator[str]:
    """The URL of a gateway that the tests share."""
    with run_gateway(tmp_path_factory.mktemp("gateway"), simulator, CONFIG) as url:
        yield url


@pytest.fixture(params=PROTOCOLS)
def client(request: pytest.FixtureRequest) -> str:
    """Each protocol in turn, as the client's."""
    return str(request.param)


@pytest.fixture(params=PROTOCOLS, ids="to-{}".format)
def upstream(request: pytest.FixtureRequest) -> str:
    """Each protocol in turn, as the upstream's."""
    return str(request.param)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request: pytest.FixtureRequest) -> bool:
    return bool(request.param)


@pytest.fixture
def conversation(client: str, gateway: str, sim: Simulator) -> Conversation:
    """An empty conversation in the client's official SDK."""
    return CONVERSATIONS[client](gateway)
