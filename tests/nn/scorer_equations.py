"""The papers' equations in float64 NumPy, for one batch of whole triples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def complex_numbers(vectors):
    real, imaginary = np.split(vectors, 2, axis=-1)
    return real + 1j * imaginary


def quaternions(vectors):
    """Each as its 2 × 2 complex matrix, so that `@` is the Hamilton product."""
    a, b, c, d = np.split(vectors, 4, axis=-1)
    entries = [a + 1j * b, c + 1j * d, -c + 1j * d, a - 1j * b]
    return np.stack(entries, axis=-1).reshape(*a.shape, 2, 2)


def inner(p, q):
    return (p * q.conj()).real.sum(axis=(-1, -2), keepdims=True) / 2


def rigid_motion(relations):
    c, e = map(quaternions, np.split(relations, 2, axis=-1))
    return c / np.sqrt(inner(c, c)), e - inner(e, c) / inner(c, c) * c


def radians(scorer, values):
    return values * np.pi / ((scorer.margin + 2) / values.shape[-1])


def distmult(scorer, h, r, t):
    return (h * r * t).sum(-1)


def complex_(scorer, h, r, t):
    h, r, t = map(complex_numbers, (h, r, t))
    return (h * r * t.conj()).real.sum(-1)


def mlp(scorer, h, r, t):
    def dense(layer, x):
        return x @ layer.kernel[...] + layer.bias[...]

    shift, gain, own_gain, own_shift = np.split(4 * r, 4, axis=-1)
    h = h / np.sqrt((h**2).mean(-1, keepdims=True))
    hidden = np.maximum(dense(scorer.widen, h) + shift, 0) * (1 + gain)
    query = dense(scorer.narrow, hidden) + h * (1 + own_gain) + own_shift
    return (
        (query * t).sum(-1) * 2 * np.exp(3 * scorer.sharpness[...]) / h.shape[1] ** 0.5
    )


def matrices(relations):
    side = round(relations.shape[-1] ** 0.5)
    return relations.reshape(-1, side, side)


def rescal(scorer, h, r, t):
    return (h[:, None] @ matrices(r) @ t[:, :, None]).ravel()


def quate(scorer, h, r, t):
    h, r, t = map(quaternions, (h, r, t))
    return inner(h @ r / np.sqrt(inner(r, r)), t).sum(axis=(1, 2, 3))


def duale(scorer, h, r, t):
    a, b, x, y = map(quaternions, [*np.split(h, 2, -1), *np.split(t, 2, -1)])
    c, e = rigid_motion(r)
    return (inner(a @ c, x) + inner(a @ e + b @ c, y)).sum(axis=(1, 2, 3))


def transe(scorer, h, r, t):
    return scorer.margin - np.linalg.norm(h + r - t, ord=scorer.norm, axis=-1)


def rotate(scorer, h, r, t):
    rotated = complex_numbers(h) * np.exp(1j * radians(scorer, r))
    return scorer.margin - abs(rotated - complex_numbers(t)).sum(-1)


def hake(scorer, h, r, t):
    (hm, hp), (tm, tp) = np.split(h, 2, -1), np.split(t, 2, -1)
    rm, rp, bias = np.split(r, 3, -1)
    bias = np.maximum(np.minimum(bias, 1), -abs(rm))
    radial = np.linalg.norm(hm * (abs(rm) + bias) - tm * (1 - bias), axis=-1)
    gap = np.pi * (hp - tp) if scorer.encoded else radians(scorer, hp - tp)
    angular = abs(np.sin((gap + radians(scorer, rp)) / 2)).sum(-1)
    weights = value(scorer.modulus_weight), value(scorer.phase_weight)
    return scorer.margin - weights[0] * radial - weights[1] * angular


def value(variable):
    return np.asarray(variable[...], np.float64)


def batch_norm(layer, x):
    mean, var = value(layer.mean), value(layer.var)
    if not layer.use_running_average:
        flat = x.reshape(-1, x.shape[-1])
        mean, var = flat.mean(0), flat.var(0)
    return (x - mean) / np.sqrt(var + 1e-5) * value(layer.scale) + value(layer.bias)


def convolved(network, images, padding):
    images = batch_norm(network.input_norm, images)
    images = np.pad(images, [(0, 0), (0, 0), padding, (0, 0)])
    windows = sliding_window_view(images, network.window, axis=(1, 2))
    kernel = value(network.filters.kernel)
    kernel = kernel.reshape(*network.window, images.shape[-1], -1)
    maps = np.einsum("byxpij,ijpc->byxc", windows, kernel)
    maps = np.maximum(batch_norm(network.filters, maps), 0).reshape(len(images), -1)
    hidden = maps @ value(network.dense.kernel) + value(network.dense.bias)
    return np.maximum(batch_norm(network.hidden_norm, hidden), 0)


def conve(scorer, h, r, t):
    """At dim 24: two 6 × 4 grids stacked, or one interleaved 8 × 6 grid."""
    images = np.hstack([h.reshape(-1, 6, 4), r.reshape(-1, 6, 4)])
    if scorer.interleave:
        images = np.empty((len(h), 8, 6))
        images[..., 0::2], images[..., 1::2] = h.reshape(-1, 8, 3), r.reshape(-1, 8, 3)
    return (convolved(scorer.network, images[..., None], (0, 0)) * t).sum(-1)


def convtranse(scorer, h, r, t):
    order = slice(None) if scorer.order is None else np.asarray(scorer.order[...])
    images = np.dstack([h[:, order], r[:, order]])[:, None]
    kernel = scorer.network.window[1]
    same = ((kernel - 1) // 2, kernel // 2)
    return (convolved(scorer.network, images, same) * t).sum(-1)


SCORES = {
    "complex": complex_,
    "conve": conve,
    "convtranse": convtranse,
    "distmult": distmult,
    "duale": duale,
    "hake": hake,
    "mlp": mlp,
    "quate": quate,
    "rescal": rescal,
    "rotate": rotate,
    "transe": transe,
}


def cubes(*factors):
    return sum((abs(x) ** 3).reshape(len(x), -1).sum(-1) for x in factors)


def lengths(vectors, components):
    return np.linalg.norm(vectors.reshape(len(vectors), components, -1), axis=1)


def diagonal_dura(h, r, t):
    plain, mapped = abs(h) ** 2 + abs(t) ** 2, abs(h * r) ** 2 + abs(t * r) ** 2
    return (0.5 * plain + 1.5 * mapped).sum(-1)


def rescal_dura(h, r, t):
    mapped = (h[:, None] @ matrices(r))[:, 0], (matrices(r) @ t[:, :, None])[..., 0]
    return sum((x**2).sum(-1) for x in (h, t, *mapped))


def duale_n3(h, r, t):
    _, shift = rigid_motion(r)
    return cubes(lengths(h, 8), lengths(t, 8), np.sqrt(inner(shift, shift)))


PENALTIES = {
    ("complex", "n3"): lambda *triple: cubes(*map(complex_numbers, triple)),
    ("complex", "dura"): lambda *triple: diagonal_dura(*map(complex_numbers, triple)),
    ("distmult", "n3"): cubes,
    ("distmult", "dura"): diagonal_dura,
    ("duale", "n3"): duale_n3,
    ("quate", "n3"): lambda h, r, t: cubes(lengths(h, 4), lengths(t, 4)),
    ("rescal", "dura"): rescal_dura,
}
