// Expressions that between them use every primitive that has a derivative.
#pragma once

#include "support/test.h"

// An expression of x, whose elements lie between 0.2 and 0.9. at(x, point) moves with x, from exactly that
// point.
typedef struct {
  const char *shape, *expression;
} Case;

#define UNARY(name)                                                                                          \
  { "5", "mx." name "(x)" }
#define BINARY(name)                                                                                         \
  { "2, 7", "mx." name "(x[0], x[1])" }

static const Case double_cases[] = {
    {"7", "mx.abs(x - 0.5)"},
    UNARY("negative"),
    UNARY("square"),
    UNARY("sqrt"),
    UNARY("rsqrt"),
    UNARY("exp"),
    UNARY("expm1"),
    UNARY("log"),
    UNARY("log2"),
    UNARY("log10"),
    UNARY("log1p"),
    UNARY("sin"),
    UNARY("cos"),
    UNARY("tan"),
    UNARY("arcsin"),
    UNARY("arccos"),
    UNARY("arctan"),
    UNARY("sinh"),
    UNARY("cosh"),
    UNARY("tanh"),
    UNARY("arcsinh"),
    {"5", "mx.arccosh(x + 1)"},
    UNARY("arctanh"),
    UNARY("erf"),
    UNARY("erfinv"),
    UNARY("sigmoid"),
    BINARY("add"),
    BINARY("subtract"),
    BINARY("multiply"),
    BINARY("divide"),
    BINARY("remainder"),
    BINARY("power"),
    BINARY("maximum"),
    BINARY("minimum"),
    BINARY("logaddexp"),
    BINARY("arctan2"),
    {"2, 7", "mx.where(x[0] > 0.5, x[0], x[1])"},
    {"7", "nn.gelu(6 * x - 3)"},
    {"7", "nn.gelu_approx(6 * x - 3)"},
    {"7", "nn.gelu_fast_approx(6 * x - 3)"},

    {"2, 3, 4", "x.transpose(1, 2, 0).reshape(4, 6)"},
    {"3, 1", "mx.broadcast_to(x, [2, 3, 4])"},
    {"5, 8", "x[1:4, 2:]"},
    {"5, 8", "x[::-1, 1::3]"},
    {"5, 8", "x[3::-2, 6:1:-2]"},
    {"3, 6", "x[:, :2] * x[:, 2:4] + x[:, 4:]"},
    {"9", "x[:3] * x[:3] * x[2:5] * x[6:] + x[1:4]"},
    {"4, 4", "x[:2, :].sum() * x[:, 1:3]"},
    {"12", "mx.as_strided(x, [4, 3], [2, 1], 1)"},
    {"12", "mx.as_strided(x, [2, 3, 2], [2, 2, 1], 2)"},
    {"12", "mx.as_strided(x, [2, 1, 4], [1, 5, 2], 3)"},
    {"2, 3", "mx.pad(x, [(1, 0), (2, 1)], constant_values=x[0, 1])"},
    {"2, 3", "mx.concatenate([x, x[:, :1], 2 * x], axis=1)"},
    {"4, 3", "x[mx.array([3, 0, 3])]"},
    {"3, 4", "mx.take_along_axis(x, mx.array([[1], [3], [0]]), axis=1)"},
    {"6", "assigned(x, slice_of=x[:2] * x[4:])"},
    {"2, 3", "mx.put_along_axis(x, mx.array([[2, 0], [1, 2]]), x[:, :2] ** 2, axis=1)"},
    {"7", "x[:4].at[mx.array([1, 1, 3])].add(x[4:])"},
    {"7", "x[:4].at[mx.array([1, 1, 3])].multiply(x[4:])"},
    {"7", "x[:4].at[mx.array([1, 1, 3])].maximum(x[4:])"},
    {"7", "x[:4].at[mx.array([1, 1, 3])].minimum(x[4:])"},

    {"2, 3, 4", "x.sum(axis=[0, 2])"},
    {"2, 3, 2", "x.prod(axis=[0, 2])"},
    {"3, 4", "x.max(axis=1) * x.min()"},
    {"3, 4", "mx.cumsum(x, axis=0) + mx.cumsum(x, axis=1, reverse=True, inclusive=False)"},
    {"3, 4", "mx.cumprod(x, axis=0) + mx.cumprod(x, axis=1, reverse=True)"},
    {"4, 5", "mx.cummax(x, axis=0) + mx.cummin(x, axis=1, reverse=True)"},
    {"3, 4", "mx.logcumsumexp(x, axis=1) - mx.logcumsumexp(x, axis=0, reverse=True)"},
    {"4, 3", "mx.sort(x, axis=0)"},
    {"3, 4", "mx.softmax(x, axis=0)"},
    {"3, 4", "mx.logsumexp(x, axis=1)"},
    {"3, 4", "mx.var(x, axis=1, ddof=1)"},
    {"3, 4", "mx.fast.rms_norm(x[1:], x[0], 0.01)"},
    {"4, 4", "mx.fast.layer_norm(x[2:], x[0], x[1], 0.01)"},

    {"3, 2, 3", "x[1:] @ x[0].T"},
    {"3, 3, 3", "x[0] @ x[1:]"},
    {"4, 2, 2", "x[:2, None] @ x[2:]"},
    {"3, 3, 3", "mx.addmm(x[0, 0], x[1], x[2], alpha=0.5, beta=2.0)"},
    {"3, 4", "mx.segmented_mm(x, x.T, mx.array([[0, 3], [1, 4], [2, 2]]))"},
    {"3, 4", "mx.block_masked_mm(x, x.T, mask_lhs=mx.array([[True]]))"},
    {"2, 34", "mx.quantized_matmul(x[:, :32], mx.arange(8, dtype=mx.uint32).reshape(2, 4) * 123456789,"
              " x[:, 32:33] / 64, x[:, 33:] / 8, group_size=32)"},
    {"2, 7, 4", "mx.conv1d(x, x[:, :3, :2], stride=2, padding=3, dilation=2, groups=2)"},
    {"2, 3, 4, 2", "mx.conv_transpose2d(x, x[:, :2, :3], stride=(2, 3), padding=(2, 1), output_padding=1)"},
    {"2, 3, 3, 3, 1",
     "mx.conv_general(x, x[:, :2, :2, :1], stride=2, padding=([1, -1, 0], [0, 1, 2]), input_dilation=3)"},
    {"2, 4, 3, 2", "mx.fast.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], scale=0.7, mask='causal')"},
    {"1, 2, 3, 3",
     "mx.fast.scaled_dot_product_attention(x, x * x, x, scale=0.7, mask=x[0, 0], sinks=x[0, :, 0, 0])"},
    {"1, 2, 4, 2", "ext.attention(x, x * x, x, scale=2.0, sinks=x[0, :, 0, 0], window=2, softcap=1.5)"},

    {"2, 3, 3",
     "mx.linalg.solve_triangular(regular(x[0]), x[1]) + mx.linalg.tri_inv(regular(x[1]), upper=True)"},
    {"2, 3, 3", "mx.linalg.cholesky(regular(x))"},
    {"2, 3, 3", "mx.linalg.solve(regular(x)[:, ::-1], x[0])"},
    {"4, 4", "mx.linalg.det(x) + mx.linalg.slogdet(regular(x))[1]"},
    {"4, 2", "mx.linalg.lu_factor(x)[0]"},
    {"2, 4", "mx.linalg.lu_factor(x)[0]"},
    {"4, 2", "mx.concatenate(list(mx.linalg.qr(x)))"},
    {"2, 4", "mx.concatenate(list(mx.linalg.qr(x)), axis=1)"},
    {"3, 3", "mx.linalg.eigvalsh(x, 'U')"},
    {"3, 3", "mx.linalg.eigh(x)[1] ** 2"},
    {"2, 3", "mx.linalg.svd(x, compute_uv=False)"},
    {"3, 2", "mx.linalg.svd(x)[0] ** 2"},
    {"2, 4", "mx.linalg.pinv(x + mx.eye(2, 4))"},
    {"4, 2", "mx.linalg.svd(x)[0][:, :2] ** 2"},
    {"2, 5", "mx.linalg.svd(x)[2][:1] ** 2"},

    {"70, 2", "mx.linalg.svd(x)[0][:, :2] ** 2"},
    {"2, 70", "mx.linalg.svd(x)[2][:2] ** 2"},

    // Cotangents that are added up without making each of them whole.
    {"5, 3", "x[mx.array([3, 0, 3])] * x[mx.array(3)] + x[mx.array([1, 3, 4])] * x[:3, mx.array([2])]"},
    {"5, 3", "recurrence(x)"},

    // Smooth functions at zeros, repeated zeros and ties.
    {"6", "mx.abs(at(x, [0, 1, 0, -2, 0, 3])) ** 2 + mx.square(mx.abs(at(x, 0)))"},
    {"3", "(lambda y: mx.abs(y) * mx.abs(y) + y)(at(x, 0))"},
    {"4", "at(x, 0) ** 0 + at(x, 0) ** 1 + at(x, 0) ** 2 + at(x, 0) ** mx.arange(4)"},
    {"2, 3", "nn.losses.cosine_similarity_loss(at(x, [[0, 1, 2], [1, 0, 0]]), x)"},
    {"2, 3", "nn.losses.triplet_loss(at(x, [0, 1, 2]), 0 * x, x, margin=9.0)"},
    {"4", "nn.losses.huber_loss(at(x, [0, 0.5, -2, 0]), 0 * x) + 1"},
    {"4", "nn.losses.smooth_l1_loss(at(x, [0, 0.5, -2, 0]), 0 * x, reduction='none') + 1"},
    {"4",
     "nn.losses.log_cosh_loss(at(x, 0), 0 * x) + nn.softplus(at(x, 0)) + nn.silu(at(x, 0)) + nn.mish(at(x, 0))"},
    {"4", "mx.tanh(at(x, [0, 1000, -1000, 1])) + mx.logaddexp(at(x, 0), at(x, 0)[::-1])"},
    {"2, 3", "mx.linalg.norm(at(x, [0, 0, 1]), axis=1) + mx.linalg.norm(at(x, [0, 2, 1]), 4, axis=1)"},
    {"3, 3", "at(x, [[0, 2, 3], [0, 0, 3], [0, 0, 0]]).prod(axis=1) + 1"},
    {"3, 5", "mx.cumprod(at(x, [[2, 0, 3, 0, 0], [0, 0, 1, 2, 3], [1, 2, 3, 0, 4]]), axis=1) + 1"},
    {"7", "mx.cumprod(at(x, [2, 3, 0, 0, 2, 3, 1]), reverse=True, inclusive=False)"},
    {"9",
     "(lambda y: y[:3].at[mx.array([0, 0, 0, 1, 1, 2])].multiply(y[3:]))(at(x, [2, 0, 3, 0, 4, 0, 0, 5, 0]))"},
    {"5", "mx.logcumsumexp(at(x, [0, 0, 1, 1, 0]))[::2]"},
    {"5", "mx.softmax(at(x, 0)) + nn.log_softmax(at(x, 0)) + mx.logsumexp(at(x, 0)) + mx.var(at(x, 0))"},
    {"2, 4", "mx.fast.rms_norm(at(x, 0), None, 0.5) + mx.fast.layer_norm(at(x, 1), None, None, 0.5)"},
    {"1, 1, 3, 2", "mx.fast.scaled_dot_product_attention(at(x, 0), at(x, 0), x, scale=1.0)"},
    {"3, 3", "mx.linalg.pinv(at(x, mx.eye(3))) + mx.linalg.inv(at(x, mx.eye(3)))"},
    {"4, 2", "mx.linalg.pinv(at(x, mx.eye(4, 2)))"},
    {"2, 3", "mx.checkpoint(lambda y: mx.sin(y) * y)(x * x)"},
    {"3, 3", "mx.linalg.det(at(x, [[1, 2, 3], [0, 0, 0], [0, 1, 0]])) + 1"},
    {"3, 3", "mx.linalg.eigh(at(x, mx.diag(mx.array([1.0, 2.0, 0.0]))))[1] ** 2 + x"},
};

// These primitives have no float64 form. z is complex.
static const Case single_cases[] = {
    {"2, 3", "z.imag * mx.conj(z) + z.real"},
    {"2, 3", "mx.exp(z) * mx.log(z) / mx.sqrt(z)"},
    {"2, 3", "mx.abs(z) + mx.sign(z)"},
    {"2, 3", "mx.abs(at(x, 0)[0] + 1j * at(x, [0, 1, 0])[1]) ** 2 + 1"},
    {"2, 3", "mx.logcumsumexp(z)"},
    {"2, 2, 2", "z @ z.T + z.prod() + mx.cumprod(z, axis=0)"},
    {"2, 3", "mx.fft.fft(z) + mx.fft.ifft(z)"},
    {"2, 4", "mx.fft.rfft(x) + mx.fft.rfft(x, n=5)"},
    {"2, 3", "mx.fft.irfft(z) + mx.fft.irfft(z, n=5)[1:]"},
    {"2, 2, 2", "mx.linalg.eigvalsh(z)"},
    {"2, 2, 2",
     "mx.linalg.svd(z + mx.diag(mx.array([2.0, 1.0])))[0] @ mx.linalg.svd(z + mx.diag(mx.array([2.0, 1.0])))[2]"},
    {"1, 3, 2, 2", "ext.gated_delta(x[:, :, :1], x[:, :, 1:], x, x[..., 0], x[..., 1])[0]"},
};

static const char definitions[] =
    "def assigned(x, slice_of):\n"
    "    y = x * 1\n"
    "    y[1:5:2] = slice_of\n"
    "    return y\n"
    "def recurrence(x):\n"
    "    y = x * 1\n"
    "    for t in [1, 2, 3, 4, 2]: y[t] = mx.sin(y[t - 1] * y[t] + y[t - 2, 1])\n"
    "    return y\n"
    "def at(y, point):\n"
    "    return y - centre + mx.array(point)\n"
    "def regular(a):\n"
    "    return a + 3 * mx.eye(a.shape[-1])\n"
    "def loss_of(f):\n"
    "    def loss(x):\n"
    "        y = f(x)\n"
    "        weights = mx.cos(1.7 * mx.arange(y.size)).reshape(y.shape)\n"
    "        return mx.sum(weights * y * (1 + y / 4)).real\n"
    "    return loss\n";

// It has x, and f, the case's function or for the second order its gradient.
static inline Graph *graph_of(Context *cx, Case c, DType dtype, int order, const char *ending) {
  return graph_from_text(cx,
                         "%s"
                         "x = input('x', '%s', [%s], uniform=[0.2, 0.9])\n"
                         "centre = mx.stop_gradient(x)\n"
                         "def f(x):\n"
                         "    z = x[0] + 1j * x[-1]\n"
                         "    return %s\n"
                         "f = f if %d == 1 else mx.grad(loss_of(f))\n"
                         "%s",
                         definitions, dtype_name(dtype), c.shape, c.expression, order, ending);
}
