"""The MQTT broker of `--with-broker`, and its entry in the control store."""

import os
import secrets
from pathlib import Path

from app.serve.install.cache import run_installer
from app.serve.install.programs import install_mosquitto
from app.serve.ports import format_url, get_connect_host
from app.serve.settings import ServeSettings
from app.serve.supervisor import SupervisedServer
from bridges.control_store.brokers import read_brokers, upsert_brokers
from bridges.control_store.database import ControlStore
from domain.site.fields import VARIABLE_REFERENCE
from domain.site.spec import BrokerSpec

USERNAME = "sitewatch"
PASSWORD_FILE = Path("mosquitto", "password")
STATE_FILE = Path("mosquitto", "mosquitto.db")

_SERVER_NAME = "built-in"
_OPTIONS = {
    "allow_anonymous": "false",
    "password_file": "password-hashes",
    "persistence": "true",
    "autosave_interval": 1,
    "max_queued_messages": 0,
    "max_queued_bytes": 256 * 2**20,
    "max_inflight_messages": 1000,
    "set_tcp_nodelay": "true",
    "connection_messages": "false",
    "log_type": "error",
}


def prepare_mosquitto(
    settings: ServeSettings, data_directory: Path, programs_directory: Path, store: ControlStore
) -> SupervisedServer:
    """Install and configure Mosquitto, add it to `store`, and return it unstarted."""
    prefix = install_mosquitto(programs_directory)
    password_file = data_directory / PASSWORD_FILE
    directory = password_file.parent
    directory.mkdir(mode=0o700, exist_ok=True)
    host, port = get_connect_host(settings.broker_host), settings.broker_port
    saved_password = password_file.read_text().strip() if password_file.exists() else None
    password = _register_broker(store, format_url("mqtt", host, port), saved_password)

    _write_private_file(password_file, f"{password}\n")
    _write_private_file(directory / "password-hashes", f"{USERNAME}:{password}\n")
    run_installer([prefix / "bin" / "mosquitto_passwd", "-U", "password-hashes"], directory)
    options = _OPTIONS | {"listener": f"{port} {settings.broker_host}"}
    if os.geteuid() == 0:
        options["user"] = "root"  # Mosquitto otherwise changes to a user who cannot read its files
    config = "".join(f"{name} {value}\n" for name, value in options.items())
    (directory / "mosquitto.conf").write_text(config)
    return SupervisedServer(
        name="mosquitto",
        arguments=[prefix / "sbin" / "mosquitto", "-c", "mosquitto.conf"],
        directory=directory,
        address=(host, port),
        orphan_signal="TERM",  # it then saves its queue
    )


def _register_broker(store: ControlStore, url: str, saved_password: str | None) -> str:
    """Store the broker at `url`, keeping the user's topics and building. Return its password.

    Without `saved_password`, the stored one is reused, so that devices connect after a restore.
    """
    with store.begin_write() as db:
        specs = {building_id: broker.spec for building_id, broker in read_brokers(db).items()}
        new_spec = BrokerSpec(
            building_id=max(specs, default=0) + 1, server_name=_SERVER_NAME, broker_url=url
        )
        equivalent_urls = {
            url.replace("mqtt", scheme, 1).replace("127.0.0.1", host)
            for scheme in ("mqtt", "tcp")
            for host in ("127.0.0.1", "localhost")
        }
        spec = next(
            (
                spec
                for spec in specs.values()
                if spec.server_name == _SERVER_NAME
                or equivalent_urls & {spec.broker_url, f"{spec.broker_url}:1883"}
            ),
            new_spec,
        )
        stored_password = None if VARIABLE_REFERENCE.search(spec.password or "") else spec.password
        password = saved_password or stored_password or secrets.token_hex(16)
        connection = {"broker_url": url, "username": USERNAME, "password": password}
        if (updated_spec := spec.model_copy(update=connection)) != spec:
            upsert_brokers(db, [updated_spec])
    return password


def _write_private_file(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)
