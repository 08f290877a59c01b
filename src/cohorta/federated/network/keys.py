"""A study's own certificate authority, the coordinator's certificate, and each site's key."""

import datetime
import ipaddress
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cohorta.errors import InputError

_VALID_DAYS = 730


def split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise InputError(f"An address is a host and a port, such as study.example.org:8443, not {address!r}.")


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_pem(key: ec.EllipticCurvePublicKey) -> bytes:
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def read_private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    return _read_key(path, lambda pem: serialization.load_pem_private_key(pem, None), ec.EllipticCurvePrivateKey)


def read_public_pem(path: Path) -> bytes:
    """Spelled as the site will send it."""
    return public_pem(_read_key(path, serialization.load_pem_public_key, ec.EllipticCurvePublicKey))


def _read_key(path: Path, load: Callable[[bytes], Any], kind: type) -> Any:
    try:
        key = load(path.read_bytes())
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read the key {path}. Was the study prepared with --address?") from error
    if not isinstance(key, kind):
        raise InputError(f"{path} is not an elliptic-curve key.")
    return key


def certificates(host: str) -> tuple[bytes, bytes, bytes]:
    """The authority's certificate, and the coordinator's with its key. The authority's own key is thrown away."""
    authority, server, now = new_key(), new_key(), datetime.datetime.now(datetime.UTC)

    def signed(name: str, key: ec.EllipticCurvePrivateKey, *extensions: tuple[x509.ExtensionType, bool]) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=cohorta study"),
            subject_name=x509.Name.from_rfc4514_string(f"CN=cohorta {name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=1),
            not_valid_after=now + datetime.timedelta(days=_VALID_DAYS),
        )
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key())
        for extension, critical in (*extensions, (own, False), (issuer, False)):
            builder = builder.add_extension(extension, critical)
        return builder.sign(authority, hashes.SHA384()).public_bytes(serialization.Encoding.PEM)

    try:
        name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        name = x509.DNSName(host)
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    return (
        signed("study", authority, (x509.BasicConstraints(True, 0), True), (signs_certificates, True)),
        signed(
            "coordinator",
            server,
            (x509.SubjectAlternativeName([name]), False),
            (x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), False),
        ),
        private_pem(server),
    )
