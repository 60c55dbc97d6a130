"""TLS for outgoing connections."""

import ssl
from pathlib import Path

from domain.errors import InputError


def create_tls_context(
    ca_file: Path | None = None, cert_file: Path | None = None, key_file: Path | None = None
) -> ssl.SSLContext:
    """Return a client context that verifies servers against `ca_file`, or else the system's CAs.

    `cert_file` and `key_file` are the optional client certificate. Raise `InputError` if a file
    cannot be loaded.
    """
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if ca_file:
            # Python 3.13 sets this flag, which rejects the CA of a plain `openssl req -x509`.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if cert_file:
            context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        files = ", ".join(str(file) for file in (ca_file, cert_file, key_file) if file)
        raise InputError(f"cannot load the TLS files {files}: {error}") from None
    return context
