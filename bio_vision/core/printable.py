"""Escapes untrusted text, such as a model's class names, for logs and images."""


def escape_unprintable(text: str) -> str:
    """Replace line breaks and terminal control characters with their escape sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
