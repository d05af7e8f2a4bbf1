"""What a route of the API consists of, and how a query string becomes its options."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import Any

from attrs import evolve, frozen

from exporter.errors import InputError, OptionError
from exporter.model.accounts import Viewer
from exporter.reports.options import FLAG, Option, options_of
from exporter.web.errors import RequestError, wrong

ROOT = "/api/v1"
DOWNLOAD = "download"
MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "focus": "text/csv",
    "html": "text/html",
    "table": "text/plain",
}


@frozen
class Reply:
    body: bytes
    file_name: str
    notes: Sequence[str] = ()


@frozen
class Operation:
    name: str
    kind: type  # the question's class, whose fields are the options
    reply: Callable[[Any, Viewer], Awaitable[Reply]]
    shape: type  # of the JSON form
    is_for_customers: bool = False

    @property
    def path(self) -> str:
        return f"{ROOT}/{self.name}"

    @property
    def options(self) -> dict[str, Option]:
        options = options_of(self.kind)
        return options | {
            "format": evolve(options["format"], default="json", help="The form of the answer."),
            DOWNLOAD: Option(FLAG, "Have a browser save the answer, as it always does with CSV.", "false"),
        }

    def values(self, query: Iterable[tuple[str, str]]) -> dict[str, Any]:
        """The parsed parameters, by field. An empty value counts as given, so `account=` is not every account."""
        options, values = self.options, {}
        for written, text in query:
            name, field = written.replace("_", "-"), written.replace("-", "_")
            if name not in options:
                advice = f"The parameters are {', '.join(options)}."
                raise RequestError(400, f"there is no parameter {written!r}", advice, parameter=written)
            if field in values:
                raise wrong(written, "it is given twice")
            try:
                values[field] = options[name].syntax.parse(text)
            except ValueError as error:
                raise wrong(written, str(error)) from None
        return {"format": "json", DOWNLOAD: False} | values

    def refusal(self, error: InputError) -> RequestError | InputError:
        text = in_query_terms(str(error), self.options)
        return wrong(error.option, text) if isinstance(error, OptionError) else InputError(text)


def in_query_terms(text: str, names: Collection[str]) -> str:
    """Spell `--period 2026-11` as `period=2026-11`, and `--prices`, which no request has, as the server's."""

    def spelt(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in names:
            return match[0]
        return f"`{name}={value}`" if value else f"`{name}`"

    text = re.sub(r"--([a-z-]+)(?: ([0-9-]+|daily|focus)\b)?", spelt, text)
    return text.replace("--prices", "the server's --prices")
