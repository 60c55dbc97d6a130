"""Lifecycle, sharing and installation of the test servers."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest
import redis as redis_client

from tests.servers import PostgresServer, RedisServer, ServerStartError, ServerUnavailableError
from tests.servers.install.cache import install_once
from tests.servers.network import is_listening
from tests.servers.shared import ADDRESS_FILE_VARIABLE, find_shared_server, register_server
from tests.support.polling import wait_until

ROOT = Path(__file__).parents[2]


def test_killed_server_restarts_with_same_port_and_data(start_server):
    server = start_server(RedisServer({"requirepass": "secret", "appendfsync": "always"}))
    with redis_client.Redis(server.host, server.port, password="secret") as client:
        client.set("room", "12")
        server.kill()
        assert not is_listening(server.host, server.port)
        server.start()
        assert client.get("room") == b"12"


def test_pause_suspends_per_connection_processes(start_server):
    server = start_server(PostgresServer())
    with psycopg.connect(server.url) as connection:
        backend = psutil.Process(connection.info.backend_pid)
        server.pause()
        wait_until(lambda: backend.status() == psutil.STATUS_STOPPED)
        server.resume()
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_start_error_includes_server_log(start_server):
    with pytest.raises(ServerStartError, match="no-such-directive"):
        start_server(RedisServer({"no-such-directive": 1}))


def test_shared_server_is_found_and_cannot_be_killed(start_server, tmp_path, monkeypatch):
    server = start_server(RedisServer())
    monkeypatch.setenv(ADDRESS_FILE_VARIABLE, str(tmp_path / "servers.json"))
    with register_server(server, tmp_path / "servers.json"):
        shared = find_shared_server(RedisServer)
        assert shared.url == server.url
        with pytest.raises(RuntimeError, match="shared"):
            shared.kill()
    assert find_shared_server(RedisServer) is None


def test_server_and_directory_are_removed_when_parent_is_killed(redis):
    script = (
        "from tests.servers import RedisServer; server = RedisServer().start();"
        "print(server.port, server.directory, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        port, directory = os.fsdecode(parent.stdout.readline()).strip().split(maxsplit=1)
        assert is_listening(redis.host, int(port))
        parent.kill()
    wait_until(lambda: not Path(directory).exists())
    assert not is_listening(redis.host, int(port))


def test_failed_installation_is_retried_and_successful_one_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("SITEWATCH_TEST_CACHE", str(tmp_path))

    def install_partially(directory):
        (directory / "partial").touch()
        raise OSError("connection lost")

    with pytest.raises(ServerUnavailableError, match="connection lost"):
        install_once("server", "a test", install_partially)
    directory = install_once("server", "a test", lambda directory: (directory / "complete").touch())
    assert install_once("server", "a test", install_partially) == directory
    assert [path.name for path in directory.glob("[a-z]*")] == ["complete"]
