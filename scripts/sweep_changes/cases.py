"""Print the results of seeded calls of torch as JSON. It runs under the Python of the torch in question.

Usage: cases.py [GLOB]. Inputs come from Python's own generator, which no release of torch can change.
"""

import json
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from torch import distributions, nn, optim
from torch.optim import lr_scheduler, swa_utils
from torch.utils import data

Case = tuple[str, Callable[[], Any]]
DTYPES = ("float32", "bfloat16")
_MOST_VALUES = 2000

INITIALISERS = """
uniform_(w); normal_(w); trunc_normal_(w); trunc_normal_(w, std=0.02); trunc_normal_(w, a=-0.1, b=0.1)
xavier_uniform_(w); xavier_normal_(w); kaiming_uniform_(w); kaiming_normal_(w); orthogonal_(w)
sparse_(w, 0.5)
"""
RANDOM = """
torch.rand_like(w); torch.randn_like(w); torch.randn(7, dtype=w.dtype); torch.randint(100, (64,))
torch.randint(2**31, (64,)); torch.randint(2**40, (64,)); torch.randperm(64); torch.randint_like(w, 9)
torch.bernoulli(w.sigmoid()); w.bernoulli_(0.3); torch.multinomial(w.abs(), 1); torch.multinomial(w.abs(), 4)
torch.multinomial(w.abs(), 4, True); torch.poisson(w.abs() * 8); torch.normal(w, 1.0); w.exponential_()
w.geometric_(0.3); w.log_normal_(); w.cauchy_(); w.random_(); w.uniform_(-1, 1); F.gumbel_softmax(w)
F.dropout(w); F.alpha_dropout(w, training=True); F.dropout1d(w); F.rrelu(w, training=True)
distributions.Beta(w.abs(), 2).sample(); distributions.Gamma(w.abs(), 2).sample()
distributions.Dirichlet(w.abs()).sample(); distributions.Categorical(logits=w).sample()
distributions.Binomial(9, logits=w).sample(); distributions.Laplace(w, 1).sample()
distributions.StudentT(w.abs() + 1).sample(); distributions.Gumbel(w, 1).sample()
distributions.VonMises(w, 1).sample(); distributions.RelaxedBernoulli(w.abs(), logits=w).sample()
"""
SAMPLERS = """
data.RandomSampler(items); data.RandomSampler(items, True, 40); data.RandomSampler(items, False, 40)
data.SubsetRandomSampler(items); data.WeightedRandomSampler(items, 9)
data.WeightedRandomSampler(items, 9, False); data.DistributedSampler(items, 2, 1)
data.DataLoader(items, 5, True); data.random_split(items, [0.3, 0.7])[0]
"""
OPTIMIZERS = """
SGD(p, 0.1); SGD(p, 0.1, 0.9, nesterov=True, weight_decay=0.1); SGD(p, 0.1, 0.9, fused=True); Adam(p)
Adam(p, amsgrad=True, weight_decay=0.1); Adam(p, foreach=True); Adam(p, fused=True); AdamW(p)
AdamW(p, foreach=True); AdamW(p, fused=True); AdamW(p, torch.tensor(0.01)); Adamax(p); NAdam(p); RAdam(p)
RAdam(p, foreach=True); ASGD(p, t0=2); Adadelta(p); Adagrad(p); Adagrad(p, fused=True); Adafactor(p)
Adafactor(p, foreach=True); RMSprop(p, momentum=0.9, centered=True); Rprop(p); Muon(p); LBFGS(p, max_iter=3)
LBFGS(p, max_iter=3, line_search_fn="strong_wolfe")
"""
SCHEDULERS = """
StepLR(o, 2, last_epoch=e); MultiStepLR(o, [4, 6], last_epoch=e); ExponentialLR(o, 0.9, e)
LinearLR(o, total_iters=8, last_epoch=e); ConstantLR(o, total_iters=4, last_epoch=e); PolynomialLR(o, 9, 2, e)
CosineAnnealingLR(o, 9, last_epoch=e); CosineAnnealingWarmRestarts(o, 3, 2, last_epoch=e)
LambdaLR(o, lambda n: 0.9**n, e); MultiplicativeLR(o, lambda n: 0.9, e)
CyclicLR(o, 0.01, 0.1, 3, last_epoch=e); OneCycleLR(o, 0.1, 20, last_epoch=e)
swa_utils.SWALR(o, 0.01, 5, last_epoch=e); SequentialLR(o, [LinearLR(o), CosineAnnealingLR(o, 9)], [3], e)
ChainedScheduler([LinearLR(o), StepLR(o, 2)]); SequentialLR(o, [ConstantLR(o), ExponentialLR(o, 0.9)], [3], e)
SequentialLR(o, [LinearLR(o), StepLR(o, 2)], [0], e)
SequentialLR(o, [ChainedScheduler([ConstantLR(o), StepLR(o, 2)]), LinearLR(o)], [3], e)
"""
# x has the shape (4, 16, 32), and y is like it.
LAYERS = """
Linear(32, 48)(x); Bilinear(32, 32, 8)(x, y); Conv1d(16, 8, 3)(x); Conv2d(4, 8, 3)(x[None])
Conv2d(4, 4, 3, groups=4)(x[None]); ConvTranspose1d(16, 8, 3)(x); Conv3d(1, 2, 3)(x[None, None])
BatchNorm1d(16)(x); BatchNorm2d(4)(x[None]); LayerNorm(32)(x); GroupNorm(4, 16)(x)
InstanceNorm1d(16, affine=True)(x); RMSNorm(32)(x); RMSNorm(32)(x / 1000); LocalResponseNorm(3)(x)
RNN(32, 8)(x)[0]; GRU(32, 8)(x)[0]; LSTM(32, 8)(x)[0]; GRUCell(32, 8)(x[0]); LSTMCell(32, 8)(x[0])[0]
MultiheadAttention(32, 4)(x, y, y)[0]; PReLU()(x); TransformerEncoderLayer(32, 4, 16, 0.0)(x)
TransformerEncoderLayer(32, 4, 16)(x); Embedding(32, 8)(x.argmax(2)); EmbeddingBag(32, 8)(x.argmax(2))
utils.parametrizations.weight_norm(Linear(32, 8))(x); utils.parametrizations.spectral_norm(Linear(32, 8))(x)
"""
FUNCTIONS = """
gelu(x); gelu(x, approximate="tanh"); silu(x); mish(x); elu(x); selu(x); celu(x); softplus(x); logsigmoid(x)
hardswish(x); hardswish(x.round()); hardsigmoid(x); hardtanh(x); leaky_relu(x); glu(x); softsign(x)
softshrink(x); x.sigmoid(); x.tanh(); x.exp(); x.erf(); x.sin(); x.expm1(); x.abs().log1p(); x.abs().rsqrt()
x.abs().sqrt(); x.abs() ** 1.5; x / 3.3; x * 3.3; x + 3.3; x.lerp(y, 0.3); x.addcmul(x, y, value=0.3)
x.round().clamp(-1, 1); softmax(x, 2); softmax(x, 1); log_softmax(x, 2); log_softmax(x, 1)
normalize(x, dim=2); x.logsumexp(2); x.sum(); x.sum(1); x.mean(); x.mean(1); x.var(2); x.std(); x.norm()
x.norm(dim=2); x.norm(1, 2); x.prod(1); x.cumsum(2); x.cumprod(2); x.logcumsumexp(2); x.round().topk(3)[1]
x.round().argsort(); x.round().median(2)[1]; x @ y.mT; x[0] @ y[0, 0]; x[0, 0] @ y[0, 0]; torch.cdist(x, y)
cosine_similarity(x, y); pairwise_distance(x, y); avg_pool1d(x, 3); avg_pool2d(x, 3); avg_pool3d(x[None], 2)
max_pool2d(x, 3); adaptive_avg_pool2d(x, 5); adaptive_avg_pool2d(x, 1); lp_pool1d(x, 2, 3); lp_pool1d(x, 3, 3)
pad(x, (3, 3), "reflect"); interpolate(x, 50); interpolate(x, 50, mode="linear")
interpolate(x[None], 23, mode="bilinear"); interpolate(x[None], 23, mode="bicubic")
interpolate(x[None], 7, mode="bilinear", antialias=True)
grid_sample(x[None], y[None, :, :, :2], align_corners=False)
scaled_dot_product_attention(x[None], y[None], y[None]); scaled_dot_product_attention(x, y, y, is_causal=True)
scaled_dot_product_attention(x[None], y[None], y[None], dropout_p=0.1)
scaled_dot_product_attention(x[None], y[None], y[None], y[:, :, :1].expand(4, 16, 16) > 0)
cross_entropy(x, y.argmax(1)); cross_entropy(x[0], y[0].argmax(1), label_smoothing=0.1); mse_loss(x, y)
l1_loss(x, y); smooth_l1_loss(x, y); huber_loss(x, y); binary_cross_entropy(x.sigmoid(), y.sigmoid())
binary_cross_entropy_with_logits(x, y.sigmoid()); kl_div(x, y.abs(), reduction="batchmean")
poisson_nll_loss(x, y); gaussian_nll_loss(x, y, y.abs()); soft_margin_loss(x, y.sign())
multilabel_soft_margin_loss(x, (y > 0).to(x)); torch.fft.rfft(x).abs(); torch.linalg.svdvals(x)
torch.linalg.qr(x)[0]; torch.linalg.matrix_exp(x[..., :16]); torch.linspace(0, 1, 99, dtype=x.dtype)
torch.arange(0, 9, 0.1, dtype=x.dtype); torch.hann_window(64, dtype=x.dtype)
"""


def values(*shape: int, dtype: str = "float32", seed: int = 0) -> torch.Tensor:
    source = random.Random(seed)
    numbers = [source.gauss(0, 1.5) for _ in range(prod(shape))]
    return torch.tensor(numbers).view(shape).to(getattr(torch, dtype))


def evaluate(code: str, module: Any = torch, **names: Any) -> Any:
    shared = {"torch": torch, "F": F, "data": data, "distributions": distributions, "swa_utils": swa_utils}
    return eval(code, {**vars(module), **shared, **names})


def drawn(code: str, dtype: str) -> Any:
    return evaluate(code, nn.init, w=values(16, 32, dtype=dtype))


def sampled(code: str) -> Any:
    sampler = evaluate(code, items=list(range(1, 26)))
    return [list(sampler), list(sampler), torch.rand(1)]  # the last shows how much of the seed it used


def optimized(code: str, dtype: str) -> Any:
    weight = nn.Parameter(values(16, 32, dtype=dtype))
    optimizer = evaluate(code, optim, p=[weight])

    def closure() -> torch.Tensor:
        weight.grad = weight.detach() - values(16, 32, dtype=dtype, seed=1)
        return weight.grad.double().square().sum() / 2

    for _ in range(8):
        optimizer.step(closure)
    return weight


def scheduled(code: str, last_epoch: int) -> Any:
    optimizer = optim.SGD([nn.Parameter(values(1))], 0.1, 0.9)
    if last_epoch >= 0:
        optimizer.param_groups[0]["initial_lr"] = 0.1
    scheduler, rates = evaluate(code, lr_scheduler, o=optimizer, e=last_epoch), []
    for _ in range(12):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


def passed_through(code: str, module: Any, dtype: str, backward: bool) -> Any:
    weights: list[torch.Tensor] = []

    def fix_weights(layer: nn.Module, _: Any) -> None:
        for weight in () if weights else layer.to(getattr(torch, dtype)).parameters():
            weight.data = values(*weight.shape, dtype=dtype, seed=len(weights)) / 8
            weights.append(weight)

    x, y = values(4, 16, 32, dtype=dtype).requires_grad_(), values(4, 16, 32, dtype=dtype, seed=1)
    with nn.modules.module.register_module_forward_pre_hook(fix_weights):
        result = evaluate(code, module, x=x, y=y)
    if not backward:
        return result
    result.backward(values(*result.shape, seed=2).to(result))
    return [each.grad for each in (*weights, x) if each.grad is not None]


def calls_in(table: str) -> list[str]:
    return [call.strip() for line in table.strip().splitlines() for call in line.split(";")]


def cases() -> Iterator[Case]:
    for code in calls_in(SAMPLERS):
        yield f"sampler {code}", partial(sampled, code)
    for code in calls_in(SCHEDULERS):
        for last_epoch in (-1, 3):
            yield f"scheduler e={last_epoch} {code}", partial(scheduled, code, last_epoch)
    for dtype in DTYPES:
        for group, table in (("init", INITIALISERS), ("random", RANDOM)):
            for code in calls_in(table):
                yield f"{group} {dtype} {code}", partial(drawn, code, dtype)
        for code in calls_in(OPTIMIZERS):
            yield f"optimizer {dtype} {code}", partial(optimized, code, dtype)
        for module, table in ((nn, LAYERS), (F, FUNCTIONS)):
            for code in calls_in(table):
                yield f"forward {dtype} {code}", partial(passed_through, code, module, dtype, False)
                yield f"backward {dtype} {code}", partial(passed_through, code, module, dtype, True)


def flat(result: Any) -> list[float]:
    if isinstance(result, torch.Tensor):
        return list(result.detach().double().flatten()[:_MOST_VALUES].tolist())
    if isinstance(result, (list, tuple)):
        return [number for each in result for number in flat(each)]
    return [float(result)]


def outcome(case: Callable[[], Any]) -> "list[float] | str":
    torch.manual_seed(0)
    try:
        return flat(case())
    except Exception as error:
        return type(error).__name__


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    pattern = sys.argv[1] if len(sys.argv) > 1 else "*"
    results = {name: outcome(case) for name, case in cases() if fnmatchcase(name, pattern)}
    json.dump({"torch": torch.__version__, "results": results}, sys.stdout)
