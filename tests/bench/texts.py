"""Varied text that is the same in every run. Repeats would flatter caches and trip loop guards."""

from random import Random

_WORD_LIST = """
    add after again answer before branch buffer build cache call change check client close code
    commit config count data default empty entry error event field file first folder format
    function header index input item keep key large last length limit line list load lock log loop
    match message method model module name never number object only open option order output parse
    path print queue range read record reply request result return run save server setting short
    size small source start state stream string table test text thread time token type update user
    value version wait when with write
"""
WORDS = _WORD_LIST.split()


def words(random: Random, count: int) -> str:
    return " ".join(random.choices(WORDS, k=count))


def sentence(random: Random) -> str:
    return words(random, random.randint(6, 14)).capitalize() + "."


def prose(random: Random, size: int) -> str:
    """Lines of sentences, `size` bytes in all."""
    text = ""
    while len(text) < size:
        text += sentence(random) + "\n"
    return text[: size - 1] + "\n"


def code(random: Random) -> str:
    name, function, argument = random.sample(WORDS, 3)
    return f'let {name}_id = {function}_at("{argument}", {random.randrange(10_000)});'


def markdown(random: Random, count: int) -> list[str]:
    """`count` lines of headings, prose, lists and fenced code."""
    lines: list[str] = []
    while True:
        section = [
            f"## {words(random, 4).capitalize()}",
            "",
            f"{sentence(random)} **{words(random, 2)}** and `{words(random, 1)}`.",
            *(sentence(random) for _ in range(random.randint(1, 4))),
            "",
            *(f"- {sentence(random)}" for _ in range(random.randint(2, 5))),
            "",
            "```rust",
            *(code(random) for _ in range(random.randint(3, 9))),
            "```",
            "",
        ]
        if len(lines) + len(section) > count:
            return lines + [sentence(random) for _ in range(count - len(lines))]
        lines += section
