"""One self-contained HTML page, and the pieces that it is made of.

Arguments that are `Html` are taken as they are. All other text is escaped.
"""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from pathlib import Path

import cv2

from statrec_ros import __version__
from statrec_ros.arrays import Image
from statrec_ros.io.outputs import OutputKind

QUALITY = 85  # JPEG's
_DOCTYPE = "<!DOCTYPE html>\n"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """An element. In an attribute's name, `_` stands for `-`, and is dropped at the end."""
    pairs = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items())
    opening = " ".join([name, *(f'{key}="{escape(str(value))}"' for key, value in pairs)])
    if name in ("img", "meta", "input"):
        return Html(f"<{opening}>")
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{opening}>{content}</{name}>")


def section(title: str, explanation: str, *content: str, wide: bool = False) -> Html:
    """A card: what it shows, how to read that, and the thing itself."""
    help_ = [tag("p", explanation, class_="help")] if explanation else []
    return tag("section", tag("h2", title), *help_, *content, class_="wide" if wide else "")


def lines(text: Iterable[str]) -> Html:
    """Lines as a command prints them."""
    return tag("pre", "\n".join(text))


def legend(**meanings: str) -> Html:
    """What the colours of these style classes mean."""
    keys = (tag("li", tag("i", class_=kind), text) for kind, text in meanings.items())
    return tag("ul", *keys, class_="legend")


def gallery(pictures: Iterable[tuple[Image, str]]) -> Html:
    """Pictures with their captions."""
    figures = (
        tag("figure", tag("img", src=_jpeg(image), alt=caption), tag("figcaption", caption))
        for image, caption in pictures
    )
    return tag("div", *figures, class_="gallery")


def page(title: str, sections: Iterable[Html]) -> bytes:
    """The file's content. It may load nothing, and run no script but its own."""
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{_POLICY}; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("title", title),
        tag("style", Html(style)),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("main", *sections),
        tag("footer", f"statrec {__version__}"),
        tag("script", Html(script)),
    )
    return f"{_DOCTYPE}{tag('html', head, body, lang='en')}\n".encode(errors="replace")


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_DOCTYPE)) == _DOCTYPE.encode() and b"<footer>statrec " in file.read()


PAGE = OutputKind("a page that statrec wrote", _is_page)


def _jpeg(image: Image) -> str:
    content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].tobytes()
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
