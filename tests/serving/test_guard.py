import re

import pytest
from websockets.exceptions import InvalidStatus

from tests.serving.servers import TOKEN

SITE = "https://app.example"


def test_a_token_guards_all_but_the_probes_and_the_documentation(serve, video):
    server = serve(token=TOKEN)
    routes = server.get("/openapi.json").json()["paths"]
    for path, methods in routes.items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer wröng".encode()}):
                status = server.request(method, path, headers=headers).status_code
                assert status == (200 if path in ("/healthz", "/readyz") else 401)
    with pytest.raises(InvalidStatus, match="401"):
        server.socket()
    with server.socket(subprotocols=["tubelet", f"bearer.{TOKEN}"]) as socket:
        assert socket.subprotocol == "tubelet"
    server.headers.update({"Authorization": f"Bearer {TOKEN}", "Host": "tracker.example"})
    assert server.track(video).status_code == 200


def test_browsers_on_other_origins_are_refused(serve):
    server = serve(origins=(SITE,))
    for headers, status in [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://other.example", "Host": "other.example"}, 403),  # a name for 127.0.0.1
        ({"Host": "[::1"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": str(server.base_url).rstrip("/")}, 200),
        ({"Origin": SITE, "Sec-Fetch-Site": "cross-site"}, 200),
    ]:
        assert server.get("/v1/cameras", headers=headers).status_code == status, headers
    with pytest.raises(InvalidStatus, match="403"):
        server.socket(origin="https://other.example")
    asking = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "content-type"}
    answer = server.options("/v1/cameras/a", headers={"Origin": SITE, **asking})
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, SITE)


def test_the_documentation_loads_nothing_from_elsewhere(serve):
    server = serve(token=TOKEN)
    page = server.get("/docs").text
    assert "//" not in page
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert [server.head(asset).status_code for asset in assets] == [200] * 3
