from functools import cached_property

import pandas as pd
import pytest

from audit_lib import workbook as wb
from tests.support import new_run


class Opened:
    """A source as notebook 01 reads it, with its columns as lists."""

    def __init__(self, outputs, source, keys):
        self.outputs, self.keys = outputs, {"data": str(source), **keys}
        self.run = new_run(outputs, **self.keys)
        self.rows = wb.read_rows(self.run)
        self.notes, self.warnings = " ".join(self.rows.notes), " ".join(self.rows.warnings)

    def read_as(self, kind, *names):
        run = new_run(self.outputs, **self.keys, types=dict.fromkeys(names, kind))
        frame = wb.to_frame(run, wb.read_rows(run))
        return {name: [None if pd.isna(one) else one for one in frame[name]] for name in names}

    def text(self, name):
        return self.read_as("text", name)[name]

    def number(self, name):
        return self.read_as("number", name)[name]

    @cached_property
    def columns(self):
        return self.read_as("text", *self.rows.schema)


@pytest.fixture(scope="session")
def opened(tmp_path_factory):
    outputs = tmp_path_factory.mktemp("opened")
    return lambda source, **keys: Opened(outputs, source, keys)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
