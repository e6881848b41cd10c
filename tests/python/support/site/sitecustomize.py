"""For the processes that tests start. A quarter of a short script's time would go on searching
PyTorch's modules for garbage, as they load and again at exit."""

import atexit
import gc
import sys


@atexit.register
def skip_the_last_collections():
    if "triton" not in sys.modules:  # it would print every object that it has left
        gc.freeze()


gc.set_threshold(200_000)
