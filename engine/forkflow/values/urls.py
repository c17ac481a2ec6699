"""Masks the parts of URLs that carry credentials: the user and password, and the values in the query."""

import re

MASK = "**********"

# A password may hold a slash or an @ that nobody escaped. Digits before a slash are a port.
_USER = re.compile(r"""(?<=://)(?:[^\s/?#:"<>]{0,256}:(?!\d*[/?#])[^\s"<>]{0,2048}|[^\s/?#"<>]{1,2048})(?=@)""")
# With no scheme too, since urllib3 prints only the path. Punctuation at the end belongs to the text around the URL.
_VALUE = r"""[^\s&"<>]*[^\s&"<>'),.:;\]}\\]"""
_PARAMETER = re.compile(rf"(?<=\S)([?&#][\w%.~$\[\]-]{{1,256}}=){_VALUE}")
_BARE_QUERY = re.compile(r"""(://[^\s?"<>]{1,2048}\?)[\w%~+/-][\w%.~+/-]*+(?![=\[$])""")


def mask_urls(text: str) -> str:
    """The host, the path and the names of parameters stay. Masking again changes nothing."""
    if "://" in text:
        text = _BARE_QUERY.sub(rf"\1{MASK}", _USER.sub(MASK, text))
    return _PARAMETER.sub(rf"\1{MASK}", text)


def mask_echoes(text: str, url: str) -> str:
    """Masks only this URL's query, where a response repeats it. Other URLs there are data that a handler may need."""
    query = url.partition("?")[2].partition("#")[0]
    if "=" not in query:
        return text
    echo = "&(?:amp;)?".join(map(re.escape, query.split("&")))
    masked = mask_urls(f"/?{query}")[1:]
    return re.sub(rf"\?{echo}(?![\w%-])", lambda _: masked, text)
