from http.server import BaseHTTPRequestHandler

from tests.helpers import local_site, python

DOWNLOAD = """
from edgecnn.networks.hub import download
print(download("someone/net", "config.json").read_text())
"""


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for header in {"ETag": '"1"', "X-Repo-Commit": "a" * 40, "Content-Length": "7"}.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"weights")


def test_a_mirror_works_with_timeouts_that_mean_never(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.setenv(name, "1500000000")
    with local_site(Mirror) as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        assert "weights" in python(DOWNLOAD).splitlines()
