"""What stands before a hosted Temporal: TLS, ended on loopback, with certificates made here."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import hpack
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PREFACE_BYTES, HEADERS = 24, 1


def certificate(folder, name, issuer=None, days=1):
    """Writes NAME.pem and NAME.key. With no issuer, it is an authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    made = SimpleNamespace(subject=subject, key=key)
    signed = (
        x509.CertificateBuilder(
            issuer_name=(issuer or made).subject,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign((issuer or made).key, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / f"{name}.pem").write_bytes(signed.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    )
    return made


@asynccontextmanager
async def gateway(upstream, folder, name, *, mutual=False):
    """Yields its address, and a list that gains the headers of each call that passes."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
    context.set_alpn_protocols(["h2"])
    if mutual:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(folder / "ca.pem")
    calls, relays = [], []

    async def inward(reader, writer):
        decoder = hpack.Decoder()
        writer.write(await reader.readexactly(PREFACE_BYTES))
        while True:
            head = await reader.readexactly(9)
            frame = await reader.readexactly(int.from_bytes(head[:3]))
            if head[3] == HEADERS:
                calls.append(dict(decoder.decode(frame)))
            writer.write(head + frame)

    async def outward(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)

    async def relay(reader, writer):
        relays.append(asyncio.current_task())
        answers, onward = await asyncio.open_connection(*upstream.split(":"))
        both = asyncio.gather(inward(reader, onward), outward(answers, writer))
        with suppress(EOFError, OSError, asyncio.CancelledError):
            await both
        onward.close()
        writer.transport.abort()

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as server:
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", calls
        finally:
            for each in relays:
                each.cancel()
            await asyncio.gather(*relays)
