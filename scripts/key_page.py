"""Prints docs/keys.md from the table of actions."""

from textwrap import fill

from harness_tui.ui.actions import RESERVED, reference


def page():
    lines = [
        "# Keys and commands",
        "",
        "A name with a `/` is also a slash command. To rebind a key, give its name, without the `/`, under",
        "`[keys]` in the [settings](settings.md). An action whose usual key you take is left without one.",
        "",
        fill(f"A command of your own cannot take these names: {', '.join(f'`/{n}`' for n in sorted(RESERVED))}.", 120),
    ]
    for heading, rows in reference({}).items():
        columns = (0, 1, 2) if rows[0][1] else (0, 2)
        table = [("Keys", "Name", "Does"), ("---",) * 3]
        table += [(f"`{keys}`" if keys else "", f"`{name}`", title) for keys, name, title in rows]
        lines += ["", f"## {heading}", "", *(f"| {' | '.join(row[column] for column in columns)} |" for row in table)]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
