"""A private certificate authority for servers on loopback."""

import trustme
from cryptography.hazmat.primitives import serialization

_AUTHORITY = trustme.CA()
_SERVER = _AUTHORITY.issue_cert("127.0.0.1")
_CLIENT = _AUTHORITY.issue_cert("sitewatch")
# Java reads a key only as PKCS #8.
_SERVER_KEY = serialization.load_pem_private_key(
    _SERVER.private_key_pem.bytes(), None
).private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)

TLS_FILES = {
    "ca.pem": _AUTHORITY.cert_pem.bytes().decode(),
    "server.pem": _SERVER.cert_chain_pems[0].bytes().decode(),
    "server.key": _SERVER_KEY.decode(),
    "keystore.pem": (_SERVER_KEY + _SERVER.cert_chain_pems[0].bytes()).decode(),
    "client.pem": _CLIENT.private_key_and_cert_chain_pem.bytes().decode(),
}
"""Pass as a server's `files`; clients then read `ca.pem` from the server's `directory`."""
