"""Messages that name the way out."""

import tempfile

import pytest

from audit_lib import InputError
from tests.support import main, params_of


def test_a_key_outside_its_section_is_sent_there():
    with pytest.raises(InputError, match="Put it under `endpoint:`"):
        params_of(batch_rows=10)


def test_a_check_of_a_model_is_sent_to_a_run(capsys):
    assert main(["check", "people.csv", "--groups", "sex", "--model", "scorer:predict"]) == 2
    assert "use `bias-audit run`" in capsys.readouterr().err


def test_no_room_for_a_temporary_folder_is_a_full_disk(monkeypatch, capsys, tmp_path):
    def no_room(*_, **__):
        raise FileNotFoundError(2, "No usable temporary directory found in ['/tmp']")

    monkeypatch.setattr(tempfile, "mkdtemp", no_room)
    assert main(["run", "--outputs", str(tmp_path)]) == 3
    said = capsys.readouterr().err
    assert "disk is full" in said and "TMPDIR" in said
