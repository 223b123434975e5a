"""RockLake's exit codes, from the class of an error."""

import re
from enum import IntEnum

import click


class Exit(IntEnum):
    FAILED = 1
    BAD_ARGUMENT = 2
    NO_CATALOG = 3
    DENIED = 4
    UNAVAILABLE = 5
    OTHER_FORMAT = 6
    WRITER_ACTIVE = 7
    INTERRUPTED = 130


BY_CLASS = {
    "bad_argument": Exit.BAD_ARGUMENT,
    "no_catalog": Exit.NO_CATALOG,
    "damaged": Exit.NO_CATALOG,
    "encrypted": Exit.DENIED,
    "unreachable": Exit.UNAVAILABLE,
    "timeout": Exit.UNAVAILABLE,
    "unsupported_format": Exit.OTHER_FORMAT,
    "interrupted": Exit.INTERRUPTED,
}
# These two causes have no class of their own.
DENIAL = re.compile(r"Access was denied|[Pp]ermission denied|authentication failed")
WRITER = re.compile(r"a writer is committing|a writer keeps|another process")
BAD_VALUE = re.compile(r"Failed to cast value|Parser Error: .*[Mm]emory")

# RockLake documents a shorter list for verify.
OF_VERIFY = {Exit.NO_CATALOG: 2, Exit.DENIED: 2, Exit.UNAVAILABLE: 2, Exit.WRITER_ACTIVE: 2, Exit.OTHER_FORMAT: 3}


class Failure(click.ClickException):
    """Click prints the message to standard error, and exits with the code."""

    def __init__(self, message: str, code: Exit) -> None:
        super().__init__(message)
        self.exit_code = code_for_command(code)  # type: ignore[misc]

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        found = re.search(r"rocklake: (\w+): .*", str(error), re.DOTALL)
        if found is None:
            # DuckDB itself turns down a value that is not of its parameter's type, and a limit that is no size.
            is_bad_value = BAD_VALUE.search(str(error))
            return cls(str(error), Exit.BAD_ARGUMENT if is_bad_value else Exit.FAILED)
        # DuckDB appends the statement, which the user never typed.
        message, error_class = found[0].partition("\n\nLINE ")[0], found[1]
        code = BY_CLASS.get(error_class, Exit.FAILED)
        if error_class == "unreachable" and DENIAL.search(message):
            code = Exit.DENIED
        elif error_class in ("refused", "unreachable") and WRITER.search(message):
            code = Exit.WRITER_ACTIVE
        elif install := re.search(r"`(INSTALL \w+);", message):
            message += f"""\nFor this command: python -c "import duckdb; duckdb.sql('{install[1]}')\""""
        return cls(message, code)


def code_for_command(code: Exit) -> int:
    is_verify = click.get_current_context().command.name == "verify"
    return OF_VERIFY.get(code, code) if is_verify else code
