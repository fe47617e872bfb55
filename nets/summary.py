"""A net as a table of layers and their costs."""

from dataclasses import dataclass, replace

from patchface.files.columns import aligned_columns


@dataclass(frozen=True)
class Row:
    name: str
    kind: str
    window: str
    output: tuple[int, ...]
    """For one image, as the paper gives it: height, width, channels."""
    parameters: int
    multiply_adds: int


@dataclass(frozen=True)
class Summary:
    rows: list[Row]
    batch: int = 1
    training_bytes: int | None = None
    """None for what Caffe does not train: an ONNX model, or several networks."""
    notes: tuple[str, ...] = ()
    networks: tuple[Summary, ...] = ()
    """Of a model that has several. Its `rows` are then all of theirs."""

    @property
    def parameters(self) -> int:
        return sum(row.parameters for row in self.rows)

    @property
    def multiply_adds(self) -> int:
        return sum(row.multiply_adds for row in self.rows)

    def __str__(self) -> str:
        if self.networks:
            totals = f"{self.parameters:,} parameters and {self.multiply_adds:,} multiply-adds"
            return "\n\n".join([*map(str, self.networks), f"All the networks have {totals}."])
        header = ["Name", "Type", "Filter, stride", "Output size", "Parameters", "Multiply-adds"]
        cells = [
            [x.name, x.kind, x.window, "×".join(map(str, x.output))]
            + [f"{count:,}" if count else "" for count in (x.parameters, x.multiply_adds)]
            for x in self.rows
        ]
        total = ["Total", "", "", "", f"{self.parameters:,}", f"{self.multiply_adds:,}"]
        lines = [*self.notes, *aligned_columns([header, [], *cells, [], total], "<<<>>>")]
        if self.training_bytes is not None:
            memory = f"{self.training_bytes / 1e9:.2f} GB at batch {self.batch}"
            lines.append(f"Caffe's estimated training memory: {memory}")
        return "\n".join(lines)

    def noting(self, note: str) -> Summary:
        return replace(self, notes=(note, *self.notes))
