"""How people and programs write a number, or the lack of a value, into a cell."""

import re
import unicodedata

MISSING = ("NaN", "nan", "NULL", "null", "None", "NA", "<NA>", "N/A", "n/a", "#N/A", "\\N")

_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} ']\d{{2,3}})*[{other} ']\d{{3}})"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in ((".", ","), (",", "."))
}
_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def readings(text: str) -> dict[str, str]:
    """The number as JSON would spell it, for each decimal mark that makes one of the text."""
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    return {
        m: text.translate(_PLAIN[m]) for m, number in _NUMBERS.items() if number.fullmatch(text)
    }


def needs_decimal_comma(text: str) -> bool:
    return ("," in text or text.count(".") > 1) and list(readings(text)) == [","]
