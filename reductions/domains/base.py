from .. import limits
from ..errors import InputError
from ..models.simulator import Simulator
from ..models.tabular import Tabular
from ..spec import Component


class Domain(Component):
    """A model that `builtin:NAME,option=value` makes."""

    kind = "domain"

    def model(self) -> Tabular | Simulator:
        raise NotImplementedError

    def check_rows(self, rows: int) -> None:
        if rows > limits.ROWS:
            raise InputError(f"{self.name} would have {rows:,} outcomes, past the limit of {limits.ROWS:,}")
