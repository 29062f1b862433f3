import pytest

from tests.support.proxy import ADMIN_TOKEN, CLIENT_TOKEN, TOKENS, error_of
from veto_core.errors import BadInput
from veto_web.tokens import Tokens


@pytest.mark.parametrize(
    ("path", "own", "other"),
    [("/v1/models", CLIENT_TOKEN, ADMIN_TOKEN), ("/api/holds", ADMIN_TOKEN, CLIENT_TOKEN)],
)
def test_each_token_opens_its_own_routes_only(proxy, path, own, other):
    def get(authorization):
        return proxy.http.get(proxy.url + path, headers={"Authorization": authorization})

    assert get(f"bearer {own}").status_code == 200
    for wrong in ("", own, f"Bearer {other}", f"Bearer {own}x", "Bearer é"):
        error_of(get(wrong), 401)


@pytest.mark.parametrize("path", ["//v1/models", "/v1//models", "///api/holds", "/%761/models"])
def test_no_spelling_of_a_path_gets_past_its_token(proxy, path):
    assert proxy.http.get(proxy.url + path).status_code in (401, 404)


def test_health_metrics_and_the_toolgate_stub_need_no_token(build):
    app = build(TOKENS)
    assert app.http.get("/healthz").status_code == app.http.get("/metrics").status_code == 200
    assert app.http.post("/toolgate-stub/tools/a%2Fb", json={}).status_code == 200


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/decide", "/api/holds/abc"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example:8080", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_without_tokens_other_sites_pages_are_refused(app, path, headers):
    error_of(app.post(path, {"model": "m", "messages": []}, headers), 403)
    assert app.model.posts == []


def test_binding_beyond_loopback_needs_both_tokens():
    Tokens().check_binding("::1")
    Tokens("a", "b").check_binding("0.0.0.0")
    with pytest.raises(BadInput, match="Set VETOBENCH_ADMIN_TOKEN"):
        Tokens("a").check_binding("0.0.0.0")


def test_the_tokens_must_differ(build):
    with pytest.raises(BadInput, match="are equal"):
        build(dict.fromkeys(TOKENS, "same"))
