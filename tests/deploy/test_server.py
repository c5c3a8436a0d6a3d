import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgecnn
from tests.helpers import AWKWARD_LABELS, encoded, photo, run, serving


def test_routes_and_limits(colour_model, tmp_path):
    image = encoded(photo(), "PNG")
    expected = edgecnn.Predictor(colour_model).predict(image)
    with serving(colour_model, tmp_path, "--max-bytes=100000") as (client, _):
        for body in ({"content": image}, {"files": {"file": image}}):
            answer = client.post("/predict?top=2", **body).json()
            assert (answer["label"], len(answer["top"])) == (expected.label, 2)
            assert "known" not in answer
        bodies = b"", image[:200], bytes(100_001), iter([bytes(60_000)] * 2)
        assert [client.post("/predict", content=b).status_code for b in bodies] == [
            400,
            400,
            413,
            413,
        ]
        assert client.get("/metadata").json()["labels"] == AWKWARD_LABELS
        assert "/predict" in client.get("/openapi.json").json()["paths"]
        assert client.get("/health").json() == {"status": "ok", "waiting": 0}
    run(sys.executable, tmp_path / "server.py", "--self-test")


def test_pictures_of_no_class(wary, tmp_path):
    with serving(wary.model, tmp_path) as (client, _):
        answers = [client.post("/predict", content=x.read_bytes()).json() for x in wary.pictures]
    assert [answer["known"] for answer in answers] == [True, False]


def test_a_full_queue_refuses_and_shutdown_finishes_what_waits(colour_model, tmp_path):
    image = encoded(photo(), "PNG")
    head = f"POST /predict HTTP/1.1\r\nHost: test\r\nContent-Length: {len(image)}\r\n\r\n"
    with (
        serving(colour_model, tmp_path, "--max-waiting=1") as (client, server),
        socket.create_connection(("127.0.0.1", client.base_url.port), 30) as slow,
    ):
        slow.sendall(head.encode() + image[:10])
        for _ in range(1000):
            if client.get("/health").json()["waiting"]:
                break
            time.sleep(0.01)
        assert client.post("/predict", content=image).status_code == 503
        server.send_signal(signal.SIGTERM)
        assert any("Waiting for connections" in line for line in server.stderr)
        slow.sendall(image[10:])
        assert slow.recv(100).startswith(b"HTTP/1.1 200")
        server.wait(30)


@pytest.mark.heavy
def test_it_agrees_with_python(real, tmp_path):
    with serving(real.model, tmp_path) as (client, _), ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda p: client.post("/predict", content=p.read_bytes()), real.images)
        assert np.mean([reply.json()["index"] for reply in replies] == real.answers) >= 0.99
