"""The answer above a Matplotlib figure."""

from textwrap import fill

from matplotlib.figure import Figure

_LETTERS_PER_INCH = 11


def add_answer(page: Figure, answer: str) -> None:
    """Put a few sentences at the top of a `page`, in lines that fit. The page grows to hold them."""
    text = fill(answer, int(_LETTERS_PER_INCH * page.get_figwidth()))
    page.set_figheight(page.get_figheight() + 0.2 * text.count("\n"))
    page.suptitle(text, parse_math=False)
