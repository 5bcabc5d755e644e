"""The program behind `Window`: reads frames from standard input and shows them until it closes."""

import ctypes
import os
import select
import struct
import sys
from typing import Any

GL_RGB, GL_UNSIGNED_BYTE, GL_UNPACK_ALIGNMENT = 0x1907, 0x1401, 0x0CF5
REDRAW_SECONDS = 0.05
MIN_WIDTH = 256


def read_exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        part = os.read(sys.stdin.fileno(), size - len(data))
        if not part:
            sys.exit()
        data += part
    return bytes(data)


def paint(glfw: Any, window: Any, width: int, height: int, pixels: bytes) -> None:
    def call(name: str, *args: Any) -> None:
        ctypes.CFUNCTYPE(None)(glfw.get_proc_address(name))(*args)

    full_width, full_height = glfw.get_framebuffer_size(window)
    call("glViewport", 0, 0, full_width, full_height)
    call("glPixelStorei", GL_UNPACK_ALIGNMENT, 1)
    call("glRasterPos2i", -1, 1)
    call("glPixelZoom", ctypes.c_float(full_width / width), ctypes.c_float(-full_height / height))
    call("glDrawPixels", width, height, GL_RGB, GL_UNSIGNED_BYTE, pixels)
    glfw.swap_buffers(window)


def main(title: str) -> None:
    try:
        import glfw

        glfw.ERROR_REPORTING = "raise"
        glfw.init()
        glfw.window_hint(glfw.VISIBLE, False)
        window = glfw.create_window(MIN_WIDTH, MIN_WIDTH, title, None, None)
        glfw.make_context_current(window)
    except Exception as error:
        print(str(error).replace("\n", " "), flush=True)
        return
    print("ready", flush=True)
    frame = None
    while not glfw.window_should_close(window):
        arrived = bool(select.select([sys.stdin], [], [], REDRAW_SECONDS)[0])
        if arrived:
            width, height = struct.unpack("<II", read_exactly(8))
            if frame is None:
                zoom = -(-MIN_WIDTH // width)
                glfw.set_window_size(window, width * zoom, height * zoom)
                glfw.show_window(window)
            frame = width, height, read_exactly(width * height * 3)
        glfw.poll_events()
        if frame is not None:
            paint(glfw, window, *frame)
        if arrived:
            print("shown", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
