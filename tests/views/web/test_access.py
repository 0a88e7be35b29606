import pytest

from streamfit.errors import UsageError
from streamfit.sources.live.access import TOKEN_VARIABLE, Access, parse_address


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


def test_an_address_is_loopback_unless_it_says_otherwise():
    assert {parse_address(text) for text in ("80", ":80", "http://127.0.0.1:80/")} == {("127.0.0.1", 80)}
    assert parse_address("[::1]:0") == ("::1", 0)
    assert parse_address("0.0.0.0:8000") == ("0.0.0.0", 8000)


@pytest.mark.parametrize("text", ["localhost", "65536", "-1", "::1:80", "https://a:1", "a:b"])
def test_a_wrong_address(text):
    with pytest.raises(UsageError, match="PORT or HOST:PORT"):
        parse_address(text)


@pytest.mark.parametrize("ip", ["0.0.0.0", "::", "192.0.2.7"])
def test_beyond_loopback_a_fresh_token_is_needed(ip):
    # The bound address decides, whatever the name suggests.
    access, other = Access.of("localhost", ip), Access.of("localhost", ip)
    assert len(access.token) >= 32 and access.url(80).endswith(f":80/?token={access.token}")
    assert access.admits(f"Bearer {access.token}", "") and access.admits("", access.token)
    for wrong in ("", other.token, access.token[:-1], "é"):
        assert not access.admits(f"Bearer {wrong}", "") and not access.admits("", wrong)
    assert access.knows_host("pi.example:80")


def test_a_token_from_the_environment_is_never_shown(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "0123456789abcdef\n")
    access = Access.of("0.0.0.0", "0.0.0.0")
    assert access.admits("bearer 0123456789abcdef", "")
    assert "0123" not in access.url(80) + repr(access)


def test_an_empty_or_short_token_opens_nothing(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, " ")
    assert not Access.of("::", "::").admits("", "")
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    with pytest.raises(UsageError, match="at least 16"):
        Access.of("::", "::")


def test_loopback_answers_to_its_own_names_only():
    access = Access.of("Pi", "127.0.1.1")
    assert all(map(access.knows_host, ["localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:80", "pi:80"]))
    strangers = ["", "a.example", "localhost.example", "127.0.0.1.example:80", "a@localhost", "192.0.2.7"]
    assert not any(map(access.knows_host, strangers))
