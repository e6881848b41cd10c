"""Keeps the heap frozen. Each `enable` searches it, and the tests' libraries make it huge."""

import gc


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


def pytest_runtest_logfinish():
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()
