"""The themes, and the styles that line-drawn widgets take from the current one."""

import dataclasses

from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme

_DARK = Theme(
    "harness",
    primary="#7aa7f0",
    secondary="#c49bf0",
    accent="#66c7cf",
    success="#8ccf8f",
    warning="#e5b96b",
    error="#f0828c",
    foreground="#d8dce6",
    background="#15171e",
    surface="#15171e",
    panel="#232733",
    variables={"border-blurred": "#3c4254"},
)
THEMES = (
    _DARK,
    Theme(
        "light",
        primary="#1f5fc4",
        secondary="#7d3fc0",
        accent="#0b7079",
        success="#1c7434",
        warning="#8f5a00",
        error="#bf2838",
        foreground="#22262e",
        background="#fbfbf9",
        surface="#fbfbf9",
        panel="#e9ebee",
        dark=False,
        variables={"border-blurred": "#b9bec8"},
    ),
    dataclasses.replace(_DARK, name="colour-blind", success="#56b4e9", error="#f0902d", warning="#f0e442"),
    dataclasses.replace(
        BUILTIN_THEMES["ansi-dark"],
        name="terminal",
        secondary="ansi_magenta",
        accent="ansi_cyan",
        variables=BUILTIN_THEMES["ansi-dark"].variables | {"border-blurred": "ansi_bright_black"},
    ),
)
Palette = dict[str, Style]


_CUBE = (0, 95, 135, 175, 215, 255)  # The levels of a terminal with 256 colours.


def _in_cube(ink: Color, is_dark: bool, is_strong: bool) -> Color:
    """The faintest of those colours with the ink's hue. Rounding a faint tint to the nearest one gives grey."""
    low, high = (0, 1 + is_strong) if is_dark else (4 - is_strong, 5)
    least, most = min(ink.rgb), max(ink.rgb)
    red, green, blue = (_CUBE[high if level - least > 0.75 * (most - least) else low] for level in ink.rgb)
    return Color(red, green, blue)


def palette(theme: Theme, colours: str | None) -> Palette:
    """`colours` is Rich's name for what the terminal can show."""

    def colour(name: str) -> Color:
        return Color.parse(getattr(theme, name) or ("#121212" if (name == "background") == theme.dark else "#efefef"))

    # With the terminal's own colours, or with none, there is nothing to blend, so attributes do the work.
    blends = colours in ("truecolor", "256") and not theme.ansi

    def tint(name: str, amount: float, otherwise: Style) -> Style:
        if colours == "256" and blends and name in ("success", "error"):
            return Style(bgcolor=_in_cube(colour(name), theme.dark, amount > 0.3).rich_color)
        return Style(bgcolor=colour("background").blend(colour(name), amount).rich_color) if blends else otherwise

    inks = {
        name: Style(color=colour(name).rich_color)
        for name in ("primary", "secondary", "accent", "success", "warning", "error")
    }
    muted = Style(color=colour("background").blend(colour("foreground"), 0.6).rich_color) if blends else Style(dim=True)
    return inks | {
        "text": Style(),
        "bold": Style(bold=True),
        "muted": muted,
        "heading": inks["primary"] + Style(bold=True),
        "alarm": inks["warning"] + Style(bold=True),
        "comment": muted + Style(italic=True),
        "A": inks["success"],
        "M": inks["warning"],
        "D": inks["error"],
        "added": tint("success", 0.13, Style()),
        "removed": tint("error", 0.13, Style()),
        "added word": tint("success", 0.33, Style(bold=True, underline=True)),
        "removed word": tint("error", 0.33, Style(bold=True, underline=True)),
        "cursor": tint("primary", 0.25, Style(reverse=True)),
        "resting": tint("foreground", 0.07, Style(bold=True)),
        "match": Style(reverse=True),
    }
