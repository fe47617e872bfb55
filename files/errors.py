"""The failures that are told to the user in a sentence, without a traceback."""


class InputError(Exception):
    """A file or setting cannot be used. The message names it and says what to do."""


class DivergedError(Exception):
    """Training reached a loss that it cannot recover from."""


def described(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"Memory ran out. {error}" if isinstance(error, MemoryError) else str(error)
