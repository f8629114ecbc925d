import io
from random import Random
from typing import TYPE_CHECKING

from harness import SITE, Chat, Record, Say, Script, Task, expect_number

if TYPE_CHECKING:
    from PIL.Image import Image

DIGITS, WIDTH, HEIGHT = 6, 80, 160
BACKGROUND = (10, 40, 110)


def display(digits: str) -> "Image":
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", (WIDTH * len(digits), HEIGHT), BACKGROUND)
    for place, digit in enumerate(digits):
        centre = (WIDTH * (place + 0.5), HEIGHT / 2)
        ImageDraw.Draw(picture).text(centre, digit, "white", ImageFont.load_default(110), anchor="mm")
    return picture


def script(random: Random) -> Script:
    reading, png = random.randint(300_000, 999_999), io.BytesIO()
    display(str(reading)).save(png, "PNG")  # drawn here, so the cell never has the number as text
    return Script(
        turns=[Say(text=f"What number does the water meter at {SITE}/ show?")],
        site=["python", "-m", "fixtures.site.meter"],
        data={"display": png.getvalue().hex()},
        expected={"reading": reading},
    )


def check(record: Record) -> None:
    expect_number(record.answer, record.expected["reading"])


def read_display(screenshot: bytes) -> str:
    """Finds the display by its colour, and takes for each place the digit that differs least from it."""
    from PIL import Image, ImageChops, ImageFilter, ImageStat

    page = Image.open(io.BytesIO(screenshot)).convert("RGB")
    distance = ImageChops.difference(page, Image.new("RGB", page.size, BACKGROUND)).convert("L")
    # The filter drops the stray pixels of that colour at the edges of text.
    box = distance.point(lambda value: 255 * (value < 12)).filter(ImageFilter.MedianFilter(3)).getbbox()
    found = page.crop(box).resize((WIDTH * DIGITS, HEIGHT))

    def difference(place: int, digit: str) -> float:
        seen = found.crop((WIDTH * place, 0, WIDTH * (place + 1), HEIGHT))
        return sum(ImageStat.Stat(ImageChops.difference(seen, display(digit))).sum)

    return "".join(min("0123456789", key=lambda digit: difference(place, digit)) for place in range(DIGITS))


def solve(chat: Chat) -> str:
    chat.open_site()
    shot = chat.call("browser_screenshot")
    return read_display(shot.images[0]) if shot.images else shot.find(r"\b(\d{6})\b")  # or as a describer told it


TASK = Task(
    id="canvas",
    summary="Reads a number that exists only as pixels",
    script=script,
    check=check,
    solve=solve,
    tags=["core"],
)
