import pytest

from portal.config import ConfigError, read_config


@pytest.fixture
def read(monkeypatch, tmp_path):
    def with_settings(**environment):
        for name, value in {"BENCHYARD_HOME": str(tmp_path / "home"), **environment}.items():
            monkeypatch.setenv(name, value)
        return read_config()

    return with_settings


def test_defaults_are_safe_and_the_secret_is_kept(read):
    config = read()
    assert (config.debug, config.exposed, config.url) == (False, False, "http://127.0.0.1:8000")
    assert len(config.secret_key) >= 50
    assert read().secret_key == config.secret_key
    assert (config.home / "secret-key").stat().st_mode & 0o077 == 0
    assert set(config.allowed_hosts) == {"localhost", "127.0.0.1", "[::1]"}


@pytest.mark.parametrize(
    ("environment", "exposed"),
    [
        ({"BENCHYARD_BIND": "::1"}, False),
        ({"BENCHYARD_BIND": "0.0.0.0"}, True),
        ({"BENCHYARD_PUBLIC_URL": "https://bench.lab.example"}, True),
        ({"BENCHYARD_ALLOWED_HOSTS": "bench"}, True),
    ],
)
def test_portal_knows_when_others_can_reach_it(read, environment, exposed):
    assert read(**environment).exposed == exposed


def test_smtp_address_gives_djangos_settings(read):
    smtp = read(EMAIL_URL="smtp+tls://me:p%40ss@mail.lab.example:587").smtp
    assert (smtp["EMAIL_HOST_PASSWORD"], smtp["EMAIL_PORT"], smtp["EMAIL_USE_TLS"]) == (
        "p@ss",
        587,
        True,
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://user:hunter2@db/lab"),
        ("DATABASE_URL", "postgres://user:hunter2@db"),
        ("DATABASE_URL", "sqlite:///relative.db"),
        ("REDIS_URL", "localhost:6379"),
        ("REDIS_URL", "redis://:hunter2@host:port"),
        ("EMAIL_URL", "smtp://"),
        ("BENCHYARD_PUBLIC_URL", "https://lab.example/bench"),
        ("BENCHYARD_DEBUG", "maybe"),
        ("BENCHYARD_HOME", "/proc/version"),
    ],
)
def test_bad_setting_is_named_without_its_password(read, name, value):
    with pytest.raises(ConfigError, match=name) as caught:
        read(**{name: value})
    assert "hunter2" not in str(caught.value)
