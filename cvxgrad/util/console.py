"""Text that can be printed where the encoding is not Unicode, as in a file on Windows."""

import locale
import re
import sys
import unicodedata

SYMBOLS = {
    "−": "-",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "≈": "~",
    "⪰": ">=",
    "⪯": "<=",
    "≻": ">",
    "‖": "||",
    "∞": "inf",
    "√": "sqrt",
    "∇": "grad",
    "∂": "d",
    "Σ": "sum",
    "∏": "prod",
    "∈": "in",
    "∧": "min",
    "∨": "max",
    "∝": "~",
    "∘": "*",
    "→": "->",
    "↦": "->",
    "′": "'",
    "″": "''",
}

# Runs of subscripts and of superscripts, each with the mark that goes before it.
SCRIPTS = {"_": re.compile("[₀-₎ₐ-ₜᵢ-ᵪⱼ]+"), "^": re.compile("[⁰-ⁿ¹²³ᴬ-ᵡᶜ]+")}

_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")


def encodable(text: str) -> str:
    """`text`, with its symbols spelled out if standard output or a new text file cannot hold them.

    So Kᵢⱼ ≤ α becomes K_ij <= alpha. A character with no spelling becomes its escape sequence.
    """
    if text.isascii():
        return text
    for encoding in getattr(sys.stdout, "encoding", None), locale.getpreferredencoding(False):
        if encoding and not _holds(encoding, text):
            text = _spelled(text, encoding)
    return text


def _holds(encoding: str, text: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text


def _spelled(text: str, encoding: str) -> str:
    for mark, script in SCRIPTS.items():
        for run in sorted(set(script.findall(text)), key=len, reverse=True):
            text = text.replace(run, mark + unicodedata.normalize("NFKC", run))
    return "".join(c if _holds(encoding, c) else _spelling(c) for c in text)


def _spelling(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if greek := _GREEK.fullmatch(unicodedata.name(character, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        return name if greek[1] == "SMALL" else name.title()
    return character.encode("ascii", "backslashreplace").decode()
