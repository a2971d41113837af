"""A real image, small enough that no agent converts it."""

import struct
import zlib


def png(side=16):
    def chunk(kind, data):
        checksum = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + checksum

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * side) * side))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")
