"""Draws an emulated terminal's screen as an image. Needs the DejaVu Sans Mono fonts."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, MARGIN = 10, 21, 12
NAMED = {"brown": "c9a23c", "green": "5fb85f", "red": "e05c5c", "blue": "5c8ce0", "magenta": "c070d0", "cyan": "4cb8b8"}
NAMED |= {"black": "000000", "white": "d0d0d0", "brightblack": "707070", "brightwhite": "ffffff"}


@cache
def font(bold, italic):
    style = "Bold" * bold + "Oblique" * italic
    return ImageFont.truetype(f"DejaVuSansMono{'-' * bool(style)}{style}.ttf", 16.6)


def colour(name, default):
    return "#" + (default if name == "default" else NAMED.get(name) or NAMED.get(name.removeprefix("bright"), name))


def picture(terminal):
    terminal.lines()
    screen = terminal.screen
    size = screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + 2 * MARGIN
    image = Image.new("RGB", size, colour(screen.buffer[screen.lines - 1][0].bg, "101010"))
    draw = ImageDraw.Draw(image)
    cells = [(x, y, screen.buffer[y][x]) for y in range(screen.lines) for x in range(screen.columns)]
    for layer in ("paper", "ink"):
        for x, y, cell in cells:
            ink, paper = (colour(cell.fg, "d0d0d0"), colour(cell.bg, "101010"))[:: -1 if cell.reverse else 1]
            left, top = MARGIN + x * WIDTH, MARGIN + y * HEIGHT
            if layer == "paper":
                draw.rectangle((left, top, left + WIDTH - 1, top + HEIGHT - 1), paper)
            elif cell.data.strip():
                draw.text((left, top), cell.data, ink, font(cell.bold, cell.italics))
    return image
