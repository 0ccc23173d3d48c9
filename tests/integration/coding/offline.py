"""Run in a new network namespace: `offline.py SOCKET PORT PROGRAM [ARGUMENT...]`.

Brings the loopback up, hands a listener on it to the model server, and becomes the program.
"""

import fcntl
import os
import socket
import struct
import sys

SET_FLAGS, UP = 0x8914, 1
path, port, *program = sys.argv[1:]

with socket.socket() as listener, socket.socket(socket.AF_UNIX) as server:
    fcntl.ioctl(listener, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    listener.bind(("127.0.0.1", int(port)))
    listener.listen()
    server.connect(path)
    socket.send_fds(server, [b"."], [listener.fileno()])
os.execv(program[0], program)
