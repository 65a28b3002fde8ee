"""Runs the function that its argument names. It needs crunch.c as a module."""

import gc
import sys
import threading
import time

import crunch


def planted():
    end = time.thread_time() + 0.4
    a = b = True
    while time.thread_time() < end:
        for _ in (None,) * 5000:
            a, b = not b, not a and b or a is b or not b  # hot


def native_work():
    crunch.enter(120)


def nap():
    time.sleep(0.05)


def mixed():
    crunch.call_back(planted)
    native_work()
    nap()
    # Names are read while the program lives.
    time.sleep(0.2)


def hog():
    crunch.enter(100)


def contend():
    def serve():
        while not done.is_set():
            time.sleep(0.002)

    done = threading.Event()
    server = threading.Thread(target=serve)
    server.start()
    time.sleep(0.1)
    hog()
    time.sleep(0.2)
    done.set()
    server.join()


def churn():
    """Each code object, and each of its strings, is likely to have the address of the one before."""
    for number in range(12):
        exec(f"def job_{number:02}():\n time.sleep(0.03)\njob_{number:02}()", {"time": time, "__builtins__": {}})
        gc.collect()
    time.sleep(0.2)


def abandon():
    def spin(depth):
        while True:
            spin(depth - 1) if depth else time.sleep(0.00001)

    for _ in range(4):
        threading.Thread(target=spin, args=[40], daemon=True).start()
    time.sleep(0.01)


def linger():
    print("ready", flush=True)
    while True:
        planted()


globals()[sys.argv[1]]()
