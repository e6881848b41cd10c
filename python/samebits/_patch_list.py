"""Everything that samebits changes in other modules, and why.

`Patches` checks a module's targets before it patches them. docs/patches.md is written from this
list, and a test compares it with what `enable` and `disable` really change.
"""

from __future__ import annotations

# How a patch is made.
REPLACED = "replaced"  # until `disable`
IN_PLACE = "in place"  # the object stays, and its behaviour changes until `disable`
KEPT = "kept"  # replaced for the life of the process
RECORDING = "recording"  # replaced, and only in a process that is recorded or checked


class Patch:
    """`targets` maps each owner to the names of its attributes.

    An owner is "module" or "module:path.inside", where the module is the one whose import brings
    the patch. A name that ends with "?" may be absent, and "*" stands for any others.
    """

    def __init__(self, reason: str, targets: dict[str, str], how: str = REPLACED) -> None:
        self.reason = reason
        self.targets = targets
        self.how = how


_RANDOMNESS = (
    Patch(
        "make the global generators follow the caller's stream",
        {
            "random": "_inst *",
            "numpy.random": "set_bit_generator? *",
            "numpy.random:mtrand": "_rand *",
            "torch:Generator": "manual_seed seed initial_seed get_state set_state get_offset "
            "set_offset clone_state __reduce__",
        },
    ),
    Patch(
        "seed generators that were given no seed",
        {"random:Random": "seed", "numpy.random:bit_generator": "randbits"},
    ),
    Patch("keep temporary file names unpredictable", {"tempfile": "_Random"}),
    Patch("give each thread a stream", {"threading:Thread": "start _bootstrap_inner"}),
    Patch(
        "give each task of a pool a stream",
        {
            "concurrent.futures.thread:ThreadPoolExecutor": "submit map",
            "concurrent.futures.process:ProcessPoolExecutor": "submit map",
            "concurrent.futures.process": "_process_chunk",
            "multiprocessing.pool:Pool": "apply_async map map_async starmap starmap_async imap "
            "imap_unordered",
        },
    ),
    Patch(
        "give each child process a stream and the settings",
        {
            "multiprocessing.process:BaseProcess": "start _bootstrap",
            "subprocess:Popen": "__init__",
            "os": "system",
        },
    ),
    Patch(
        "give each sample a stream, and follow each loader's position",
        {
            "torch:utils.data.DataLoader": "__init__ __iter__",
            "torch:utils.data.dataloader._BaseDataLoaderIter": "__init__ _reset __next__",
            "torch:utils.data.dataloader._DatasetKind": "create_fetcher",
        },
    ),
)

_ORDER = (
    Patch(
        "round the C library's `pow`, `cos` and the like correctly",
        {"builtins": "pow", "math": "*", "cmath": "*", "_statistics": "*"},
        IN_PLACE,
    ),
    Patch(
        "sort directory listings",
        {
            "os": "listdir scandir",
            "pathlib:_NormalAccessor": "listdir? scandir?",
            "glob:_StringGlobber": "scandir?",
        },
    ),
    Patch("keep `rmtree`'s protection against symlinks", {"os": "supports_fd"}, IN_PLACE),
    Patch(
        "number parameters as they are made, which orders sets of them",
        {"torch:nn.Parameter": "__new__", "torch:nn.UninitializedParameter": "__new__"},
    ),
    Patch(
        "order sets of parameters and modules, whose hashes must then never change",
        {"torch:Tensor": "__hash__", "torch:nn.Module": "__hash__ __init__ __setstate__"},
        KEPT,
    ),
    Patch(
        "order the backward pass of a graph that several threads built; on AArch64, report "
        "second derivatives",
        {"torch:autograd": "_engine_run_backward", "torch:autograd.graph": "_engine_run_backward"},
    ),
)

_HAZARDS = (
    Patch(
        "see which threads wait for each other",
        {
            "threading:Thread": "start _bootstrap_inner join is_alive",
            "threading:Condition": "__exit__ wait",
            "threading:Event": "wait is_set set",
            "multiprocessing.process:BaseProcess": "start join",
        },
    ),
    Patch(
        "see results that arrive in the order that they finish",
        {
            "queue:Queue": "put get task_done",
            "multiprocessing.queues:Queue": "get",
            "multiprocessing.queues:SimpleQueue": "get",
            "multiprocessing.pool:Pool": "apply_async _map_async imap imap_unordered",
            "concurrent.futures.thread:ThreadPoolExecutor": "submit",
            "concurrent.futures._base": "as_completed wait",
            "concurrent.futures._base:Future": "add_done_callback",
            "asyncio.tasks": "as_completed",
        },
    ),
    Patch(
        "see races through simple queues, sleeps and shared generators",
        {
            "queue:SimpleQueue": "put put_nowait get get_nowait",
            "time": "sleep",
            "random:Random": "random getrandbits",
        },
        IN_PLACE,
    ),
    Patch("see which threads share a generator", {"numpy.random:bit_generator": "Lock? RLock?"}),
    Patch(
        "see a seed that comes from the clock, a process id or the system's entropy",
        {
            "time": "time *",
            "_datetime:datetime": "now utcnow",
            "os": "getpid getppid urandom getrandom?",
            "_thread": "get_native_id",
        },
        IN_PLACE,
    ),
    Patch(
        "see a sample that depends on its worker",
        {"torch:utils.data._utils.worker.WorkerInfo": "__getattribute__"},
    ),
)

_KERNELS = (
    Patch(
        "guard an op that is defined later",
        {"torch:_C": "_jit_get_operation", "torch:library.Library": "impl"},
    ),
    Patch(
        "report kernels that pass the dispatcher",
        {
            "triton.runtime.jit:JITFunction": "run?",
            "torch._inductor.package.package:AOTICompiledModel": "__call__?",
            "torch.utils.cpp_extension": "_import_module_from_library",
        },
    ),
    Patch(
        "run compiled and scripted code op by op, and say so",
        {
            "torch._dynamo:eval_frame": "_callback_from_stance _stance",
            "torch:_C.ScriptFunction": "__call__",
            "torch:_C.ScriptMethod": "__call__",
            "torch:backends.mha": "_is_fastpath_enabled",
        },
    ),
)

_GPUS = (
    Patch(
        "see a GPU's own seed",
        {
            "torch:cuda": "manual_seed manual_seed_all",
            "torch:cuda.random": "manual_seed manual_seed_all",
        },
    ),
    Patch(
        "keep PyTorch's deterministic flag from changing a formula",
        {"torch": "are_deterministic_algorithms_enabled"},
    ),
    Patch("see the draws of a CUDA graph", {"torch:cuda.CUDAGraph": "capture_begin capture_end"}),
    Patch(
        "give each replay of a CUDA graph new numbers, from the first capture on",
        {"torch:cuda.CUDAGraph": "replay reset"},
        KEPT,
    ),
    Patch(
        "give each shard of a DTensor its own numbers",
        {"torch.distributed.tensor._random:OffsetBasedRNGTracker": "__init__"},
    ),
    Patch(
        "step Adam, AdamW and SGD on the CPU in one pass over memory, to the same bits",
        {"torch:optim.adam": "adam", "torch:optim.sgd": "sgd"},
    ),
    Patch(
        "give an optimizer on a GPU the CPU's roundings",
        {
            "torch:optim.adagrad": "_default_to_fused_or_foreach",
            "torch:optim.asgd": "_default_to_fused_or_foreach",
            "torch:optim.nadam": "_default_to_fused_or_foreach",
            "torch:optim.radam": "_default_to_fused_or_foreach",
            "torch:optim.adamax": "adamax",
            "torch:optim.sgd": "sgd",
            "torch:optim.swa_utils": "_get_foreach_kernels_supported_devices",
            "torch:nn.utils.clip_grad": "_group_tensors_by_device_and_dtype",
        },
    ),
    Patch(
        "give other code on a GPU the CPU's route, or report it",
        {
            "torch.nn.attention.bias": "can_use_flash_attention can_use_efficient_attention",
            "torchvision.ops.roi_align": "is_compile_supported?",
            "torchvision.ops.boxes": "_batched_nms_coordinate_trick",
            "torch:autocast": "__init__",
        },
    ),
)

_RANKS = (
    Patch(
        "order the sums of `DataParallel`, and report those of NCCL",
        {
            "torch:nn.parallel.comm": "nccl",
            "torch:nn.parallel.data_parallel": "replicate",
            "torch:cuda.nccl": "all_reduce reduce reduce_scatter",
        },
    ),
    # A PyTorch that was built without torch.distributed has none of these.
    Patch(
        "follow the ranks, and report reductions that pass the dispatcher",
        {
            "torch:distributed.distributed_c10d": "_update_default_pg?",
            "torch:distributed.ProcessGroup": "_start_coalescing? _end_coalescing?",
            "torch:_C._distributed_c10d.Backend": "allreduce? *",
        },
    ),
)

_LIBRARIES = (
    Patch("give each of joblib's tasks a stream", {"joblib.parallel:Parallel": "__call__"}),
    Patch(
        "make OpenCV's generator follow the stream",
        {"cv2": "setRNGSeed randu randn randShuffle kmeans? grabCut?"},
    ),
    Patch(
        "make Numba's generators follow the stream",
        {"numba._helperlib": "rnd_get_py_state_ptr rnd_get_np_state_ptr"},
        IN_PLACE,
    ),
    Patch("warn of Numba's threads", {"numba.np.ufunc.parallel": "_launch_threads"}),
    Patch(
        "keep scikit-learn's sums on one thread",
        {"sklearn.utils._openmp_helpers": "_openmp_effective_n_threads"},
    ),
    Patch(
        "resume exactly in Lightning",
        {
            "lightning.pytorch.trainer.trainer:Trainer": "save_checkpoint",
            "lightning.pytorch.trainer.trainer:_CheckpointConnector": (
                "dump_checkpoint restore_training_state"
            ),
            "lightning.pytorch.trainer.trainer:_FitLoop": "on_run_start",
            "lightning.pytorch.trainer.trainer:_TrainingEpochLoop": "on_run_start",
            "pytorch_lightning.trainer.trainer:Trainer": "save_checkpoint",
            "pytorch_lightning.trainer.trainer:_CheckpointConnector": (
                "dump_checkpoint restore_training_state"
            ),
            "pytorch_lightning.trainer.trainer:_FitLoop": "on_run_start",
            "pytorch_lightning.trainer.trainer:_TrainingEpochLoop": "on_run_start",
        },
    ),
    Patch(
        "resume exactly in Accelerate and the Trainer",
        {
            "accelerate.accelerator": (
                "save_accelerator_state load_accelerator_state skip_first_batches"
            ),
            "accelerate.data_loader": "skip_first_batches",
            "transformers.trainer:Trainer": (
                "_save_rng_state _load_rng_state _load_optimizer_and_scheduler"
            ),
        },
    ),
)

_RECORDINGS = (
    Patch(
        "record each child process and rank, and tell loading from training",
        {
            "multiprocessing.process:BaseProcess": "_bootstrap",
            "torch:distributed.distributed_c10d": "_update_default_pg?",
            "torch:_C.Future": "then? add_done_callback?",
            "torch:utils.data.DataLoader": "__init__",
            "torch:utils.data.dataloader._BaseDataLoaderIter": "__next__",
        },
        RECORDING,
    ),
    Patch(
        "see sets that are ordered by address",
        {"torch:Tensor": "__hash__", "torch:nn.Module": "__hash__"},
        RECORDING,
    ),
)

PATCHES = {
    "Randomness": _RANDOMNESS,
    "Order and rounding": _ORDER,
    "Seeds and races": _HAZARDS,
    "Kernels and compilers": _KERNELS,
    "GPUs": _GPUS,
    "Ranks": _RANKS,
    "Other libraries": _LIBRARIES,
    "Recordings": _RECORDINGS,
}
