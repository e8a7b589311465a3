"""Ask a vision-language model how two montages differ. This is the only code that sends an image anywhere."""

import json
from base64 import b64encode
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from cpath_race.errors import CpathRaceError

_MOST_BYTES, _MOST_QUOTED = 1 << 20, 200
_REMEDIES = {
    **dict.fromkeys((401, 403), "Check the key in the variable that 'key_variable' names."),
    404: "Check 'endpoint', which usually ends in /v1, and 'endpoint_model'.",
    413: "Lower 'shown' in 'clusters', so that the montages are smaller.",
    429: "Wait, and run again.",
}


def ask(
    endpoint: str, model: str, prompt: str, jpegs: Sequence[bytes], key: str | None, timeout: float
) -> str:
    """One call of an OpenAI-compatible API. It uses no proxy and follows no redirect, so only that host sees them."""
    urls = [f"data:image/jpeg;base64,{b64encode(jpeg).decode()}" for jpeg in jpegs]
    content = [
        {"type": "text", "text": prompt},
        *({"type": "image_url", "image_url": {"url": url}} for url in urls),
    ]
    body = {"model": model, "messages": [{"role": "user", "content": content}]}
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    place = urlsplit(endpoint)
    path = place.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    kind = HTTPSConnection if place.scheme == "https" else HTTPConnection
    try:
        with closing(kind(place.netloc, timeout=timeout)) as connection:
            connection.request("POST", path, json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read(_MOST_BYTES).decode(errors="replace")
    except TimeoutError:
        raise CpathRaceError(
            f"{endpoint} gave no answer in {timeout:g} s. Raise 'timeout', and run again."
        ) from None
    except (OSError, HTTPException) as error:
        raise CpathRaceError(
            f"Cannot reach {endpoint}: {error}. Start the server, or correct 'endpoint'."
        ) from None
    quoted = " ".join((text.replace(key, "…") if key else text).split())[:_MOST_QUOTED]
    if response.status != 200:
        remedy = _REMEDIES.get(
            response.status, "Check 'endpoint', and that 'endpoint_model' takes two images."
        )
        raise CpathRaceError(f"{endpoint} answered {response.status}: {quoted or response.reason}. {remedy}")
    try:
        answer = json.loads(text)["choices"][0]["message"]["content"].strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        answer = ""
    if not answer:
        raise CpathRaceError(
            f"{endpoint} sent no chat message, but: {quoted}. Check that it speaks OpenAI's API."
        )
    return answer
