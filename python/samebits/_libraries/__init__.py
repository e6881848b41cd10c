"""Support for the libraries around PyTorch. Each module loads when a script imports its library."""

from __future__ import annotations

import sys

from samebits._patches import Patches

# From a library's module to the function of ours that follows its import.
_NUMERICS = {
    "numpy.version": "dispatch.pin_numpy",
    "numpy": "blas.review_blas",
    "scipy.linalg": "blas.review_blas",
    "sklearn.utils._openmp_helpers": "scikit_learn.use_one_thread",
    "cv2": "opencv.pin_ipp",
    "numba.np.ufunc.parallel": "numba.warn_of_threads",
}
_GENERATORS = {
    "joblib.parallel": "joblib.give_tasks_streams",
    "numba._helperlib": "numba.follow_streams",
    "cv2": "opencv.follow_streams",
}
# These move no bit of a run that repeats, so no flag turns them off.
_ALWAYS = {
    "numba.cpython.randomimpl": "numba.compile_either_generator",
    "lightning.pytorch.trainer.trainer": "lightning.patch_lightning",
    "pytorch_lightning.trainer.trainer": "lightning.patch_pytorch_lightning",
    "accelerate.data_loader": "accelerate.patch_skipping",
    "accelerate.accelerator": "accelerate.patch_checkpoints",
    "transformers.trainer": "transformers.patch_trainer",
}


def pin_numerics(patches: Patches) -> None:
    from samebits._libraries.pins import export_pins

    export_pins(patches)
    _load_when_imported(patches, _NUMERICS)


def follow_generators(patches: Patches) -> None:
    from samebits._random.streams import Stream

    patches.replace(Stream, "follows_libraries", True)
    _load_when_imported(patches, _GENERATORS)


def support_always(patches: Patches) -> None:
    _load_when_imported(patches, _ALWAYS)


def _load_when_imported(patches: Patches, supports: dict[str, str]) -> None:
    def load(support: str) -> None:
        module, function = f"{__name__}.{support}".rsplit(".", 1)
        __import__(module)
        getattr(sys.modules[module], function)(patches)

    for library, support in supports.items():
        patches.when_imported(library, lambda support=support: load(support))  # type: ignore[misc]
