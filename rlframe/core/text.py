"""Turning the bytes of a user's file into text."""

import json


def decoded(raw: bytes) -> str:
    """`raw` by its byte-order mark or XML declaration, or else as Unicode, or else as Windows saves Western text.

    Nothing is guessed from statistics, so the names in a file do not depend on what else it holds.
    """
    if raw.isascii() and b"\0" not in raw:
        return raw.decode()
    from bs4.dammit import EncodingDetector, UnicodeDammit  # It would add a sixth to the start of every process.

    declared = EncodingDetector.find_declared_encoding(raw) or ""
    encodings = [declared, json.detect_encoding(raw), "cp1252", "latin-1"]
    # Many files declare UTF-16 and are not. One that is has a mark, or zeros that show its byte order.
    return UnicodeDammit(raw, user_encodings=encodings, exclude_encodings=["utf-16", "utf-32"]).unicode_markup or ""
