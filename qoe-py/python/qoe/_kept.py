"""Objects that give and take their own state, as models, optimisers and schedulers do."""

from typing import Any, Protocol

from qoe._errors import StateError
from qoe._graph import is_a


class Stateful(Protocol):
    """What `Run.keep` takes."""

    def state_dict(self) -> Any:
        """All that it must remember."""

    def load_state_dict(self, state: Any, /) -> Any:
        """Takes back what `state_dict` gave."""


def is_stateful(value: object) -> bool:
    """Whether it is `Stateful`."""
    return all(hasattr(type(value), name) for name in ("state_dict", "load_state_dict"))


def capture(kept: Any) -> dict[str, Any]:
    """Its state, and what a model's `state_dict` lacks: gradients that add up, and its mode."""
    captured = {"state": kept.state_dict()}
    if is_a(kept, "torch.nn", "Module"):
        captured["learning"] = {
            name: (it.requires_grad, it.grad) for name, it in kept.named_parameters()
        }
        captured["training"] = {name: it.training for name, it in kept.named_modules()}
    return captured


def restore(name: str, kept: Any, captured: dict[str, Any]) -> None:
    """Puts back what `capture` gave, in place."""
    try:
        kept.load_state_dict(captured["state"])
    except Exception as error:
        raise StateError(
            f"the checkpoint does not fit {name!r} as it is now: {error}; run the script that "
            "saved it, or start afresh with QOE_RESUME=never"
        ) from error
    if "learning" in captured:
        for path, parameter in kept.named_parameters():
            if path in captured["learning"]:
                parameter.requires_grad, parameter.grad = captured["learning"][path]
        for path, module in kept.named_modules():
            module.training = captured["training"].get(path, module.training)
