"""Clicks, types, chooses and presses keys as a person would, on plain controls and on those that a page draws."""

import re
from typing import TYPE_CHECKING

from conch.tools.base import ToolError

if TYPE_CHECKING:
    from playwright.async_api import FilePayload, Locator, Page

_OPENING_MILLISECONDS = 5_000  # for a list or a file chooser to open after a click

# A styled tick box is hidden or covered, and its label takes the click.
_LABEL_TO_CLICK = """element => {
    if (element.disabled) return null;
    const { x, y, width, height } = element.getBoundingClientRect();
    if (element.getRootNode().elementFromPoint(x + width / 2, y + height / 2) === element) return null;
    return [...element.labels].find(label => label.offsetWidth > 0) ?? null;
}"""
_TAKES_KEYS = """element => element.matches("textarea") || element.isContentEditable || !!element.editContext"""
_FIELDS = "input:not([type=hidden]), textarea, [contenteditable]:not([contenteditable=false])"
_OPTIONS = "list => [...list.options ?? []].map(one => [one.label, one.value])"
_IS_DRAWN_LIST = """element => element.matches(":not(select):is([role=combobox], [role=listbox], [aria-haspopup])")"""
_IS_FILE_INPUT = """element => (element.control ?? element).matches("input[type=file]")"""

_KEY_NAMES = [
    *("Enter", "Tab", "Escape", "Space", "Backspace", "Delete", "Insert", "Home", "End", "PageUp", "PageDown"),
    *("ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Control", "Shift", "Alt", "Meta", "ControlOrMeta"),
    *(f"F{number}" for number in range(1, 13)),
]
_KEYS = {name.lower(): name for name in _KEY_NAMES} | {
    "return": "Enter",
    "esc": "Escape",
    "del": "Delete",
    "spacebar": "Space",
    "up": "ArrowUp",
    "down": "ArrowDown",
    "left": "ArrowLeft",
    "right": "ArrowRight",
    "ctrl": "Control",
    "cmd": "Control",  # the browser runs on Linux
    "command": "Control",
}


async def find_element(page: "Page", ref: str) -> "Locator":
    """Return the element that has a ref in the latest page text. Raises `ToolError` if there is none."""
    from playwright.async_api import Error

    # The ref becomes part of a selector, so nothing else may pass.
    if match := re.fullmatch(r"\W*(?:ref=)?((?:f\d+)?e\d+)\W*", ref):
        element = page.locator(f"aria-ref={match[1]}")
        try:
            if await element.count():
                return element
        except Error as error:
            if "aria-ref" not in error.message:  # which is how the ref of a frame that has gone fails
                raise
    raise ToolError(f"the page has no element with the ref {ref!r}; use one that the latest page text has after ref=")


async def is_file_input(element: "Locator") -> bool:
    return await _matches(element, "input[type=file], label") and bool(await element.evaluate(_IS_FILE_INPUT))


async def _matches(element: "Locator", selector: str) -> bool:
    """This is far cheaper than `evaluate`, for which Playwright sends each new document its whole script again."""
    return await element.locator(f":scope:is({selector})").count() > 0


async def click(element: "Locator") -> None:
    label = None
    if await _matches(element, "input[type=checkbox], input[type=radio]"):
        label = (await element.evaluate_handle(_LABEL_TO_CLICK)).as_element()
    if label is None:
        await element.click()
    elif await label.query_selector("a[href]"):  # as in "I accept the terms", where a click may land on the link
        await element.evaluate("element => element.click()")
    else:
        await label.click()


async def replace_text(element: "Locator", text: str) -> None:
    keyboard = element.page.keyboard
    inner = element.locator(_FIELDS)
    if not await element.evaluate(_TAKES_KEYS) and await inner.count() == 1:  # the ref is of the box around a field
        element = inner
    if await element.evaluate(_TAKES_KEYS):
        if await element.evaluate("element => element.disabled || element.readOnly"):
            raise ToolError("that field cannot be changed")
        # An editor keeps its own text and selection, and only the keys reach them.
        await element.press("ControlOrMeta+a")
        await (keyboard.insert_text(text) if text else keyboard.press("Delete"))
    else:
        await element.fill(text)
    await keyboard.press("Shift")  # changes nothing, but a field that filters as you type waits for a key


async def choose(element: "Locator", ref: str, option: str) -> None:
    """Choose an option by its label or value. Raises `ToolError`, with the options, if there is no such one."""
    drawn = await element.evaluate(_IS_DRAWN_LIST)
    if drawn:
        shown = await _open_list(element)
        options = [[label.strip()] for label in await shown.all_inner_texts()]
    else:
        options = await element.evaluate(_OPTIONS)
    wanted = option.strip().casefold()
    found = [index for index, names in enumerate(options) if wanted in map(str.casefold, names)]
    if not found:
        labels = ", ".join(names[0] for names in options)
        raise ToolError(f"{ref} has no option {option!r}; it has: {labels}" if labels else f"{ref} is no list")
    if drawn:
        await shown.nth(found[0]).click()
    else:
        await element.select_option(index=found[0])


async def _open_list(element: "Locator") -> "Locator":
    """Open a list that the page draws itself, and return its options, which may be anywhere in its frame."""
    from playwright.async_api import TimeoutError

    if await element.get_attribute("role") == "listbox":
        return element.get_by_role("option")
    frame = await (await element.element_handle()).owner_frame() or element.page.main_frame
    options = frame.get_by_role("option").and_(frame.locator(":not(option)"))
    if await element.get_attribute("aria-expanded") != "true":
        await element.click()
    try:
        await options.first.wait_for(timeout=_OPENING_MILLISECONDS)
    except TimeoutError:
        raise ToolError("no options appeared; use browser_read to see what opened") from None
    return options


async def attach(element: "Locator", ref: str, file: "FilePayload") -> None:
    """Put a file in a file input, or in the chooser that a click on the element opens."""
    from playwright.async_api import TimeoutError

    if await is_file_input(element):
        await element.set_input_files(file)
        return
    # A click on either would send the form or leave the page.
    if await element.evaluate(
        "element => (element.form && element.type === 'submit') || /^http[^#]*$/.test(element.href)"
    ):
        raise ToolError(f"{ref} takes no file; use the ref of a file input")
    try:
        async with element.page.expect_file_chooser(timeout=_OPENING_MILLISECONDS) as chooser:
            await element.click()
    except TimeoutError:
        raise ToolError(f"{ref} was clicked, but asked for no file; use the ref of a file input") from None
    await (await chooser.value).set_files(file)


def key_combination(key: str) -> str:
    """Spell a key or a combination, such as `ctrl+a`, as Playwright does. Raises `ToolError` for an unknown one."""
    literal = {" ": "Space", "\n": "Enter", "\t": "Tab"}
    names = re.split(r"(?<=\w)\s*[+-]\s*(?=\S)", literal.get(key, key).strip())
    if len(names) == 2 and names[0].lower() in ("page", "arrow"):
        names = ["".join(names)]
    spelt = []
    for name in names:
        known = _KEYS.get(re.sub(r"[ _]", "", name).lower())
        if known:
            spelt.append(known)
        elif len(name) == 1 and name.isascii() and name.isprintable():
            spelt.append(name.lower() if "Control" in spelt and "Shift" not in spelt else name)
        else:
            raise ToolError(f"{key!r} is no key; give one such as Enter, ArrowDown or Control+a, or use browser_type")
    return "+".join(spelt)
