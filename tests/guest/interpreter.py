# SPDX-License-Identifier: GPL-2.0
"""Runs the Python that a test writes to a FIFO, and prints one line for each piece.

So a test can keep sockets open while it changes the network. The line is the repr of ("value",
that of a last expression), ("errno", its name) or ("crash", a traceback).
"""

import ast
import errno
import os
import sys


def run(source, names):
    body = ast.parse(source).body
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(ast.Module(body, []), "<test>", "exec"), names)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<test>", "eval"), names)


def outcome(source, names):
    try:
        return "value", run(source, names)
    except OSError as error:
        return "errno", errno.errorcode[error.errno]
    except Exception:
        import traceback
        return "crash", traceback.format_exc()


def main(fifo):
    names = {}
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDWR)) as pieces:
        print(("value", None))
        for line in pieces:
            print(repr(outcome(ast.literal_eval(line), names)))


main(sys.argv[1])
