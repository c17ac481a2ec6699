"""Masks the parts of URLs that carry credentials: the user and password, query values, and tokens in known paths."""

import re

MASK = "**********"

# A password may hold a slash or an @ that nobody escaped. Digits before a slash are a port.
_USER = re.compile(r"""(?<=://)(?:[^\s/?#:"<>]{0,256}:(?!\d*[/?#])[^\s"<>]{0,2048}|[^\s/?#"<>]{1,2048})(?=@)""")
# With no scheme too, since urllib3 prints only the path. It may hold spaces, so it can reach to the end of the line.
_QUERY = re.compile(r"\S[?#].*")
_VALUE = r"""[^\s&"<>]*[^\s&"<>'),.:;\]}\\]"""  # punctuation at the end belongs to the text around the URL
_PARAMETER = re.compile(rf"(?<=\S)([?&#][\w%.:~$\[\]-]{{1,256}}=){_VALUE}")
_BARE_QUERY = re.compile(r"""(://[^\s?"<>]{1,2048}\?)[\w%~+/-][\w%.~+/-]*+(?![=\[$])""")
# A token looks like any id, so only the path around it tells them apart. The host may be missing here too.
_TOKEN_PATHS = (
    r"(?:services|workflows|triggers|commands|actions)/[TE][A-Z0-9]{6,20}/"
    r"(?:[A-Z0-9]{6,20}/){1,2}(?=[^\W_]{20})",  # Slack
    r"api/(?:v\d{1,2}/)?(?:webhooks|interactions)/\d{15,20}/(?=[\w-]{40})",  # Discord
    r"IncomingWebhook/(?=[0-9a-f]{32}/)",  # Teams
    r"bot\d{1,20}(?::|%3[Aa])(?=[\w-]{30})",  # Telegram
    r"hooks/catch/\d{1,20}/(?=\w{5})",  # Zapier
    r"with/key/(?=[\w-]{20})",  # IFTTT
)
# Only in Teams does it go on past a slash, with the id of an owner and a signature.
_PATH_TOKEN = re.compile(rf"(/(?:{'|'.join(_TOKEN_PATHS)}))([\w-]+(?:/[0-9a-f-]{{36}}(?:/[\w-]+)?)?)")


def mask_urls(text: str) -> str:
    """The host, the rest of the path and the names of parameters stay. Masking again changes nothing."""
    if "://" in text:
        text = _BARE_QUERY.sub(rf"\1{MASK}", _USER.sub(MASK, text))
    return _QUERY.sub(lambda query: _PARAMETER.sub(rf"\1{MASK}", query[0]), _PATH_TOKEN.sub(rf"\1{MASK}", text))


def mask_echoes(text: str, url: str) -> str:
    """Masks this URL's token and query where a response repeats them. Other URLs are data that a handler may need."""
    for _, token in _PATH_TOKEN.findall(url):
        text = text.replace(token, MASK)
    query = url.partition("?")[2].partition("#")[0]
    if "=" not in query:
        return text
    echo = "&(?:amp;)?".join(map(re.escape, query.split("&")))
    masked = mask_urls(f"/?{query}")[1:]
    return re.sub(rf"\?{echo}(?![\w%-])", lambda _: masked, text)
