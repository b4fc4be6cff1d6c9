"""Labels come from the user's data, and stay text wherever they are shown."""


def printable(label: object) -> str:
    r"""One line, without the control characters on which a terminal would act.

    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(label))


def for_plot(label: object, width: int = 40) -> str:
    """A label that fits a plot, and that matplotlib does not read as mathematics."""
    text = printable(label)
    return (text if len(text) <= width else f"{text[: width - 1]}…").replace("$", r"\$")
