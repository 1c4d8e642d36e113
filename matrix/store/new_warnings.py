"""What qualification.json says of the warnings that only the target gives."""

from pydantic import Field

from matrix.store.results import Record


class NewWarning(Record):
    scenario: str
    category: str
    message: str
    at: str = Field(description="The line that called torch or warned, within the project or the package")
    package: str | None = Field(description="The distribution that holds that line. Null: the project's code")
    own_line: str | None = Field(default=None, description="The project's line that led into that package")
