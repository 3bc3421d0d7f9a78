import uuid

import pytest

from tests.helpers import serve
from tests.tracking.trackers import Gate


@pytest.fixture
def name():
    """A search's name, and so an experiment's, that no other test uses."""
    return f"search-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def gate(mlflow_server, request):
    serve(gate := Gate(mlflow_server.port), request)
    request.addfinalizer(gate.released.set)
    return gate
