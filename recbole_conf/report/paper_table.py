"""A table as a paper has it, apart from the language that it is written in. All its text is plain text."""

from dataclasses import dataclass

BETTER, WORSE = "†", "‡"


@dataclass(frozen=True)
class Cell:
    """`spread` is a standard deviation, and `mark` a superscript that the caption or a note explains."""

    text: str
    spread: str = ""
    mark: str = ""
    is_best: bool = False


@dataclass(frozen=True)
class ColumnHead:
    """`aim` says where the best values lie: `↑`, `↓`, or such as `→ 1`."""

    text: str
    aim: str = ""
    is_numeric: bool = True

    def __str__(self) -> str:
        return f"{self.text} {self.aim}" if self.aim else self.text


@dataclass(frozen=True)
class PaperTable:
    """The first column names the rows. The `caption` follows the title, and the `notes` stand below."""

    title: str
    caption: str
    header: list[ColumnHead]
    rows: list[list[Cell]]
    notes: tuple[str, ...] = ()
