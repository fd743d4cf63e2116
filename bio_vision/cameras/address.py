"""Parses camera addresses, and redacts the credentials in them."""

import re
from urllib.parse import quote, unquote, urlsplit

from bio_vision.core.errors import InputError

DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}

# Matches up to the last @, because pasted passwords contain unescaped @, /, # and spaces.
_LOGIN = re.compile(r"(?<=:/)(/?)[^/\n].*@|(?<![^\s'\"])[^\s:/'\"]+:(?!/)\S+@")
# Cameras also take passwords and tokens in the query or the path, as name=value.
_SECRET = re.compile(r"((?:pass|pwd|psw|pw|pas|token|key|secret|auth|sig)\w*=)[^&\s]+", re.I)
# Any query value may be a secret, except those that select a recorder's channel.
_QUERY = re.compile(r"([?&](?!(?:channel|camera|subtype|stream|src)=)[\w.-]+=)[^&\s]*[^&\s:]", re.I)
_USER_AND_PASSWORD = re.compile(r"(?<=://)([^:/]*):(.*)(?=@)")
# The part of an address after its host, without the punctuation of the sentence around it.
_RESOURCE = re.compile(
    r"((?:\b(?:rtsps?|https?):/(?!/)|\w://)[^\s/?#]+)([/?#](?:\S*[^\s:;,.'\")])?)", re.I
)
# Any other token of a path or query may be a stream key.
_PUBLIC_TOKEN = re.compile(
    r"(?!(\D*\d){6})(\*\*\*|\d{1,4}(?!\d)|[_.-]|h26[45]|av|axis|cam(era)?|cgi|ch(annels?)?"
    r"|live|main|media|mjpe?g|mp4|preview|profile|realmonitor|sdp|src|stream(ing)?|sub(type)?"
    r"|video){1,5}",
    re.I,
)


def hide_passwords(text: str) -> str:
    """Replace the login, and any possible stream key, of each address in `text` with stars."""

    def hide_token(token: re.Match[str]) -> str:
        is_parameter_name = token.string[token.end() :].startswith("=***") and len(token[0]) <= 10
        return token[0] if is_parameter_name or _PUBLIC_TOKEN.fullmatch(token[0]) else "***"

    return _RESOURCE.sub(
        lambda address: address[1] + re.sub(r"[^/?#&=]+", hide_token, address[2]),
        hide_credentials(text),
    )


def hide_credentials(text: str) -> str:
    """Replace only logins and query values, so that the result still identifies a camera.

    Default memory directories are named by a hash of the result, so it must never change.
    """
    text = _LOGIN.sub(r"\1***@", text)
    return _SECRET.sub(r"\1***", _QUERY.sub(r"\1***", text))


def escape_password(address: str) -> str:
    """Percent-encode the password. FFmpeg would end the host at an unescaped / or #."""
    return _USER_AND_PASSWORD.sub(lambda login: f"{login[1]}:{quote(login[2], safe='%')}", address)


def parse_address(address: str, default_port: int) -> tuple[str, int, str, str]:
    """Return host, port, user and password. Raises InputError for an invalid host or port."""
    try:
        parts = urlsplit(escape_password(address))
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host:
        raise InputError(f"{hide_passwords(address)}: the host or the port is invalid")
    return host, port or default_port, unquote(parts.username or ""), unquote(parts.password or "")
