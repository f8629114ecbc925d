"""Fits a chat's images to what a provider takes. The chat itself keeps them as they came."""

import io
from dataclasses import replace
from functools import lru_cache

from conch.history import History, Image, Reply

# Anthropic's limits, which are the lowest: a side in pixels, and 5 MiB of Base64.
MAX_SIDE = 8000
MAX_BYTES = (5 << 20) * 3 // 4
_DROPPED = "[An image was left out here, to keep within the provider's limit on images.]"


def with_images_fitted(history: History, max_images: int | None) -> History:
    """Return the chat with each image that is too large scaled down, and only the newest `max_images` of them."""
    room = max_images

    def fitted(text: str, images: tuple[Image, ...]) -> tuple[str, tuple[Image, ...]]:
        nonlocal room
        if room is not None:
            if len(images) > room:
                text, images = f"{text}\n{_DROPPED}", images[len(images) - room :]
            room -= len(images)
        return text, tuple(map(_scaled, images))

    newest_first: History = []
    for message in reversed(history):
        if isinstance(message, Reply):
            calls = []
            for call in reversed(message.calls):
                text, images = fitted(call.result.text, call.result.images)
                calls.append(replace(call, result=replace(call.result, text=text, images=images)))
            newest_first.append(replace(message, calls=calls[::-1]))
        else:
            text, images = fitted(message.text, message.images)
            newest_first.append(replace(message, text=text, images=images))
    return newest_first[::-1]


@lru_cache(maxsize=256)  # every request sends the chat's images again
def _scaled(image: Image) -> Image:
    import PIL.Image  # most chats have no image

    try:
        with PIL.Image.open(io.BytesIO(image.data)) as picture:
            side, is_photo = max(picture.size), picture.format == "JPEG"
            while side > MAX_SIDE or len(image.data) > MAX_BYTES:
                side = MAX_SIDE if side > MAX_SIDE else side * 2 // 3
                picture.thumbnail((side, side))
                picture.save(file := io.BytesIO(), "JPEG" if is_photo else "PNG")
                image = Image(file.getvalue(), "image/jpeg" if is_photo else "image/png")
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        pass  # the provider will say what is wrong with it
    return image
