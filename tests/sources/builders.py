"""Builders of small sources for the tests."""

import io
import shutil
import sys

from spamfilter.sources import read

CONTAINERS = ["directory", "zip", "tar", "gztar"]


def build_message(word, headers=""):
    return f"{headers}Subject: {word}\n\n{word}\n".encode()


def build_mbox(*raws):
    return b"".join(b"From a@example.org Thu Jan  1 00:00:00 2026\n" + raw + b"\n" for raw in raws)


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def pack_directory(directory, container):
    return directory if container == "directory" else shutil.make_archive(directory, container, directory)


def read_labels(source, *label, **options):
    """Read `source`, and map the last word of each message to its label."""
    return {mail.raw.split()[-1].decode(): mail.label for mail in read(source, *label, **options)}


def set_stdin(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
