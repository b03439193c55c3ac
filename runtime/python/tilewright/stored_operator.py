"""A stored operator."""

from typing import Any, Literal, NamedTuple

from tilewright import _native
from tilewright.errors import InvalidArgument
from tilewright.weights import Source, Weights

# A number, a size's name, or (operation, left, right).
Extent = int | str | tuple[str, "Extent", "Extent"]


class Parameter(NamedTuple):
    name: str
    role: Literal["input", "const", "inout", "output", "scalar"]
    type: str  # Where several are stored, the most recently tuned.
    shape: tuple[Extent, ...]
    optional: bool  # It is never read, so it may be left out.
    declaration: str


class Choice(NamedTuple):
    config: str
    interval: str
    launches: int
    workspace_bytes: int


class Operator(_native.Operator):
    """All the stored winners of one name. `Database.operator` makes it.

    Call it with its inputs, by position or by name, and with any size that their shapes leave open. It returns its
    output, a tuple of several, or None. The keywords `out`, `overlap` and `prefetch_const` are optional.
    """

    def __init__(
        self, database: _native.Database, name: str, types: str, untuned_sizes: bool, sibling_device: bool, target: str
    ) -> None:
        super().__init__(database, name, types, untuned_sizes, sibling_device, target)
        self._describe(name, [])

    def _describe(self, name: str, bound_memory: list[Any]) -> None:
        self.name = name
        self.parameters = tuple(Parameter(*fields) for fields in self._parameters())
        self.sizes = tuple(self._sizes())
        self._bound_memory = bound_memory

    def bind(self, *sources: Weights | Source, gpu: int | None = None) -> "Operator":
        """Another operator, which lacks every `const` parameter, and any other input that the weights name.

        It takes one `Weights`, or what that is made from. Work on `const` tensors alone is done now, so bind a new
        `Weights` after changing one.
        """
        parts = [source for source in sources if not isinstance(source, Weights)]
        weights = next((source for source in sources if isinstance(source, Weights)), None)
        if weights is None:
            weights = Weights(*parts, gpu=gpu)
        elif len(sources) > 1 or gpu not in (None, weights.gpu):
            raise InvalidArgument("a Weights is bound by itself, on its own device; give it more with its add()")
        bound = Operator.__new__(Operator)
        _native.Operator.__init__(bound, self, weights._set)
        bound._describe(self.name, list(weights._memory.values()))
        return bound

    def select(self, *inputs: Any, **named: Any) -> Choice:
        """Tells which variant the same call would run, and loads it."""
        return Choice(*self._select(*inputs, **named))

    def prepare(self, gpu: int | None = None) -> None:
        """Loads every winner for that GPU, or for the CPU, so that no later call has to."""
        self._prepare_all(-1 if gpu is None else gpu)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(p.declaration for p in self.parameters if (p.role == "output") == wanted)
            for wanted in (False, True)
        )
        return f"<tilewright.Operator {self.name}({inputs}) -> ({outputs})>"
