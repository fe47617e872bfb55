"""The command line. Each command parses, calls one function, and prints."""

import logging
import sys

from typer import Typer

from patchface.cli import evaluation, models, reproduction, search, training
from patchface.files.errors import DivergedError, InputError, described
from patchface.files.naming import on_command_line


def _group(purpose: str) -> Typer:
    return Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


app = _group("Face verification in Caffe: generate, train, evaluate and ship.")
app.command()(training.run)
app.command()(reproduction.reproduce)
app.command()(training.install_caffe)
app.command()(training.prepare)
app.command()(training.gen)
app.command()(models.summary)
app.command()(training.train)
app.command()(training.finetune)
app.command("import")(models.import_model)
app.command()(models.calibrate)
app.command()(models.verify)
app.command()(models.detect)
app.command()(models.embed)
app.command()(search.identify)
app.command()(search.cluster)
app.command()(search.audit)
app.command()(models.export)

galleries = _group("Keep the people whom `identify` can name.")
galleries.command()(search.add)
galleries.command()(search.remove)
galleries.command("list")(search.list_people)
app.add_typer(galleries, name="gallery")

benchmarks = _group("Score a model on a benchmark.")
benchmarks.command()(evaluation.lfw)
benchmarks.command()(evaluation.ytf)
benchmarks.command()(evaluation.pairs)
benchmarks.command()(evaluation.people)
benchmarks.command()(evaluation.blufr)
benchmarks.command()(evaluation.scores)
benchmarks.command()(evaluation.compare)
app.add_typer(benchmarks, name="eval")


class _ToStandardError(logging.Handler):
    """Looks the stream up for each message, since a progress bar redirects it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("patchface")
    logger.handlers, logger.propagate = [_ToStandardError()], False
    logger.setLevel(logging.INFO)
    try:
        with on_command_line():
            app(prog_name="patchface")
    except (InputError, DivergedError, OSError, MemoryError) as error:
        print(f"patchface: {described(error)}", file=sys.stderr)
        sys.exit(1 if isinstance(error, DivergedError) else 2)
