"""The TLS context that libpq's options ask for."""

import os
import ssl
from collections.abc import Mapping

from forkflow.errors import DatabaseError

REQUIRING_MODES = ("require", "verify-ca", "verify-full")


def tls_context(options: Mapping[str, str]) -> ssl.SSLContext:
    """It reads the files anew, since certificates are replaced while a worker runs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = options["sslmode"] == "verify-full"
    context.set_alpn_protocols(["postgresql"])
    context.minimum_version = _version(options.get("ssl_min_protocol_version", "TLSv1.2"))
    context.maximum_version = _version(options.get("ssl_max_protocol_version", "MAXIMUM_SUPPORTED"))
    try:
        _trust(context, options)
        if options.get("sslcertmode") != "disable" and (certificate := _file(options, "sslcert", "postgresql.crt")):
            key = _file(options, "sslkey", "postgresql.key")
            context.load_cert_chain(certificate, key, options.get("sslpassword", ""))
        if key_log := options.get("sslkeylogfile"):
            context.keylog_filename = key_log
    except OSError as error:
        raise DatabaseError(
            f"A TLS file of the database URL can't be used: {error}. Check its ssl options, and sslpassword."
        ) from None
    return context


def _trust(context: ssl.SSLContext, options: Mapping[str, str]) -> None:
    is_required = options["sslmode"] in REQUIRING_MODES
    roots = _file(options, "sslrootcert", "root.crt") if is_required else options.get("sslrootcert")
    if not roots:
        if options["sslmode"].startswith("verify") or options.keys() & {"sslcrl", "sslcrldir"}:
            raise DatabaseError(
                "The server's certificate can't be checked, as sslmode, sslcrl or sslcrldir asks: the root certificate "
                "file ~/.postgresql/root.crt does not exist or isn't used in this mode. Set sslrootcert to your "
                "provider's file, or to system."
            )
        context.verify_mode = ssl.CERT_NONE
        return
    if roots == "system":
        context.load_default_certs()
    else:
        context.load_verify_locations(roots)
    revoked, folder = _file(options, "sslcrl", "root.crl"), options.get("sslcrldir")
    if revoked or folder:
        context.load_verify_locations(revoked, folder)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN


def _file(options: Mapping[str, str], name: str, default: str) -> str | None:
    path = os.path.expanduser(f"~/.postgresql/{default}")  # noqa: PTH111 (Path raises where there is no home)
    return options.get(name) or (path if os.access(path, os.F_OK) else None)


def _version(name: str) -> ssl.TLSVersion:
    return ssl.TLSVersion[name.replace(".", "_")]
