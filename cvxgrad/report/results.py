"""What every result inherits: its summary, its picture and its data frame."""

from typing import Any

import numpy as np

from cvxgrad.report.blocks import Report


class Summary(str):
    """A report's text, which shows itself without quotes at a prompt or in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class Displayed:
    """Gives a result `summary()`, `print`, notebook output and `plot()`, from its `report()`.

    A dataclass that inherits this is declared with `repr=False`.
    """

    def report(self) -> Report:
        """The title, paragraphs and tables from which the text and the HTML are made."""
        raise NotImplementedError

    def summary(self) -> str:
        """The result as readable text."""
        return Summary(self.report().text())

    def plot(self, **options: Any) -> Any:
        """Draw the result's usual picture, and return the matplotlib figure."""
        from cvxgrad.plots import draw

        return draw(self, **options)

    def __str__(self) -> str:
        return self.report().text()

    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self.report().html()


class Tabular(Displayed):
    """A result whose figures make a table."""

    def to_dict(self) -> dict[str, Any]:
        """The columns of `to_frame`, by name."""
        raise NotImplementedError

    def to_frame(self, backend: Any = "pandas") -> Any:
        """The figures as a data frame of "pandas", "polars" or "pyarrow"."""
        import narwhals

        columns = {
            name: column.copy() if isinstance(column, np.ndarray) else list(column)
            for name, column in self.to_dict().items()
        }
        return narwhals.from_dict(columns, backend=backend).to_native()
