"""From flags to the pipeline's options."""

from argparse import Namespace
from dataclasses import fields

from surenet.pipeline.options import Options


def options_from(arguments: Namespace) -> Options:
    given = {field.name: getattr(arguments, field.name) for field in fields(Options)}
    return Options(**{name: value for name, value in given.items() if value is not None})
