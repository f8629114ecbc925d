"""Holds the rules by which `contains`, `lacks` and `equals` find a text in what a model said.

All search the text as it was written and as it is shown, so removing markup can only add a match.
"""

import re
import unicodedata

from harness.checks.numerals import normalize, unescape

_TYPOGRAPHY = [
    (r"[\u2018-\u201b\u02bc]", "'"),
    (r"[\u201c-\u201f«»]", '"'),
    (r"[\u2010-\u2015\u2212]", "-"),
    (r"[\u00ad\u200b-\u200f\u2060\ufe0f\ufeff]", ""),  # invisible
    (r"\s+", " "),
    (r"(?<=\d) -{1,2} (?=\d)|(?<=\w)--(?=\w)", "-"),
]
_LINK = (r"\[([^\[\]]*)\](?:\([^()\n]*\)|\[\w*\])", r"\1")  # it keeps its text
_TEX = [
    (r"\\(?:text[a-z]{0,4}|math[a-z]{2,4}|boxed)\{([^{}]*)\}", r"\1"),
    (r"\{,\}", ","),
    (r"\\[()]|\\(?=[\W_])", ""),  # TeX's brackets, and the backslash of `AB\_12`
]
_MARKUP = [
    _LINK,
    (r"(?i)</?(?:br|p|li|div|t[dhr])\b[^<>]*>|(?m:^ {0,3}>+)", " "),
    (r"</?[a-zA-Z][a-zA-Z0-9]*(?: [^<>\n]*)?>", ""),
    *_TEX,
    (r"[*`]|~~|(?<![^\W_])_{1,3}|_{1,3}(?![^\W_])", ""),  # emphasis, but not the `_` of snake_case
]
# A whole answer loses only what is surely formatting. `A*`, `> 5`, `List<T>` and struck-out text say something else.
_FORMATTING = [
    (r"(?s)\A(```|~~~)[\w+#-]*[ \t\r]*\n(?!\s*\1)(.*)\1\Z", r"\2"),
    (r"\A(?:#{1,6} +|[-*+>] +(?![\d.$€£]))", ""),  # a heading, a bullet or a quotation
    _LINK,
    (r"<(https?://[^\s<>]+|[\w.+-]+@[\w.-]+)>", r"\1"),
    (r"(?i)</?(?:br|p) ?/?>", " "),
    (r"(?i)</?(?:b|i|u|em|strong|code)>", ""),
    *_TEX,
    (r"(`{1,3})([^`]+)\1", r"\2"),
    *[(r"(?<![A-Za-z\d*])(\*{1,3})([^*\s][^*]*)\1", r"\2")] * 2,  # one may be inside another
    (r"(?<!\w)(_{1,3})([^_\s](?:[^_]|(?<=[^\W_])_(?=[^\W_]))*)\1(?!\w)", r"\2"),
]
# Thai, Lao, Tibetan, Myanmar, Khmer, Chinese and Japanese put no space between words.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_NUMBER_BEGAN = re.compile(r"(?:\d|(?<![^\W\d])(?<!\.)\.|(?<![^ (=])-)\Z")  # 15, 1.5, -5
_NUMBER_GOES_ON = re.compile(r"\d|\.0*[1-9]|,\d{3}(?!\d)")
_SHORT_WORD = re.compile(r"[a-z]{1,3}")  # it starts too many other words: no, now, note
_WORD_GOES_ON = re.compile(r"(?!s\b)[a-z\u00e0-\u024f]|'t\b")  # other than as a plural
_DIGIT_GROUPS = re.compile(r"(?<=\d)[, ](?=\d{3})")
_QUOTED = re.compile(r"""(["']) ?(.*?) ?\1""")


def is_text(answer: str, wanted: str) -> bool:
    """Say whether the whole answer is the text, but for quotes around either and one last `.` or `!`."""
    return any(_bare(form) & _bare(_folded(wanted)) for form in _whole_forms(answer))


def plain_label(text: str) -> str:
    """Return one spelling for the texts that `is_text` takes to be the same."""
    return min(_bare(_whole_forms(text)[-1]), key=len, default="")


def _whole_forms(answer: str) -> tuple[str, ...]:
    return _forms(answer.strip(), _FORMATTING)


def _bare(text: str) -> set[str]:
    """Return the text with and without its quotes, and its last mark, which may stand inside or outside them."""

    def unquoted(text: str) -> str:
        return match[2] if (match := _QUOTED.fullmatch(text)) else text

    def unmarked(text: str) -> str:
        return text[:-1].rstrip() if text.endswith((".", "!", "。")) else text

    return {text, unquoted(text), unquoted(unmarked(text)), unmarked(unquoted(text))} - {""}


def has_text(answer: str, wanted: str) -> bool:
    """Find the text where a word starts. A very short word, and any number at its ends, must be whole."""
    wanted = _folded(wanted)
    for text in _forms(answer):
        start = text.find(wanted)
        while start >= 0:
            if not wanted or _stands_apart(text, start, wanted):
                return True
            start = text.find(wanted, start + 1)
    return False


def has_text_anywhere(answer: str, wanted: str) -> bool:
    wanted = _folded(wanted)
    ungrouped = _DIGIT_GROUPS.sub("", wanted)
    return any(wanted in text or ungrouped in _DIGIT_GROUPS.sub("", text) for text in _forms(answer))


def _stands_apart(text: str, start: int, wanted: str) -> bool:
    before = text[max(0, start - 8) : start].removesuffix("**")
    if wanted[-1].isdigit() and _NUMBER_GOES_ON.match(text, start + len(wanted)):
        return False
    if _SHORT_WORD.fullmatch(wanted) and _WORD_GOES_ON.match(text, start + len(wanted)):
        return False
    if wanted[0].isdigit():
        is_group = re.search(r"\d,\Z", before) and re.match(r"\d{3}(?!\d)", wanted)
        if is_group or _NUMBER_BEGAN.search(before):
            return False
    if not before or not wanted[0].isalnum() or _UNSPACED.search(before[-1] + wanted[0]):
        return True
    is_in_a_word = unicodedata.category(before[-1])[0] in "LM"  # a letter, or an accent or vowel sign on one
    return not is_in_a_word and not re.search(r"\bnon-\Z", before)


def _forms(answer: str, markup: list[tuple[str, str]] = _MARKUP) -> tuple[str, str]:
    shown = answer
    for pattern, replacement in markup:
        shown = re.sub(pattern, replacement, shown)
    return _folded(answer), _folded(unescape(shown))


def _folded(text: str) -> str:
    text = normalize("NFKC", re.sub(r"(?<=\d)(?=[²³¹⁰⁴-⁹])", "^", text)).casefold()  # 30² is not 302
    for pattern, replacement in _TYPOGRAPHY:
        text = re.sub(pattern, replacement, text)
    return text.strip()
