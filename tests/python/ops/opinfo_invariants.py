"""What must agree with PyTorch where an op is free to choose its vectors' signs, or among ties."""

import torch


def signs_of(vectors):
    """Those that give each column a positive product with one fixed direction."""
    direction = torch.arange(2, vectors.size(-2) + 2, device=vectors.device).to(vectors.dtype)
    return (direction.sqrt() @ vectors.detach()).sign().unsqueeze(-2)


def oriented_svd(u, values, v):
    """Vectors beyond the last value may be any basis of what they span."""
    if min(u.dim(), v.dim()) < 2:
        return u, values, v
    count = values.size(-1)
    signs = signs_of(u[..., :count])
    spans = [x[..., count:].detach() @ x[..., count:].detach().mT for x in (u, v)]
    return u[..., :count] * signs, values, v[..., :count] * signs, *spans


FREE_SIGNS = {
    "svd": oriented_svd,
    "linalg.svd": lambda u, values, vh: oriented_svd(u, values, vh.mT if vh.dim() > 1 else vh),
    "linalg.eigh": lambda values, vectors: (values, vectors * signs_of(vectors)),
}


def with_fixed_signs(name, function):
    """The signs are fixed before differentiating, so that the gradients agree too."""
    if name not in FREE_SIGNS:
        return function
    return lambda *args, **kwargs: FREE_SIGNS[name](*function(*args, **kwargs))


# For each op, where `dim` is among the arguments after the input.
FREE_TIES = dict.fromkeys(
    ["argsort", "masked.median", "median", "mode", "msort", "nanmedian", "sort"], 0
) | {"kthvalue": 1, "topk": 1}


def without_ties(name, sample, results, outputs):
    """Indices become the elements that they choose, with a count of the distinct ones. A gradient
    becomes its sums over equal elements. The first `outputs` results are not gradients."""
    x = torch.atleast_1d(sample.input.detach())
    given = sample.args[FREE_TIES[name] :]
    dim = sample.kwargs.get("dim", given[0] if given else -1)
    invariants = []
    for number, result in enumerate(results):
        if number >= outputs:
            groups = x.flatten().double().nan_to_num().unique(return_inverse=True)[1]
            sums = torch.zeros(x.numel(), dtype=torch.float64)
            invariants.append(sums.index_add(0, groups, result.flatten().double()))
        elif number == 1 or name == "argsort":
            indices = (
                result.unsqueeze(dim) if 0 < result.dim() < x.dim() else torch.atleast_1d(result)
            )
            distinct = indices.sort(dim).values.diff(dim=dim).count_nonzero()
            invariants += [x.gather(dim, indices), distinct, torch.tensor(result.shape)]
        else:
            invariants.append(result)
    return invariants
