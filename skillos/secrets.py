"""What is a secret, and where a key may go."""

from urllib.parse import urlsplit

OPENAI_KEY = "OPENAI_API_KEY"
HOSTED_KEYS = {"api.openai.com": OPENAI_KEY, "generativelanguage.googleapis.com": "GEMINI_API_KEY"}


def own_variable(url: str) -> str | None:
    """The variable that holds a hosted provider's key. Any other server gets a key only if one is named."""
    address = urlsplit(url)
    # OpenAI's regions are subdomains, such as eu.api.openai.com.
    hosts = [host for host in HOSTED_KEYS if f".{address.hostname}".endswith(f".{host}")]
    return HOSTED_KEYS[hosts[0]] if hosts and address.scheme == "https" else None
