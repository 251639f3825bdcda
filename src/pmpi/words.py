"""C parameter lists that know no ABI: every argument is an integer or a pointer, and is passed on as one word."""


def as_words(count: int) -> tuple[str, str]:
    """The list that declares `count` arguments, and the one that passes them on."""
    names = [f"a{number}" for number in range(count)]
    return ", ".join(f"uintptr_t {name}" for name in names) or "void", ", ".join(names)
