"""TRAC: Muppidi, Zhang and Yang 2024, "Fast TRAC"."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import torch
from scipy.special.cython_special import erfi
from torch import Tensor
from torch.optim import Optimizer

from plasticine.optim.wrapper import Wrapper

DISCOUNTS = (0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999)


class TRAC(Wrapper):
    """Rescales how far a base optimizer has moved the parameters from where they started.

    Use it in place of the optimizer that it wraps; the two share `param_groups` and `state`.
    Edits made to the parameters between steps are kept: they move the reference point.

    While the scale is not positive the parameters rest at that point, and the base optimizer's
    changes add up on the side. Dropping them, as the authors' package does, leaves the tuners with
    nothing to observe, and the parameters can then rest there for good.

    Args:
        base_optimizer: Any optimizer whose step needs no closure.
        betas: The discount of each tuner.
        initial_scale: s₀, the size of a tuner's first output.
        eps: Guards the two divisions.
        params: The parameters to rescale. By default all of the base optimizer's.
        max_scale: Upper limit of the scale, or None for the published, unbounded form. At 1 the
            parameters are a convex combination of the reference point and the base optimizer's.
            While the limit is active, the tuners ignore gradients that would raise the scale
            further (anti-windup), so the scale falls as soon as the gradients reverse.
    """

    def __init__(
        self,
        base_optimizer: Optimizer,
        betas: Sequence[float] = DISCOUNTS,
        initial_scale: float = 1e-8,
        eps: float = 1e-8,
        params: Iterable[Tensor] | None = None,
        max_scale: float | None = None,
    ) -> None:
        super().__init__(base_optimizer)
        if not betas or not all(0 < beta <= 1 for beta in betas):
            raise ValueError(f"betas must be one or more numbers in (0, 1], not {list(betas)}")
        if not (initial_scale > 0 and eps > 0):
            raise ValueError(f"initial_scale and eps must be positive: {initial_scale}, {eps}")
        if not (max_scale is None or max_scale > initial_scale):
            raise ValueError(f"max_scale={max_scale} must exceed initial_scale={initial_scale}")
        self._tuners = _Tuners(betas, initial_scale, eps, max_scale or math.inf)
        self._chosen = None if params is None else set(params)
        self._tracks: list[_Track] = []
        self._groups_tracked = 0

    @property
    def scale(self) -> float:
        """S, the sum of the tuners' outputs up to `max_scale`. Movement is scaled by max(S, 0)."""
        return self._tuners.scale

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        self._track_new_groups()
        resting = self.scale <= 0
        # Δ = displacement/(S + ε) is where the base optimizer would be without the rescaling.
        to_unscaled = 1.0 if resting else 1 / (self.scale + self._tuners.eps)
        alignment = to_unscaled * sum(track.before_step(resting) for track in self._tracks)
        self.base_optimizer.step()
        scale = max(self._tuners.observe(alignment), 0.0)
        for track in self._tracks:
            track.after_step(to_unscaled, scale, resting)
        return loss

    def restart(self) -> None:
        """Start over from the current parameters, as if newly made."""
        self._tuners.restart()
        self._tracks, self._groups_tracked = [], 0

    def restart_entries(self, parameter: Tensor, mask: Tensor) -> None:
        """Take the current values of the masked entries as their starting point."""
        for track in self._tracks:
            track.restart_entries(parameter, mask)

    def state_dict(self) -> dict[str, Any]:
        base_state = super().state_dict()
        own = {
            # The base may be another TRAC, on other parameters.
            "inner": base_state.get("trac"),
            "tuners": self._tuners.state_dict(),
            "groups_tracked": self._groups_tracked,
            "displacements": [track.displacement for track in self._tracks],
        }
        return {**base_state, "trac": own}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        base_state = dict(state_dict)
        own = base_state.pop("trac")
        if own["inner"] is not None:
            base_state["trac"] = own["inner"]
        super().load_state_dict(base_state)
        self.restart()
        self._tuners.load_state_dict(own["tuners"])
        self._track_new_groups(own["groups_tracked"])
        for track, displacement in zip(self._tracks, own["displacements"], strict=True):
            track.displacement.copy_(displacement)

    def __getstate__(self) -> dict[str, Any]:
        own = ("_tuners", "_chosen", "_tracks", "_groups_tracked")
        return {**super().__getstate__(), **{name: getattr(self, name) for name in own}}

    def _track_new_groups(self, until: int | None = None) -> None:
        for group in self.param_groups[self._groups_tracked : until]:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if self._chosen is None or parameter in self._chosen:
                    alike[parameter.device, parameter.dtype].append(parameter)
            self._tracks += [_Track(parameters) for parameters in alike.values()]
            self._groups_tracked += 1


class _Tuners:
    """One-dimensional online learners, one for each discount, whose outputs sum to the scale."""

    def __init__(
        self, betas: Sequence[float], initial_scale: float, eps: float, max_scale: float
    ) -> None:
        self.betas = list(betas)
        self.gain = initial_scale / erfi(math.sqrt(0.5))
        self.eps, self.max_scale = eps, max_scale
        self.restart()

    def restart(self) -> None:
        self.variance = [0.0] * len(self.betas)
        self.sigma = [1e-8] * len(self.betas)
        self.scale = 0.0

    def observe(self, alignment: float) -> float:
        """Take h = ⟨gradient, Δ⟩ and return the new scale."""
        if self.scale >= self.max_scale and alignment < 0:
            alignment = 0.0
        total = 0.0
        for index, beta in enumerate(self.betas):
            self.variance[index] = beta * beta * self.variance[index] + alignment * alignment
            self.sigma[index] = beta * self.sigma[index] - alignment
            total += erfi(self.sigma[index] / (math.sqrt(2 * self.variance[index]) + self.eps))
        self.scale = min(self.gain * total, self.max_scale)
        return self.scale

    def state_dict(self) -> dict[str, Any]:
        return {"variance": list(self.variance), "sigma": list(self.sigma), "scale": self.scale}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.variance, self.sigma = list(state["variance"]), list(state["sigma"])
        self.scale = state["scale"]


class _Track:
    """How far parameters of one device and type are from their reference point, as one vector.

    The displacement is stored and the reference derived, not the other way round. The first moves
    are 10⁷ times smaller than a step, so in float32 θ − θ_ref would be zero and stay so. It also
    means that an outside edit of θ moves the reference with it.

    While the parameters rest at the reference, the vector holds Δ, which is not applied.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        precise = torch.promote_types(parameters[0].dtype, torch.float32)
        size = sum(parameter.numel() for parameter in parameters)
        self.displacement = parameters[0].new_zeros(size, dtype=precise)
        self._make_workspace()

    def before_step(self, resting: bool) -> float:
        """Note the reference point, and return ⟨gradient, displacement⟩."""
        gradients = [parameter.grad for parameter in self.parameters]
        self._skipped = [index for index, gradient in enumerate(gradients) if gradient is None]
        for index in self._skipped:
            gradients[index] = torch.zeros_like(self.parameters[index])
        torch._foreach_copy_(self._scratch_views, cast(list[Tensor], gradients))
        alignment = torch.dot(self._scratch, self.displacement).item()
        torch._foreach_copy_(self._reference_views, self.parameters)
        if not resting:
            self._reference.sub_(self.displacement)
        return alignment

    def after_step(self, to_unscaled: float, scale: float, was_resting: bool) -> None:
        """θ ← θ_ref + scale·(Δ + u), where u is the change that the base optimizer made."""
        still = [t for i in self._skipped for t in (self.parameters[i], self._views[i])]
        kept = [tensor.clone() for tensor in still]
        torch._foreach_copy_(self._scratch_views, self.parameters)
        from_reference = self._scratch.sub_(self._reference)
        if was_resting:
            self.displacement.add_(from_reference).mul_(scale or 1)
        else:
            self.displacement.mul_(scale * (to_unscaled - 1)).add_(from_reference, alpha=scale)
        if scale:
            self._reference.add_(self.displacement)
        torch._foreach_copy_(self.parameters, self._reference_views)
        for tensor, value in zip(still, kept, strict=True):
            tensor.copy_(value)

    def restart_entries(self, parameter: Tensor, mask: Tensor) -> None:
        for candidate, view in zip(self.parameters, self._views, strict=True):
            if candidate is parameter:
                view.masked_fill_(mask, 0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickling gives each view storage of its own.
        vars(self).update(state)
        self._make_workspace()

    def _make_workspace(self) -> None:
        self._reference = torch.empty_like(self.displacement)
        self._scratch = torch.empty_like(self.displacement)
        self._views = self._shaped(self.displacement)
        self._reference_views = self._shaped(self._reference)
        self._scratch_views = self._shaped(self._scratch)

    def _shaped(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([parameter.numel() for parameter in self.parameters])
        return [piece.view_as(like) for piece, like in zip(pieces, self.parameters, strict=True)]
